"""Takes the images and the labels out of an array, a table or a Parquet file."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data.readers.entries import Entry
from digitlab.data.readers.formats.arrays import as_stack
from digitlab.data.readers.formats.pictures import read_pictures
from digitlab.data.readers.formats.table import DataTable
from digitlab.data.readers.labels.columns import label_column, labels_in
from digitlab.data.readers.labels.pixel_rows import folded
from digitlab.data.readers.labels.rows import rows_of
from digitlab.data.readers.source import (
    DataError,
    DataFile,
    Labels,
    ReadOptions,
    Source,
    check_size,
)

QMNIST_COLUMNS = 8  # the class, then facts about the writer


def read_images(entry: Entry, options: ReadOptions) -> Source:
    """Read an entry as images, with any labels that it holds too."""
    # With FILE:COLUMN, the column is in the label file.
    label = None if options.labels.file else options.labels.column
    if entry.format == "parquet":
        return _from_parquet(entry.file, label, options)
    content = entry.content()
    if isinstance(content, DataTable):
        return rows_of(content, label, options)
    return as_images(entry.name, content, options)


def read_labels(entry: Entry, column: str | None) -> Labels:
    content = entry.content()
    if isinstance(content, DataTable):
        return labels_in(content, column)
    if entry.format == "idx" and entry.width == QMNIST_COLUMNS:
        column = column or "1"
    return as_labels(entry.name, content, column)


def as_images(name: str, images: Any, options: ReadOptions) -> Source:
    """Take an array or a DataFrame as images, or as the rows of a table."""
    if (table := _as_table(name, images)) is None:
        try:
            array = np.asarray(images)
        except ValueError as error:
            raise DataError(name, "the images must all have one size") from error
        check_size(name, len(np.atleast_1d(array)), math.prod(array.shape[1:]))
        is_numeric = array.dtype.kind in "biuf"
        if array.ndim != 2:
            return _as_pictures(name, array, options)
        is_whole = is_numeric and not (options.columns or options.ignore)
        if is_whole and (stack := folded(name, array, options)) is not None:
            return Source(name, stack)
        table = (
            DataTable(name, None, array)
            if is_numeric
            else DataTable.of_columns(name, None, array.T)
        )
    # If the labels are separate, --labels names their array, not a column here.
    is_own = not (options.labels.file or options.labels_come_apart)
    return rows_of(table, options.labels.column if is_own else None, options)


def _as_pictures(name: str, array: NDArray[Any], options: ReadOptions) -> Source:
    if array.dtype.kind not in "biuf":
        raise DataError(name, f"pixels must be numbers, not {array.dtype}")
    if options.ignore:
        raise DataError(name, "it holds images, and so no columns for --ignore")
    return as_stack(name, array)


def _as_table(name: str, frame: Any) -> DataTable | None:
    """Return a DataFrame as a table, unless its columns are merely numbered."""
    header = list(getattr(frame, "columns", ()))
    if not any(isinstance(each, str) for each in header):
        return None
    columns = (each for _, each in frame.items()) if hasattr(frame, "items") else frame
    return DataTable.of_columns(name, list(map(str, header)), columns)


def as_labels(name: str, labels: Any, column: str | None = None) -> Labels:
    values = np.asarray(labels)
    if values.ndim == 2 and 1 not in values.shape:
        return labels_in(DataTable(name, None, values), column)
    if values.ndim not in (1, 2):
        problem = f"labels of shape {values.shape} are neither one per image nor one-hot"
        raise DataError(name, problem)
    return Labels(name, values.ravel())


def _from_parquet(file: DataFile, label: str | None, options: ReadOptions) -> Source:
    from digitlab.data.readers.formats import parquet

    content = parquet.read_images(file, options.ignore)
    if isinstance(content, DataTable):
        return rows_of(content, label, options)
    images, unused, rest, class_names = content
    if isinstance(images, np.ndarray):
        own = options._replace(ignore=(), labels_come_apart=True)
        source, rows = as_images(str(file), images, own), list(range(len(rest)))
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
