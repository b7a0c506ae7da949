"""Detects colour images, and whether the colour matters or is only that of the ink."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from digitlab.arrays import Floats, Indices
from digitlab.model.transforms import white_of
from digitlab.pictures.filters import close, resample
from digitlab.pictures.finding.ink import LUMA

SAMPLED_IMAGES, THUMBNAIL = 300, 32
LEAST_TINT = 0.03  # between a pixel's channels; compression leaves less than this in a grey picture
STROKE_RADIUS = 3  # pixels of a thumbnail
EVEN_PAPER = 0.025  # Paper's colour varies less, even in shadow. Photos of things reach 0.05.
CLEARLY_SMOOTHER, CLEARLY_ALIKE = 1.25, 3

Stack = NDArray[Any]  # (count, height, width), or in colour (count, 3, height, width)


def sample_of(images: Stack, count: int = SAMPLED_IMAGES, dtype: DTypeLike = np.float32) -> Floats:
    """Return an evenly spaced sample of the images."""
    return np.asarray(images[:: max(1, len(images) // count)], dtype)


def as_grey(images: Stack) -> Stack:
    if images.ndim == 3:
        return images
    grey = np.moveaxis(images, 1, 3) @ np.array(LUMA, np.float32)
    if images.dtype.kind == "f":
        return np.asarray(grey.clip(images.min(), images.max()))
    return np.asarray(grey.round().astype(images.dtype))


def as_colour(images: Stack) -> Stack:
    return images if images.ndim == 4 else images[:, None].repeat(3, axis=1)


def centre_of(images: Stack) -> float:
    """Return the value to subtract from each pixel, so that typical inputs are near zero.

    It is 0.5 for photos, 0 for a black background, and 1 for a white one.
    """
    if images.ndim == 3:
        return 0.0
    sample = sample_of(images) / white_of(images)
    return next((end for end in (0.0, 1.0) if np.mean(abs(sample - end) < 0.1) > 0.5), 0.5)


def is_colourful(images: Stack) -> bool:
    sample = np.nan_to_num(sample_of(images))
    is_tinted = np.ptp(sample, axis=1) > LEAST_TINT * np.ptp(sample)
    return images.ndim == 4 and bool(is_tinted.mean() > 0.001)


def is_writing(images: Stack) -> bool:
    """Whether most of these colour images are thin strokes on a plain background."""
    sample = sample_of(images, 40)
    thumbnails = resample(sample / (np.ptp(sample) or 1), THUMBNAIL, THUMBNAIL)

    def unevenness(image: Floats) -> float:
        paper = np.array([close(channel, STROKE_RADIUS) for channel in image])
        return float(np.sqrt((paper - paper.mean(axis=0)).var(axis=(1, 2)).sum()))

    least = [min(unevenness(image), unevenness(-image)) for image in thumbnails]
    return bool(np.median(least) < EVEN_PAPER)


def hue_separates_classes(images: Stack, labels: Indices) -> bool:
    """Whether the classes differ in their hue, as red ink does from green."""
    some = np.random.default_rng(0).permutation(len(labels))[:2_000]
    levels = images[some].mean(axis=(2, 3), dtype=np.float64)
    hues = levels - levels.mean(axis=1, keepdims=True)
    hues /= np.maximum(np.linalg.norm(hues, axis=1, keepdims=True), 1e-4 * np.abs(levels).max())
    _, classes, counts = np.unique(labels[some], return_inverse=True, return_counts=True)
    means = np.column_stack([np.bincount(classes, each) for each in hues.T]) / counts[:, None]
    within = np.square(hues - means[classes]).sum() / max(1, len(some) - len(counts))
    return bool(hues.var(axis=0).sum() > max(0.05, 2 * within))


def unfolded(rows: NDArray[Any], shape: tuple[int, int], colours_last: bool | None) -> Stack | None:
    """Unfold rows of colour pixels, in whichever order of channels makes the smoother images.

    On a tie, `colours_last` decides. If that is None, return None.
    """
    orders = {
        True: np.moveaxis(rows.reshape(-1, *shape, 3), 3, 1),
        False: rows.reshape(-1, 3, *shape),
    }
    # Tiny images are rough either way, but their channels may still be alike.
    for axes, clearly in (((2, 3), CLEARLY_SMOOTHER), ((1,), CLEARLY_ALIKE)):
        roughness = {
            order: sum(np.abs(np.diff(sample_of(images), axis=axis)).sum() for axis in axes)
            for order, images in orders.items()
        }
        for order, images in orders.items():
            if clearly * roughness[order] < roughness[not order]:
                return images
    return None if colours_last is None else orders[colours_last]
