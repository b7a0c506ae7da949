"""A model's parameters, as arrays."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from digitlab.arrays import Floats, sha256
from digitlab.settings.spec import Spec


class Linear(NamedTuple):
    weight: Floats  # (inputs, outputs)
    bias: Floats  # (outputs,)


Weights = list[Linear]  # of a built-in network
Tensors = dict[str, NDArray[Any]]  # of a user's module: its state_dict
Parameters = Weights | Tensors


class InputScale(NamedTuple):
    """What a first layer gets: (value - offset) / scale, of pixels from 0 to 1 or other numbers."""

    offsets: tuple[float, ...]
    scales: tuple[float, ...]
    of_pixels: bool
    features: tuple[str, ...] = ()  # their names, if they have any

    def is_like(self, other: "InputScale") -> bool:
        return (self.offsets, self.scales) == (other.offsets, other.scales)


def rescaled(layers: Weights, old: InputScale, new: InputScale) -> Weights:
    """Return layers that answer inputs on the new scale as these do on the old."""
    if old.is_like(new) or not layers:
        return layers
    layer, *others = layers
    factors = np.divide(new.scales, old.scales)[:, None]
    shifts = (np.subtract(new.offsets, old.offsets) / old.scales)[:, None]
    weight, bias = layer.weight * factors, layer.bias + (layer.weight * shifts).sum(axis=0)
    return [Linear(weight.astype(np.float32), bias.astype(np.float32)), *others]


class Origin(NamedTuple):
    """The history of some weights, kept for runs that start from them even if theirs is gone."""

    spec: Spec
    trained_on: (
        NDArray[np.uint64] | None
    )  # the images' hashes; None if MNIST and the spec tell them
    is_traced: bool  # whether those are all that they were trained on
    inputs: InputScale


class RunWeights(list[Linear]):
    """A built-in network's layers, as a run hands them to the user."""

    origin: Origin


class RunTensors(dict[str, NDArray[Any]]):
    """The state_dict of the user's module, as a run hands it to them."""

    origin: Origin


def with_origin(parameters: Parameters, origin: Origin) -> Parameters:
    marked = RunTensors(parameters) if isinstance(parameters, dict) else RunWeights(parameters)
    marked.origin = origin
    return marked


def arrays_of(parameters: Parameters) -> list[NDArray[Any]]:
    if isinstance(parameters, dict):
        return list(parameters.values())
    return [array for layer in parameters for array in layer]


def weights_sha256(parameters: Parameters) -> str:
    return sha256(*arrays_of(parameters))


def all_finite(weights: Parameters) -> bool:
    return all(np.isfinite(array).all() for array in arrays_of(weights))


def with_temperature(parameters: Parameters, temperature: float) -> tuple[Parameters, float]:
    """Fold a temperature into the last layer, if known, and return any that is left to apply."""
    if isinstance(parameters, dict):
        return parameters, temperature
    last = Linear(*(array / np.float32(temperature) for array in parameters[-1]))
    return [*parameters[:-1], last], 1.0


def as_tensors(parameters: Parameters) -> Tensors:
    """Name and shape the layers as a module's state_dict does: (outputs, inputs)."""
    if isinstance(parameters, dict):
        return parameters
    return {
        f"layers.{index}.{part}": np.ascontiguousarray(array.T)
        for index, layer in enumerate(parameters)
        for part, array in layer._asdict().items()
    }


def as_weights(tensors: Tensors) -> Weights:
    """Read a state_dict of Linear layers alone, whatever they are called."""
    arrays = list(tensors.values())
    pairs = zip(arrays[0::2], arrays[1::2], strict=True)
    return [Linear(np.ascontiguousarray(weight.T), bias) for weight, bias in pairs]
