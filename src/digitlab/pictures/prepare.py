"""Makes a picture into an image like MNIST's: light ink, fitted to a box, centred by mass."""

import numpy as np

from digitlab.pictures.filters import Array, bounds, outline, resample, shrink, thicken
from digitlab.pictures.ink import grey_levels
from digitlab.pictures.locating import writing_in
from digitlab.pictures.strokes import WIDEST, NoDigit, digits_in, drawing_in

PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pbm", ".avif", ".heic", ".heif"),
)
BOX = 20 / 28  # of the image's side
# The thinnest pen, as a share of the box's side. MNIST's usual 2.7 / 20 would close small loops.
PEN = 1.6 / 20
BLANK = 0.06  # of the range from black to white
DRAWING_SIDE = 100


def network_input(
    picture: Array, height: int, width: int, kind: str, box: float = BOX, ground: str = "mixed"
) -> Array:
    """(height, width) bytes from a picture of any size. Raises NoDigit rather than guess.

    `kind` is digit (exactly one), drawing (all the strokes) or resize. `ground` is the training
    images': a picture with the opposite one is inverted, unless its strokes are picked out.
    """
    grey = grey_levels(picture)
    if (image := as_it_is(grey, height, width, kind, ground)) is not None:
        return image
    writing = writing_in(grey, digits_in if kind == "digit" else drawing_in)
    mark, *others = writing.marks
    if others or (kind == "digit" and mark.width > WIDEST * mark.height):
        raise NoDigit("several digits found")
    return fitted(writing.strokes(mark), height, width, box)


def as_it_is(grey: Array, height: int, width: int, kind: str, ground: str) -> Array | None:
    """The image, if the picture has no strokes that need picking out."""
    fits = grey.shape == (height, width)
    if (fits or kind == "resize") and _has_other_ground(grey, ground):
        grey = 1 - grey
    if kind == "resize":
        image = _resized(grey, height, width)
        if _is_blank(image):
            raise NoDigit("the picture is blank")
        return image
    if fits and (is_prepared(grey) or (kind == "drawing" and border_level(grey) == 0 < grey.max())):
        return _bytes(grey)
    return None


def fitted(strokes: Array, height: int, width: int, box: float) -> Array:
    return _centred(_with_enough_ink(strokes), height, width, box)


def resized(picture: Array, height: int, width: int) -> Array:
    """(height, width) bytes, with nothing done but turning to grey and resizing."""
    if picture.shape == (height, width) and picture.dtype == np.uint8:
        return picture
    return _resized(grey_levels(picture), height, width)


def _has_other_ground(grey: Array, ground: str) -> bool:
    lightness = border_level(grey) if ground == "dark" else 1 - border_level(grey)
    return ground != "mixed" and bool(lightness > (0.5 if has_plain_ground(grey) else 0.75))


def _is_blank(image: Array) -> bool:
    """Whether it shows nothing but the slow change of light across a sheet."""
    rows, columns = np.indices(image.shape).reshape(2, -1) / max(image.shape)
    lighting = np.column_stack([rows**a * columns**b for a in range(3) for b in range(3 - a)])
    smooth = lighting @ np.linalg.lstsq(lighting, image.ravel())[0]
    # So few pixels could be fitted whatever they showed.
    rest = image.ravel() - (smooth if image.size > 50 else image.mean())
    return bool(np.abs(rest).max() < BLANK * 255)


def _centred(strokes: Array, height: int, width: int, box: float) -> Array:
    scale = box * min(height / strokes.shape[0], width / strokes.shape[1])
    small = resample(strokes, *(max(1, round(scale * side)) for side in strokes.shape))
    image = np.zeros((height, width), np.float32)
    top, left = (
        int(np.clip(round(side / 2 - centre), 0, side - length))
        for side, centre, length in zip(
            image.shape, _centre_of_mass(small), small.shape, strict=True
        )
    )
    image[top : top + small.shape[0], left : left + small.shape[1]] = small / small.max()
    return _bytes(image)


def _resized(grey: Array, height: int, width: int) -> Array:
    return _bytes(
        resample(shrink(grey, min(grey.shape) // (4 * max(height, width))), height, width)
    )


def border_of(grey: Array) -> Array:
    """The outermost pixels of an image, or of each in a stack."""
    sides = (grey[..., 0, :], grey[..., -1, :], grey[..., 0], grey[..., -1])
    return np.concatenate(sides, axis=-1)


def border_level(grey: Array) -> Array:
    return np.asarray(np.median(border_of(grey), axis=-1))


def has_plain_ground(grey: Array) -> Array:
    """Whether most of the border has one level, as paper has and a photo's background has not."""
    is_level = np.abs(border_of(grey) - border_level(grey)[..., None]) < 0.1
    return np.asarray((is_level.mean(axis=-1) > 0.6) & (min(grey.shape[-2:]) > 2))


def extent(grey: Array) -> float:
    """The share of its side that an image's marks span, where they span most."""
    return float(
        max(
            (span.stop - span.start) / side
            for span, side in zip(bounds(grey > 0), grey.shape, strict=True)
        )
    )


def is_prepared(grey: Array) -> bool:
    """Whether an image already has a black ground, the box's size and its mass in the middle."""
    if grey.max() < 0.5 or np.median(grey) > 0:
        return False
    off_centre = np.abs(_centre_of_mass(grey) / grey.shape - 0.5).max()
    return bool(0.85 * BOX < extent(grey) < 1.05 * BOX and off_centre < 0.03)


def _bytes(image: Array) -> Array:
    return np.asarray(np.rint(255 * np.clip(image, 0, 1)), np.uint8)


def _centre_of_mass(image: Array) -> Array:
    return np.asarray((np.indices(image.shape) * image).sum(axis=(1, 2)) / image.sum())


def _with_enough_ink(strokes: Array) -> Array:
    """A hairline would fade to nothing at 20 pixels, so thin strokes are widened first."""
    scale = DRAWING_SIDE / max(strokes.shape)
    drawing = resample(strokes, *(max(1, round(scale * side)) for side in strokes.shape))
    drawing = drawing / np.percentile(drawing[drawing > drawing.max() / 4], 75)
    pen = 2 * np.count_nonzero(drawing > 0.5) / outline(drawing > 0.5)
    if (lacking := PEN * DRAWING_SIDE - pen) > 2:
        drawing = thicken(np.clip(2 * drawing - 0.4, 0, 1), lacking / (2 - 2 * PEN))
    return np.asarray(np.minimum(drawing, 1))
