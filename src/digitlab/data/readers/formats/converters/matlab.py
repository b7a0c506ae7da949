"""Converts a MATLAB file to .npz, with the images along the first axis."""

from typing import BinaryIO

import numpy as np
import scipy.io


def convert(given: str, converted: BinaryIO) -> None:
    variables = scipy.io.loadmat(given)
    arrays = {name: array.squeeze() for name, array in variables.items() if name[0] != "_"}
    counts = [len(array) for array in arrays.values() if array.ndim == 1]
    for name, array in arrays.items():
        if array.ndim > 1 and len(array) not in counts and array.shape[-1] in counts:
            arrays[name] = np.moveaxis(array, -1, 0)
    np.savez(converted, **arrays)
