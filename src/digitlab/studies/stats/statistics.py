"""Student's t for paired seeds. It is written out here because SciPy is not there in a browser."""

import functools
import math
import statistics
from collections.abc import Sequence

import msgspec

ALPHA = 0.05


class Interval(msgspec.Struct, frozen=True):
    """A mean with its interval: in a table, the 95% one over seeds. One seed has none."""

    mean: float | None
    low: float | None
    high: float | None
    seeds: int

    def within(self, highest: float = math.inf, lowest: float = 0.0) -> "Interval":
        """Clip the interval for display, since with few seeds it can exceed the valid range."""
        if self.low is None or self.high is None:
            return self
        return Interval(self.mean, max(lowest, self.low), min(highest, self.high), self.seeds)


def two_sided_p(t: float, degrees: int) -> float:
    """Return P(|T| > |t|), by the finite series for integer degrees of freedom."""
    angle = math.atan(abs(t) / math.sqrt(degrees))
    sin, cos, odd = math.sin(angle), math.cos(angle), degrees % 2
    total, term = 0.0, cos if odd else 1.0
    for k in range(odd + 2, degrees + 1, 2):
        total += term
        term *= cos * cos * (k - 1) / k
    inside = (angle + sin * total) * 2 / math.pi if odd else sin * total
    return max(0.0, 1 - inside)


@functools.cache
def critical_t(p: float, degrees: int) -> float:
    """Find the t whose two-sided p-value is p, by bisecting its angle."""
    low, high = 0.0, math.pi / 2
    for _ in range(55):
        middle = (low + high) / 2
        low, high = (middle, high) if two_sided_p(math.tan(middle), degrees) > p else (low, middle)
    return math.tan(low)


def interval(values: Sequence[float], floor: float = 0.0) -> Interval:
    """Return the mean with its t-interval, taking the standard deviation as at least `floor`."""
    count = len(values)
    mean = statistics.fmean(values) if values else None
    if mean is None or count == 1:
        return Interval(mean, None, None, count)
    margin = critical_t(ALPHA, count - 1) * max(statistics.stdev(values), floor) / math.sqrt(count)
    return Interval(mean, mean - margin, mean + margin, count)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values by Holm's method. A test that could not be made still counts."""
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, place) in enumerate(
        sorted((p, i) for i, p in enumerate(p_values) if p is not None)
    ):
        highest = adjusted[place] = max(highest, min(1.0, (len(p_values) - rank) * p))
    return adjusted
