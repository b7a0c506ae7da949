"""Decodes picture files with Pillow."""

import contextlib
import functools
import io
import struct
import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from digitlab.pictures.filters import Array

MAX_PIXELS = 120_000_000
LONGEST_SIDE = 2_000  # larger pictures are reduced as they are read
FORMATS = ("PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "AVIF", "ICO", "HEIF")
TURNS = {  # by EXIF's orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
BROKEN = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, struct.error)

with contextlib.suppress(ImportError):
    import pillow_heif

    pillow_heif.register_heif_opener()


class UnreadablePicture(ValueError):
    """The file is not a readable picture."""


class Decoded(NamedTuple):
    picture: Array  # upright: grey or colour, with its alpha if it has any
    scale: float = 1.0  # file pixels per decoded pixel


def decode(file: str | Path | io.BytesIO) -> Decoded:
    """Decode a picture by content, not by suffix."""
    with quietly():
        decoded = decode_within(file, None)
    assert decoded is not None
    return decoded


def quietly() -> AbstractContextManager[object]:
    """Silence Pillow's warnings: odd metadata is harmless, and sizes are checked here."""
    return warnings.catch_warnings(action="ignore")


def decode_within(file: str | Path | io.BytesIO, longest_side: int | None) -> Decoded | None:
    """Decode a picture, or read only its header and return None if it is too large."""
    try:
        if isinstance(file, io.BytesIO):
            return _from_stream(file, longest_side)
        # Given a path, Pillow maps a TIFF into memory, which scrambles it if it lies on its side.
        with open(file, "rb") as stream:  # noqa: PTH123
            return _from_stream(stream, longest_side)
    except Image.DecompressionBombError:
        raise UnreadablePicture(f"it has over {MAX_PIXELS:,} pixels; save it smaller") from None
    except UnidentifiedImageError:
        problem = "it is not a picture in a known format, such as PNG or JPEG"
        if str(file).lower().endswith((".heic", ".heif")) and "HEIF" not in _formats():
            problem = "HEIC needs the package pillow-heif, which digitlab's extra heic installs"
        raise UnreadablePicture(problem) from None
    except BROKEN as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadablePicture(f"it cannot be read: {cause}") from error


@functools.cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _from_stream(stream: IO[bytes], longest_side: int | None) -> Decoded | None:
    image: Image.Image = Image.open(stream, formats=_formats())
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if longest_side and max(width, height) > longest_side:
        return None
    image.draft(None, (LONGEST_SIDE // 2, LONGEST_SIDE // 2))
    image.load()
    if turn := _turn_of(image):
        image = image.transpose(TURNS[turn])
    if image.mode != "L" or image.has_transparency_data:
        image = image.convert(_plain_mode(image))
    if max(image.size) > LONGEST_SIDE:
        image = image.reduce(-(-max(image.size) // LONGEST_SIDE))
    return Decoded(np.asarray(image), max(width, height) / max(image.size))


def _plain_mode(image: Image.Image) -> str:
    if image.mode.startswith(("I", "F")):
        return "F"
    if image.has_transparency_data:
        return "RGBA"
    return "L" if image.mode == "1" else "RGB"


def _turn_of(image: Image.Image) -> int | None:
    """Read the EXIF orientation. Pillow's exif_transpose fails on any mistyped tag."""
    if not image.info:
        return None
    try:
        turn = image.getexif().get(ExifTags.Base.Orientation)
    except BROKEN:
        return None
    return turn if turn in TURNS else None
