"""The one source of randomness: Threefry-2x32 with 20 rounds (Salmon and others, 2011).

A stream is a table of 32-bit words, keyed by a seed, a purpose and a layer. Any cell can be
computed without the others, so every engine sees the same draws however it divides its work.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from digitlab.arrays import Floats, Indices, Words

ROTATIONS = (13, 15, 26, 6, 17, 29, 16, 24)
KEY_PARITY = 0x1BD11BDA
_CACHED_WORDS = 1 << 16  # a round makes several passes, so work on pieces that stay in the cache


class Purpose(IntEnum):
    SPLIT = 0
    WEIGHTS = 1
    BIASES = 2
    ORDER = 3
    GATES = 4
    DROPOUT = 5
    DISTORTION = 6
    FIXTURE = 7
    LABEL_NOISE = 8
    UPSTROKES = 9
    NOISE = 10
    FOCUS = 11


def threefry(key: tuple[int, int], a: Words, b: Words) -> tuple[Words, Words]:
    """Encrypt the counters (a, b), which broadcast against each other."""
    keys = (*key, key[0] ^ key[1] ^ KEY_PARITY)
    a, b = (x.copy() for x in np.broadcast_arrays(a + np.uint32(keys[0]), b + np.uint32(keys[1])))
    for round_ in range(20):
        a += b
        rotation = ROTATIONS[round_ % 8]
        carried = b >> np.uint32(32 - rotation)
        b <<= np.uint32(rotation)
        b |= carried
        b ^= a
        if round_ % 4 == 3:
            injection = round_ // 4 + 1
            a += np.uint32(keys[injection % 3])
            b += np.uint32((keys[(injection + 1) % 3] + injection) % 2**32)
    return a, b


def threshold(probability: float) -> int:
    """Return the bound that a random 32-bit word lies below with this probability."""
    return min(math.ceil(probability * 2**32), 2**32 - 1)


class Stream(NamedTuple):
    seed: int
    purpose: Purpose
    layer: int = 0

    @property
    def key(self) -> tuple[int, int]:
        return self.seed, self.purpose << 16 | self.layer

    def words(self, rows: ArrayLike, columns: int) -> Words:
        """Draw (rows, columns) 32-bit words. The counter (row, j) gives columns 2j and 2j + 1."""
        numbers = np.asarray(rows, dtype=np.uint32).reshape(-1, 1)
        pairs = np.arange((columns + 1) // 2, dtype=np.uint32)
        table = np.empty((len(numbers), 2 * len(pairs)), np.uint32)
        stride = max(1, _CACHED_WORDS // max(1, columns))
        for first in range(0, len(numbers) if columns else 0, stride):
            piece = slice(first, first + stride)
            table[piece, 0::2], table[piece, 1::2] = threefry(self.key, numbers[piece], pairs)
        return table[:, :columns]

    def symmetric(self, rows: ArrayLike, columns: int) -> Floats:
        """Draw uniform numbers between -1 and 1, which are exact in float32."""
        top = (self.words(rows, columns) >> np.uint32(8)).astype(np.float32)
        return (top - np.float32(2**23 - 0.5)) * np.float32(2.0**-23)

    def normal(self, rows: ArrayLike, columns: int) -> Floats:
        """Draw standard normal numbers, by the Box-Muller transform of each pair of words."""
        uniform = (self.words(rows, 2 * columns) + 0.5) / 2**32
        radius, angle = np.sqrt(-2 * np.log(uniform[:, 0::2])), 2 * np.pi * uniform[:, 1::2]
        return np.asarray(radius * np.cos(angle))

    def permutation(self, row: int, count: int) -> Indices:
        return np.asarray(self.permutations([row], count)[0])

    def permutations(self, rows: ArrayLike, count: int) -> Indices:
        """Shuffle the numbers below `count` for each row, by sorting their words stably."""
        keyed = self.words(rows, count).astype(np.uint64) << np.uint64(32)
        return np.sort(keyed | np.arange(count, dtype=np.uint64)).astype(np.int32)
