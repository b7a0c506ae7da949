"""The elastic and affine distortion of `--augment`. kernel/distort.h computes the same."""

from collections.abc import Callable
from typing import Any

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.model.draws import Purpose, Stream

GRID = 7  # the elastic field is smooth, so noise at GRID x GRID points is enough to make it
ROTATION, SCALE, SHEAR = 0.2, 0.12, 0.1
SHIFT, ELASTIC, SMOOTHNESS = 0.8 / 28, 1.0 / 28, 5 / 28  # as shares of the image's side
DRAWS = 6 + 2 * GRID * GRID


def limits(height: int, width: int) -> Floats:
    """What each draw between -1 and 1 is multiplied by: six affine ones, then the two fields."""
    affine = [ROTATION, SCALE, SCALE, SHEAR, SHIFT * width, SHIFT * height]
    fields = np.repeat([width, height], GRID * GRID) * ELASTIC * np.sqrt(3)
    return np.concatenate([affine, fields]).astype(np.float32)


def blur(side: int) -> Floats:
    """(GRID, side): each point's Gaussian weight at each pixel, scaled to keep the variance."""
    points, pixels = ((np.arange(count) + 0.5) / count for count in (GRID, side))
    weights = np.exp(-0.5 * ((points[:, None] - pixels) / SMOOTHNESS) ** 2)
    return np.asarray(weights / np.linalg.norm(weights, axis=0), np.float32)


def draws_for(seed: int, numbers: Indices, height: int, width: int) -> Floats:
    return Stream(seed, Purpose.DISTORTION).symmetric(numbers, DRAWS) * limits(height, width)


def sources(
    draws: Floats,
    height: int,
    width: int,
    xp: Any = np,
    array: Callable[[Floats], Any] = np.asarray,
) -> tuple[Any, Any]:
    """The x and y that each pixel is taken from. `xp` and `array` let PyTorch compute them too."""
    drawn, centre_x, centre_y = array(draws), (width - 1) / 2, (height - 1) / 2
    angle, scale_x, scale_y, shear, shift_x, shift_y = drawn.T[:6, :, None, None]
    field = array(blur(height)).T @ drawn[:, 6:].reshape(-1, 2, GRID, GRID) @ array(blur(width))
    x = array(np.arange(width, dtype=np.float32)) - centre_x
    y = array(np.arange(height, dtype=np.float32))[:, None] - centre_y
    u, v = (1 + scale_x) * x + shear * y, (1 + scale_y) * y
    return (
        xp.cos(angle) * u - xp.sin(angle) * v + shift_x + field[:, 0] + centre_x,
        xp.sin(angle) * u + xp.cos(angle) * v + shift_y + field[:, 1] + centre_y,
    )


def distort(images: Floats, seed: int, numbers: Indices) -> Floats:
    """Resamples (batch, height, width) images, each by the draws that its number selects."""
    _, height, width = images.shape
    return _bilinear(images, *sources(draws_for(seed, numbers, height, width), height, width))


def _bilinear(images: Floats, x: Floats, y: Floats) -> Floats:
    """Black lies beyond the edges."""
    count, height, width = images.shape
    padded = np.pad(images, ((0, 0), (1, 2), (1, 2)))
    right, left = np.modf(np.clip(x + 1, 0, width + 1))
    down, top = np.modf(np.clip(y + 1, 0, height + 1))
    image = np.arange(count)[:, None, None]
    row = top.astype(int)
    column = left.astype(int)
    upper, lower = (
        padded[image, r, column] * (1 - right) + padded[image, r, column + 1] * right
        for r in (row, row + 1)
    )
    return np.asarray(upper * (1 - down) + lower * down)
