"""Parquet, by PyArrow: Hugging Face's encoded pictures, or a table of pixels."""

import contextlib
import io
import json
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data.readers.formats import pictures
from digitlab.data.readers.formats.arrays import as_images
from digitlab.data.readers.formats.columns import DataTable
from digitlab.data.readers.formats.rows import images_in, labels_in
from digitlab.data.readers.source import DataError, DataFile, Reading, Source, check_size
from digitlab.errors import needs_extra

with needs_extra("parquet", "Parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq


@contextlib.contextmanager
def _opened(file: DataFile) -> Iterator[Any]:
    try:
        with pq.ParquetFile(file.path) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise DataError(file, f"it is no whole Parquet file ({error})") from error


def _image_fields(schema: Any) -> list[str]:
    """The columns that hold a whole image in each cell."""
    return [
        field.name
        for field in schema
        if pa.types.is_nested(field.type) or "binary" in str(field.type)
    ]


def shape_of(file: DataFile) -> tuple[int, ...]:
    with _opened(file) as opened:
        schema, rows = opened.schema_arrow, opened.metadata.num_rows
        return (rows, 2, 2) if _image_fields(schema) else (rows, len(schema))


def _read(file: DataFile) -> Any:
    with _opened(file) as opened:
        metadata = opened.metadata
        check_size(file, metadata.num_rows, metadata.num_columns)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_size(file, 1, 1, sum(group.total_byte_size for group in groups))
        return opened.read()


def _cells(column: Any) -> NDArray[Any]:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return np.asarray(column.to_numpy())
    return np.array(["" if cell is None else str(cell) for cell in column.to_pylist()])


def _as_table(name: str, frame: Any) -> DataTable:
    cells = dict(enumerate(map(_cells, frame.columns)))
    return DataTable(name, frame.column_names, np.zeros((frame.num_rows, 0), np.uint8), 0, cells)


def read_table(file: DataFile) -> DataTable:
    return _as_table(str(file), _read(file))


def read_images(file: DataFile, label: str | None, reading: Reading) -> Source:
    name, frame = str(file), _read(file)
    fields = _image_fields(frame.schema)
    if not fields:
        return images_in(_as_table(name, frame), label, reading.stored_shape)
    source = _images(name, frame[fields[0]].combine_chunks(), reading)
    if fields[1:]:
        source.notes.append(f"not used: {', '.join(fields[1:])}")
    rest = _as_table(name, frame.drop_columns(fields))
    if rest.columns:
        labels = labels_in(rest, label)
        rows = list(range(len(rest))) if source.ids is None else _rows(source)
        source.labels = labels.values[rows]
        source.parts = labels.parts and [labels.parts[row] for row in rows]
        source.notes += labels.notes
        column = rest.label_column(label)
        source.class_names = _class_names(frame, rest.header[column or 0] if rest.header else "")
        if source.class_names and source.labels.dtype.kind == "f":  # Nulls have become NaN.
            source.labels = np.nan_to_num(source.labels, nan=-1).astype(int)
    source.ids = None
    return source


def _rows(source: Source) -> list[int]:
    """Those that are left, since a picture with no strokes is left out."""
    return [int(name.removeprefix("row ")) - 1 for name in source.ids or ()]


def _images(name: str, column: Any, reading: Reading) -> Source:
    if pa.types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0:
        column = column.field("bytes")
    if column.null_count:
        raise DataError(name, "some rows hold no image, but at most the path of one")
    if "binary" in str(column.type) and not pa.types.is_nested(column.type):
        encoded = (io.BytesIO(content) for content in column.to_pylist())
        named = {f"row {row}": content for row, content in enumerate(encoded, 1)}
        return pictures.read_pictures(name, [named], reading)[0]
    shape = [len(column)]
    while "list" in str(column.type).partition("<")[0]:
        lengths = set(column.value_lengths().to_pylist())
        if len(lengths) != 1:
            raise DataError(name, "the images must all have one size")
        shape.append(lengths.pop())
        column = column.flatten()
    pixels = column.to_numpy(zero_copy_only=False).reshape(shape)
    return as_images(name, pixels, None, reading.stored_shape)


def _class_names(frame: Any, column: str) -> dict[str, str]:
    """Hugging Face keeps them in the file's metadata."""
    try:
        features = json.loads(frame.schema.metadata[b"huggingface"])["info"]["features"]
        return {str(label): str(name) for label, name in enumerate(features[column]["names"])}
    except (KeyError, TypeError, ValueError):
        return {}
