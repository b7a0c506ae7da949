"""Brings pixels of any usual range to bytes, and sees what kind of picture they are."""

import string

import numpy as np

from digitlab.arrays import Flags, Pixels
from digitlab.data.dataset import Preparation
from digitlab.data.readers.source import DataError, Source
from digitlab.pictures.prepare import BOX, border_level, extent, is_prepared

Range = tuple[float, float]
FEW_LEVELS = 32  # whole numbers up to this are a short scale, as in scikit-learn's 0 to 16
CHUNK = 10_000


def pixel_range(source: Source, like: Range | None = None) -> Range:
    """The values that stand for black and white. `like` is the training images' range."""
    pixels = source.pixels
    low, high = float(pixels.min()), float(pixels.max())
    if not np.isfinite([low, high]).all():
        raise _stray(source, ~np.isfinite(pixels), "is no finite number")
    if like and _fits(like, low, high):
        return like
    if low < 0:
        if (pixels < 0).mean() < 0.05:
            raise _stray(source, pixels < 0, "is negative, unlike most")
        return (-1, 1) if low >= -1 and 0.5 < high <= 1 else (low, high)
    if high > 255:
        if np.count_nonzero(pixels > 255) < np.count_nonzero(pixels) / 2:
            raise _stray(source, pixels > 255, "is above 255, unlike most")
        return 0, 65_535 if 32_767 < high <= 65_535 else high
    fractional = pixels.dtype.kind == "f"
    if high > 1 and fractional and np.count_nonzero(pixels > 1) < np.count_nonzero(pixels) / 100:
        raise _stray(source, pixels > 1, "is above 1, unlike most")
    return 0, 1 if high <= 1 else high if high <= FEW_LEVELS else 255


def _fits(levels: Range, low: float, high: float) -> bool:
    black, white = levels
    slack = 0.1 * (white - black) if black < 0 else 0  # standardised values have no fixed ends
    return (low < 0) == (black < 0) and black - slack <= low and white / 16 < high <= white + slack


def _stray(source: Source, wrong: Flags, problem: str) -> DataError:
    at = np.unravel_index(wrong.argmax(), wrong.shape)
    return DataError(source.place(int(at[0])), f"the pixel {source.pixels[at]:g} {problem}")


def as_bytes(source: Source, levels: Range) -> Pixels:
    """(count, height * width)."""
    pixels, (low, high) = source.pixels.reshape(len(source.pixels), -1), levels
    if pixels.dtype == np.uint8 and levels == (0, 255):
        return np.ascontiguousarray(pixels)
    scaled = np.empty(pixels.shape, np.uint8)
    for first in range(0, len(pixels), CHUNK):
        shares = (pixels[first : first + CHUNK].astype(np.float32) - low) / ((high - low) or 1)
        scaled[first : first + CHUNK] = np.rint(255 * np.clip(shares, 0, 1))
    return scaled


def preparation_for(images: Pixels, class_names: tuple[str, ...], kind: str | None) -> Preparation:
    """How to make a new picture look like these (count, height, width) images."""
    sample = images[:: max(1, len(images) // 200)] / np.float32(255)
    light = np.mean([border_level(image) > 0.5 for image in sample])
    ground = "dark" if light < 0.05 else "light" if light > 0.95 else "mixed"
    if kind:
        return Preparation(kind, BOX, ground)
    inked = [image for image in sample if image.max() > 0.5]
    extents = [extent(image) for image in inked]
    strokes = ground == "dark" and inked and (sample > 0.5).mean() < 0.25
    if not strokes or np.std(extents) > 0.06 or np.median(extents) > 0.97:
        return Preparation("resize", BOX, ground)
    if np.mean(list(map(is_prepared, inked))) > 0.8:
        return Preparation(
            "digit" if set(class_names) <= set(string.digits) else "drawing", BOX, ground
        )
    return Preparation("drawing", float(np.median(extents)), ground)
