"""Reads what is written in a picture: one digit, a row of them, or several rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from digitlab.pictures.components import Component, typical
from digitlab.pictures.filters import Array
from digitlab.pictures.ink import grey_levels
from digitlab.pictures.locating import Box, Writing, writing_in
from digitlab.pictures.prepare import as_it_is, fitted, network_input
from digitlab.pictures.rows import in_rows
from digitlab.pictures.strokes import NoDigit, digits_in
from digitlab.pictures.touching import parted

UNREAD = "?"
Classify = Callable[[Array], Array]  # from (images, height, width) bytes to their probabilities


class Reading(NamedTuple):
    """Of one digit, or of digits that touch and could not be parted, which have no image."""

    box: Box
    image: Array | None = None
    probabilities: Array | None = None

    @property
    def confidence(self) -> float | None:
        return None if self.probabilities is None else float(self.probabilities.max())

    def box_at(self, scale: float) -> Box:
        """In a picture that many times as large."""
        left, top, right, bottom = (round(scale * edge) for edge in self.box)
        return left, top, right, bottom

    def label(self, class_names: Sequence[str]) -> str:
        return (
            UNREAD if self.probabilities is None else class_names[int(self.probabilities.argmax())]
        )


def read(
    picture: Array, classify: Classify, shape: tuple[int, int], **preparation: Any
) -> list[list[Reading]]:
    """Row by row. `preparation` is as for network_input. Raises NoDigit rather than guess."""
    grey, kind = grey_levels(picture), preparation["kind"]
    if kind != "digit" or as_it_is(grey, *shape, kind, preparation["ground"]) is not None:
        return [[read_whole(picture, network_input(grey, *shape, **preparation), classify)]]
    writing = writing_in(grey, digits_in)
    if _lies_on_its_side(writing.marks):
        raise NoDigit("the writing seems to lie on its side; turn the picture upright")
    reader = _Reader(writing, typical(writing.marks).height, classify, shape, preparation["box"])
    rows = [[each for mark in row for each in reader.read(mark)] for row in in_rows(writing.marks)]
    if all(each.image is None for row in rows for each in row):
        raise NoDigit("the marks run together, and could not be parted into digits")
    return rows


def read_whole(picture: Array, image: Array, classify: Classify) -> Reading:
    return Reading((0, 0, picture.shape[1], picture.shape[0]), image, classify(image[None])[0])


def as_text(rows: Sequence[list[Reading]], class_names: Sequence[str]) -> str:
    return "\n".join("".join(each.label(class_names) for each in row) for row in rows)


def _lies_on_its_side(marks: list[Component]) -> bool:
    """Whether most marks are wide, and stand in columns rather than in rows."""
    are_wide = np.mean([mark.width > 1.1 * mark.height for mark in marks]) > 0.7
    return bool(len(marks) > 2 and are_wide and len(in_rows(marks)) ** 2 > len(marks))


class _Reader(NamedTuple):
    writing: Writing
    usual_height: int
    classify: Classify
    shape: tuple[int, int]
    box: float

    def read(self, mark: Component) -> list[Reading]:
        tried: dict[int, Reading] = {}

        def confidence(parts: list[Component]) -> Array:
            strokes = map(self.writing.strokes, parts)
            images = np.array([fitted(each, *self.shape, self.box) for each in strokes])
            chances = self.classify(images)
            for part, image, each in zip(parts, images, chances, strict=True):
                tried[id(part)] = Reading(self.writing.box(part), image, each)
            return np.asarray(chances.max(axis=1))

        parts = parted(mark, self.usual_height, confidence)
        return [tried[id(part)] for part in parts] or [Reading(self.writing.box(mark))]
