"""Reads weights that were given in Python."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from digitlab.errors import SettingError
from digitlab.model.weights import Linear, Parameters, Tensors, as_weights


def as_parameters(given: Any, setting: str = "weights") -> Parameters:
    """Copy a module, a state_dict or a list of (weight, bias) to arrays."""
    given = given.state_dict() if hasattr(given, "state_dict") else given
    try:
        if not isinstance(given, Mapping):
            return [
                Linear(*(_as_array(part).astype(np.float32) for part in each)) for each in given
            ]
        if any(hasattr(values, "detach") for values in given.values()):
            from digitlab.engines.pytorch.modules import tensors_of

            return tensors_of(given)
        return {str(name): _as_array(values) for name, values in given.items()}
    except (TypeError, ValueError) as error:
        run = "" if setting == "weights" else "a run, its ID, "
        wanted = f"{run}a module, a state_dict, or (weight, bias) for each layer"
        raise SettingError(setting, f"must be {wanted}") from error


def _as_array(values: Any) -> Any:
    return np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values)


def fitted_to(own: Parameters, given: Parameters) -> Parameters:
    """Return the given weights in the form of a model's own, or say where they do not fit it."""
    if isinstance(own, list) and isinstance(given, dict) and len(given) == 2 * len(own):
        given = as_weights(given)
    if isinstance(own, list) != isinstance(given, list):
        form = "a state_dict" if isinstance(own, dict) else "(weight, bias) for each layer"
        raise SettingError("weights", f"must be {form}, as weights() returns them")
    ours, theirs = _by_name(own), _by_name(given)
    for name in [*ours, *theirs]:
        wanted, found = (each[name].shape if name in each else "missing" for each in (ours, theirs))
        if wanted != found:
            problem = f"do not fit: {name} is {found} in them, and {wanted} in this network"
            raise SettingError("weights", problem)
        if np.isfinite(ours[name]).all() and not np.isfinite(theirs[name]).all():
            raise SettingError("weights", f"must be finite, and {name} is not")
    if isinstance(given, dict):
        return {name: given[name].astype(array.dtype) for name, array in ours.items()}
    return [Linear(*(np.ascontiguousarray(a, np.float32) for a in layer)) for layer in given]


def _by_name(parameters: Parameters) -> Tensors:
    if isinstance(parameters, dict):
        return parameters
    return {
        f"the {part} of layer {index}": array
        for index, layer in enumerate(parameters)
        for part, array in layer._asdict().items()
    }
