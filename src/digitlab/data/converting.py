"""Decides how a data set's values become a model's inputs, and converts new ones alike."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from digitlab import wording
from digitlab.arrays import Images, Indices
from digitlab.data import colour, numbers, pixels
from digitlab.data.dataset import Column, DataInfo, feature_names
from digitlab.data.readers.source import DataError, Source

MOST_STRAYS = 0.2  # A larger share of bright images counts as normal data.
LEAST_BACKGROUND = 0.2  # the share of black values that shows a plain background
FAR = 3  # times the training inputs' range, beyond either end of it


def are_pixels(source: Source) -> bool:
    """Whether the values are pixels: bytes, on a usual scale, or with a plain background."""
    values = source.pixels
    if 1 in values.shape[-2:]:
        return False
    if values.dtype in (np.uint8, np.bool_):
        return True
    sample = np.nan_to_num(numbers.sample(values))
    low, high = np.quantile(sample, [0.005, 0.995])
    darkest = np.median(sample.reshape(len(sample), -1).min(axis=1))
    fills_a_scale = any(
        black <= low < white / 2 < high <= white for black, white in pixels.FIXED_RANGES
    )
    return fills_a_scale or bool(np.mean(sample == darkest) > LEAST_BACKGROUND)


def number_inputs(
    train: Source, rows: Indices | slice = slice(None), *, share_a_scale: bool = False
) -> tuple[Images, dict[str, Any]]:
    """Convert numbers, and return them with the fields of DataInfo that say how.

    Only `rows` are used to fit the scaling; the rest are test rows.
    """
    columns = numbers.with_medians(train.columns, train.pixels[rows])
    coded = _coded(train, columns)
    scaling = numbers.scaling_for(coded[rows], columns, share_a_scale)
    inputs = numbers.scaled(coded, scaling)
    usual = numbers.without_outliers(numbers.sample(inputs))
    ends = float(usual.min()), float(usual.max())
    return inputs, {"columns": columns, "scaling": scaling, "pixel_range": ends}


def _coded(source: Source, columns: tuple[Column, ...]) -> Images:
    coded = replace(source, pixels=numbers.coded(source.pixels, columns))
    pixels.finite_ends(coded)
    return coded.pixels


def pixel_inputs(
    train: Source, labels: Indices, grey: bool | None
) -> tuple[Images, dict[str, Any]]:
    """Convert pixels, and return them with the fields of DataInfo that say how."""
    levels = pixels.pixel_range(train)
    _check_no_stray_sets_scale(train, levels)
    if train.pixels.ndim == 4 and (reason := _why_grey(train, labels, levels, grey)):
        train.pixels = colour.as_grey(train.pixels)
        train.notes.append(reason)
    images = pixels.as_inputs(train.pixels, levels, pixels.AS_WRITTEN)
    peak, is_inverted = (
        pixels.usual_peak(images),
        images.ndim == 3 and pixels.is_ink_on_light(images),
    )
    if is_inverted:
        images = pixels.inverted(images)
        train.notes.append("dark ink on a light background turned to light on dark")
    fields = {"pixel_range": levels, "usual_peak": peak, "inverted": is_inverted}
    return images, fields | {"centre": colour.centre_of(images)}


def _why_grey(train: Source, labels: Indices, levels: pixels.Range, grey: bool | None) -> str:
    """Say why colour images are to be turned to grey, or return nothing if they keep it."""
    if grey is not None:
        return "colour turned to grey" if grey else ""
    if not colour.is_colourful(train.pixels):
        return "three equal channels read as grey"
    sample = pixels.as_inputs(colour.as_grey(colour.sample_of(train.pixels)), levels)
    darkest, paper, lightest = np.quantile(sample, [0.02, 0.5, 0.98], axis=(1, 2))
    is_darker = np.mean(paper - darkest >= lightest - paper) > 0.9
    is_ink = is_darker and pixels.is_ink_on_light(sample) and colour.is_writing(train.pixels)
    if is_ink and not colour.hue_separates_classes(train.pixels, labels):
        return "ink on paper read as grey (--no-grey keeps its colour)"
    return ""


def _check_no_stray_sets_scale(train: Source, levels: pixels.Range) -> None:
    """Refuse a few outliers so bright that scaling to them would dim all other images."""
    reach = np.abs(np.array(pixels.finite_ends(train, by_image=True), float)).max(axis=0)
    rising, median = np.sort(reach), np.median(reach)
    top = rising[-1 - max(1, int(MOST_STRAYS * len(rising))) :]
    lower, higher = top[:-1], top[1:]
    # Values with a long tail have gaps too, so the more the rest vary, the wider a gap must be.
    with np.errstate(all="ignore"):
        is_gap = higher / lower >= 2 * (lower / median) ** 2
    if not is_gap.any():
        return
    usual = lower[is_gap.argmax()]
    is_stray = reach > usual
    black, white = pixels.pixel_range(train.take(np.flatnonzero(~is_stray).tolist()))
    if levels[1] - levels[0] > 1.5 * (white - black):
        first = int(is_stray.argmax())
        problem = f"its pixels reach {reach[first]:g}, but most images' reach at most {usual:g}"
        remedy = "remove it, or scale all the images to run from 0 to 1"
        raise DataError(train.place(first), f"{problem}, so it would dim them all; {remedy}")


def as_trained(
    source: Source, data: DataInfo, *, exactly: bool = False, slack: float = pixels.EXACTLY
) -> Images:
    """Convert new images as the training part was, and add any warnings to the source."""
    source.check_size(data.given_shape[-2:])
    if source.pixels.ndim != 1 + len(data.shape):
        is_grey = data.channels == 1
        source.pixels = (colour.as_grey if is_grey else colour.as_colour)(source.pixels)
        source.notes.append("colour turned to grey" if is_grey else "grey turned to three channels")
    if not data.scaling:
        return pixels.as_trained(source, data, exactly=exactly, slack=slack)
    images = numbers.scaled(_coded(source, data.columns), data.scaling)
    low, high = data.pixel_range
    is_far = np.abs(images - (low + high) / 2) > (FAR + 0.5) * (high - low)
    far_rows = is_far.reshape(len(images), -1).any(axis=1)
    if not exactly and is_far.mean() > 0.05 and far_rows.mean() > 0.5:
        odd = _far_features(images, data.columns)
        problem = f"its values{odd and ' of '}{odd} lie far outside the training part's"
        raise DataError(source.name, f"{problem}; give them in the same units, scaled alike")
    if data.standard_scores:
        note_odd_units(source, images, data.columns)
    return images


def _far_features(inputs: Images, columns: tuple[Column, ...]) -> str:
    is_far = (np.abs(inputs) > FAR).all(axis=0).ravel()
    return wording.some(list(itertools.compress(feature_names(columns), is_far)))


def note_odd_units(source: Source, inputs: Images, columns: tuple[Column, ...]) -> None:
    """Add a warning to the source if every standard score in some column is large."""
    if len(inputs) > 1 and (odd := _far_features(inputs, columns)):
        problem = f"every value of {odd} is far from the training part's mean"
        source.warnings.append(f"In {source.short_name}, {problem}; check its unit.")
