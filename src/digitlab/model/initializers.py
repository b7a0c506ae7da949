"""The table of initialisers, which draw a network's first weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from digitlab.model.draws import Purpose, Stream
from digitlab.model.network import Network
from digitlab.model.weights import Linear, Weights, named


class Initializer(NamedTuple):
    about: str  # ends the sentence "The weights started ..."
    draw: Callable[[Stream, int, int], Linear]  # given the layer's inputs and outputs
    torch: tuple[str, ...]  # the lines that give an nn.Linear called `layer` the same distribution


def he(stream: Stream, inputs: int, outputs: int) -> Linear:
    weight = stream.normal(np.arange(inputs), outputs) * np.sqrt(2 / inputs)
    return Linear(weight.astype(np.float32), np.zeros(outputs, np.float32))


def glorot(stream: Stream, inputs: int, outputs: int) -> Linear:
    bound = np.float32(np.sqrt(6 / (inputs + outputs)))
    weight = stream.symmetric(np.arange(inputs), outputs) * bound
    return Linear(weight, np.zeros(outputs, np.float32))


def uniform(stream: Stream, inputs: int, outputs: int) -> Linear:
    bound = np.float32(1 / np.sqrt(inputs))
    bias = stream._replace(purpose=Purpose.BIASES).symmetric(0, outputs)[0]
    return Linear(stream.symmetric(np.arange(inputs), outputs) * bound, bias * bound)


def zeros(_: Stream, inputs: int, outputs: int) -> Linear:
    return Linear(np.zeros((inputs, outputs), np.float32), np.zeros(outputs, np.float32))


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
    layers = []
    for layer in range(first, network.depth):
        # The classifier's stream is 0 at any depth, so adding a layer leaves its weights alone.
        stream = Stream(seed, Purpose.WEIGHTS, (layer + 1) % network.depth)
        layers.append(INITIALIZERS[initializer].draw(stream, *network.shapes[layer]))
    return named(layers, first)
