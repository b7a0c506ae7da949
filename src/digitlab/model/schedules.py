"""Learning-rate schedules. Each maps the share of the steps done to a multiple of `lr`."""

import numpy as np


def constant(done: np.ndarray) -> np.ndarray:
    return np.ones_like(done)


def one_cycle(done: np.ndarray) -> np.ndarray:
    """Raise the rate from a 25th of its peak, then lower it to zero, each along a cosine."""
    warm_up = 0.15
    rising = 1 - (1 - 1 / 25) * (1 + np.cos(np.pi * done / warm_up)) / 2
    falling = (1 + np.cos(np.pi * (done - warm_up) / (1 - warm_up))) / 2
    return np.asarray(np.where(done < warm_up, rising, falling))


SCHEDULES = {"constant": constant, "one-cycle": one_cycle}
