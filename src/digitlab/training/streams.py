"""Each epoch's image order, gates and learning rates, and the hashes that prove two runs paired."""

import hashlib

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.engines.protocol import Minibatches
from digitlab.model.draws import Purpose, Stream, threshold
from digitlab.model.schedules import SCHEDULES
from digitlab.settings.spec import Spec


class Streams:
    def __init__(self, spec: Spec, train: Indices) -> None:
        self.spec, self.train = spec, train
        self.order_hash, self.gates_hash = hashlib.sha256(), hashlib.sha256()

    def hashes(self) -> tuple[str, str]:
        """Return the hashes of the order and of the gates so far."""
        return self.order_hash.hexdigest(), self.gates_hash.hexdigest()

    def epoch(self, index: int) -> Minibatches:
        """Return the steps of an epoch, counted from 0. Ask for each epoch once, in order."""
        spec, count = self.spec, self.spec.steps_per_epoch
        numbers = index * count + np.arange(count)
        order = self.train[Stream(spec.seed, Purpose.ORDER).permutation(index, len(self.train))]
        draws = Stream(spec.seed, Purpose.GATES).words(numbers, len(spec.branches))
        self.order_hash.update(order.tobytes())
        self.gates_hash.update(draws.tobytes())

        gains = np.ones((count, len(spec.widths) + 1), np.float32)
        for branch, rate in spec.drop_rates.items():
            gates = draws[:, branch - 1] >= threshold(rate)
            gains[:, branch] = gates / (1 - rate)
        return Minibatches(order, index * len(order), gains, learning_rates(spec, numbers))


def learning_rates(spec: Spec, steps: Indices) -> Floats:
    done = steps / (spec.epochs * spec.steps_per_epoch)
    return np.asarray(spec.lr * SCHEDULES[spec.schedule](done), np.float32)
