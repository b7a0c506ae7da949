"""Allocates aligned memory for the kernel, which holds it by address."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

CACHE_LINES, HUGE_PAGE = 128, 2 << 20


class Arena:
    """Hands out zeroed arrays that start on a cache line, so that no vector straddles two.

    NumPy asks Linux for huge pages from 4 MB on. They spare a few percent of a step, so a network
    that would fill one takes its arrays from a few large blocks.
    """

    def __init__(self, expected_bytes: int) -> None:
        is_large = expected_bytes >= HUGE_PAGE
        self._block_bytes, self._alignment = (
            (2 * HUGE_PAGE, HUGE_PAGE) if is_large else (0, CACHE_LINES)
        )
        self._blocks: list[NDArray[np.uint8]] = []
        self._free = np.zeros(0, np.uint8)

    def zeros(self, *shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > len(self._free):
            block = np.zeros(max(size, self._block_bytes) + self._alignment, np.uint8)
            self._blocks.append(block)
            self._free = block[-block.ctypes.data % self._alignment :]
        taken, self._free = self._free[:size], self._free[size + -size % CACHE_LINES :]
        return taken.view(dtype).reshape(shape)

    def address(self, *shape: int, dtype: DTypeLike = np.float32) -> int:
        return self.zeros(*shape, dtype=dtype).ctypes.data

    def copy(self, values: NDArray[Any], dtype: DTypeLike = np.float32) -> int:
        """Return the address of a copy."""
        copy = self.zeros(*values.shape, dtype=dtype)
        copy[:] = values
        return copy.ctypes.data
