"""Takes the images and the labels out of an array, a table or a Parquet file."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data.readers.entries import Entry
from digitlab.data.readers.formats.arrays import as_stack
from digitlab.data.readers.formats.pictures import read_pictures
from digitlab.data.readers.formats.table import DataTable
from digitlab.data.readers.labels.columns import label_column
from digitlab.data.readers.labels.rows import (
    ONE_LINE,
    folded,
    holds_features,
    images_in,
    labels_in,
    makes_an_image,
)
from digitlab.data.readers.source import (
    DataError,
    DataFile,
    Labels,
    ReadOptions,
    Source,
    check_size,
    column_names,
    in_order_of,
)

QMNIST_COLUMNS = 8  # the class, then facts about the writer


def read_images(entry: Entry, options: ReadOptions) -> Source:
    """Read an entry as images, with any labels that stand among them."""
    # A column that goes with a file of labels is that file's.
    label = None if options.labels.file else options.labels.column
    if entry.format == "parquet":
        return _from_parquet(entry.file, label, options)
    content = entry.content()
    if isinstance(content, DataTable):
        return images_in(content, label, options)
    return as_images(entry.name, content, options)


def read_labels(entry: Entry, column: str | None) -> Labels:
    content = entry.content()
    if isinstance(content, DataTable):
        return labels_in(content, column)
    if entry.format == "idx" and entry.width == QMNIST_COLUMNS:
        column = column or "1"
    return as_labels(entry.name, content, column)


def as_images(name: str, images: Any, options: ReadOptions) -> Source:
    """Take an array as images. Flat rows that are longer than an image may hold labels too."""
    images = in_order_of(options.features, images, name)
    try:
        pixels = np.asarray(images)
    except ValueError as error:
        raise DataError(name, "the images must all have one size") from error
    if pixels.dtype == object and (names := column_names(images)):  # as with truths and numbers
        pixels = np.column_stack(
            [_as_numbers(name, *each) for each in zip(names, pixels.T, strict=True)]
        )
    if pixels.dtype.kind not in "biuf":
        raise DataError(name, f"pixels must be numbers, not {pixels.dtype}")
    check_size(name, len(np.atleast_1d(pixels)), math.prod(pixels.shape[1:]))
    source = _from_rows(name, pixels, options) if pixels.ndim == 2 else as_stack(name, pixels)
    if source.pixels.shape[1:] == (1, len(column_names(images))):
        source.features = column_names(images)
    return source


def _as_numbers(name: str, column: str, cells: NDArray[Any]) -> NDArray[Any]:
    try:
        return cells.astype(float)
    except (TypeError, ValueError) as error:
        problem = f"its column {column} holds more than numbers; drop it, or encode it"
        raise DataError(name, problem) from error


def _from_rows(name: str, rows: NDArray[Any], options: ReadOptions) -> Source:
    width, shape = rows.shape[1], options.stored_shape
    if (images := folded(name, rows, options)) is not None:
        return Source(name, images)
    if shape or (makes_an_image(width - 1, None) and not holds_features(rows[:, 1:-1])):
        return images_in(DataTable(name, None, rows), None, options)
    return Source(name, rows[:, None], notes=[ONE_LINE])


def as_labels(name: str, labels: Any, column: str | None = None) -> Labels:
    values = np.asarray(labels)
    if values.ndim == 2 and 1 not in values.shape:
        return labels_in(DataTable(name, None, values), column)
    if values.ndim not in (1, 2):
        problem = f"labels of shape {values.shape} are neither one to an image nor one-hot"
        raise DataError(name, problem)
    return Labels(name, values.ravel())


def _from_parquet(file: DataFile, label: str | None, options: ReadOptions) -> Source:
    from digitlab.data.readers.formats import parquet

    content = parquet.read_images(file)
    if isinstance(content, DataTable):
        return images_in(content, label, options)
    images, unused, rest, class_names = content
    if isinstance(images, np.ndarray):
        source, rows = as_images(str(file), images, options), list(range(len(rest)))
    else:
        (source,) = read_pictures(str(file), [images], options)
        kept = set(source.ids or ())  # A picture with no strokes has been left out.
        rows = [row for row, name in enumerate(images) if name in kept]
    source.ids = None
    if unused:
        source.notes.append(f"not used: {', '.join(unused)}")
    if rest.header and rest.columns:
        labels = labels_in(rest, label)
        source.labels = labels.values[rows]
        source.parts = labels.parts and [labels.parts[row] for row in rows]
        source.notes += labels.notes
        source.class_names = class_names[rest.header[label_column(rest, label) or 0]]
        if source.class_names and source.labels.dtype.kind == "f":  # Nulls have become NaN.
            source.labels = np.nan_to_num(source.labels, nan=-1).astype(int)
    return source
