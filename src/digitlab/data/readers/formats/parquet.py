"""Reads Parquet with PyArrow: Hugging Face's encoded pictures, or a table of pixels."""

import contextlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from digitlab import wording
from digitlab.data.readers.formats.dialect import FEWEST_PIXELS
from digitlab.data.readers.formats.pictures import Pictures
from digitlab.data.readers.formats.table import DataTable
from digitlab.data.readers.source import DataError, DataFile, check_size
from digitlab.errors import needs_extra

with needs_extra("parquet", "Parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

IMAGE_TYPE = re.compile(r"binary|^\w*list<.*: (u?int|float|double|halffloat|bool)")


class ImageTable(NamedTuple):
    """A Parquet file that has a whole image in each cell of a column."""

    images: Pictures | NDArray[Any]
    unused: list[str]  # the names of other columns that hold more than one value, or are ignored
    rest: DataTable
    class_names: dict[str, dict[str, str]]  # by column, and then by label


@contextlib.contextmanager
def _opened(file: DataFile) -> Iterator[Any]:
    try:
        with pq.ParquetFile(file.path) as opened:
            yield opened
    except (pa.ArrowException, OSError) as error:
        raise DataError(file, f"it is not a valid Parquet file ({error})") from error


def _image_fields(schema: Any) -> list[str]:
    """Return the columns that the metadata calls images, or else those that could hold any."""
    described = _described(schema)
    named = [name for name in schema.names if described.get(name, {}).get("_type") == "Image"]
    return named or [field.name for field in schema if IMAGE_TYPE.search(str(field.type))]


def _described(schema: Any) -> dict[str, Any]:
    """Return what Hugging Face's metadata in the file says of each column."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: each for name, each in features.items() if isinstance(each, dict)}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def width_of(file: DataFile) -> int:
    """Return how many numbers a row has. An image column counts as FEWEST_PIXELS."""
    with _opened(file) as opened:
        return FEWEST_PIXELS if _image_fields(opened.schema_arrow) else len(opened.schema_arrow)


def _read(file: DataFile) -> Any:
    with _opened(file) as opened:
        metadata = opened.metadata
        check_size(file, metadata.num_rows, metadata.num_columns)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        check_size(file, 1, 1, sum(group.total_byte_size for group in groups))
        return opened.read()


def _as_table(name: str, frame: Any) -> DataTable:
    return DataTable.of_columns(name, frame.column_names, frame.columns)


def read_table(file: DataFile) -> DataTable:
    return _as_table(str(file), _read(file))


def read_images(file: DataFile, ignored: Sequence[str]) -> ImageTable | DataTable:
    """Read a file with its column of images apart, or as a plain table if it has none."""
    name, frame = str(file), _read(file)
    fields = [each for each in _image_fields(frame.schema) if each not in ignored]
    if not fields:
        return _as_table(name, frame)
    if fields[1:]:
        problem = f"each of {wording.listed(fields)} could be the images"
        raise DataError(name, f"{problem}; name the others with --ignore")
    unused = [f.name for f in frame.schema if pa.types.is_nested(f.type) or f.name in ignored]
    rest, described = frame.drop_columns({*fields, *unused}), _described(frame.schema)
    class_names = {
        column: {str(at): str(n) for at, n in enumerate(described.get(column, {}).get("names", ()))}
        for column in rest.column_names
    }
    images = _images(name, frame[fields[0]].combine_chunks())
    return ImageTable(images, sorted({*unused} - {*fields}), _as_table(name, rest), class_names)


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
