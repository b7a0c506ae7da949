"""The gradient of a built-in network's loss at its inputs."""

from typing import Any

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.engines.selection import engine_for
from digitlab.model import transforms
from digitlab.model.loss import steepest_direction
from digitlab.model.network import Network, backward, forward, input_gradient
from digitlab.model.weights import Linear, Weights


class _Matrix:
    """A matrix that the kernel multiplies by, since NumPy has no fast product in a browser."""

    __array_ufunc__ = None  # NumPy then leaves `rows @ matrix` to this class.
    T: "_Matrix"

    def __init__(self, values: Floats) -> None:
        inputs, outputs = values.shape
        layer = Linear(values, np.zeros(outputs, np.float32))
        self._engine = engine_for(Network((1, inputs), (), outputs), [layer])

    def __rmatmul__(self, rows: Floats) -> Floats:
        return self._engine.logits(rows.astype(np.float32, copy=False), np.ones(1, np.float32))


class InputGradients:
    def __init__(self, network: Network, weights: Weights) -> None:
        self._network, self._layers = network, list[Linear]()
        for weight, bias in weights:
            matrix: Any = _Matrix(weight)
            matrix.T = _Matrix(weight.T)
            self._layers.append(Linear(matrix, bias))

    def at(self, images: Floats, labels: Indices) -> Floats:
        """Return a positive multiple of each image's gradient."""
        network, layers, gains = self._network, self._layers, self._network.gains_without()
        shape = network.image_shape
        inputs = transforms.network_inputs(images, shape, None, True) if network.deskew else images
        done = forward(network, layers, inputs, gains)
        deltas = backward(network, layers, done, steepest_direction(done.logits, labels))
        gradient = input_gradient(network, layers, 0, deltas[0], gains)
        return transforms.before_deskewing(images, shape, gradient) if network.deskew else gradient
