"""Small pictures as data URIs. PNG is written here because Pillow is not there in a browser."""

import base64
import math
import struct
import zlib

import numpy as np
from numpy.typing import ArrayLike

from digitlab.arrays import Floats, Pixels

PNG_KINDS: dict[tuple[int, ...], int] = {(): 0, (3,): 2, (4,): 6}
EXCITING, INHIBITING, SILENT = (21, 101, 173), (205, 55, 35), (233, 235, 239)


def _chunk(kind: bytes, content: bytes) -> bytes:
    return (
        struct.pack(">I", len(content))
        + kind
        + content
        + struct.pack(">I", zlib.crc32(kind + content))
    )


def data_uri(pixels: Pixels, palette: Pixels | None = None) -> str:
    """Encode (height, width) grey, or colour with 3 or 4 channels last, as a data URI.

    With a palette of (colours, 3), the pixels index it, and the index past its end is transparent.
    """
    height, width = pixels.shape[:2]
    kind = 3 if palette is not None else PNG_KINDS[pixels.shape[2:]]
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


def _is_one_line(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 and min(shape) == 1


def _as_bars(values: Floats, low: float, high: float) -> Floats:
    """Chart a line of values as a square of bars from zero: 1 in those above it, and -1 below."""
    values = values.ravel().repeat(-(-32 // values.size))
    levels = np.linspace(high, low, min(len(values), 256))[:, None]
    is_axis = np.abs(levels) == np.abs(levels).min()
    is_inside = (levels * values > 0) & (np.abs(levels) <= np.abs(values))
    return np.asarray(np.sign(values) * (is_inside | is_axis))


def input_uri(values: Floats, low: float, high: float) -> str:
    """Draw one input, of which `low` is black and `high` white. One line of values becomes bars."""
    if _is_one_line(values.shape):
        levels = np.abs(_as_bars(values, min(low, 0), max(high, 0)))
    else:
        levels = np.clip((values - low) / ((high - low) or 1), 0, 1)
    image = np.rint(255 * levels).astype(np.uint8)
    return data_uri(np.moveaxis(image, 0, 2) if image.ndim == 3 else image)


def unit_picture(weights: Floats, image_shape: tuple[int, ...]) -> Floats:
    """Shape a first-layer unit's weights as an image is. A filter keeps its own size."""
    if weights.ndim == 1:
        return weights.reshape(image_shape)
    return weights if len(weights) > 1 else weights[0]


def weights_uri(values: Floats) -> str:
    """Draw a value for each input: in red and blue, or for colour images in their own colours."""
    if values.ndim == 3:
        return input_uri(_on_own_scales(values[None])[0], -1, 1)
    largest = float(np.abs(values).max())
    return signed_uri(_as_bars(values, -largest, largest) if _is_one_line(values.shape) else values)


def _on_own_scales(pictures: Floats) -> Floats:
    """Bring each picture's values between -1 and 1, where three times their usual size is 1."""
    sizes = np.sqrt(np.square(pictures).mean(axis=tuple(range(1, pictures.ndim)), keepdims=True))
    return np.asarray(np.clip(pictures / np.maximum(3 * sizes, 1e-20), -1, 1))


def signed_uri(values: Floats) -> str:
    """Draw values in blue above zero and red below, at full strength for the largest few."""
    largest = np.percentile(np.abs(values), 99.5) or np.abs(values).max() or 1
    colours = np.where(values[..., None] > 0, EXCITING, INHIBITING)
    return data_uri(_tinted(np.minimum(np.abs(values) / largest, 1), colours))


def map_uri(values: Floats, largest: float = 0) -> str:
    """Draw a feature map in blue and red, at full strength for `largest` or else its own."""
    largest = largest or float(np.abs(values).max()) or 1
    if _is_one_line(values.shape):
        values = largest * _as_bars(values, -largest * (values.min() < 0), largest)
    return data_uri(np.rint(SHADES * (1 + values / largest)).astype(np.uint8), SHADE_COLOURS)


def mosaic_uri(pictures: Floats, across: int) -> str:
    """Tile pictures of weights in rows with gaps, each on its own scale."""
    pictures = _on_own_scales(pictures)
    if _is_one_line(pictures.shape[1:]):
        pictures = np.array([_as_bars(each, -1, 1) for each in pictures])
    count, (height, width) = len(pictures), pictures.shape[-2:]
    across = count if count <= 10 and count % 2 else min(across, max(1, count // 2))
    rows, in_colour = -(-count // across), pictures.ndim == 4
    if in_colour:
        opaque = np.pad(pictures, ((0, 0), (0, 1), (0, 0), (0, 0)), constant_values=1)
        levels, clear = np.moveaxis(127.5 * (1 + opaque), 1, 3), 0
    else:
        levels, clear = SHADES * (1 + pictures), len(SHADE_COLOURS)
    cells = np.full((rows * across, height + 1, width + 1, *levels.shape[3:]), clear, np.uint8)
    cells[:count, :height, :width] = np.rint(levels)
    grid = cells.reshape(rows, across, *cells.shape[1:]).swapaxes(1, 2)
    mosaic = grid.reshape(rows * (height + 1), -1, *levels.shape[3:])[:-1, :-1]
    return data_uri(mosaic, None if in_colour else SHADE_COLOURS)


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
