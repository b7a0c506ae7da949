"""What happens to an image before the first layer: `--augment` and `--deskew`.

Each says where every pixel is taken from. With both, the deskewed image is what is distorted, and
the two are composed so that the image is resampled once. kernel/transforms.h computes the same.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.model.draws import Purpose, Stream
from digitlab.model.onnx_graph import OnnxGraph

GRID = 7  # The elastic field is smooth, so noise at GRID x GRID points is enough to make it.
ROTATION, SCALE, SHEAR = 0.2, 0.12, 0.1
SHIFT, ELASTIC, SMOOTHNESS = 0.8 / 28, 1.0 / 28, 5 / 28  # as shares of the image's side
DRAWS = 6 + 2 * GRID * GRID + 1  # the affine ones, the two fields, and the thickness
MIN_VARIANCE = 0.01  # of the ink's rows, so that a flat stroke is not sheared without bound
Shape = tuple[int, int]


class Distortion(NamedTuple):
    """The strength of augmentation, from the settings `distortion` and `thickness`."""

    amount: float = 0.0
    thickness: float = 0.0

    def limits(self, shape: Shape) -> Floats:
        """Return the limit of each random parameter, by which its draw from -1 to 1 is scaled."""
        height, width = shape
        affine = [ROTATION, SCALE, SCALE, SHEAR, SHIFT * width, SHIFT * height]
        fields = np.repeat([width, height], GRID * GRID) * ELASTIC * np.sqrt(3)
        of_the_map = self.amount * np.concatenate([affine, fields])
        return np.append(of_the_map, self.thickness).astype(np.float32)

    def draws(self, seed: int, numbers: Indices, shape: Shape) -> Floats | None:
        """Draw each image's distortion as (images, DRAWS), or return None if there is none.

        An image's number counts the images trained on before it.
        """
        if not any(self):
            return None
        return Stream(seed, Purpose.DISTORTION).symmetric(numbers, DRAWS) * self.limits(shape)


def blur(side: int) -> Floats:
    """Return each grid point's Gaussian weight at each pixel, scaled to keep the variance.

    The shape is (GRID, side).
    """
    points, pixels = ((np.arange(count) + 0.5) / count for count in (GRID, side))
    weights = np.exp(-0.5 * ((points[:, None] - pixels) / SMOOTHNESS) ** 2)
    return np.asarray(weights / np.linalg.norm(weights, axis=0), np.float32)


def centred_axes(shape: Shape) -> tuple[Floats, Floats]:
    """Return each pixel's x and y from the image's centre, shaped to broadcast."""
    y, x = (np.arange(side, dtype=np.float32) - (side - 1) / 2 for side in shape)
    return x, y[:, None]


def white_of(images: Images) -> int:
    """Return the number that a model divides these inputs by."""
    return 255 if images.dtype == np.uint8 else 1


def skews_of(images: Images, shape: Shape) -> Floats:
    """Return each image's centre of mass, as x and y from its centre, and its slant: (images, 3).

    The slant is cov(row, column) / var(row) of the ink in all its channels. A blank one has zeros.
    """
    x, y = (axis.ravel() for axis in np.broadcast_arrays(*centred_axes(shape)))
    powers = np.array([np.ones_like(x), x, y, x * y, y * y], np.float64).T
    powers = np.tile(powers, (images.shape[1] // len(x), 1)) * (255 / white_of(images))
    sums = np.concatenate([images[at : at + 4096] @ powers for at in range(0, len(images), 4096)])
    _, mean_x, mean_y, mean_xy, mean_yy = (sums / np.maximum(sums[:, :1], 1)).T
    slant = (mean_xy - mean_x * mean_y) / np.maximum(mean_yy - mean_y**2, MIN_VARIANCE)
    return np.column_stack([mean_x, mean_y, slant])


class ArrayOps:
    """The array operations that the transforms need, in NumPy. The torch engine overrides them."""

    library: Any = np
    array: Callable[[Floats], Any] = staticmethod(np.asarray)

    def upsample(self, down: Any, noise: Any, across: Any) -> Any:
        return down.T @ noise @ across

    def pad(self, images: Any) -> Any:
        return np.pad(images, ((0, 0), (1, 1), (1, 1)))


def sampling_grid(
    shape: Shape, draws: Floats | None, skews: Floats | None, ops: ArrayOps
) -> tuple[Any, Any]:
    """Return the column and the row that each pixel of each image is sampled from."""
    height, width = shape
    x, y = map(ops.array, centred_axes(shape))
    if draws is not None:
        drawn = ops.array(draws)
        angle, scale_x, scale_y, shear, shift_x, shift_y = drawn.T[:6, :, None, None]
        noise = drawn[:, 6:-1].reshape(-1, 2, GRID, GRID)
        field = ops.upsample(ops.array(blur(height)), noise, ops.array(blur(width)))
        u, v = (1 + scale_x) * x + shear * y, (1 + scale_y) * y
        cos, sin = ops.library.cos(angle), ops.library.sin(angle)
        x = cos * u - sin * v + shift_x + field[:, 0]
        y = sin * u + cos * v + shift_y + field[:, 1]
    if skews is not None:
        mean_x, mean_y, slant = ops.array(skews).T[:, :, None, None]
        x, y = x + slant * y + mean_x, y + mean_y
    return x + (width - 1) / 2, y + (height - 1) / 2


def thickened(images: Any, draws: Floats, ops: ArrayOps) -> Any:
    """Thicken strokes by moving each pixel toward the lightest of itself and its four neighbours.

    A negative draw moves it toward the darkest, by half as much, since thin strokes soon vanish.
    """
    drawn = draws[:, -1, None, None]
    sign, share = np.sign(drawn), np.where(drawn < 0, drawn / 2, drawn)
    own = ops.array(sign) * images
    around, lightest = ops.pad(own), own
    for shifted in (
        around[:, :-2, 1:-1],
        around[:, 2:, 1:-1],
        around[:, 1:-1, :-2],
        around[:, 1:-1, 2:],
    ):
        lightest = ops.library.maximum(lightest, shifted)
    return images + ops.array(share) * (lightest - own)


def network_inputs(
    images: Images, shape: Shape, draws: Floats | None, deskew: bool, precision: type = np.float32
) -> Floats:
    """Return the first layer's inputs as floats, one image to a row, deskewed and distorted."""
    x: Floats = images.astype(precision) / white_of(images)
    if draws is None and not deskew:
        return x
    skews: Floats | None = skews_of(images, shape).astype(precision) if deskew else None
    grid = sampling_grid(shape, draws, skews, ArrayOps())
    channels = [_bilinear(each, *grid) for each in x.reshape(len(x), -1, *shape).swapaxes(0, 1)]
    if draws is not None:
        channels = [thickened(each, draws, ArrayOps()) for each in channels]
    return np.stack(channels, axis=1).reshape(x.shape)


def _corners(shape: Shape, x: Floats, y: Floats) -> tuple[list[Indices], Floats, Floats]:
    """Return the four places around each point in a `_padded` image, and how far right and down."""
    height, width = shape
    right, left = np.modf(np.clip(x + 1, 0, width + 1))
    down, top = np.modf(np.clip(y + 1, 0, height + 1))
    first = top.astype(int) * (width + 3) + left.astype(int)
    return [first + offset for offset in (0, 1, width + 3, width + 4)], right, down


def _padded(images: Floats) -> Floats:
    return np.pad(images, ((0, 0), (1, 2), (1, 2))).reshape(len(images), -1)


def _starts(padded: Floats) -> Indices:
    return np.arange(0, padded.size, padded.shape[1])[:, None, None]


def _bilinear(images: Floats, x: Floats, y: Floats) -> Floats:
    """Sample the images bilinearly at (x, y), with black beyond the edges."""
    padded, (places, right, down) = _padded(images), _corners(images.shape[1:], x, y)
    a, b, c, d = (padded.take(_starts(padded) + each) for each in places)
    upper, lower = a * (1 - right) + b * right, c * (1 - right) + d * right
    return np.asarray(upper * (1 - down) + lower * down)


def _shares(right: Floats, down: Floats) -> list[Floats]:
    return [(1 - right) * (1 - down), right * (1 - down), (1 - right) * down, right * down]


@functools.lru_cache(maxsize=1)
def _turning(shape: Shape, degrees: float) -> tuple[Indices, Floats]:
    """Return the four places in a `_padded` image that make each turned pixel, and their shares."""
    (x, y), angle, (height, width) = centred_axes(shape), np.radians(degrees), shape
    source_x = np.cos(angle) * x - np.sin(angle) * y + (width - 1) / 2
    source_y = np.sin(angle) * x + np.cos(angle) * y + (height - 1) / 2
    places, right, down = _corners(shape, source_x.ravel(), source_y.ravel())
    return np.column_stack(places), np.column_stack(_shares(right, down))[:, None]


def turned(images: Images, shape: Shape, degrees: float) -> Floats:
    """Turn rows of images anticlockwise about their centre, bilinearly."""
    (places, shares), planes = _turning(shape, degrees), images.reshape(-1, *shape)
    # Every image takes the same places, so with the images along the rows each is one long copy.
    # A few spare ones keep the rows' length from a power of two, which the cache bears badly.
    count, room = len(planes), len(planes) + 8
    padded = np.zeros((shape[0] + 3, shape[1] + 3, room), images.dtype)
    padded[1:-2, 1:-2, :count] = planes.transpose(1, 2, 0)
    corners = padded.reshape(-1, room).take(places, axis=0).astype(np.float32)
    columns = np.matmul((shares / white_of(images)).astype(np.float32), corners)[:, 0, :count]
    return np.ascontiguousarray(columns.T).reshape(images.shape)


def before_deskewing(images: Floats, shape: Shape, gradient: Floats) -> Floats:
    """Carry a gradient at the deskewed images back to the images themselves.

    A pixel acts in two ways: it is sampled, and it moves the centre of mass and the slant.
    """
    skews, (x, y) = skews_of(images, shape).astype(np.float32), centred_axes(shape)
    source_x, source_y = sampling_grid(shape, None, skews, ArrayOps())
    places, right, down = _corners(shape, source_x, source_y)
    is_inside = (source_x > -1) & (source_y > -1)
    channels, gradients = (
        each.reshape(len(each), -1, *shape).swapaxes(0, 1) for each in (images, gradient)
    )
    sampled, along_x, along_y = [], np.zeros_like(right), np.zeros_like(right)
    for channel, own in zip(channels, gradients * is_inside, strict=True):
        padded = _padded(channel)
        flat = [_starts(padded) + each for each in places]
        a, b, c, d = map(padded.take, flat)
        along_x += own * ((b - a) * (1 - down) + (d - c) * down)
        along_y += own * ((c - a) * (1 - right) + (d - b) * right)
        spread = sum(
            np.bincount(at.ravel(), (own * share).ravel(), padded.size)
            for at, share in zip(flat, _shares(right, down), strict=True)
        )
        sampled.append(np.reshape(spread, (len(own), shape[0] + 3, -1))[:, 1:-2, 1:-2])

    def total(values: Floats) -> Floats:
        return np.asarray(values.sum(axis=(1, 2), keepdims=True))

    (mean_x, mean_y, slant), ink = skews.T[:, :, None, None], channels.sum(axis=0)
    across, below, mass = x - mean_x, y - mean_y, np.maximum(total(ink), 1 / 255)
    variance = np.maximum(total(ink * below**2) / mass, MIN_VARIANCE)
    by_slant = total(along_x * y) * (across - slant * below) * below / variance
    by_moments = (total(along_x) * across + total(along_y) * below + by_slant) / mass
    return np.asarray(np.stack(sampled, axis=1) + by_moments[:, None]).reshape(images.shape)


def deskew_onnx(graph: OnnxGraph, images: str, shape: Shape) -> str:
    """Add the nodes that deskew images of shape (batch, channels, height, width)."""
    node, (height, width) = graph.node, shape
    x, y = np.broadcast_arrays(*centred_axes(shape))
    both_axes = np.array([2, 3])
    ink = node("ReduceSum", images, np.array([1]))
    mass = node("Max", node("ReduceSum", ink, both_axes), 1e-12)

    def mean(values: object) -> str:
        return node("Div", node("ReduceSum", node("Mul", ink, values), both_axes), mass)

    mean_x, mean_y = mean(x), mean(y)
    across, down = node("Sub", x, mean_x), node("Sub", y, mean_y)
    variance = node("Max", mean(node("Mul", down, down)), MIN_VARIANCE)
    slant = node("Div", mean(node("Mul", across, down)), variance)
    # GridSample's coordinates run from -1 to 1 across the image.
    source_x = node("Div", node("Add", node("Add", x, node("Mul", slant, y)), mean_x), width / 2)
    source_y = node("Div", node("Add", y, mean_y), height / 2)
    grid = node("Transpose", node("Concat", source_x, source_y, axis=1), perm=[0, 2, 3, 1])
    return node("GridSample", images, grid)
