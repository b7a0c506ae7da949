"""Brings pixels to bytes, by the one scale and the one polarity that the training part fixes."""

import string
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab import wording
from digitlab.arrays import Flags, Floats, Pixels
from digitlab.data.dataset import DataInfo, Preparation
from digitlab.data.readers.source import DataError, Source
from digitlab.pictures.fitting import BOX
from digitlab.pictures.prepare import (
    border_level,
    border_of,
    extent,
    has_plain_ground,
    is_prepared,
)

Range = tuple[float, float]
FEW_LEVELS = 32  # whole numbers up to this are a short scale, as in scikit-learn's 0 to 16
FIXED_RANGES = ((0, 1), (0, 255), (0, 65_535), (-1, 1))  # the others were measured
SLACK = 0.25  # of a measured range, by which other images may pass its ends
DIMMEST, DIMMEST_OF_MANY, MANY = 1 / 8, 1 / 2, 20  # shares of the training images' usual peak
ROUNDING = 0.5 / 255  # of white, by which arithmetic may pass a scale's end and change no byte
CHUNK = 100_000  # pixels, so that the work stays in the cache


def pixel_range(source: Source) -> Range:
    """Return the values that stand for black and white in the training part."""
    pixels = source.pixels
    low, high = (float(end) for end in _without_rounding(*_finite_ends(source)))
    if low < 0:
        if (pixels < 0).mean() < 0.05:
            raise _pixel_error(source, pixels < 0, "is negative, unlike most")
        return (-1, 1) if low >= -1 and 0.5 < high <= 1 else (low, high)
    if high > 255:
        if np.count_nonzero(pixels > 255) < np.count_nonzero(pixels) / 2:
            raise _pixel_error(source, pixels > 255, "is above 255, unlike most")
        return 0, 65_535 if 32_767 < high <= 65_535 else high
    fractional = pixels.dtype.kind == "f"
    if high > 1 and fractional and np.count_nonzero(pixels > 1) < np.count_nonzero(pixels) / 100:
        raise _pixel_error(source, pixels > 1, "is above 1, unlike most")
    return 0, 1 if high <= 1 else high if high <= FEW_LEVELS else 255


def _finite_ends(source: Source, axis: tuple[int, int] | None = None) -> tuple[Any, Any]:
    low, high = source.pixels.min(axis), source.pixels.max(axis)
    if not (np.isfinite(low).all() and np.isfinite(high).all()):
        raise _pixel_error(source, ~np.isfinite(source.pixels), "is no finite number")
    return low, high


def _without_rounding(low: Any, high: Any) -> tuple[Any, Any]:
    """Move ends that lie a hair outside one of the usual scales onto it."""
    low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
    for white in (1, 255):
        high = np.where((white < high) & (high < white * (1 + ROUNDING)), white, high)
    for black in (0, -1):
        is_near = low > black - ROUNDING * (1 if black else np.maximum(high, 1e-3))
        low = np.where((low < black) & is_near, black, low)
    return low, high


def _pixel_error(source: Source, wrong: Flags, problem: str) -> DataError:
    at = np.unravel_index(wrong.argmax(), wrong.shape)
    return DataError(source.place(int(at[0])), f"the pixel {source.pixels[at]:g} {problem}")


def as_bytes(pixels: NDArray[Any], levels: Range) -> Pixels:
    low, high = levels
    if pixels.dtype == np.uint8 and levels == (0, 255):
        return np.ascontiguousarray(pixels)
    scaled = np.empty(pixels.shape, np.uint8)
    count = 1 + CHUNK * len(pixels) // max(1, pixels.size)
    for first in range(0, len(pixels), count):
        grey = pixels[first : first + count].astype(np.float32)
        if levels != (0, 255):
            grey -= low
            grey /= (high - low) or 1
            grey *= 255
        scaled[first : first + count] = np.rint(grey, out=grey).clip(0, 255, out=grey)
    return scaled


def bytes_if_plain(rows: NDArray[Any]) -> Pixels | None:
    """Quickly convert images that all run from 0 to 255, or all from 0 to 1, or return None."""
    white = 1 if rows[0].max() <= 1 else 255
    if rows.dtype == np.uint8 and white == 255:
        return rows if len(rows) == 1 or rows.max(axis=1).min() > 1 else None
    scaled, count = np.empty(rows.shape, np.uint8), 1 + CHUNK // rows.shape[1]
    for first in range(0, len(rows), count):
        some = rows[first : first + count]
        peaks = some.max(axis=1)
        if not (some.min() >= 0 and peaks.max() <= white and (white == 1 or peaks.min() >= 2)):
            return None
        grey = some.astype(np.float32, copy=False)
        scaled[first : first + count] = np.rint(grey if white == 255 else grey * 255)
    return scaled


def _sample(images: Pixels) -> Floats:
    return images[:: max(1, len(images) // 200)] / np.float32(255)


def usual_peak(images: Pixels) -> float:
    return round(float(np.median(_sample(images).max(axis=(1, 2)))), 3)


def is_ink_on_light(images: Pixels) -> bool:
    sample = _sample(images)
    is_light = border_level(sample) > 0.5
    return bool(is_light.mean() > 0.95 and has_plain_ground(sample).mean() > 0.5)


def as_trained(source: Source, data: DataInfo, *, exactly: bool = False) -> Pixels:
    """Convert images to the scale and the polarity of the training part.

    An image that by itself plainly has another scale or the other ground is converted, with a
    note, so none depends on those beside it. `exactly` leaves its ground and its faintness alone.
    """
    other_scales = _other_scales(source, data, exactly)
    images = as_bytes(source.pixels, data.pixel_range)
    for levels, rows in other_scales.items():
        images = images.copy() if images is source.pixels else images
        images[rows] = as_bytes(source.pixels[rows], levels)
        source.warnings.append(
            f"{_warning_start(source, rows)} pixels from {levels[0]:g} to {levels[1]:g}, "
            "unlike the training images, and the scale was converted."
        )
    if data.inverted:
        images = ~images
    return images if exactly else on_the_trained_ground(images, source, data)


def on_the_trained_ground(images: Pixels, source: Source, data: DataInfo) -> Pixels:
    """Swap black and white in each image that plainly has the other ground, and note that."""
    rows = _with_other_ground(images, data.preparation.ground)
    if not rows.any():
        return images
    source.warnings.append(
        f"{_warning_start(source, rows)} the opposite ground to the training images, "
        "and black and white were swapped."
    )
    return np.where(rows[:, None, None], ~images, images)


def doubts_about(images: Pixels, data: DataInfo) -> list[str]:
    """Say how images that were taken as they are look unlike the training images."""
    doubts = []
    if count := int(_with_other_ground(images, data.preparation.ground).sum()):
        doubts.append(
            f"{count:,} of the {wording.counted(len(images), 'image')} seem to have the opposite "
            "ground to the training images, and were scored as they are."
        )
    if 0 < images.max() <= DIMMEST * data.usual_peak * 255:
        doubts.append(
            "The images are far fainter than the training images, and were scored as they are."
        )
    return doubts


def _warning_start(source: Source, rows: Flags) -> str:
    count = int(rows.sum())
    return f"In {source.short_name}, {wording.counted(count, 'image')} had"


def _with_other_ground(images: Pixels, ground: str) -> Flags:
    if ground == "mixed":
        return np.zeros(len(images), bool)
    border = border_of(images) if ground == "dark" else ~border_of(images)
    found = np.count_nonzero(border > 150, axis=1) > border.shape[1] / 2
    found[found] = has_plain_ground(images[found] / np.float32(255))
    return np.asarray(found)


def _other_scales(source: Source, data: DataInfo, exactly: bool) -> dict[Range, Flags]:
    """Flag the images that are on another of the usual scales, and refuse any that are on none."""
    black, white = data.pixel_range
    low, high = _without_rounding(*_finite_ends(source, (1, 2)))
    if black < 0 and data.pixel_range not in FIXED_RANGES:
        _check_standardized(source, data)
        return {}
    slack = 1e-5 if data.pixel_range in FIXED_RANGES else SLACK * white
    outside = (low < black - slack) | (high > white + slack)
    is_unsigned = (low >= 0) & (high > 0)
    # From -1 to 1, a marked image on a plain ground has either a dark ground or dark ink.
    lacks_dark = (black < 0) & (data.preparation.ground != "mixed") & (high - low > 0.5)
    others: dict[Range, Flags] = {
        (0, 1): is_unsigned & (high <= 1) & ((white >= 8) | lacks_dark),
        (-1, 1): outside & (low >= -1) & (low < -0.5) & (high <= 1),
        (0, 255): is_unsigned & (high > FEW_LEVELS) & (high <= 255) & (outside | (white == 65_535)),
        (0, 65_535): is_unsigned & (high > 8 * 255) & (high <= 65_535) & (white <= 255),
    }
    converted = np.logical_or.reduce(list(others.values()))
    if (outside & ~converted).any():
        pixels = source.pixels
        wrong = (outside & ~converted)[:, None, None] & ((pixels < black) | (pixels > white))
        problem = f"is outside the training images' range, {black:g} to {white:g}"
        raise _pixel_error(source, wrong, f"{problem}; bring the pixels to that range")
    # An image from 0 to 1 that some arithmetic has pushed past 1 would otherwise be read as black.
    if white >= 8 and (overshoots := (high > 1) & (high < 2)).any():
        wrong = overshoots[:, None, None] & (source.pixels > 1)
        problem = f"is just above 1, so the image may run from 0 to 1 or from 0 to {white:g}"
        raise _pixel_error(source, wrong, f"{problem}; clip it to 1, or multiply it by {white:g}")
    peak = float(high[~converted].max(initial=0))
    dimmest = DIMMEST_OF_MANY if white == 255 and (~converted).sum() >= MANY else DIMMEST
    if not exactly and black == 0 and 0 < peak <= dimmest * data.usual_peak * white:
        problem = f"its pixels reach only {peak:g}, but the training images run from 0 to {white:g}"
        raise DataError(source.name, f"{problem}; multiply them so that white is {white:g}")
    return {levels: rows for levels, rows in others.items() if rows.any()}


def _check_standardized(source: Source, data: DataInfo) -> None:
    """Refuse images that were plainly not standardised as the training images were.

    Such values have no fixed ends, so any others are only clipped.
    """
    (black, white), pixels = data.pixel_range, source.pixels
    slack = SLACK * (white - black)
    far = (pixels < black - slack) | (pixels > white + slack)
    has_darker_ground = (pixels < black - slack / 4).mean() > 0.2
    if far.mean() > 0.05 or has_darker_ground or (pixels.min() == 0 and (pixels == 0).mean() > 0.2):
        problem = (
            f"its pixels run from {pixels.min():g} to {pixels.max():g}, but the training images "
            f"were standardised, and run from {black:g} to {white:g}; standardise these alike"
        )
        raise DataError(source.name, problem)


def preparation_for(images: Pixels, class_names: tuple[str, ...], kind: str | None) -> Preparation:
    """Choose how to make a new picture look like these (count, height, width) images."""
    sample = _sample(images)
    light = np.mean(border_level(sample) > 0.5)
    ground = "dark" if light < 0.05 else "light" if light > 0.95 else "mixed"
    if kind:
        return Preparation(kind, BOX, ground)
    inked = [image for image in sample if image.max() > 0.5]
    extents = [extent(image) for image in inked]
    strokes = ground == "dark" and inked and (sample > 0.5).mean() < 0.25
    if not strokes or np.std(extents) > 0.06 or np.median(extents) > 0.97:
        return Preparation("resize", BOX, ground)
    if np.mean(list(map(is_prepared, inked))) > 0.8:
        is_digits = set(class_names) <= set(string.digits)
        return Preparation("digit" if is_digits else "drawing", BOX, ground)
    return Preparation("drawing", float(np.median(extents)), ground)
