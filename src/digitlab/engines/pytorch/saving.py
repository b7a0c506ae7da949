"""Turns the state of the user's objects into plain data and back, so that no pickle is needed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor


def as_plain(value: Any) -> Any:
    """Whatever is no tensor, number, text, list or dictionary is left out."""
    if isinstance(value, Tensor):
        exact = value.float() if value.dtype == torch.bfloat16 else value  # NumPy has no bfloat16.
        return exact.detach().to("cpu", copy=True).numpy()
    if isinstance(value, dict):
        return {key: as_plain(each) for key, each in value.items() if isinstance(key, str | int)}
    if isinstance(value, list | tuple):
        return list(map(as_plain, value))
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, str | int | float) else None


def as_torch(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: as_torch(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(as_torch, value))
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def counters_of(objects: Iterable[object]) -> list[dict[str, Any]]:
    """A warm-up often counts its steps in a plain attribute, which no state_dict holds."""
    return [
        {name: value for name, value in vars(each).items() if type(value) in (bool, int, float)}
        for each in objects
    ]
