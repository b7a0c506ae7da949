"""The reference engine: the definitions in plain NumPy, and the oracle for every other engine.

It computes in the precision of the weights that it is given, so tests can check it in float64.
"""

from collections.abc import Sequence

import numpy as np

from digitlab.arrays import Floats, Indices, Pixels
from digitlab.engines import blas
from digitlab.engines.protocol import (
    BETA1,
    BETA2,
    EPSILON,
    MOMENTUM,
    SMALLEST_MOMENT,
    Backend,
    EngineConfig,
    Minibatches,
    State,
)
from digitlab.model.distortion import distort
from digitlab.model.draws import Purpose, Stream, threshold
from digitlab.model.network import Linear, Network, Weights


def forward(
    network: Network, weights: Weights, x: Floats, gains: Floats, masks: Sequence[Floats] = ()
) -> list[Floats]:
    """The input, each hidden layer's output, and the logits: each (batch, its width)."""
    h = [x]
    for layer, (weight, bias) in enumerate(weights[:-1]):
        z = h[-1][:, : len(bias)] if network.is_branch(layer) else 0
        if gains[layer]:
            z = z + gains[layer] * (h[-1] @ weight + bias)
        active = np.maximum(z, 0)
        h.append(active * masks[layer] if masks else active)
    return [*h, h[-1] @ weights[-1].weight + weights[-1].bias]


def backward(
    network: Network,
    weights: Weights,
    h: list[Floats],
    delta: Floats,
    gains: Floats,
    masks: Sequence[Floats] = (),
) -> dict[int, Linear]:
    """The gradients of the layers that ran, from delta, the gradient of the logits."""
    gradients = {}
    for layer in reversed(range(network.depth)):
        if gains[layer]:
            through = gains[layer] * delta  # (batch, outputs)
            gradients[layer] = Linear(h[layer].T @ through, through.sum(axis=0))
        if layer > 0:
            below = input_gradient(network, weights, layer, delta, gains)  # (batch, inputs)
            delta = (below * masks[layer - 1] if masks else below) * (h[layer] > 0)
    return gradients


def input_gradient(
    network: Network, weights: Weights, layer: int, delta: Floats, gains: Floats
) -> Floats:
    inputs, outputs = network.shapes[layer]
    below = np.zeros((len(delta), inputs), delta.dtype)
    if gains[layer]:
        below += gains[layer] * delta @ weights[layer].weight.T
    if network.is_branch(layer):
        below[:, :outputs] += delta
    return below


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def cross_entropy(logits: Floats, labels: Indices) -> tuple[Floats, Floats]:
    """Each image's loss, and the gradient of their mean with respect to the logits."""
    log_probabilities, rows = log_softmax(logits), np.arange(len(labels))
    delta = np.exp(log_probabilities)
    delta[rows, labels] -= 1
    return -log_probabilities[rows, labels], delta / len(labels)


def sgd(w: Floats, velocity: Floats, _: Floats, g: Floats, rate: float, count: int) -> None:
    """v = 0.9 v + g; w -= rate * v."""
    velocity[:] = _flush_tiny(MOMENTUM * velocity + g)
    w -= rate * velocity


def adam(w: Floats, first: Floats, second: Floats, g: Floats, rate: float, count: int) -> None:
    """Kingma and Ba (2015), algorithm 1: epsilon is added outside the root."""
    first[:] = _flush_tiny(BETA1 * first + (1 - BETA1) * g)
    second[:] = _flush_tiny(BETA2 * second + (1 - BETA2) * g * g)
    w -= rate * (first / (1 - BETA1**count)) / (np.sqrt(second / (1 - BETA2**count)) + EPSILON)


def _flush_tiny(moment: Floats) -> Floats:
    """A moment left to decay would become denormal, and slow every later step."""
    return np.where(np.abs(moment) < SMALLEST_MOMENT, 0, moment)


def _copy(weights: Weights) -> Weights:
    return [Linear(weight.copy(), bias.copy()) for weight, bias in weights]


def _copy_state(state: State) -> State:
    return State(_copy(state.weights), _copy(state.first), _copy(state.second), state.counts.copy())


class ReferenceEngine:
    def __init__(self, config: EngineConfig) -> None:
        self.config, self.network = config, config.network

    def train(self, steps: Minibatches) -> Floats:
        size, losses = self.config.batch_size, []
        with blas.one_thread(), np.errstate(all="ignore"):
            for step, (gains, rate) in enumerate(zip(steps.gains, steps.rates, strict=True)):
                batch = steps.order[step * size : (step + 1) * size]
                numbers = steps.seen + step * size + np.arange(len(batch))
                losses.append(self._step(batch, numbers, gains, float(rate)))
        return np.concatenate(losses)

    def logits(self, images: Pixels, gains: Floats) -> Floats:
        with blas.one_thread(), np.errstate(all="ignore"):
            return forward(self.network, self._state.weights, self._scaled(images), gains)[-1]

    def weights(self) -> Weights:
        return _copy(self._state.weights)

    def state(self) -> State:
        return _copy_state(self._state)

    def set_state(self, state: State) -> None:
        self._state = _copy_state(state)
        self._float = state.weights[0].weight.dtype.type

    def _step(self, batch: Indices, numbers: Indices, gains: Floats, rate: float) -> Floats:
        assert self.config.pool is not None
        images, labels = self.config.pool.take(batch)
        weights, first, second, counts = self._state
        masks = self._dropout_masks(numbers)
        h = forward(self.network, weights, self._inputs(images, numbers), gains, masks)
        losses, delta = cross_entropy(h[-1], labels)
        update = adam if self.config.optimizer == "adam" else sgd
        for layer, gradient in backward(self.network, weights, h, delta, gains, masks).items():
            counts[layer] += 1
            for arrays in zip(weights[layer], first[layer], second[layer], gradient, strict=True):
                update(*arrays, rate, int(counts[layer]))
        return losses

    def _scaled(self, images: Pixels) -> Floats:
        return images.astype(self._float) / 255

    def _inputs(self, images: Pixels, numbers: Indices) -> Floats:
        x = self._scaled(images)
        if self.config.distort:
            x = distort(x.reshape(-1, *self.config.distort), self.config.seed, numbers).reshape(
                x.shape
            )
        return x

    def _dropout_masks(self, numbers: Indices) -> list[Floats]:
        """For each hidden layer, (batch, width): 0 for a dropped unit and 1 / (1 - p) otherwise."""
        rate, masks = self.config.dropout, []
        for layer, width in enumerate(self.network.widths if rate else ()):
            words = Stream(self.config.seed, Purpose.DROPOUT, layer).words(numbers, width)
            masks.append((words >= threshold(rate)) * self._float(1 / (1 - rate)))
        return masks


def backend() -> Backend:
    return Backend("reference", blas.description(), ReferenceEngine)
