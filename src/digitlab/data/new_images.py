"""Converts new images to the form that a run was trained on."""

import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from digitlab import wording
from digitlab.arrays import Images, Indices, Pixels
from digitlab.data import converting, overlap, pixels, readers
from digitlab.data.classes import NO_LABEL, can_test, distinct_labels, without_unlabelled
from digitlab.data.dataset import DataInfo, Part
from digitlab.data.given import check_usable, label_choice, parts_of, unused
from digitlab.data.readers.formats.column_types import warn_of_doubts
from digitlab.data.readers.labels.contents import as_images
from digitlab.data.readers.source import DataError, ReadOptions, Source
from digitlab.errors import InputError
from digitlab.pictures.filters import Array
from digitlab.pictures.prepare import colour_input, network_input, resized
from digitlab.pictures.reading import Answer, DigitClassifier, read, read_whole

NO_PICTURES = "the run was trained on numbers, and takes no pictures"
CONVERSION = re.compile("transposed|turned|brought to")  # matches notes of a conversion


class LabelledImages(NamedTuple):
    name: str
    part: Part
    notes: list[str]  # on what was read and converted
    doubts: list[str]  # on what looks odd, and was left as it is
    hashes: overlap.ImageHashes


def input_for(picture: Array, data: DataInfo, *, prepare: bool = True) -> Pixels:
    """Return the network's input for a picture of one thing, or raise NoDigit."""
    picture = _at_full_brightness(picture, data)
    if data.channels > 1 and prepare:
        return colour_input(picture, data.height, data.width)
    if prepare:
        preparation = msgspec.structs.asdict(data.preparation)
        return network_input(picture, data.height, data.width, **preparation)
    image = resized(picture, data.height, data.width, in_colour=data.channels > 1)
    return ~image if data.inverted else image


def answer_for(
    picture: Array, data: DataInfo, probabilities: Callable[[Array], Array], *, prepare: bool = True
) -> Answer:
    """Recognise everything written in a picture, with a network that was trained on this data."""
    if data.scaling:
        return Answer([], 0, NO_PICTURES)
    preparation = msgspec.structs.asdict(data.preparation)
    classifier = DigitClassifier(probabilities, data.class_names, data.shape, **preparation)
    if prepare:
        return read(_at_full_brightness(picture, data), classifier)
    return read_whole(picture, input_for(picture, data, prepare=False), classifier)


def _at_full_brightness(picture: Array, data: DataInfo) -> Array:
    black, white = data.pixel_range
    is_as_faint_as_in_training = black == 0 and white < 255 and picture.max() <= white
    return picture / white if is_as_faint_as_in_training else picture


def _read_options(data: DataInfo, transpose: bool | None, *, prepares: bool = True) -> ReadOptions:
    def prepare(picture: Array) -> Pixels:
        """Prepare a picture, unless it already has the model's input size."""
        if data.scaling:
            raise InputError(f"{NO_PICTURES}; give a table or an array")
        is_other_size = picture.shape[:2] != (data.height, data.width)
        return input_for(picture, data, prepare=prepares and is_other_size)

    if transpose is None and data.transposed:
        transpose = True
    shape, colours_last = (data.height, data.width), data.colours_last
    return ReadOptions(
        shape=shape,
        transpose=transpose,
        colours_last=colours_last,
        columns=data.columns,
        prepare=prepare,
    )


def rows_in(path: Path, data: DataInfo, transpose: bool | None) -> Source:
    """Read a data file's images, which need no labels; only its test part if it has one."""
    parts = readers.read(path, _read_options(data, transpose)._replace(needs_labels=False))
    source = parts.test or parts.train
    if parts.test:
        source.warnings.append(f"Only the test part of {path.name} was read.")
    return source


def array_source(given: Any, data: DataInfo, transpose: bool | None = None) -> Source | None:
    """Read an array as the model's own kind of input, or return None if it holds other pictures."""
    options = _read_options(data, transpose)._replace(needs_labels=False)
    assert options.stored_shape
    if data.columns:
        return as_images("the table", _as_rows(given), options)
    if (images := _as_stack(as_array(given), options.stored_shape, data.channels)) is None:
        return None
    source = as_images("the array", images, options)
    if options.transpose:
        source.transpose()
    return source


def _as_rows(given: Any) -> Any:
    """Return a DataFrame or a 2-D array, even for a single row."""
    if hasattr(given, "to_frame"):
        return given.to_frame().T
    if hasattr(given, "columns"):
        return given
    array = np.asarray(given)
    return array.reshape(-1, array.shape[-1])


def _as_stack(array: Array, shape: tuple[int, int], channels: int = 1) -> Array | None:
    """Return the images with a batch axis, if they have the model's own size."""
    in_colour = [(*shape, 3), (3, *shape), (channels * math.prod(shape),)]
    forms = [shape, (math.prod(shape),), (*shape, 1), (1, *shape), *in_colour]
    # Three grey images could pass for one in colour, so the model's own kind comes first.
    is_one = array.shape == shape or (channels > 1 and array.shape in in_colour)
    if array.shape[1:] in forms and not is_one:
        return array
    return array[None] if array.shape in forms else None


def as_array(images: Any) -> Array:
    try:
        array = np.asarray(images)
    except ValueError as error:
        raise InputError("the images in one array must all have one size") from error
    if not array.size:
        raise InputError("the array holds no image")
    if array.dtype.kind not in "biuf":
        raise InputError("the images must be arrays of numbers; predict takes files too")
    return array


def exact_inputs(images: Any, data: DataInfo) -> Images:
    """Convert an array of the model's own size to (count, pixels), as its training data was."""
    if not data.scaling and (plain := _if_plain(as_array(images), data)) is not None:
        return plain
    if (source := array_source(images, data)) is None or not len(source.pixels):
        colours = ", 3" if data.channels > 1 else ""
        wanted = f"(count, {data.height}, {data.width}{colours}) or (count, {data.size.inputs})"
        raise InputError(f"the images must have the shape {wanted}, not {np.shape(images)}")
    inputs = as_input(source, data, exactly=True)
    warn_of_doubts(source)
    return inputs.reshape(len(inputs), -1)


def _if_plain(array: Array, data: DataInfo) -> Images | None:
    shape, size = (data.height, data.width), data.size.inputs
    is_usual = data.pixel_range == (0, 255) and data.channels == 1
    stack = _as_stack(array, shape) if is_usual and not (data.transposed or data.inverted) else None
    if stack is None or not 0 < len(stack) * size == stack.size:
        return None
    is_exact = stack.dtype == np.uint8 or (stack.dtype.kind == "f" and not data.rounds)
    return pixels.if_plain(stack.reshape(-1, size)) if is_exact else None


def as_input(source: Source, data: DataInfo, *, exactly: bool = False) -> Images:
    """Convert images to the model's inputs, in their own shape, warning of any conversion."""
    if not source.from_pictures:
        return converting.as_trained(source, data, exactly=exactly)
    return source.pixels if exactly else pixels.match_background(source.pixels, source, data)


def labelled_images(
    given: Any,
    data: DataInfo,
    labels: str | Path | None,
    transpose: bool | None,
    prepare: bool | None,
) -> LabelledImages:
    """Read the test part of new data, or all of it if it has none, in the run's classes.

    With `prepare`, each image is made to look like the training images. That is the default for
    files, but not for arrays, which the user may have altered on purpose.
    """
    prepare = isinstance(given, str | os.PathLike) if prepare is None else prepare
    choice = label_choice(labels, given)
    parts = parts_of(
        "data", given, _read_options(data, transpose, prepares=prepare)._replace(labels=choice)
    )
    source, notes = parts.train, []
    if parts.test and can_test(parts.test):
        source = parts.test
        notes.append(f"Only its test part was scored, not the other {len(parts.train.pixels):,}.")
    elif parts.test:
        parts.left_out.append(f"{parts.test.short_name}, which has no labels")
    check_usable(source, 1)
    if NO_LABEL not in (data.labels or data.class_names):
        source = without_unlabelled(source)
    images = as_input(source, data, exactly=not prepare)
    notes += [f"{note[0].upper()}{note[1:]}." for note in source.notes if CONVERSION.search(note)]
    if data.inverted:
        notes.append("Black and white were swapped, as they were for the training images.")
    rows = images.reshape(len(images), -1)
    numbers = overlap.hashes_of_numbers(source.pixels, data.columns) if data.scaling else None
    return LabelledImages(
        source.short_name,
        Part(rows, _class_numbers(source, data)),
        [*notes, *source.warnings, *unused(parts)],
        [] if prepare else pixels.doubts_about(images, data),
        overlap.hashes_of(rows) if numbers is None else numbers[None],
    )


def _class_numbers(source: Source, data: DataInfo) -> Indices:
    """Return each image's class, matched by the files' names, the run's labels or its names."""
    labels, inverse = distinct_labels(source)
    named = [source.class_names.get(label, "") for label in labels]
    for ours, theirs in (
        (named, data.class_names),
        (labels, data.labels),
        (labels, data.class_names),
        ([label.removesuffix(".") for label in labels], data.labels or data.class_names),
    ):
        if set(ours) <= set(theirs):
            return np.array([theirs.index(label) for label in ours], np.int32)[inverse]
    known = data.labels or data.class_names
    strange = wording.some([label for label in labels if label not in known])
    problem = f"the run has no class {strange}; its labels are {wording.some(known, 12)}"
    raise DataError(source.name, problem)
