"""Reads weights that were given in Python."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from digitlab.errors import SettingError
from digitlab.model.network import TORCH_NAMES
from digitlab.model.weights import Weights, from_state_dict, named

TORCH_PARTS = ("weight", "bias", "running_mean", "running_var")


def state_dict_of(given: Any, setting: str = "weights") -> Weights:
    """Copy a module, a state_dict or a list of (weight, bias) to a state_dict of arrays."""
    given = given.state_dict() if hasattr(given, "state_dict") else given
    try:
        if not isinstance(given, Mapping):
            return {
                _torch_name(name): np.moveaxis(_as_array(array, np.float32), -1, 0)
                for name, array in named(given).items()
            }
        if any(hasattr(values, "detach") for values in given.values()):
            from digitlab.engines.pytorch.modules import tensors_of

            return tensors_of(given)
        return {str(name): _as_array(values) for name, values in given.items()}
    except (TypeError, ValueError, IndexError) as error:
        run = "" if setting == "weights" else "a run, its ID, "
        wanted = f"{run}a module, a state_dict, or (weight, bias) for each layer"
        raise SettingError(setting, f"must be {wanted}") from error


def _torch_name(name: str) -> str:
    layer, part = name.replace("layer", "layers.").rsplit(".", 1)
    return f"{layer}.norm.{TORCH_NAMES[part]}" if part in TORCH_NAMES else f"{layer}.{part}"


def as_built_in(state_dict: Weights, setting: str) -> Weights:
    """Read the state_dict of any chain of layers as a built-in network's weights.

    Layers keep their order, unless only numbers tell them apart, since some formats sort by name.
    """
    modules: dict[str, Weights] = {}
    for name, array in state_dict.items():
        module, _, part = name.rpartition(".")
        if part in TORCH_PARTS and array.dtype.kind in "iuf":
            modules.setdefault(module, {})[part] = array.astype(np.float32)
        elif part != "num_batches_tracked":
            problem = f"hold {name!r}, which is no layer's weight or bias"
            raise SettingError(setting, f"must not {problem}; give a state_dict of layers alone")
    order = list(modules)
    if len({re.sub(r"[\d.]+", "", name) for name in order}) == 1:
        order.sort(key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    arrays = []
    for own in map(modules.__getitem__, order):
        if "weight" in own:
            own.setdefault("bias", np.zeros(own["weight"].shape[:1], np.float32))
        arrays += [own[part] for part in TORCH_PARTS if part in own]
    return from_state_dict({str(at): array for at, array in enumerate(arrays)})


def _as_array(values: Any, dtype: Any = None) -> Any:
    return np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values, dtype)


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
