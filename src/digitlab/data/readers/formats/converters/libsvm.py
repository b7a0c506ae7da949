"""Converts a file in LIBSVM's format to .npz."""

import math
from typing import BinaryIO

import numpy as np
import sklearn.datasets


def convert(given: str, converted: BinaryIO) -> None:
    x, y = sklearn.datasets.load_svmlight_file(given, zero_based="auto")
    side = math.isqrt(x.shape[1] - 1) + 1  # The format leaves out zeros at a row's end.
    x.resize(len(y), side * side)
    np.savez(converted, x=x.toarray(), y=y)
