"""Small pictures as data URIs. PNG is written here because Pillow is not there in a browser."""

import base64
import math
import struct
import zlib

import numpy as np
from numpy.typing import ArrayLike

from digitlab.arrays import Floats, Pixels

EXCITING, INHIBITING, SILENT = (21, 101, 173), (205, 55, 35), (233, 235, 239)


def _chunk(kind: bytes, content: bytes) -> bytes:
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + struct.pack(">I", zlib.crc32(kind + content))
    )


def data_uri(pixels: Pixels) -> str:
    """From (height, width) grey or (height, width, 3) colour."""
    height, width = pixels.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, 8, 2 if pixels.ndim == 3 else 0, 0, 0, 0)
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # each begins with its filter, 0
    chunks = (
        _chunk(b"IHDR", header)
        + _chunk(b"IDAT", zlib.compress(rows.tobytes()))
        + _chunk(b"IEND", b"")
    )
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode()


def _tinted(strength: Floats, colour: ArrayLike) -> Pixels:
    return np.asarray(np.rint(255 + strength[..., None] * (np.asarray(colour) - 255)), np.uint8)


def signed_uri(values: Floats) -> str:
    """Blue above zero and red below, at full strength for the largest few."""
    largest = np.percentile(np.abs(values), 99.5) or np.abs(values).max() or 1
    colours = np.where(values[..., None] > 0, EXCITING, INHIBITING)
    return data_uri(_tinted(np.minimum(np.abs(values) / largest, 1), colours))


def as_grid(values: Floats) -> Floats:
    """Units in index order, row by row, in a square that NaN fills up."""
    columns = math.isqrt(len(values) - 1) + 1
    return np.pad(values, (0, -len(values) % columns), constant_values=np.nan).reshape(-1, columns)


def activity_uri(grid: Floats) -> str:
    """A cell for each unit: grey at zero, and the deeper blue or red the further from it."""
    size = np.abs(np.nan_to_num(grid))
    colours = np.where(grid[..., None] > 0, EXCITING, INHIBITING)
    tinted = _tinted(0.2 + 0.8 * size / (size.max() or 1), colours)
    cells = np.where((size > 0)[..., None], tinted, SILENT).astype(np.uint8)
    cells[np.isnan(grid)] = 255
    side = max(3, 200 // grid.shape[1])
    picture = cells.repeat(side, axis=0).repeat(side, axis=1)
    picture[side - 1 :: side] = picture[:, side - 1 :: side] = 255
    return data_uri(picture)
