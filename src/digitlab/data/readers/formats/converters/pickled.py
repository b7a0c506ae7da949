"""Converts a pickle of named arrays, or of (images, labels) pairs, to .npz."""

import gzip
import pickle
from typing import BinaryIO

import numpy as np


def convert(given: str, converted: BinaryIO) -> None:
    opener = gzip.open if given.endswith(".gz") else open
    with opener(given, "rb") as file:
        data = pickle.load(file, encoding="latin1")
    if not isinstance(data, dict):
        pairs = data if isinstance(data[0], (tuple, list)) and len(data[0]) == 2 else [data]
        parts = ["train", "val", "test"] if len(pairs) == 3 else ["train", "test"]
        data = {}
        for part, pair in zip(parts, pairs, strict=False):
            data.update(zip([f"x_{part}", f"y_{part}"], pair, strict=False))
    np.savez(converted, **{str(name): array for name, array in data.items()})
