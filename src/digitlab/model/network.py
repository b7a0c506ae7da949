"""A network's shape, and its forward and backward pass in plain NumPy.

They compute in the precision of the weights that they are given, so tests can check them in
float64.
"""

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Floats
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.weights import Linear, Weights, layers_of, named
from digitlab.settings.spec import count_parameters


@dataclass(frozen=True)
class Network:
    """A network's shape. Layer 0 reads the pixels, and the last gives the logits.

    In a residual network, branch n is layer n.
    """

    image_shape: tuple[int, int]
    widths: tuple[int, ...]
    classes: int
    residual: bool = False
    activation: str = "relu"
    deskew: bool = False
    channels: int = 1
    centre: float = 0.0  # taken from each input before layer 0

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The channels, height and width. Layer 0 reads one channel after another."""
        return self.channels, *self.image_shape

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        return (self.inputs, *self.widths, self.classes)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(pairwise(self.sizes))

    @property
    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            f"layer{index}.{part}": shape
            for index, both in enumerate(self.shapes)
            for part, shape in (("weight", both), ("bias", both[1:]))
        }

    @property
    def depth(self) -> int:
        return len(self.widths) + 1

    @functools.cached_property
    def parameters(self) -> int:
        return count_parameters(self.sizes)

    def is_branch(self, layer: int) -> bool:
        return self.residual and 0 < layer < len(self.widths)

    def layer_title(self, layer: int) -> str:
        if layer == len(self.widths):
            return "Output layer"
        if self.residual:
            return f"Branch {layer}" if layer else "Features"
        return f"Hidden layer {layer + 1}"

    def gains_without(self, removed: Collection[int] = ()) -> Floats:
        """Return each layer's gain at inference: 1, or 0 for a removed branch."""
        return np.array([layer not in removed for layer in range(self.depth)], np.float32)


class ForwardPass(NamedTuple):
    """The values that a forward pass computed. Each array is (batch, its layer's width)."""

    inputs: list[Floats]  # of each layer: the pixels, then each hidden layer's output
    sums: list[Floats]  # of each hidden layer, before its activation
    logits: Floats
    gains: Floats  # (layers,): gate / (1 - p), where 0 skips a branch
    masks: Sequence[Floats]  # of unit dropout for each hidden layer, or none


def forward(
    network: Network, weights: Weights, x: Floats, gains: Floats, masks: Sequence[Floats] = ()
) -> ForwardPass:
    inputs, sums = [x - x.dtype.type(network.centre) if network.centre else x], []
    *hidden, last = layers_of(weights)
    for layer, (weight, bias) in enumerate(hidden):
        h = inputs[-1]
        z = gains[layer] * (h @ weight + bias) if gains[layer] else 0
        if network.is_branch(layer):
            z = h[:, : len(bias)] + z
        active = ACTIVATIONS[network.activation].forward(np.asarray(z))
        sums.append(np.asarray(z))
        inputs.append(active * masks[layer] if masks else active)
    logits = inputs[-1] @ last.weight + last.bias
    return ForwardPass(inputs, sums, logits, gains, masks)


def backward(
    network: Network, weights: Weights, forward_pass: ForwardPass, delta: Floats
) -> list[Floats]:
    """Return each layer's delta, the gradient at its sums, by backpropagating the logits' delta."""
    deltas = [delta]
    for layer in reversed(range(network.depth - 1)):
        above = input_gradient(network, weights, layer + 1, deltas[0], forward_pass.gains)
        if forward_pass.masks:
            above = above * forward_pass.masks[layer]
        deltas.insert(0, above * ACTIVATIONS[network.activation].slope(forward_pass.sums[layer]))
    return deltas


def input_gradient(
    network: Network, weights: Weights, layer: int, delta: Floats, gains: Floats
) -> Floats:
    """Return the gradient at a layer's inputs, as (batch, inputs), from that layer's delta."""
    inputs, outputs = network.shapes[layer]
    if gains[layer]:
        gradient: Floats = gains[layer] * delta @ weights[f"layer{layer}.weight"].T
    else:
        gradient = np.zeros((len(delta), inputs), delta.dtype)
    if network.is_branch(layer):
        gradient[:, :outputs] += delta
    return gradient


def weight_gradients(forward_pass: ForwardPass, deltas: list[Floats]) -> Weights:
    """Return the gradient of the weights and bias of each layer that was not skipped."""
    gradients = Weights()
    layers = zip(forward_pass.inputs, deltas, forward_pass.gains, strict=True)
    for layer, (h, delta, gain) in enumerate(layers):
        if gain:
            through = gain * delta  # (batch, outputs)
            gradients |= named([Linear(h.T @ through, through.sum(axis=0))], layer)
    return gradients
