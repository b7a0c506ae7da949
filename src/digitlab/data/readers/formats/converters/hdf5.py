"""Converts an HDF5 file to .npz, with each array named after its path in the file."""

from typing import BinaryIO

import h5py
import numpy as np


def convert(given: str, converted: BinaryIO) -> None:
    file = h5py.File(given)
    names: list[str] = []
    file.visit(names.append)
    arrays = {name: file[name][()] for name in names if isinstance(file[name], h5py.Dataset)}
    np.savez(converted, **{name.replace("/", "_"): array for name, array in arrays.items()})
