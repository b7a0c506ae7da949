"""Makes one mark's strokes into an image like MNIST's: fitted to a box, and centred by mass."""

import numpy as np

from digitlab.pictures.filters import Array, outline, resample, thicken

BOX = 20 / 28  # of the image's side
# The thinnest pen, as a share of the box's side. MNIST's usual 2.7 / 20 would close small loops.
PEN = 1.6 / 20
DRAWING_SIDE = 100


def fitted(strokes: Array, height: int, width: int, box: float) -> Array:
    return _centred(_with_enough_ink(strokes), height, width, box)


def _centred(strokes: Array, height: int, width: int, box: float) -> Array:
    scale = box * min(height / strokes.shape[0], width / strokes.shape[1])
    small = resample(strokes, *(max(1, round(scale * side)) for side in strokes.shape))
    image = np.zeros((height, width), np.float32)
    top, left = (
        int(np.clip(round(side / 2 - centre), 0, side - length))
        for side, centre, length in zip(
            image.shape, centre_of_mass(small), small.shape, strict=True
        )
    )
    image[top : top + small.shape[0], left : left + small.shape[1]] = small / small.max()
    return as_bytes(image)


def as_bytes(image: Array) -> Array:
    return np.asarray(np.rint(255 * np.clip(image, 0, 1)), np.uint8)


def centre_of_mass(image: Array) -> Array:
    return np.asarray((np.indices(image.shape) * image).sum(axis=(1, 2)) / image.sum())


def _with_enough_ink(strokes: Array) -> Array:
    """Widen thin strokes, since a hairline would fade to nothing at 20 pixels."""
    scale = DRAWING_SIDE / max(strokes.shape)
    drawing = resample(strokes, *(max(1, round(scale * side)) for side in strokes.shape))
    drawing = drawing / np.percentile(drawing[drawing > drawing.max() / 4], 75)
    pen = 2 * np.count_nonzero(drawing > 0.5) / outline(drawing > 0.5)
    if (lacking := PEN * DRAWING_SIDE - pen) > 2:
        drawing = thicken(np.clip(2 * drawing - 0.4, 0, 1), lacking / (2 - 2 * PEN))
    return np.asarray(np.minimum(drawing, 1))
