"""The few image operations that preparation needs, in NumPy alone."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def resample(image: Array, height: int, width: int) -> Array:
    """Average over each new pixel's area when shrinking, and interpolate when enlarging."""
    return np.asarray(_shares(image.shape[-2], height) @ image @ _shares(image.shape[-1], width).T)


@functools.lru_cache(maxsize=256)
def _shares(old: int, new: int) -> Array:
    reach = max(old / new, 1) / 2
    centres, pixels = (np.arange(new)[:, None] + 0.5) * old / new, np.arange(old)
    overlap = np.minimum(centres + reach, pixels + 1) - np.maximum(centres - reach, pixels)
    overlap = np.maximum(overlap, 0)
    return np.asarray(overlap / overlap.sum(axis=1, keepdims=True), np.float32)


def shrink(image: Array, factor: int) -> Array:
    """Average each factor x factor block."""
    for axis in (0, 1) if factor > 1 else ():
        starts = np.arange(0, image.shape[axis], factor)
        sizes = np.diff(starts, append=image.shape[axis]).astype(np.float32)
        image = np.add.reduceat(image, starts, axis, np.float32) / np.expand_dims(sizes, 1 - axis)
    return image


def dilate(image: Array, radius: int, axis: int | None = None) -> Array:
    """Return the largest value in the square around each pixel, or in a line along one axis."""
    for along in (0, 1):
        if radius and axis in (None, along):
            edges = image[:1].repeat(radius, axis=0), image[-1:].repeat(radius, axis=0)
            image, length = np.concatenate([edges[0], image, edges[1]]), 1
            while length < 2 * radius + 1:  # The window doubles in length.
                step = min(length, 2 * radius + 1 - length)
                image, length = np.maximum(image[:-step], image[step:]), length + step
        image = image.T
    return image


def close(image: Array, radius: int) -> Array:
    """Fill every dark mark narrower than the square, and keep wide shadows as they are."""
    return -dilate(-dilate(image, radius), radius)


def thicken(image: Array, radius: float) -> Array:
    """Dilate by a disc. The image grows to hold the result."""
    reach = int(radius)
    height, width = image.shape
    thick = np.zeros((height + 2 * reach, width + 2 * reach), image.dtype)
    for y, x in np.ndindex(2 * reach + 1, 2 * reach + 1):
        if np.hypot(y - reach, x - reach) <= radius:
            window = thick[y : y + height, x : x + width]
            np.maximum(window, image, out=window)
    return thick


def bounds(mask: Array) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def connected(mask: Array) -> Array:
    """Number the 8-connected components. The background is 0."""
    starts = mask & ~np.pad(mask, ((0, 0), (1, 0)))[:, :-1]
    # This numbers each row's unbroken stretches.
    runs = np.cumsum(starts, dtype=np.int32).reshape(mask.shape) * mask
    # Of two stretches that touch, the one that starts later does so at its start.
    (rows, columns), framed = np.nonzero(starts), np.pad(runs, 1)
    other = framed[rows + np.array([[0], [0], [2], [2]]), columns + np.array([[0], [1], [0], [1]])]
    own = np.broadcast_to(np.arange(1, len(rows) + 1), other.shape)[other > 0]
    other, root = other[other > 0], np.arange(len(rows) + 1)
    while (apart := root[own] != root[other]).any():
        own, other = own[apart], other[apart]
        np.minimum.at(root, np.maximum(root[own], root[other]), np.minimum(root[own], root[other]))
        while (root[root] != root).any():
            root = root[root]
    return np.asarray(root[runs])


def outline(mask: Array) -> float:
    """Estimate a mask's perimeter."""
    steps = 2 * (stretches(mask) + stretches(mask.T))
    return np.pi / 4 * steps


def stretches(mask: Array) -> int:
    """Count the horizontal runs of True in a mask."""
    return int(np.count_nonzero(mask) - np.count_nonzero(mask[:, 1:] & mask[:, :-1]))
