"""Brings pixels to the one scale and the one polarity that the training part fixes.

They become bytes wherever that loses nothing, and otherwise floats from 0 to 1.
"""

import string
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab import wording
from digitlab.arrays import Flags, Floats, Images, Pixels
from digitlab.data.dataset import DataInfo, Preparation
from digitlab.data.readers.source import DataError, Source
from digitlab.model.transforms import white_of
from digitlab.pictures.fitting import BOX
from digitlab.pictures.prepare import (
    border_level,
    border_of,
    extent,
    has_plain_background,
    is_prepared,
)

AS_IT_IS = Preparation("resize", BOX, "mixed")
Range = tuple[float, float]
FEW_LEVELS = 32  # a maximum up to this counts as white, as in scikit-learn's 0 to 16
FIXED_RANGES = ((0, 1), (0, 255), (0, 65_535), (-1, 1))  # any other range is measured
SLACK = 0.25  # of a measured range, by which other images may pass its ends
DIMMEST, DIMMEST_OF_MANY, MANY = 1 / 8, 1 / 2, 20  # shares of the training images' usual peak
ROUNDING = 0.5 / 255  # an overshoot below half a grey level is rounding error
# A value this many grey levels from a byte counts as that byte: in memory, and in a text file.
EXACTLY, AS_WRITTEN = 0.001, 0.15
LARGEST = float(np.finfo(np.float32).max)
CHUNK = 100_000  # pixels, so that the work stays in the cache


def pixel_range(source: Source) -> Range:
    """Return the values that stand for black and white in the training part."""
    pixels = source.pixels
    low, high = (float(end) for end in _without_rounding(*finite_ends(source)))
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


def finite_ends(source: Source, *, by_image: bool = False) -> tuple[Any, Any]:
    """Return the least and the greatest value, and refuse any that is not finite."""
    axis = tuple(range(1, source.pixels.ndim)) if by_image else None
    low, high = source.pixels.min(axis), source.pixels.max(axis)
    if not (np.abs(np.array([low, high], float)) <= LARGEST).all():
        raise _pixel_error(
            source, ~(np.abs(source.pixels, dtype=float) <= LARGEST), "is not finite"
        )
    return low, high


def _without_rounding(low: Any, high: Any) -> tuple[Any, Any]:
    """Snap ends that lie just outside a usual scale onto it."""
    low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
    for white in (1, 255):
        high = np.where((white < high) & (high < white * (1 + ROUNDING)), white, high)
    for black in (0, -1):
        is_near = low > black - ROUNDING * (1 if black else np.maximum(high, 1e-3))
        low = np.where((low < black) & is_near, black, low)
    return low, high


def _pixel_error(source: Source, wrong: Flags, problem: str) -> DataError:
    at = np.unravel_index(wrong.argmax(), wrong.shape)
    noun = "value" if source.pixels.shape[-2] == 1 else "pixel"
    return DataError(source.place(int(at[0])), f"the {noun} {source.pixels[at]:g} {problem}")


def as_inputs(pixels: NDArray[Any], levels: Range, slack: float = EXACTLY) -> Images:
    """Return pixels as bytes, if all are within `slack` of one; or else as floats, 0 to 1."""
    low, high = levels
    if pixels.dtype == np.uint8 and levels == (0, 255):
        return np.ascontiguousarray(pixels)
    is_short_scale = low == 0 and 1 < high < 255
    as_bytes = np.empty(pixels.shape, np.uint8)
    count = 1 + CHUNK * len(pixels) // max(1, pixels.size)
    for first in range(0, len(pixels), count):
        some = pixels[first : first + count]
        grey = some.astype(np.float32)
        if levels != (0, 255):
            grey -= low
            grey /= (high - low) or 1
            grey *= 255
        nearest = np.rint(grey).clip(0, 255)
        is_lossless = np.abs(grey - nearest).max() <= slack or (
            is_short_scale and (some == np.round(some).clip(0, high)).all()
        )
        if not is_lossless:
            exact = np.result_type(pixels, np.float32).type
            return np.ascontiguousarray((pixels - exact(low)) / exact(high - low), np.float32)
        as_bytes[first : first + count] = nearest
    return as_bytes


def rounded(images: Images) -> Pixels:
    return images if images.dtype == np.uint8 else as_inputs(images, (0, 1), np.inf)


def as_floats(images: Images) -> Floats:
    return np.divide(images, 255, dtype=np.float32) if images.dtype == np.uint8 else images


def inverted(images: Images) -> Images:
    return np.asarray(white_of(images) - images)


def if_plain(rows: NDArray[Any]) -> Images | None:
    """Quickly convert images that all run from 0 to 255, or all from 0 to 1, or return None."""
    if rows.dtype == np.uint8:
        return rows if rows.max(axis=1).min() > 1 else None
    white = 1 if rows[0].max() <= 1 else 255
    peaks = rows.max(axis=1)
    if not (rows.min() >= 0 and peaks.max() <= white and (white == 1 or peaks.min() >= 2)):
        return None
    return np.asarray(rows if white == 1 else np.divide(rows, white, dtype=np.float32), np.float32)


def _sample(images: Images) -> Floats:
    return as_floats(images[:: max(1, len(images) // 200)])


def usual_peak(images: Images) -> float:
    return round(float(np.median([image.max() for image in _sample(images)])), 3)


def is_ink_on_light(images: Images) -> bool:
    sample = _sample(images)
    is_light = border_level(sample) > 0.5
    return bool(is_light.mean() > 0.95 and has_plain_background(sample).mean() > 0.5)


def as_trained(
    source: Source, data: DataInfo, *, exactly: bool = False, slack: float = EXACTLY
) -> Images:
    """Convert images to the scale and the polarity of the training part.

    Each image is judged alone, and converted with a warning if it clearly has another scale or the
    opposite background. With `exactly`, none is inverted for that, or refused as too faint.
    """
    other_scales = _other_scales(source, data, exactly)
    slack = np.inf if data.rounds else slack
    usual = source.pixels
    for rows in other_scales.values():
        usual = np.where(_by_image(rows, usual), np.float32(data.pixel_range[0]), usual)
    images = as_inputs(usual, data.pixel_range, slack)
    for levels, rows in other_scales.items():
        converted = as_inputs(source.pixels[rows], levels, slack)
        if converted.dtype != images.dtype:
            images, converted = as_floats(images), as_floats(converted)
        images[rows] = converted
        source.warnings.append(
            f"{_warning_start(source, rows)} pixels from {levels[0]:g} to {levels[1]:g}, "
            "unlike the training images, and the scale was converted."
        )
    if data.inverted:
        images = inverted(images)
    return images if exactly else match_background(images, source, data)


def _by_image(flags: Flags, images: NDArray[Any]) -> Flags:
    """Shape a flag for each image so that it broadcasts over that image's pixels."""
    return flags.reshape(-1, *[1] * (images.ndim - 1))


def match_background(images: Images, source: Source, data: DataInfo) -> Images:
    """Invert each image that clearly has the opposite background, with a warning."""
    rows = _with_other_background(images, data.preparation.ground)
    if not rows.any():
        return images
    source.warnings.append(
        f"{_warning_start(source, rows)} the opposite background to the training images, "
        "and black and white were swapped."
    )
    return np.where(rows[:, None, None], inverted(images), images)


def doubts_about(images: Images, data: DataInfo) -> list[str]:
    """Return warnings about unconverted images that look unlike the training images."""
    doubts = []
    if count := int(_with_other_background(images, data.preparation.ground).sum()):
        doubts.append(
            f"{count:,} of the {wording.counted(len(images), 'image')} seem to have the opposite "
            "background to the training images, and were scored as they are."
        )
    if not data.scaling and 0 < images.max() <= DIMMEST * data.usual_peak * white_of(images):
        doubts.append(
            "The images are far fainter than the training images, and were scored as they are."
        )
    return doubts


def _warning_start(source: Source, rows: Flags) -> str:
    count = int(rows.sum())
    return f"In {source.short_name}, {wording.counted(count, 'image')} had"


def _with_other_background(images: Images, ground: str) -> Flags:
    if ground == "mixed":
        return np.zeros(len(images), bool)
    border = rounded(border_of(images if ground == "dark" else inverted(images)))
    found = np.count_nonzero(border > 150, axis=1) > border.shape[1] / 2
    found[found] = has_plain_background(as_floats(images[found]))
    return np.asarray(found)


def _other_scales(source: Source, data: DataInfo, exactly: bool) -> dict[Range, Flags]:
    """Flag the images that are on another of the usual scales, and refuse any that are on none."""
    black, white = data.pixel_range
    low, high = _without_rounding(*finite_ends(source, by_image=True))
    if black < 0 and data.pixel_range not in FIXED_RANGES:
        _check_standardized(source, data)
        return {}
    slack = 1e-5 if data.pixel_range in FIXED_RANGES else SLACK * white
    outside = (low < black - slack) | (high > white + slack)
    is_unsigned = (low >= 0) & (high > 0)
    # On a scale from -1 to 1, either the plain background or the ink must be negative.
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
        wrong = _by_image(outside & ~converted, pixels) & ((pixels < black) | (pixels > white))
        problem = f"is outside the training images' range, {black:g} to {white:g}"
        raise _pixel_error(source, wrong, f"{problem}; bring the pixels to that range")
    # An image from 0 to 1 that some arithmetic has pushed past 1 would otherwise be read as black.
    if white >= 8 and (overshoots := (high > 1) & (high < 2)).any():
        wrong = _by_image(overshoots, source.pixels) & (source.pixels > 1)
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

    Standardised values have no fixed range, so a few outliers are accepted.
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


def preparation_for(images: Images, class_names: tuple[str, ...], kind: str | None) -> Preparation:
    """Choose how to make a new picture look like these images."""
    if images.ndim == 4:  # Colour images are never inverted.
        return AS_IT_IS
    sample = as_floats(rounded(_sample(images)))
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
