"""The arithmetic of each condition. conditions.py names them."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from digitlab.analysis.model import Model, Units
from digitlab.arrays import Floats, Images
from digitlab.data import numbers
from digitlab.data.dataset import Part
from digitlab.data.pixels import as_floats
from digitlab.errors import SettingError
from digitlab.model import transforms
from digitlab.model.draws import Purpose, Stream
from digitlab.settings.kinds import unit_ranges

NOISE = Stream(0, Purpose.NOISE)  # No run's seed changes it, so comparisons stay paired.
NOISE_STARTS = 1 << 18


def pruned(model: Model, share: float) -> Model:
    def prune(matrix: Floats) -> Floats:
        values, count = matrix.flatten(), round(share * matrix.size)
        values[np.argpartition(np.abs(values), max(0, count - 1))[:count]] = 0
        return values.reshape(matrix.shape)

    return model.with_matrices(prune)


def units_named(text: str, widths: Sequence[int]) -> Units:
    """Return the units by layer, or refuse any that a network of these hidden widths lacks."""
    units: dict[int, set[int]] = {}
    for layer, first, last in unit_ranges(text):
        if layer > len(widths):
            raise SettingError("under", f"names hidden layer {layer}, but there are {len(widths)}")
        if last >= (width := widths[layer - 1]):
            problem = f"names unit {last}, but hidden layer {layer} has the units 0 to {width - 1}"
            raise SettingError("under", problem)
        units.setdefault(layer - 1, set()).update(range(first, last + 1))
    return {layer: sorted(some) for layer, some in units.items()}


def without_units(model: Model, text: str) -> Model:
    return model.without_units(units_named(text, model.hidden_widths))


def shifted(model: Model, part: Part, pixels: int, first: int) -> Images:
    (height, width), scaling = model.network.image_shape, model.record.data.scaling
    # Each place of a signal has a scale of its own, which must not move with the values.
    own = scaling if scaling and len(scaling.offsets) > 1 else None
    values = numbers.unscaled(part.images, own) if own else part.images
    lines = values.reshape(-1, width if width > 1 else height)
    moved, kept = np.zeros_like(lines), max(0, lines.shape[1] - abs(pixels))
    to, source = min(max(0, pixels), lines.shape[1]), min(max(0, -pixels), lines.shape[1])
    moved[:, to : to + kept] = lines[:, source : source + kept]
    images = moved.reshape(values.shape)
    return numbers.scaled(images, own) if own else images


def turned(model: Model, part: Part, degrees: float, first: int) -> Images:
    return transforms.turned(part.images, model.network.image_shape, degrees)


def noisy(model: Model, part: Part, spread: float, first: int) -> Images:
    """Add a stretch of one long row of normal draws to each image, from a place that it draws."""
    count, inputs = part.images.shape
    starts = _noise_starts((first + count).bit_length())[first : first + count]
    return _stepped(model, as_floats(part.images), _noise(inputs)[starts], spread)


@functools.lru_cache(maxsize=2)
def _noise(inputs: int) -> Floats:
    draws = NOISE.normal(np.arange(1, 1 + (NOISE_STARTS + inputs) // 1024 + 1), 1024)
    return sliding_window_view(draws.ravel().astype(np.float32), inputs)


@functools.cache
def _noise_starts(bits: int) -> Images:
    return np.asarray(NOISE.words(0, 1 << bits)[0] % NOISE_STARTS)


def attacked(model: Model, part: Part, size: float, first: int) -> Images:
    """Take one step along the sign of the loss's gradient (Goodfellow and others, 2015)."""
    images = as_floats(part.images)
    gradients = model.input_gradients(images, part.labels)
    signs = np.subtract(gradients > 0, gradients < 0, dtype=np.float32)  # np.sign is far slower.
    return _stepped(model, images, signs, size)


def _stepped(model: Model, images: Floats, direction: Floats, size: float) -> Floats:
    """Add a multiple of the direction, which is overwritten. Only pixels have ends to clip to."""
    direction *= np.float32(size)
    direction += images
    return direction if model.record.data.scaling else direction.clip(0, 1, out=direction)
