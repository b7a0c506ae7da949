"""Measures how each layer is doing: the size of its weights and gradients, and its dead units."""

import numpy as np

from digitlab.arrays import Floats
from digitlab.data.dataset import Part
from digitlab.engines.protocol import EngineConfig, Minibatches
from digitlab.engines.selection import inspectable_engine
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.network import Network
from digitlab.model.weights import Weights
from digitlab.training.record import LayerHealth

PROBED_IMAGES = 256
ALL_BUT = 0.99  # of them, on which a unit must be flat to count as dead


def is_due(epoch: int, epochs: int) -> bool:
    """At 1, 2, 4, 8 and so on, and at the end, which keeps the cost to a few percent."""
    return epoch == epochs or epoch.bit_count() <= 1


class Probe:
    """An engine of its own, which takes a step of size zero on some fixed training images.

    SGD's velocity after a first step is the gradient.
    """

    def __init__(self, network: Network, images: Part) -> None:
        count = len(images.labels)
        self._engine = inspectable_engine(EngineConfig(network, pool=images, batch_size=count))
        self._is_flat = ACTIVATIONS[network.activation].is_flat
        gains, rates = network.gains_without()[None], np.zeros(1, np.float32)
        self._step = Minibatches(np.arange(count, dtype=np.int32), 0, gains, rates)

    def measure(self, weights: Weights, step: int) -> list[LayerHealth]:
        self._engine.set_weights(weights)
        self._engine.train(self._step)
        (gradients,) = self._engine.state().moments
        dead = [
            int((self._is_flat(outputs).mean(axis=0) >= ALL_BUT).sum())
            for outputs in self._engine.hidden_outputs(self._step)
        ]
        return [
            LayerHealth(step, layer, _size(own.weight), _size(gradient.weight), count)
            for layer, (own, gradient, count) in enumerate(
                zip(weights, gradients, [*dead, 0], strict=True)
            )
        ]


def _size(values: Floats) -> float:
    """The root mean square, to four digits."""
    with np.errstate(all="ignore"):
        mean_square = np.nan_to_num(np.einsum("ij,ij", values, values) / values.size)
    return float(f"{np.sqrt(mean_square):.4g}")
