"""Adds the stroke with which much of the world begins a 1, and which MNIST nearly always lacks."""

import numpy as np

from digitlab.arrays import Images, Indices
from digitlab.model.draws import Purpose, Stream
from digitlab.model.transforms import white_of

CHUNK_SIZE = 128  # images, so that the work stays in the cache


def with_upstrokes(images: Images, train: Indices, share: float, seed: int) -> Images:
    """Copy the images, adding an upstroke to a share of the training images."""
    stream, changed = Stream(seed, Purpose.UPSTROKES), images.copy()
    chosen = train[stream.permutation(0, len(train))[: round(share * len(train))]]
    draws = stream.symmetric(1 + chosen, 2)
    for first in range(0, len(chosen), CHUNK_SIZE):
        some = slice(first, first + CHUNK_SIZE)
        changed[chosen[some]] = add_upstrokes(images[chosen[some]], draws[some], white_of(images))
    return changed


def add_upstrokes(images: np.ndarray, draws: np.ndarray, white: int) -> np.ndarray:
    """Add a line that rises to each (channels, height, width) image's top right ink.

    Every class gets it, so it says nothing of the label. `draws` is (images, 2), from -1 to 1.
    """
    count, _, height, width = images.shape
    rows, columns = np.indices((height, width), np.float32)
    is_ink = images.max(axis=1) > white / 2
    peaks = np.where(is_ink, columns / 2 - rows, -np.inf).reshape(count, -1).argmax(axis=1)
    top, right = (each[:, None, None].astype(np.float32) for each in np.divmod(peaks, width))
    down, across = rows - top - 0.5, right - 0.5 - columns
    drop, reach = draws.T[:, :, None, None]
    drop, reach = (7 + 3 * drop) * height / 28, (6.5 + 4 * reach) * width / 28
    along = np.clip((down * drop + across * reach) / (drop * drop + reach * reach), 0, 1)
    distance = np.sqrt(np.square(down - along * drop) + np.square(across - along * reach))
    stroke = (white * np.clip(1.7 - distance, 0, 1)).astype(images.dtype)
    return np.asarray(np.maximum(images, stroke[:, None]))
