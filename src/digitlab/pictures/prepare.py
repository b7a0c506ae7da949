"""Makes a picture of one thing into a network's input."""

import numpy as np

from digitlab.pictures.filters import Array, bounds, resample, shrink
from digitlab.pictures.finding.ink import grey_levels, white_in
from digitlab.pictures.finding.locating import writing_in
from digitlab.pictures.finding.pieces import NoDigit, drawing_in, pieces_in
from digitlab.pictures.fitting import BOX, as_bytes, centre_of_mass, fitted
from digitlab.pictures.layout import rows_in

PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pbm", ".avif", ".heic", ".heif"),
)
BLANK = 0.06  # of the range from black to white


def network_input(
    picture: Array, height: int, width: int, kind: str, box: float = BOX, ground: str = "mixed"
) -> Array:
    """Return (height, width) bytes from a picture of any size, or raise NoDigit.

    `kind` is digit (exactly one), drawing (all the strokes) or resize. `ground` is the training
    background. A picture with the opposite one is inverted, unless its strokes are extracted.
    """
    grey = grey_levels(picture)
    if (image := as_it_is(grey, height, width, kind, ground)) is not None:
        return image
    writing = writing_in(grey, pieces_in if kind == "digit" else drawing_in)
    pieces = writing.pieces
    if kind == "digit":
        pieces = [mark.piece for row in rows_in(writing).rows for mark in row.full_sized]
    if len(pieces) != 1:
        raise NoDigit("several digits found" if pieces else "no digit found")
    return fitted(writing.strokes(pieces[0]), height, width, box)


def as_it_is(grey: Array, height: int, width: int, kind: str, ground: str) -> Array | None:
    """Return the network's input, if the picture has no strokes that need picking out."""
    fits = grey.shape == (height, width)
    if (fits or kind == "resize") and _has_other_background(grey, ground):
        grey = 1 - grey
    if kind == "resize":
        image = _resized(grey, height, width)
        if _is_blank(image):
            raise NoDigit("the picture is blank")
        return image
    if fits and (is_prepared(grey) or (kind == "drawing" and border_level(grey) == 0 < grey.max())):
        return as_bytes(grey)
    return None


def resized(picture: Array, height: int, width: int, *, in_colour: bool = False) -> Array:
    """Resize a picture to (height, width) bytes of grey, or to (3, height, width) in colour."""
    is_ready = picture.dtype == np.uint8 and picture.shape == (height, width, 3)[: 2 + in_colour]
    if is_ready:
        return np.moveaxis(picture, 2, 0) if in_colour else picture
    if in_colour:
        return np.array([_resized(each, height, width) for each in _colour_levels(picture)])
    return _resized(grey_levels(picture), height, width)


def colour_input(picture: Array, height: int, width: int) -> Array:
    """Return a network's (3, height, width) bytes from a picture of any size, or raise NoDigit."""
    image = resized(picture, height, width, in_colour=True)
    if np.ptp(image, axis=0).max() < BLANK * 255 and _is_blank(image[0]):
        raise NoDigit("the picture is blank")
    return image


def _colour_levels(picture: Array) -> Array:
    """Return a picture's red, green and blue from 0 to 1, with white where transparent."""
    channels = np.moveaxis(np.atleast_3d(picture), 2, 0).astype(np.float32)
    channels /= white_in(picture)
    if len(channels) in (2, 4):
        channels = 1 - (1 - channels[:-1]) * channels[-1]
    return np.broadcast_to(channels, (3, *picture.shape[:2]))


def _has_other_background(grey: Array, ground: str) -> bool:
    lightness = border_level(grey) if ground == "dark" else 1 - border_level(grey)
    return ground != "mixed" and bool(lightness > (0.5 if has_plain_background(grey) else 0.75))


def _is_blank(image: Array) -> bool:
    """Whether it shows nothing but the slow change of light across a sheet."""
    rows, columns = np.indices(image.shape).reshape(2, -1) / max(image.shape)
    lighting = np.column_stack([rows**a * columns**b for a in range(3) for b in range(3 - a)])
    smooth = lighting @ np.linalg.lstsq(lighting, image.ravel())[0]
    # The quadratic would fit any tiny image, so use the mean.
    rest = image.ravel() - (smooth if image.size > 50 else image.mean())
    return bool(np.abs(rest).max() < BLANK * 255)


def _resized(grey: Array, height: int, width: int) -> Array:
    return as_bytes(
        resample(shrink(grey, min(grey.shape) // (4 * max(height, width))), height, width)
    )


def border_of(grey: Array) -> Array:
    """Return the outermost pixels of each image."""
    sides = (grey[..., 0, :], grey[..., -1, :], grey[..., 0], grey[..., -1])
    return np.concatenate(sides, axis=-1)


def border_level(grey: Array) -> Array:
    return np.asarray(np.median(border_of(grey), axis=-1))


def has_plain_background(grey: Array) -> Array:
    """Whether most of the border has one level, as paper has and a photo's background has not."""
    is_level = np.abs(border_of(grey) - border_level(grey)[..., None]) < 0.1
    return np.asarray((is_level.mean(axis=-1) > 0.6) & (min(grey.shape[-2:]) > 2))


def extent(grey: Array) -> float:
    """Return the share of the height or width that the marks span, whichever is more."""
    return float(
        max(
            (span.stop - span.start) / side
            for span, side in zip(bounds(grey > 0), grey.shape, strict=True)
        )
    )


def is_prepared(grey: Array) -> bool:
    """Whether an image is already like MNIST's: on black, fitted to the box, and centred."""
    if grey.max() < 0.5 or np.median(grey) > 0:
        return False
    off_centre = np.abs(centre_of_mass(grey) / grey.shape - 0.5).max()
    return bool(0.85 * BOX < extent(grey) < 1.05 * BOX and off_centre < 0.03)
