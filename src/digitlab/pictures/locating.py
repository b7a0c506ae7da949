"""Finds the writing in a picture, by looking at all of it and then more closely."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from digitlab.pictures.clutter import photo_in, sheet_in
from digitlab.pictures.components import Component, typical
from digitlab.pictures.filters import Array, bounds, dilate, shrink
from digitlab.pictures.ink import ink_of
from digitlab.pictures.strokes import NoDigit

WORKING_SIDE = 400
CLEAR_SIZE = 60  # pixels that a mark needs for its strokes to be told apart
Box = tuple[int, int, int, int]  # left, top, right and bottom
Picker = Callable[[Array], list[Component]]


class View(NamedTuple):
    """A part of the picture, and where its corner lies in the whole."""

    grey: Array
    top: int = 0
    left: int = 0

    def cropped(self, rows: slice, columns: slice) -> "View":
        return View(self.grey[rows, columns], self.top + rows.start, self.left + columns.start)


class Writing(NamedTuple):
    marks: list[Component]
    ink: Array
    view: View
    factor: int  # the picture's pixels to one of the ink's

    def strokes(self, mark: Component) -> Array:
        """Its ink alone, with the soft edges of its strokes, cropped."""
        reach = 1 + mark.size // 40
        top, left = max(0, mark.top - reach), max(0, mark.left - reach)
        ink = self.ink[top : mark.bottom + reach, left : mark.right + reach]
        own = mark._replace(top=mark.top - top, left=mark.left - left, frame=ink.shape).mask()
        strokes = np.clip((ink * dilate(own, reach) - 0.15) / 0.75, 0, 1)
        return np.asarray(strokes[bounds(strokes > 0.05)])

    def box(self, mark: Component) -> Box:
        view, factor = self.view, self.factor
        height, width = view.grey.shape
        right, bottom = min(mark.right * factor, width), min(mark.bottom * factor, height)
        left, top = mark.left * factor, mark.top * factor
        return view.left + left, view.top + top, view.left + right, view.top + bottom


def writing_in(grey: Array, pick: Picker) -> Writing:
    found = _overview(View(grey), pick)
    size = max(typical(found.marks).height, min(mark.size for mark in found.marks))
    if len(found.marks) > 1 or (found.factor > 1 and size < CLEAR_SIZE):
        found = _closer(found, size * found.factor, pick)
    if max(mark.size for mark in found.marks) < 7:
        raise NoDigit("no digit found")
    return found


def _overview(view: View, pick: Picker, sheets: int = 2) -> Writing:
    factor = int(np.ceil(np.sqrt(view.grey.size) / WORKING_SIDE))
    if sheets and (photo := photo_in(shrink(view.grey, factor))):
        return _overview(_only(view, photo, factor), pick, sheets - 1)
    ink = _ink(view, factor)
    if sheets and (sheet := sheet_in(ink)):
        return _overview(_only(view, sheet, factor), pick, sheets - 1)
    return Writing(pick(ink), ink, view, factor)


def _closer(found: Writing, size: int, pick: Picker) -> Writing:
    """Knowing the digits' size, it can tell their strokes from narrower shadows too."""
    everything, is_one = Component.joined(found.marks), len(found.marks) == 1
    margin = size // 2 + 2 * found.factor if is_one else 2 * size
    rows, columns = (
        slice(max(0, span.start * found.factor - margin), span.stop * found.factor + margin)
        for span in everything.window
    )
    view, factor = found.view.cropped(rows, columns), max(1, size // (CLEAR_SIZE * (1 + is_one)))
    ink = _ink(view, factor, radius=size // factor // 3)
    return Writing(pick(ink), ink, view, factor)


def _ink(view: View, factor: int, radius: int | None = None) -> Array:
    if (ink := ink_of(shrink(view.grey, factor), radius)) is None:
        raise NoDigit("no digit found")
    return ink


def _only(view: View, sheet: Component, factor: int) -> View:
    """The sheet, with its own colour in place of all around it."""
    grey = view.grey
    inside = sheet.mask().repeat(factor, 0).repeat(factor, 1)[: grey.shape[0], : grey.shape[1]]
    plain = view._replace(grey=np.where(inside, grey, np.median(grey[inside])))
    return plain.cropped(*bounds(inside))
