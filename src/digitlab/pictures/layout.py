"""Arranges a picture's marks in rows, and says where each lies against the digits beside it."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from digitlab.pictures.components import Component, typical
from digitlab.pictures.finding.lines import LEGIBLE, LONGEST_STROKE
from digitlab.pictures.finding.locating import Writing
from digitlab.pictures.joining import marks_in
from digitlab.pictures.marks import DIGITS, Mark, digit_height
from digitlab.pictures.rows import in_rows
from digitlab.pictures.touching import parted

NEIGHBOURS = 4  # digits, by which a mark's size and place are judged


class Place(NamedTuple):
    """Where a mark lies in its row. Lengths are relative to the nearby digits' height."""

    height: float
    drop: float  # of its middle below theirs
    lean: float  # beyond theirs
    digit_height: float  # in pixels


class Row(NamedTuple):
    marks: list[Mark]  # from left to right
    full_sized: list[Mark]  # those among them that have about a digit's height

    @property
    def ink(self) -> Component:
        return Component.joined([mark.piece for mark in self.marks])

    def places(self) -> list[Place]:
        guides = [mark for mark in self.full_sized if mark.is_plainly_a_digit]
        if len(guides) < len(self.full_sized) / 3:
            guides = [mark for mark in self.full_sized if mark.is_likely(*DIGITS)]
        facts = np.array(
            [(*g.piece.centre, g.piece.height, g.piece.lean()) for g in guides or self.full_sized]
        )
        # A small digit may be an exponent, and is no guide to the row.
        facts, places = facts[facts[:, 2] > np.percentile(facts[:, 2], 75) * 2 / 3], []
        for mark in self.marks:
            middle, across = mark.piece.centre
            nearest = facts[np.argsort(np.abs(facts[:, 1] - across))[:NEIGHBOURS]]
            # A mark's own middle would hide how far it hangs below its close neighbours.
            distances = np.abs(nearest[:, 1] - across)
            others = nearest[(distances > 0) & (distances < 2 * nearest[:, 2])]
            level = (others if len(others) else nearest)[:2, 0].mean()
            height, lean = np.median(nearest[:, 2:], axis=0)
            shape = mark.piece.height / height, (middle - level) / height, mark.piece.lean() - lean
            places.append(Place(*shape, height))
        return places


class PageLayout(NamedTuple):
    rows: list[Row]
    left_out: list[Mark]  # in no row
    height: float  # of a usual digit


def rows_in(writing: Writing) -> PageLayout:
    marks = marks_in(writing)
    height = digit_height(marks)
    marks = [part for mark in marks for part in parted(writing, mark, height)]
    # Marks outside a table are its title, or other writing on the page.
    tables = [grid for grid in writing.dividers if grid.height > 2 * LONGEST_STROKE * height]
    outside = [
        mark for mark in marks if tables and all(max(mark.piece.gaps(t)) > 0 for t in tables)
    ]
    outside = outside if len(outside) < len(marks) / 2 else []
    rows, rest = _rows_of([mark for mark in marks if all(mark is not o for o in outside)], height)
    rest += outside
    small = [
        mark.piece
        for mark in rest
        if mark.is_likely(*DIGITS) and LEGIBLE < mark.piece.height < height
    ]
    if len(small) > 1:  # A second size of writing makes rows of its own, if it is clearly digits.
        more, _ = _rows_of(rest, typical(small).height)
        more = [row for row in more if _is_number(row)]
        taken = {id(mark) for row in more for mark in row.marks}
        rows, rest = rows + more, [mark for mark in rest if id(mark) not in taken]
        rows.sort(key=lambda row: Component.joined([m.piece for m in row.full_sized]).centre)
    for find in (_neighbours_rows, _stray_rows):
        foreign = find(rows)
        rest += [mark for row in compress(rows, foreign) for mark in row.marks]
        rows = [row for row, is_foreign in zip(rows, foreign, strict=True) if not is_foreign]
    if len(rows) == 2 and (bar := next((mark for mark in rest if _parts(mark, *rows)), None)):
        rows.insert(1, Row([bar], [bar]))  # Keep a fraction's bar as a row.
    return PageLayout(rows, rest, height)


def _parts(mark: Mark, above: Row, below: Row) -> bool:
    """Whether it is a bar between two rows, and about as wide as they are."""
    upper, lower, bar = above.ink, below.ink, mark.piece
    is_between = (
        upper.bottom <= bar.top <= lower.top and max(bar.gaps(upper)[0], bar.gaps(lower)[0]) < 0
    )
    return mark.is_likely("-") and is_between and bar.width > min(upper.width, lower.width)


def _neighbours_rows(rows: list[Row]) -> list[bool]:
    """Flag the rows that reach in from a side of the picture, and stop short of the others."""
    inks = [row.ink for row in rows]
    inner = [ink for ink in inks if not _is_at_a_side(ink)]

    def is_a_neighbours(ink: Component) -> bool:
        # A picture that is cropped tightly has writing at its top or bottom too.
        has_room = min(ink.top, ink.frame[0] - ink.bottom) > ink.height / 4
        return _is_at_a_side(ink) and has_room and all(ink.gaps(other)[0] > 0 for other in inner)

    return [bool(inner) and is_a_neighbours(ink) for ink in inks]


def _is_at_a_side(ink: Component) -> bool:
    return min(ink.left, ink.frame[1] - ink.right) < ink.height / 4


def _stray_rows(rows: list[Row]) -> list[bool]:
    digits = [mark.piece for row in rows for mark in row.marks if mark.is_plainly_a_digit]
    if not digits:
        return [False] * len(rows)
    block = Component.joined(digits)
    return [_is_stray(row, block) for row in rows]


def _is_stray(row: Row, block: Component) -> bool:
    """Whether a row lies in the margin, with no digit. A 1 counts if it lines up with `block`."""
    if any(mark.is_plainly_a_digit for mark in row.full_sized):
        return False
    whole = row.ink
    to_edge = min(*whole.centre, *np.subtract(whole.frame, whole.centre))
    lines_up = whole.gaps(block)[0] < whole.height and not whole.touches_border
    has_ones = lines_up and any(mark.is_likely(*DIGITS) for mark in row.full_sized)
    return to_edge < min(whole.frame) / 5 and not has_ones


def _is_number(row: Row) -> bool:
    return len(row.full_sized) > 1 and min(mark.digit_chance for mark in row.full_sized) > 0.9


def _rows_of(marks: list[Mark], height: float) -> tuple[list[Row], list[Mark]]:
    """Return the rows of writing of this height, and the marks that belong to none."""
    is_full = [
        height / 2 <= mark.piece.height <= (1 + LONGEST_STROKE) * height
        and (not mark.is_likely("-") or len(marks) == 1)
        for mark in marks
    ]
    full = [mark for mark, flag in zip(marks, is_full, strict=True) if flag]
    if not full:
        return [], marks
    rows, rest, row_of = list[Row](), list[Mark](), dict[int, Row]()
    for places in in_rows([mark.piece for mark in full]):
        rows.append(Row([full[at] for at in places], [full[at] for at in places]))
        row_of |= dict.fromkeys(places, rows[-1])
    centres = np.array([mark.piece.centre for mark in full])
    heights = np.array([mark.piece.height for mark in full])
    for mark in (mark for mark, flag in zip(marks, is_full, strict=True) if not flag):
        down, across = np.abs(centres - mark.piece.centre).T / heights
        nearest = int(np.hypot(down, across / 3).argmin())
        is_in_row = (
            down[nearest] < 0.8 and across[nearest] < LONGEST_STROKE and mark.piece.height <= height
        )
        (row_of[nearest].marks if is_in_row else rest).append(mark)
    for row in rows:
        row.marks.sort(key=lambda mark: mark.piece.centre[1])
    return rows, rest
