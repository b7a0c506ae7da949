"""The built-in networks, which classify a mark by shape as a digit, a sign or neither."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from digitlab.pictures.components import Component, typical
from digitlab.pictures.filters import Array
from digitlab.pictures.finding.lines import LEGIBLE
from digitlab.pictures.finding.locating import Writing
from digitlab.pictures.fitting import BOX, fitted

WEIGHTS = Path(__file__).with_name("marks.npz")
SIDE = 28
SHIFTS = ((0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1))
DIGITS = tuple("0123456789")
BRACKET, OTHER, PART, SEVERAL = "bracket", "other", "part", "several"
CLASSES = (*DIGITS, *".,-+/", BRACKET, OTHER, PART, SEVERAL)


class ByteNetwork:
    """A plain network with ReLU, whose weights are stored as bytes with a scale for each unit."""

    def __init__(self, name: str, path: Path = WEIGHTS) -> None:
        # In float64, the threads' order of addition does not affect the result.
        with np.load(path) as arrays:
            self.layers = [
                (
                    arrays[f"{name}_levels{index}"]
                    * arrays[f"{name}_scale{index}"].astype(np.float64),
                    arrays[f"{name}_bias{index}"],
                )
                for index in range(sum(key.startswith(f"{name}_bias") for key in arrays))
            ]

    def probabilities(self, images: Array, classes: int | None = None) -> Array:
        """Return each image's probabilities, given that it is of one of the first `classes`."""
        # Shifted copies of an unfamiliar mark disagree, so averaging lowers the confidence.
        squares = images.reshape(-1, SIDE, SIDE)
        views = [np.roll(squares, shift, (1, 2)) for shift in SHIFTS]
        h = np.reshape(views, (len(SHIFTS) * len(images), SIDE * SIDE)) / 255
        for weight, bias in self.layers[:-1]:
            h = np.maximum(h @ weight + bias, 0)
        weight, bias = self.layers[-1]
        logits = (h @ weight + bias)[:, :classes]
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances = odds / odds.sum(axis=1, keepdims=True)
        by_view = chances.reshape(len(SHIFTS), len(images), chances.shape[1])
        return np.asarray(by_view.mean(axis=0), np.float32)


@functools.cache
def mark_network() -> ByteNetwork:
    """Return the network whose classes are the CLASSES."""
    return ByteNetwork("mark")


@functools.cache
def letter_network() -> ByteNetwork:
    """Return the network whose two classes are a digit and a letter that is shaped like one."""
    return ByteNetwork("letter")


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
