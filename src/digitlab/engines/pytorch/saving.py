"""Turns the state of the user's objects into plain data and back, so that no pickle is needed."""

import io
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

SIMPLE = (bool, int, float, str, bytes, type(None))
COLLECTIONS = {"list": list, "tuple": tuple, "set": set}


def as_array(tensor: Tensor) -> NDArray[Any]:
    """Copy a tensor to NumPy in row-major order. NumPy has no bfloat16, so that becomes float32."""
    exact = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return np.array(exact.numpy(force=True), order="C")


def as_plain(value: Any, *, strict: bool = False) -> Any:
    """Describe a value by lists, arrays and simple values, with a tag that keeps each type.

    Any other kind of object becomes None, or raises TypeError if `strict`.
    """
    if isinstance(value, Tensor):
        return ["tensor", as_array(value), str(value.dtype).removeprefix("torch.")]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return ["array", value.copy()]
    if isinstance(value, dict):
        return ["dict", *(as_plain(item, strict=strict) for item in value.items())]
    for tag, kind in COLLECTIONS.items():
        if isinstance(value, kind):
            items = sorted(value, key=repr) if kind is set else value
            return [tag, *(as_plain(item, strict=strict) for item in items)]
    if strict and not isinstance(value, SIMPLE):
        raise TypeError(type(value).__name__)
    return value if isinstance(value, SIMPLE) else None


def from_plain(plain: Any) -> Any:
    """Rebuild the value that `as_plain` described."""
    match plain:
        case ["tensor", array, dtype]:
            return torch.tensor(array, dtype=getattr(torch, dtype))
        case ["array", array]:
            return array
        case ["dict", *items]:
            return dict(map(from_plain, items))
        case [tag, *items]:
            return COLLECTIONS[tag](map(from_plain, items))
    return plain


def packed(value: Any) -> NDArray[np.uint8]:
    """Encode a value as one array of bytes, which can be stored among a module's tensors."""

    def as_npy(array: NDArray[Any]) -> msgspec.msgpack.Ext:
        np.save(content := io.BytesIO(), array, allow_pickle=False)
        return msgspec.msgpack.Ext(0, content.getvalue())

    encoded = msgspec.msgpack.encode(as_plain(value, strict=True), enc_hook=as_npy)
    return np.frombuffer(encoded, np.uint8)


def unpacked(array: NDArray[np.uint8]) -> Any:
    """Decode what `packed` encoded."""
    plain = msgspec.msgpack.decode(
        array.tobytes(), ext_hook=lambda _, content: np.load(io.BytesIO(content))
    )
    return from_plain(plain)


def numeric_attributes(objects: Iterable[object]) -> list[dict[str, Any]]:
    """Return each object's numeric attributes, such as a warm-up's count of its steps."""
    return [
        {name: value for name, value in vars(each).items() if type(value) in (bool, int, float)}
        for each in objects
    ]
