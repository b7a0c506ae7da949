"""Measures how each layer is doing: the size of its weights and gradients, and its dead units."""

from time import perf_counter

import numpy as np

from digitlab.arrays import Floats
from digitlab.data.dataset import Part
from digitlab.engines.protocol import EngineConfig, Minibatches
from digitlab.engines.selection import inspectable_engine
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.network import Network
from digitlab.model.weights import Weights, all_finite, layers_of
from digitlab.training.observers import Observer, Observing
from digitlab.training.record import LayerHealth

PROBED_IMAGES, MOST_PROBED_VALUES = 256, 100_000_000
ALL_BUT = 0.99  # of them, on which a unit must be flat to count as dead


class FiniteWeights(Observer):
    """Ends a run whose weights have overflowed. A user's module may hold infinities on purpose."""

    def after_epoch(self, weights: Weights) -> Observing:
        if not all_finite(weights):
            raise FloatingPointError("a weight")
        return super().after_epoch(weights)


class Health(Observer):
    """Probes the layers before training, after epochs 1, 2, 4, 8 and so on, and at the end."""

    def at_start(self, weights: Weights) -> None:
        run = self.run
        self._probe = Probe(run.network, run.pool.take(run.split.train[:PROBED_IMAGES]))
        if not run.record.layers:
            self._record(weights, 0)

    def after_epoch(self, weights: Weights) -> Observing:
        step, steps, _ = self.run.progress
        if step == steps or (len(self.run.record.history) + 1).bit_count() == 1:
            self._record(weights, step)
        return super().after_epoch(weights)

    def _record(self, weights: Weights, step: int) -> None:
        record, started = self.run.record, perf_counter()
        record.layers = record.layers + self._probe.measure(weights, step)
        record.evaluation_seconds += perf_counter() - started


class Probe:
    """Measures gradients on fixed training images, by a step of size zero in its own engine.

    SGD's velocity after a first step is the gradient.
    """

    def __init__(self, network: Network, images: Part) -> None:
        count = min(len(images.labels), max(2, MOST_PROBED_VALUES // sum(network.sizes)))
        self._engine = inspectable_engine(EngineConfig(network, pool=images, batch_size=count))
        self._is_flat = ACTIVATIONS[network.activation].is_flat
        gains, rates = network.gains_without()[None], np.zeros(1, np.float32)
        self._step = Minibatches(np.arange(count, dtype=np.int32), 0, gains, rates)

    def measure(self, weights: Weights, step: int) -> list[LayerHealth]:
        self._engine.set_weights(weights)
        self._engine.train(self._step)
        (gradients,) = self._engine.state().moments
        dead = [self._dead_units(each) for each in self._engine.hidden_outputs(self._step)]
        return [
            LayerHealth(step, layer, _size(own.weight), _size(gradient.weight), count)
            for layer, (own, gradient, count) in enumerate(
                zip(layers_of(weights), layers_of(gradients), [*dead, 0], strict=True)
            )
        ]

    def _dead_units(self, outputs: Floats) -> int:
        """Count the units that are flat on nearly every image. A filter must be so everywhere."""
        is_flat = self._is_flat(outputs).reshape(*outputs.shape[:2], -1).all(axis=2)
        return int((is_flat.mean(axis=0) >= ALL_BUT).sum())


def _size(values: Floats) -> float:
    """Return the root mean square, to four digits."""
    rows = values.reshape(len(values), -1)
    with np.errstate(all="ignore"):
        mean_square = np.nan_to_num(np.einsum("ij,ij", rows, rows) / values.size)
    return float(f"{np.sqrt(mean_square):.4g}")
