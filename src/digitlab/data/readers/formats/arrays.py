"""Reads IDX, .npy and .npz files. Nothing is unpickled."""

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

from digitlab.data.readers.source import DataError, DataFile, Source, check_size

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
LONGEST_ITEM = 1024  # bytes, which hold a label of 256 characters
NPY_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError),
    *(SyntaxError, tokenize.TokenError),
)


def as_stack(name: str, pixels: NDArray[Any]) -> Source:
    """Return a stack of images, with any colour channels moved before the height."""
    shape = pixels.shape
    if pixels.ndim == 4 and pixels.shape[3] in (1, 3):
        pixels = np.moveaxis(pixels, 3, 1)
    if pixels.ndim == 4 and pixels.shape[1] == 1:
        pixels = pixels[:, 0]
    if pixels.ndim == 3 or (pixels.ndim == 4 and pixels.shape[1] == 3):
        return Source(name, pixels)
    problem = f"an array of shape {shape} is not a stack of images"
    raise DataError(name, f"{problem}; use (count, height, width), or (count, height, width, 3)")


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
    """Return the shape of a .npy file, or of a member of an .npz file."""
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
