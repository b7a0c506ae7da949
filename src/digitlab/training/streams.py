"""The image order, gates and learning rates, and the hashes that prove two runs paired."""

import hashlib
from collections.abc import Iterator

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.engines.protocol import Minibatches
from digitlab.model.draws import Purpose, Stream, threshold
from digitlab.model.schedules import SCHEDULES
from digitlab.settings.spec import Spec
from digitlab.training.focus import Focus, FocusState

IMAGES_AT_A_TIME = 1 << 17  # Short epochs are drawn together, up to this many images.


class Streams:
    def __init__(self, spec: Spec, train: Indices, focus_state: FocusState | None = None) -> None:
        self.spec, self.train = spec, train
        self.focus = Focus(spec, train, focus_state) if spec.focus else None
        self.order_hash, self.gates_hash = hashlib.sha256(), hashlib.sha256()

    def hashes(self) -> tuple[str, str]:
        """Return the hashes of the order and of the gates so far."""
        order = self.order_hash.copy()
        order.update(self.focus.digest if self.focus else b"")
        return order.hexdigest(), self.gates_hash.hexdigest()

    def skip_to(self, step: int) -> None:
        """Bring the hashes up to date, for a run that resumes."""
        plain = min(step, self.spec.steps_per_epoch) if self.focus else step
        for _ in self.between(0, plain):
            pass
        self._gains(np.arange(plain, step))

    def epoch(self, index: int) -> Minibatches:
        """Return the steps of an epoch, counted from 0, without any focus."""
        count = self.spec.steps_per_epoch
        return self._drawn(index * count, (index + 1) * count)

    def between(self, start: int, stop: int) -> Iterator[Minibatches]:
        """Yield these steps in pieces that an engine can take. Ask for each step once, in order."""
        spec, per_epoch = self.spec, self.spec.steps_per_epoch
        epochs_at_a_time = 1 if self.focus else max(1, IMAGES_AT_A_TIME // len(self.train))
        has_short_batch = per_epoch > 1 and len(self.train) % spec.batch_size
        while start < stop:
            if self.focus and start >= per_epoch:
                yield (piece := self._focused(self.focus, start, stop))
                start += len(piece.rates)
                continue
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
        self.order_hash.update(order.tobytes())
        return Minibatches(order, seen, self._gains(numbers), learning_rates(spec, numbers))

    def _focused(self, focus: Focus, start: int, stop: int) -> Minibatches:
        """Return the steps from `start` on, up to `stop` or to the end of their round."""
        spec, steps = self.spec, focus.round_at(start)
        stop = min(stop, steps.stop)
        first, seen, end = map(spec.images_before, (steps.start, start, stop))
        order, numbers = focus.order(steps)[seen - first : end - first], np.arange(start, stop)
        return Minibatches(order, seen, self._gains(numbers), learning_rates(spec, numbers))

    def _gains(self, steps: Indices) -> Floats:
        spec = self.spec
        draws = Stream(spec.seed, Purpose.GATES).words(steps, len(spec.branches))
        self.gates_hash.update(draws.tobytes())
        gains = np.ones((len(steps), spec.convolution_count + len(spec.widths) + 1), np.float32)
        for branch, rate in spec.drop_rates.items():
            gates = draws[:, branch - 1] >= threshold(rate)
            gains[:, spec.convolution_count + branch] = gates / (1 - rate)
        return gains


def learning_rates(spec: Spec, steps: Indices) -> Floats:
    return np.asarray(spec.lr * SCHEDULES[spec.schedule](steps / spec.total_steps), np.float32)
