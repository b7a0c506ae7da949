"""The table of initialisers, which draw a network's first weights."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from digitlab.model.draws import Purpose, Stream
from digitlab.model.network import Network
from digitlab.model.weights import Linear, Shape, Weights, named_in

FIRST_CONVOLUTION_STREAM = 256  # Those below are the dense layers'.


class Initializer(NamedTuple):
    about: str  # ends the sentence "The weights started ..."
    # Given each unit's count of inputs, the units, and the outputs that each input reaches.
    draw: Callable[[Stream, int, int, int], Linear]
    torch: tuple[str, ...]  # the lines that give a PyTorch layer called `layer` that distribution


def he(stream: Stream, inputs: int, units: int, _: int) -> Linear:
    weight = stream.normal(np.arange(inputs), units) * np.sqrt(2 / inputs)
    return Linear(weight.astype(np.float32), np.zeros(units, np.float32))


def glorot(stream: Stream, inputs: int, units: int, outputs: int) -> Linear:
    bound = np.float32(np.sqrt(6 / (inputs + outputs)))
    weight = stream.symmetric(np.arange(inputs), units) * bound
    return Linear(weight, np.zeros(units, np.float32))


def uniform(stream: Stream, inputs: int, units: int, _: int) -> Linear:
    bound = np.float32(1 / np.sqrt(inputs))
    bias = stream._replace(purpose=Purpose.BIASES).symmetric(0, units)[0]
    return Linear(stream.symmetric(np.arange(inputs), units) * bound, bias * bound)


def zeros(stream: Stream, inputs: int, units: int, _: int) -> Linear:
    return Linear(np.zeros((inputs, units), np.float32), np.zeros(units, np.float32))


ZERO_BIAS = "nn.init.zeros_(layer.bias)"
INITIALIZERS = {
    "he": Initializer(
        "normally distributed, with a variance of 2 / inputs (He’s rule)",
        he,
        ("nn.init.kaiming_normal_(layer.weight)", ZERO_BIAS),
    ),
    "glorot": Initializer(
        "uniform within ±√(6 / (inputs + outputs)) (Glorot’s rule)",
        glorot,
        ("nn.init.xavier_uniform_(layer.weight)", ZERO_BIAS),
    ),
    "uniform": Initializer("uniform within ±1 / √inputs", uniform, ("layer.reset_parameters()",)),
    "zeros": Initializer(
        "at zero, so the units of a hidden layer cannot come to differ by gradients alone",
        zeros,
        ("nn.init.zeros_(layer.weight)", ZERO_BIAS),
    ),
}


def initial_weights(network: Network, initializer: str, seed: int, first: int = 0) -> Weights:
    """Draw the initial weights of the layers from number `first` on."""
    weights, convolutions = Weights(), network.first_dense
    for index, block in list(enumerate(network.blocks))[first:]:
        # The classifier's stream is 0 at any depth, so adding a layer leaves its weights alone.
        dense = (index - convolutions + 1) % (len(network.widths) + 1)
        number = FIRST_CONVOLUTION_STREAM + index if index < convolutions else dense
        stream = Stream(seed, Purpose.WEIGHTS, number)
        weights |= named_in(index, _drawn(INITIALIZERS[initializer], stream, block.shapes))
    return weights


def _drawn(initializer: Initializer, stream: Stream, shapes: dict[str, Shape]) -> Weights:
    shape = shapes["weight"]
    weight, bias = initializer.draw(stream, math.prod(shape[:-1]), shape[-1], math.prod(shape[1:]))
    # A normalisation starts by changing nothing.
    ones = ("scale", "variance")
    neutral = {name: np.full(shape[-1], name in ones, np.float32) for name in shapes}
    return neutral | {"weight": weight.reshape(shape), "bias": bias}
