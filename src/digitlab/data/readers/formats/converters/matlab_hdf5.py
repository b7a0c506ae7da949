"""Converts a MATLAB 7.3 file to .npz, with the images along the first axis."""

from typing import BinaryIO

import h5py
import numpy as np


def convert(given: str, converted: BinaryIO) -> None:
    variables = h5py.File(given)
    arrays = {name: array[()].T.squeeze() for name, array in variables.items() if name[0] != "#"}
    counts = [len(array) for array in arrays.values() if array.ndim == 1]
    for name, array in arrays.items():
        if array.ndim > 1 and len(array) not in counts and array.shape[-1] in counts:
            arrays[name] = np.moveaxis(array, -1, 0)
    np.savez(converted, **arrays)
