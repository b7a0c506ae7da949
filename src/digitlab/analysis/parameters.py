"""Reads weights that were given in Python."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from digitlab.errors import SettingError
from digitlab.model.weights import Weights, as_state_dict, named


def state_dict_of(given: Any, setting: str = "weights") -> Weights:
    """Copy a module, a state_dict or a list of (weight, bias) to a state_dict of arrays."""
    given = given.state_dict() if hasattr(given, "state_dict") else given
    try:
        if not isinstance(given, Mapping):
            layers = named(given).items()
            return as_state_dict({name: _as_array(a).astype(np.float32) for name, a in layers})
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


def fitted_to(own: Weights, given: Weights) -> Weights:
    """Return the given weights in the order and types of a model's own, or say what differs."""
    for name in [*own, *given]:
        wanted, found = (each[name].shape if name in each else "missing" for each in (own, given))
        if wanted != found:
            problem = f"do not fit: {name} is {found} in them, and {wanted} in this network"
            raise SettingError("weights", problem)
        if np.isfinite(own[name]).all() and not np.isfinite(given[name]).all():
            raise SettingError("weights", f"must be finite, and {name} is not")
    return {name: given[name].astype(array.dtype) for name, array in own.items()}
