"""A model's weights, which are named arrays for every network.

A built-in network names them layer0.weight, layer0.bias and so on. The user's module has the names
of its state_dict.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from digitlab.arrays import Floats, sha256
from digitlab.settings.spec import Spec

Weights = dict[str, NDArray[Any]]


class Linear(NamedTuple):
    weight: Floats  # (inputs, outputs)
    bias: Floats  # (outputs,)


def named(layers: Iterable[Linear], first: int = 0) -> Weights:
    """Name the arrays of a built-in network's layers, from number `first` on."""
    return {
        f"layer{index}.{part}": array
        for index, layer in enumerate(layers, first)
        for part, array in zip(Linear._fields, layer, strict=True)
    }


def layer_of(weights: Weights, index: int) -> Linear:
    return Linear(weights[f"layer{index}.weight"], weights[f"layer{index}.bias"])


def layers_of(weights: Weights) -> list[Linear]:
    return [layer_of(weights, index) for index in range(len(weights) // 2)]


def as_state_dict(weights: Weights) -> Weights:
    """Name and shape a built-in network's weights as its module does: (outputs, inputs)."""
    return {name.replace("layer", "layers."): array.T for name, array in weights.items()}


def from_state_dict(state_dict: Weights) -> Weights:
    """Read a state_dict of Linear layers alone, whatever they are called."""
    arrays = [np.ascontiguousarray(array.T) for array in state_dict.values()]
    return {f"layer{at // 2}.{Linear._fields[at % 2]}": array for at, array in enumerate(arrays)}


def shapes_of(weights: Weights) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in weights.items()}


def copied(weights: Weights) -> Weights:
    return {name: array.copy() for name, array in weights.items()}


def weights_sha256(weights: Weights) -> str:
    return sha256(*weights.values())


def all_finite(weights: Weights) -> bool:
    return all(np.isfinite(array).all() for array in weights.values())


def with_temperature(weights: Weights, temperature: float) -> Weights:
    """Divide a built-in network's last layer, and so its logits, by a temperature."""
    return weights | {name: weights[name] / np.float32(temperature) for name in [*weights][-2:]}


class InputScale(NamedTuple):
    """What a first layer gets: (value - offset) / scale, of pixels from 0 to 1 or other numbers."""

    offsets: tuple[float, ...]
    scales: tuple[float, ...]
    of_pixels: bool
    features: tuple[str, ...] = ()  # their names, if they have any

    def is_like(self, other: "InputScale") -> bool:
        return (self.offsets, self.scales) == (other.offsets, other.scales)


def rescaled(weights: Weights, old: InputScale, new: InputScale) -> Weights:
    """Return weights that give the same logits for inputs on the new scale as these on the old."""
    if old.is_like(new) or not weights:
        return weights
    layer = layer_of(weights, 0)
    factors = np.divide(new.scales, old.scales)[:, None]
    shifts = (np.subtract(new.offsets, old.offsets) / old.scales)[:, None]
    weight, bias = layer.weight * factors, layer.bias + (layer.weight * shifts).sum(axis=0)
    return weights | named([Linear(weight.astype(np.float32), bias.astype(np.float32))])


class Origin(NamedTuple):
    """The history of some weights, kept for runs that start from them even if theirs is gone."""

    spec: Spec
    trained_on: NDArray[np.uint64] | None  # the images' hashes; None for plain MNIST
    is_traced: bool  # whether those are all that they were trained on
    inputs: InputScale


class RunLayers(list[Linear]):
    """A built-in network's layers, as a run hands them to the user."""

    origin: Origin


class RunStateDict(Weights):
    """The state_dict of the user's module, as a run hands it to them."""

    origin: Origin
