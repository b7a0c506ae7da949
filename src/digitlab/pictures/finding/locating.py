"""Finds the writing in a picture, by looking at all of it and then more closely."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from digitlab.pictures.components import Component, typical
from digitlab.pictures.filters import Array, bounds, dilate, shrink
from digitlab.pictures.finding.clutter import INKED, page_in, photo_in, sheet_in
from digitlab.pictures.finding.ink import ink_of
from digitlab.pictures.finding.lines import LEGIBLE, shadow_width
from digitlab.pictures.finding.pieces import NoDigit, Picked

WORKING_SIDE = 400
CLEAR_SIZE = 60  # pixels that a mark needs for its strokes to be told apart
Box = tuple[int, int, int, int]  # left, top, right and bottom
Picker = Callable[[Array], Picked]


class Crop(NamedTuple):
    """A part of the picture, and where its corner lies in the whole."""

    grey: Array
    top: int = 0
    left: int = 0

    def cropped(self, rows: slice, columns: slice) -> "Crop":
        return Crop(self.grey[rows, columns], self.top + rows.start, self.left + columns.start)


class Writing(NamedTuple):
    pieces: list[Component]
    dividers: list[Component]
    ink: Array
    view: Crop
    factor: int  # picture pixels per pixel of `ink`

    def strokes(self, mark: Component) -> Array:
        """Return one mark's ink, cropped, with the soft edges of its strokes."""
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
    found = _overview(Crop(grey), pick)
    size = max(typical(found.pieces).height, min(piece.size for piece in found.pieces))
    large = [piece for piece in found.pieces if piece.size >= size / 4]
    if len(large) > 1 or (found.factor > 1 and size < CLEAR_SIZE):
        found = _closer(found._replace(pieces=large), size * found.factor, pick)
    if max(piece.size for piece in found.pieces) < LEGIBLE:
        raise NoDigit("no digit found")
    return found


def _overview(view: Crop, pick: Picker, sheets: int = 2) -> Writing:
    factor = int(np.ceil(np.sqrt(view.grey.size) / WORKING_SIDE))
    small = shrink(view.grey, factor)
    if sheets and small[page := page_in(small)].shape != small.shape:
        spans = (slice(span.start * factor, span.stop * factor) for span in page)
        return _overview(view.cropped(*spans), pick, sheets - 1)
    if sheets and (photo := photo_in(small)):
        return _overview(_only(view, photo, factor), pick, sheets - 1)
    ink = _ink(small)
    if (ink[[0, -1]].max(axis=1) > INKED).all() and (band := shadow_width(ink)):
        ink = _ink(small, radius=band // 3)
    if sheets and (sheet := sheet_in(ink)):
        return _overview(_only(view, sheet, factor), pick, sheets - 1)
    return Writing(*pick(ink), ink, view, factor)


def _closer(found: Writing, size: int, pick: Picker) -> Writing:
    """Look again at the writing alone. The digits' size now separates strokes from shadows."""
    everything, is_one = Component.joined(found.pieces + found.dividers), len(found.pieces) == 1
    margin = size // 2 + 2 * found.factor if is_one else 2 * size
    rows, columns = (
        slice(max(0, span.start * found.factor - margin), span.stop * found.factor + margin)
        for span in everything.window
    )
    view, factor = found.view.cropped(rows, columns), max(1, size // (CLEAR_SIZE * (1 + is_one)))
    ink = _ink(shrink(view.grey, factor), radius=size // factor // 3)
    return Writing(*pick(ink), ink, view, factor)


def _ink(grey: Array, radius: int | None = None) -> Array:
    if (ink := ink_of(grey, radius)) is None:
        raise NoDigit("no digit found")
    return ink


def _only(view: Crop, sheet: Component, factor: int) -> Crop:
    """Return the sheet, with its surroundings filled in its colour."""
    grey = view.grey
    inside = sheet.mask().repeat(factor, 0).repeat(factor, 1)[: grey.shape[0], : grey.shape[1]]
    plain = view._replace(grey=np.where(inside, grey, np.median(grey[inside])))
    return plain.cropped(*bounds(inside))
