"""Decides how a data set's values become a model's inputs, and converts new ones alike."""

from typing import Any

import numpy as np

from digitlab.arrays import Images, Indices
from digitlab.data import colour, numbers, pixels
from digitlab.data.dataset import DataInfo, Scaling
from digitlab.data.readers.source import DataError, Source

MOST_STRAYS = 0.2  # A larger share of bright images is taken for a part of the data.
FAR = 3  # times the training inputs' range, beyond either end of it


def training_inputs(
    train: Source, labels: Indices, grey: bool | None
) -> tuple[Images, dict[str, Any]]:
    """Convert the training part, and return it with the fields of DataInfo that say how."""
    pixels.finite_ends(train)
    if train.features or not numbers.are_pixels(train.pixels):
        train.pixels = colour.as_grey(train.pixels) if grey else train.pixels
        scaling = numbers.scaling_for(train.pixels)
        images = numbers.scaled(train.pixels, scaling)
        usual, names = numbers.usual_range(images), train.features[: numbers.MOST_SCALES + 1]
        features = names if len(names) <= numbers.MOST_SCALES else ()
        return images, {"scaling": scaling, "pixel_range": usual, "features": features}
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
        train.notes.append("dark ink on a light ground turned to light on dark")
    fields = {"pixel_range": levels, "usual_peak": peak, "inverted": is_inverted}
    return images, fields | {"centre": colour.centre_of(images)}


def _why_grey(train: Source, labels: Indices, levels: pixels.Range, grey: bool | None) -> str:
    """Say why colour images are to be turned to grey, or return nothing if they keep it."""
    if grey is not None:
        return "colour turned to grey" if grey else ""
    if not colour.is_colourful(train.pixels):
        return "three equal channels read as grey"
    sample = pixels.as_inputs(colour.as_grey(colour.sample_of(train.pixels)), levels)
    darkest, ground, lightest = np.quantile(sample, [0.02, 0.5, 0.98], axis=(1, 2))
    is_darker = np.mean(ground - darkest >= lightest - ground) > 0.9
    is_ink = is_darker and pixels.is_ink_on_light(sample) and colour.is_writing(train.pixels)
    if is_ink and not colour.tells_classes_apart(train.pixels, labels):
        return "ink on paper read as grey (--no-grey keeps its colour)"
    return ""


def _check_no_stray_sets_scale(train: Source, levels: pixels.Range) -> None:
    """Refuse a few images that lie so far beyond the rest that they would dim them all."""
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
    """Convert new images as the training part was, and warn in the source of any conversion."""
    source.order_as(data.features)
    if source.pixels.shape[-2:] != (data.height, data.width):
        found = "{} × {}".format(*source.pixels.shape[-2:])
        problem = f"its images are {found}, but the run takes {data.height} × {data.width}"
        raise DataError(source.name, problem)
    if source.pixels.ndim != 1 + len(data.shape):
        is_grey = data.channels == 1
        source.pixels = (colour.as_grey if is_grey else colour.as_colour)(source.pixels)
        source.notes.append("colour turned to grey" if is_grey else "grey turned to three channels")
    if not data.scaling:
        return pixels.as_trained(source, data, exactly=exactly, slack=slack)
    pixels.finite_ends(source)
    images, (low, high) = numbers.scaled(source.pixels, data.scaling), data.pixel_range
    is_far = np.abs(images - (low + high) / 2) > (FAR + 0.5) * (high - low)
    if (
        not exactly
        and is_far.mean() > 0.05
        and is_far.reshape(len(images), -1).any(axis=1).mean() > 0.5
    ):
        problem = "its values lie far outside the training part's"
        raise DataError(source.name, f"{problem}; give them in the same units, scaled alike")
    return images


def scale_in_words(data: DataInfo) -> str:
    low, high = data.pixel_range
    if data.scaling is None:
        return f"pixels from {low:g} to {high:g}" + (", kept unrounded" if data.floats else "")
    if data.scaling == Scaling():
        return f"numbers taken as they are, mostly from {low:.3g} to {high:.3g}"
    how = "all alike" if len(data.scaling.scales) == 1 else "column by column"
    return f"numbers brought near a spread of 1, {how}"
