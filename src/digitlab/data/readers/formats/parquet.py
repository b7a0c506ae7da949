"""Reads Parquet with PyArrow: Hugging Face's encoded pictures, or a table of pixels."""

import contextlib
import io
import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from digitlab.data.readers.formats.dialect import FEWEST_PIXELS
from digitlab.data.readers.formats.pictures import Pictures
from digitlab.data.readers.formats.table import DataTable
from digitlab.data.readers.source import DataError, DataFile, check_size
from digitlab.errors import needs_extra

with needs_extra("parquet", "Parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq


class ImageTable(NamedTuple):
    """A Parquet file that has a whole image in each cell of a column."""

    images: Pictures | NDArray[Any]
    unused: list[str]  # the names of any further such columns
    rest: DataTable
    class_names: dict[str, dict[str, str]]  # by column, and then by label


@contextlib.contextmanager
def _opened(file: DataFile) -> Iterator[Any]:
    try:
        with pq.ParquetFile(file.path) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise DataError(file, f"it is no whole Parquet file ({error})") from error


def _image_fields(schema: Any) -> list[str]:
    """Return the names of the columns that hold a whole image in each cell."""
    return [
        field.name
        for field in schema
        if pa.types.is_nested(field.type) or "binary" in str(field.type)
    ]


def width_of(file: DataFile) -> int:
    """Return how many numbers a row has. A whole image counts as the fewest that make one."""
    with _opened(file) as opened:
        return FEWEST_PIXELS if _image_fields(opened.schema_arrow) else len(opened.schema_arrow)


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


def read_images(file: DataFile) -> ImageTable | DataTable:
    """Read a file with its column of images apart, or as a plain table if it has none."""
    name, frame = str(file), _read(file)
    fields = _image_fields(frame.schema)
    if not fields:
        return _as_table(name, frame)
    images, rest = _images(name, frame[fields[0]].combine_chunks()), frame.drop_columns(fields)
    class_names = {column: _class_names(frame, column) for column in rest.column_names}
    return ImageTable(images, fields[1:], _as_table(name, rest), class_names)


def _images(name: str, column: Any) -> Pictures | NDArray[Any]:
    if pa.types.is_struct(column.type) and column.type.get_field_index("bytes") >= 0:
        column = column.field("bytes")
    if column.null_count:
        raise DataError(name, "some rows hold no image, but at most the path of one")
    if "binary" in str(column.type) and not pa.types.is_nested(column.type):
        encoded = (io.BytesIO(content) for content in column.to_pylist())
        return {f"row {row}": content for row, content in enumerate(encoded, 1)}
    shape = [len(column)]
    while "list" in str(column.type).partition("<")[0]:
        lengths = set(column.value_lengths().to_pylist())
        if len(lengths) != 1:
            raise DataError(name, "the images must all have one size")
        shape.append(lengths.pop())
        column = column.flatten()
    return np.asarray(column.to_numpy(zero_copy_only=False)).reshape(shape)


def _class_names(frame: Any, column: str) -> dict[str, str]:
    """Return a column's class names by label, from Hugging Face's metadata in the file."""
    try:
        features = json.loads(frame.schema.metadata[b"huggingface"])["info"]["features"]
        return {str(label): str(name) for label, name in enumerate(features[column]["names"])}
    except (KeyError, TypeError, ValueError):
        return {}
