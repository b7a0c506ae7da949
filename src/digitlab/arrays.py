"""Names for the kinds of array that pass between modules, and their hash."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Pixels = NDArray[np.uint8]
Images = NDArray[Any]  # a model's inputs: bytes, which it divides by 255, or float32
Indices = NDArray[np.integer[Any]]
Words = NDArray[np.uint32]
Flags = NDArray[np.bool_]


def sha256(*arrays: NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
