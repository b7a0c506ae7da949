"""A model's weights, which are named arrays for every network.

A built-in network names them layer0.weight, layer0.bias and so on, with the outputs as the last
axis. The user's module has the names of its state_dict.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from digitlab.arrays import Floats, sha256
from digitlab.errors import SettingError
from digitlab.settings.spec import Spec

Weights = dict[str, NDArray[Any]]
Shape = tuple[int, ...]
T = TypeVar("T")
STATISTICS = ("mean", "variance")  # These follow the data, and have no gradient.


class Linear(NamedTuple):
    weight: Floats  # (inputs, outputs), or for a convolution (channels, height, width, filters)
    bias: Floats  # (outputs,)


class LayerNormalised(NamedTuple):
    weight: Floats
    bias: Floats
    scale: Floats
    shift: Floats


class BatchNormalised(NamedTuple):
    weight: Floats
    bias: Floats
    scale: Floats
    shift: Floats
    mean: Floats
    variance: Floats


LayerWeights = Linear | LayerNormalised | BatchNormalised
PARTS = BatchNormalised._fields


def named_in(index: int, own: Mapping[str, T]) -> dict[str, T]:
    """Give one layer's arrays their full names."""
    return {f"layer{index}.{part}": array for part, array in own.items()}


def own_of(weights: Weights, index: int) -> Weights:
    """Return one layer's arrays, by their short names."""
    return {part: weights[name] for part in PARTS if (name := f"layer{index}.{part}") in weights}


def named(layers: Iterable[Iterable[T]]) -> dict[str, T]:
    """Name each layer's arrays, which come in the order of PARTS."""
    return {
        f"layer{index}.{PARTS[at]}": array
        for index, layer in enumerate(layers)
        for at, array in enumerate(layer)
    }


def layers_of(weights: Weights) -> list[LayerWeights]:
    forms = {len(form._fields): form for form in (Linear, LayerNormalised, BatchNormalised)}
    owns = (own_of(weights, at) for at in range(sum(n.endswith(".weight") for n in weights)))
    return [forms[len(own)](**own) for own in owns]


def parameters_in(weights: Mapping[str, T]) -> dict[str, T]:
    """Leave out a built-in network's running statistics."""
    return {name: array for name, array in weights.items() if not name.endswith(STATISTICS)}


def from_state_dict(state_dict: Weights) -> Weights:
    """Read a state_dict by its order, whatever its names. Each matrix begins a layer."""
    layers: list[list[NDArray[Any]]] = []
    for array in (each for each in state_dict.values() if each.ndim):  # BatchNorm counts batches.
        if array.ndim > 1 or not layers or len(layers[-1]) == len(PARTS):
            layers.append([])
        layers[-1].append(np.ascontiguousarray(np.moveaxis(array, 0, -1)))
    return named(layers)


def shapes_of(weights: Weights) -> dict[str, Shape]:
    return {name: array.shape for name, array in weights.items()}


def copied(weights: Weights) -> Weights:
    return {name: array.copy() for name, array in weights.items()}


def weights_sha256(weights: Weights) -> str:
    return sha256(*weights.values())


def initial_sha256(weights: Weights, spec: Spec) -> str:
    """Hash what a run begins with, but for its normalisation, so that norms count as paired."""
    if spec.has_own_model:
        return weights_sha256(weights)
    return weights_sha256({n: a for n, a in weights.items() if n.endswith(Linear._fields)})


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


def rescaled(
    weights: Weights, old: InputScale, new: InputScale, spec: Spec, setting: str
) -> Weights:
    """Return weights that give the same logits for inputs on the new scale as these on the old."""
    if old.is_like(new) or not weights:
        return weights
    weight, bias = weights["layer0.weight"], weights["layer0.bias"]
    factors = np.divide(new.scales, old.scales)[:, None]
    shifts = (np.subtract(new.offsets, old.offsets) / old.scales)[:, None]
    problem = "has convolutions that were trained on inputs of another scale or background"
    if spec.convolutions and len(factors) > 1:  # A filter is the same at every place.
        raise SettingError(setting, f"{problem}; read both data sets with --signal")
    if spec.convolutions and spec.convolutions[0].endswith(":same") and shifts.any():
        remedy = "its border of zeros cannot move, so standardise both data sets alike yourself"
        raise SettingError(setting, f"{problem}; {remedy}")
    weight, bias = weight * factors, bias + (weight * shifts).reshape(-1, len(bias)).sum(axis=0)
    return weights | named([(weight.astype(np.float32), bias.astype(np.float32))])


class Origin(NamedTuple):
    """The history of some weights, kept for runs that start from them even if theirs is gone."""

    spec: Spec
    trained_on: NDArray[np.uint64] | None  # the images' hashes; None for plain MNIST
    is_traced: bool  # whether those are all that they were trained on
    inputs: InputScale


class RunLayers(list[LayerWeights]):
    """A built-in network's layers, as a run hands them to the user."""

    origin: Origin


class RunStateDict(Weights):
    """The state_dict of the user's module, as a run hands it to them."""

    origin: Origin
