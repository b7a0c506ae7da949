"""Makes a picture into an image like MNIST's: light ink, fitted to a box, centred by mass."""

from collections.abc import Callable

import numpy as np

from digitlab.pictures.clutter import sheet_in
from digitlab.pictures.components import Component
from digitlab.pictures.filters import Array, bounds, dilate, resample, shrink, thicken
from digitlab.pictures.ink import grey_levels, ink_of
from digitlab.pictures.strokes import NoDigit, digit_in, drawing_in

PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp"),
    *(".pgm", ".ppm", ".pbm", ".avif", ".heic", ".heif"),
)
BOX = 20 / 28  # of the image's side
STROKE = 2.7 / 20  # MNIST's usual pen, as a share of the box's side
THINNEST = 2.0 / 20  # that is left as it is
NARROW, MOST_SQUEEZE = 0.55, 0.6
BLANK = 0.06  # of the range from black to white
WORKING_SIDE = 400
DRAWING_SIDE = 100


def network_input(
    picture: Array, height: int, width: int, kind: str, box: float = BOX, ground: str = "mixed"
) -> Array:
    """(height, width) bytes from a picture of any size. Raises NoDigit rather than guess.

    `kind` is digit (exactly one), drawing (all the strokes) or resize. `ground` is the training
    images': a picture with the opposite one is inverted, unless its strokes are picked out.
    """
    grey = grey_levels(picture)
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
    strokes = _squeezed(_strokes(grey, digit_in)) if kind == "digit" else _strokes(grey, drawing_in)
    return _centred(_with_usual_pen(strokes), height, width, box)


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
    fitted = lighting @ np.linalg.lstsq(lighting, image.ravel())[0]
    # So few pixels could be fitted whatever they showed.
    rest = image.ravel() - (fitted if image.size > 50 else image.mean())
    return bool(np.abs(rest).max() < BLANK * 255)


def _centred(strokes: Array, height: int, width: int, box: float) -> Array:
    scale = box * min(height / strokes.shape[0], width / strokes.shape[1])
    fitted = resample(strokes, *(max(1, round(scale * side)) for side in strokes.shape))
    image = np.zeros((height, width), np.float32)
    top, left = (
        int(np.clip(round(side / 2 - centre), 0, side - length))
        for side, centre, length in zip(
            image.shape, _centre_of_mass(fitted), fitted.shape, strict=True
        )
    )
    image[top : top + fitted.shape[0], left : left + fitted.shape[1]] = fitted / fitted.max()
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


def _strokes(grey: Array, pick: Callable[[Array], Component], closer_looks: int = 2) -> Array:
    """The digit's ink alone, cropped."""
    factor = -(-max(grey.shape) // WORKING_SIDE)
    ink = ink_of(shrink(grey, factor))
    if ink is None:
        raise NoDigit("no digit found")
    if closer_looks and (sheet := sheet_in(ink)):
        return _strokes(_only(grey, sheet, factor), pick, closer_looks - 1)
    digit = pick(ink)
    if closer_looks and factor > 1 and digit.size < 60:
        return _strokes(grey[_around(digit, factor)], pick, 0)
    if digit.size < 7:
        raise NoDigit("no digit found")
    strokes = np.clip((ink * dilate(digit.mask, 1 + digit.size // 40) - 0.15) / 0.75, 0, 1)
    return np.asarray(strokes[bounds(strokes > 0.05)])


def _only(grey: Array, sheet: Component, factor: int) -> Array:
    """The sheet, with its own colour in place of all around it."""
    inside = sheet.mask.repeat(factor, 0).repeat(factor, 1)[: grey.shape[0], : grey.shape[1]]
    return np.where(inside, grey, np.median(grey[inside]))[bounds(inside)]


def _around(digit: Component, factor: int) -> tuple[slice, ...]:
    spans, margin = ((digit.top, digit.bottom), (digit.left, digit.right)), digit.size // 2 + 2
    return tuple(
        slice(max(0, start - margin) * factor, (stop + margin) * factor) for start, stop in spans
    )


def _squeezed(strokes: Array) -> Array:
    """Narrows a slim mark that stands on a bare stem and has no loop.

    MNIST's ones have no upstroke, so a network reads a 1 with a long one as a 7.
    """
    (height, width), inked = strokes.shape, strokes > 0.4
    stem = inked[3 * height // 5 :]
    if width >= NARROW * height or not stem.any() or not Component.of(stem).is_plain():
        return strokes
    if Component.of(inked).filled().area > inked.sum() + 0.005 * height**2:
        return strokes
    return resample(
        strokes, height, max(1, round(width * max(MOST_SQUEEZE, width / height / NARROW)))
    )


def _with_usual_pen(strokes: Array) -> Array:
    """A hairline would fade to nothing at 20 pixels, so thin strokes are widened first."""
    scale = DRAWING_SIDE / max(strokes.shape)
    drawing = resample(strokes, *(max(1, round(scale * side)) for side in strokes.shape))
    drawing = drawing / np.percentile(drawing[drawing > drawing.max() / 4], 75)
    inked = np.pad(drawing > 0.5, 1)
    outline = np.pi / 4 * (np.diff(inked, axis=0).sum() + np.diff(inked, axis=1).sum())
    pen = 2 * inked.sum() / outline
    if pen < THINNEST * DRAWING_SIDE:
        drawing = thicken(
            np.clip(2 * drawing - 0.4, 0, 1), (STROKE * DRAWING_SIDE - pen) / (2 - 2 * STROKE)
        )
    return np.asarray(np.minimum(drawing, 1))
