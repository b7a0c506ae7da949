"""The built-in network, which classifies a mark by shape as a digit, a sign or neither."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from digitlab.pictures.components import Component, typical
from digitlab.pictures.filters import Array
from digitlab.pictures.finding.lines import LEGIBLE
from digitlab.pictures.finding.locating import Writing
from digitlab.pictures.fitting import BOX, fitted

WEIGHTS = Path(__file__).with_name("marks.npz")
SIDE = 28
AT_A_TIME = 16  # More images would push their windows out of the cache.
DIGITS = tuple("0123456789")
BRACKET, OTHER, PART, SEVERAL = "bracket", "other", "part", "several"
LOOKALIKE = "lookalike"  # a letter that is shaped like a digit, such as S or g
CLASSES = (*DIGITS, *".,-+/", BRACKET, OTHER, PART, SEVERAL, LOOKALIKE)


class ByteLayer(NamedTuple):
    """A convolution or a dense layer. The scale and bias include its normalisation."""

    levels: Array  # the weights, as bytes: (height, width, channels, filters) or (inputs, units)
    pools: Array  # whether 2 × 2 max pooling follows
    scale: Array
    bias: Array

    def sums(self, h: Array) -> Array:
        """Take a batch with its channels last up to this layer's activation."""
        if window := self.levels.shape[:-2]:
            h = np.moveaxis(sliding_window_view(h, window, axis=(1, 2)), 3, 5)
        weights = self.levels.reshape(-1, len(self.bias))
        z = (h.reshape(-1, len(weights)) @ weights).reshape(*h.shape[: 3 if window else 1], -1)
        if self.pools:
            z = np.maximum(z[:, ::2], z[:, 1::2])
            z = np.maximum(z[:, :, ::2], z[:, :, 1::2])
        return np.asarray(z * self.scale + self.bias)


class ByteNetwork:
    """A convolutional network with ReLU. It needs only NumPy, since exports copy this file."""

    def __init__(self, path: Path = WEIGHTS) -> None:
        # In float64, the threads' order of addition does not affect the result.
        with np.load(path) as arrays:
            self.layers = [
                ByteLayer(*(arrays[f"{name}{index}"].astype(float) for name in ByteLayer._fields))
                for index in range(len(arrays) // len(ByteLayer._fields))
            ]

    def probabilities(self, images: Array, classes: int | None = None) -> Array:
        """Return each image's probabilities, given that it is of one of the first `classes`."""
        pieces = np.split(images, range(AT_A_TIME, len(images), AT_A_TIME))
        logits = np.concatenate([self._logits(piece) for piece in pieces])[:, :classes]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True), np.float32)

    def _logits(self, images: Array) -> Array:
        h = images.reshape(-1, SIDE, SIDE, 1) / 255
        for layer in self.layers[:-1]:
            h = np.maximum(layer.sums(h), 0)
        return self.layers[-1].sums(h)


@functools.cache
def mark_network() -> ByteNetwork:
    """Return the network whose classes are the CLASSES."""
    return ByteNetwork()


class Mark(NamedTuple):
    """Ink that may be one digit or sign, and what its shape alone suggests."""

    piece: Component
    image: Array
    chances: Array  # of each of the CLASSES
    certainty: float = 1.0  # that it was rightly joined, cut and kept apart from its neighbours

    def chance(self, *classes: str) -> float:
        return float(sum(self.chances[CLASSES.index(name)] for name in classes))

    def is_likely(self, *classes: str) -> bool:
        return self.chance(*classes) > 0.5

    @property
    def digit_chances(self) -> Array:
        return self.chances[: len(DIGITS)]

    @property
    def digit_chance(self) -> float:
        return float(self.digit_chances.sum())

    @property
    def is_plainly_a_digit(self) -> bool:
        """Whether it is a digit other than 1, which could be a slash, a bracket or a line."""
        return self.is_likely(*"023456789") and self.piece.height >= LEGIBLE

    def doubted(self, certainty: float) -> "Mark":
        return self._replace(certainty=self.certainty * certainty)


def digit_height(marks: Sequence[Mark]) -> int:
    """Return the height of a usual digit. Prefer others to 1, which could be any upright line."""
    height = typical([mark.piece for mark in marks]).height
    digits = [mark.piece for mark in marks if mark.is_plainly_a_digit]
    if digits and (len(digits) > 2 or typical(digits).height > height / 2):
        return typical(digits).height
    return height


def classified(writing: Writing, pieces: Sequence[Component]) -> list[Mark]:
    if not pieces:
        return []
    images = np.array([fitted(writing.strokes(piece), SIDE, SIDE, BOX) for piece in pieces])
    return list(map(Mark, pieces, images, mark_network().probabilities(images)))
