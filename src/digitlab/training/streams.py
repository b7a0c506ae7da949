"""The image order, gates and learning rates, and the hashes that prove two runs paired."""

import hashlib
from collections.abc import Iterator

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.engines.protocol import Minibatches
from digitlab.model.draws import Purpose, Stream, threshold
from digitlab.model.schedules import SCHEDULES
from digitlab.settings.spec import Spec

IMAGES_AT_A_TIME = 1 << 17  # Short epochs are drawn together, up to this many images.


class Streams:
    def __init__(self, spec: Spec, train: Indices) -> None:
        self.spec, self.train = spec, train
        self.order_hash, self.gates_hash = hashlib.sha256(), hashlib.sha256()

    def hashes(self) -> tuple[str, str]:
        """Return the hashes of the order and of the gates so far."""
        return self.order_hash.hexdigest(), self.gates_hash.hexdigest()

    def epoch(self, index: int) -> Minibatches:
        """Return the steps of an epoch, counted from 0."""
        count = self.spec.steps_per_epoch
        return self._drawn(index * count, (index + 1) * count)

    def between(self, start: int, stop: int) -> Iterator[Minibatches]:
        """Yield these steps in pieces that an engine can take. Ask for each step once, in order."""
        spec, per_epoch = self.spec, self.spec.steps_per_epoch
        epochs_at_a_time = max(1, IMAGES_AT_A_TIME // len(self.train))
        has_short_batch = per_epoch > 1 and len(self.train) % spec.batch_size
        while start < stop:
            end = min(stop, (start // per_epoch + epochs_at_a_time) * per_epoch)
            steps = self._drawn(start, end)
            # Only an engine's last batch may be short, so such epochs go to it one by one.
            ends = range(start + per_epoch - start % per_epoch, end, per_epoch)
            for step in [*(ends if has_short_batch else ()), end]:
                piece, steps = steps.split(step - start, spec.images_before(step) - steps.seen)
                start = step
                yield piece

    def _drawn(self, start: int, stop: int) -> Minibatches:
        spec, numbers, count = self.spec, np.arange(start, stop), len(self.train)
        epochs = np.arange(start // spec.steps_per_epoch, (stop - 1) // spec.steps_per_epoch + 1)
        seen = spec.images_before(start)
        places = Stream(spec.seed, Purpose.ORDER).permutations(epochs, count).ravel()
        order = self.train[places[seen % count :][: spec.images_before(stop) - seen]]
        draws = Stream(spec.seed, Purpose.GATES).words(numbers, len(spec.branches))
        self.order_hash.update(order.tobytes())
        self.gates_hash.update(draws.tobytes())

        gains = np.ones((len(numbers), len(spec.widths) + 1), np.float32)
        for branch, rate in spec.drop_rates.items():
            gates = draws[:, branch - 1] >= threshold(rate)
            gains[:, branch] = gates / (1 - rate)
        return Minibatches(order, seen, gains, learning_rates(spec, numbers))


def learning_rates(spec: Spec, steps: Indices) -> Floats:
    return np.asarray(spec.lr * SCHEDULES[spec.schedule](steps / spec.total_steps), np.float32)
