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


def data_uri(pixels: Pixels, palette: Pixels | None = None) -> str:
    """Encode (height, width) grey or (height, width, 3) colour as a data URI.

    With a palette of (colours, 3), the pixels are places in it, and the one beyond it is clear.
    """
    height, width = pixels.shape[:2]
    kind = 3 if palette is not None else 2 if pixels.ndim == 3 else 0
    header = struct.pack(">IIBBBBB", width, height, 8, kind, 0, 0, 0)
    colours = b""
    if palette is not None:
        colours = _chunk(b"PLTE", palette.tobytes() + bytes(3))
        colours += _chunk(b"tRNS", b"\xff" * len(palette) + b"\0")
    rows = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # each begins with its filter, 0
    chunks = (
        _chunk(b"IHDR", header)
        + colours
        + _chunk(b"IDAT", zlib.compress(rows.tobytes(), 1))
        + _chunk(b"IEND", b"")
    )
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n" + chunks).decode()


def _tinted(strength: Floats, colour: ArrayLike) -> Pixels:
    return np.asarray(np.rint(255 + strength[..., None] * (np.asarray(colour) - 255)), np.uint8)


SHADES = 15  # on each side of zero
_SIGNED = np.linspace(-1, 1, 2 * SHADES + 1, dtype=np.float32)
SHADE_COLOURS = _tinted(np.abs(_SIGNED), np.where(_SIGNED[:, None] > 0, EXCITING, INHIBITING))


def signed_uri(values: Floats) -> str:
    """Draw values in blue above zero and red below, at full strength for the largest few."""
    largest = np.percentile(np.abs(values), 99.5) or np.abs(values).max() or 1
    colours = np.where(values[..., None] > 0, EXCITING, INHIBITING)
    return data_uri(_tinted(np.minimum(np.abs(values) / largest, 1), colours))


def mosaic_uri(pictures: Floats, across: int) -> str:
    """Tile (count, height, width) pictures in rows with gaps, each on its own scale."""
    count, height, width = pictures.shape
    across = count if count <= 10 and count % 2 else min(across, max(1, count // 2))
    rows = -(-count // across)
    scales = np.maximum(3 * np.sqrt(np.square(pictures).mean(axis=(1, 2), keepdims=True)), 1e-20)
    levels = np.rint(SHADES * (1 + np.clip(pictures / scales, -1, 1)))
    cells = np.full((rows * across, height + 1, width + 1), len(SHADE_COLOURS), np.uint8)
    cells[:count, :height, :width] = levels
    grid = cells.reshape(rows, across, height + 1, width + 1).swapaxes(1, 2)
    return data_uri(grid.reshape(rows * (height + 1), -1)[:-1, :-1], SHADE_COLOURS)


def as_grid(values: Floats) -> Floats:
    """Arrange units row by row in a near-square grid, padded with NaN."""
    columns = math.isqrt(len(values) - 1) + 1
    return np.pad(values, (0, -len(values) % columns), constant_values=np.nan).reshape(-1, columns)


def activity_uri(grid: Floats) -> str:
    """Draw a cell for each unit: grey at zero, and deeper blue or red further from it."""
    size = np.abs(np.nan_to_num(grid))
    colours = np.where(grid[..., None] > 0, EXCITING, INHIBITING)
    tinted = _tinted(0.2 + 0.8 * size / (size.max() or 1), colours)
    cells = np.where((size > 0)[..., None], tinted, SILENT).astype(np.uint8)
    cells[np.isnan(grid)] = 255
    side = max(3, 200 // grid.shape[1])
    picture = cells.repeat(side, axis=0).repeat(side, axis=1)
    picture[side - 1 :: side] = picture[:, side - 1 :: side] = 255
    return data_uri(picture)
