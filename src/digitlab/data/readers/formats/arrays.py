"""Arrays from Python, and IDX, .npy and .npz files. Nothing is unpickled."""

import contextlib
import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from digitlab.data.readers.formats.columns import DataTable
from digitlab.data.readers.formats.rows import images_in, labels_in
from digitlab.data.readers.source import (
    DataError,
    DataFile,
    Labels,
    Shape,
    Source,
    check_size,
    shape_of,
)
from digitlab.pictures.ink import LUMA

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
LONGEST_ITEM = 1024  # bytes, which hold a label of 256 characters
NPY_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError),
    *(SyntaxError, tokenize.TokenError),
)


def as_images(name: str, images: Any, label: str | None, shape: Shape | None) -> Source:
    """Flat rows that are not one image long may have their labels in a column."""
    try:
        pixels = np.asarray(images)
    except ValueError as error:
        raise DataError(name, "the images must all have one size") from error
    if pixels.dtype.kind not in "biuf":
        raise DataError(name, f"pixels must be numbers, not {pixels.dtype}")
    check_size(name, len(np.atleast_1d(pixels)), math.prod(pixels.shape[1:]))
    if pixels.ndim == 2:
        return _from_rows(name, pixels, label, shape)
    if pixels.ndim == 4 and pixels.shape[3] not in (1, 3):
        pixels = np.moveaxis(pixels, 1, 3)
    if pixels.ndim == 4 and pixels.shape[3] == 3:
        grey = pixels @ np.array(LUMA, np.float32)
        grey = grey.round() if pixels.dtype.kind in "iu" else grey.clip(pixels.min(), pixels.max())
        return Source(name, grey, notes=["colour turned to grey"])
    if pixels.ndim == 3 or (pixels.ndim == 4 and pixels.shape[3] == 1):
        return Source(name, pixels.reshape(pixels.shape[:3]))
    problem = f"an array of shape {np.shape(images)} is no stack of images"
    raise DataError(name, f"{problem}; use (count, height, width)")


def _from_rows(name: str, rows: NDArray[Any], label: str | None, shape: Shape | None) -> Source:
    width = rows.shape[1]
    if found := shape_of(width, shape):
        return Source(name, rows.reshape(-1, *found))
    if shape or label or shape_of(width - 1, None):
        return images_in(DataTable(name, None, rows), label, shape)
    if width % 3 == 0 and (found := shape_of(width // 3, None)):
        problem = (
            f"its rows of {width:,} may be colour images, whose channels may lie either way; "
            f"reshape it to (count, {found[0]}, {found[1]}, 3), or give --image-size 1x{width}"
        )
        raise DataError(name, problem)
    note = "the rows make no square, so each is one line of pixels (--image-size can fold them)"
    return Source(name, rows[:, None], notes=[note])


def as_labels(name: str, labels: Any, column: str | None = None) -> Labels:
    values = np.asarray(labels)
    if values.ndim == 2 and 1 not in values.shape:
        return labels_in(DataTable(name, None, values), column)
    if values.ndim not in (1, 2):
        problem = f"labels of shape {values.shape} are neither one to an image nor one-hot"
        raise DataError(name, problem)
    return Labels(name, values.ravel())


def is_idx(start: bytes) -> bool:
    return len(start) > 4 and start[:2] == b"\0\0" and start[2] in IDX_TYPES and 0 < start[3] <= 4


def _idx_header(file: DataFile, stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    start = stream.read(4)
    sizes = stream.read(4 * start[3]) if is_idx(start + b"\0") else b""
    if not sizes or len(sizes) < 4 * start[3]:
        raise DataError(file, "it does not begin with an IDX header")
    return struct.unpack(f">{start[3]}I", sizes), np.dtype(IDX_TYPES[start[2]])


def idx_shape(file: DataFile) -> tuple[int, ...]:
    with file.opened() as stream:
        return _idx_header(file, stream)[0]


def read_idx(file: DataFile) -> NDArray[Any]:
    with file.opened() as stream:
        shape, dtype = _idx_header(file, stream)
        check_size(file, shape[0], math.prod(shape[1:]), dtype.itemsize)
        size = math.prod(shape) * dtype.itemsize
        content = stream.read(size)
        if len(content) < size:
            promised = f"{len(content):,} of the {size:,} bytes that its header promises"
            raise DataError(file, f"it is cut short after {promised}")
        if stream.read(1):
            raise DataError(file, f"it goes on past the {shape[0]:,} items that its header counts")
    return np.frombuffer(content, dtype).reshape(shape)


@contextlib.contextmanager
def _npy_stream(file: DataFile, member: str | None) -> Iterator[IO[bytes]]:
    try:
        with file.opened() as stream:
            if member is None:
                yield stream
            else:
                with zipfile.ZipFile(stream) as archive, archive.open(member) as packed:
                    yield packed
    except DataError:
        raise
    except NPY_DAMAGE as error:
        raise DataError(file, f"it is cut short or damaged ({error})") from error


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    is_first_version = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def npy_shape(file: DataFile, member: str | None) -> tuple[int, ...]:
    """Of a .npy file, or of a member of an .npz file."""
    with _npy_stream(file, member) as stream:
        return _npy_header(stream)[0]


def read_npy(file: DataFile, member: str | None, name: str) -> NDArray[Any]:
    with _npy_stream(file, member) as stream:
        shape, dtype = _npy_header(stream)
        if dtype.hasobject or dtype.itemsize > LONGEST_ITEM:
            problem = "it holds Python objects, which are never loaded; save plain numbers or text"
            raise DataError(name, problem)
        check_size(name, math.prod(shape[:1]), math.prod(shape[1:]), dtype.itemsize)
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)
