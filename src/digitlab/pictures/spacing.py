"""Decides where a row of writing has spaces: at wide gaps, and between the cells of a grid."""

from itertools import pairwise

import numpy as np

from digitlab.pictures.components import Component
from digitlab.pictures.filters import Array, dilate, stretches
from digitlab.pictures.finding.lines import LEGIBLE

WIDE_GAP = 1.0  # digit heights
WIDER_GAP = 0.33  # digit heights beyond the row's other gaps
BLUR = 0.22  # as a share of the gap that makes a space

Space = tuple[str, float]  # the spaces before a mark, and how sure that is


def spaces_by_gaps(row: list[Component], are_digits: list[bool], height: float) -> list[Space]:
    """Return the space before each mark. Beside a sign, only a very wide gap is a space."""
    # A narrow mark such as a 1 takes more room than its ink does.
    slack = [max(0, height / 2 - piece.width) / 2 for piece in row]
    gaps = [
        (other.left - one.right - sum(room)) / height
        for (one, other), room in zip(pairwise(row), pairwise(slack), strict=True)
    ]
    in_number = [all(pair) for pair in pairwise(are_digits)]
    spaces = [("", 1.0)]
    for at, gap in enumerate(gaps):
        others = [each for place, each in enumerate(gaps) if in_number[place] and place != at]
        least = WIDE_GAP
        if others and in_number[at]:
            least = min(
                WIDE_GAP, 1.5 * max(0, np.quantile(others, 0.5, method="lower")) + WIDER_GAP
            )
        chance = float(1 + np.tanh((gap / least - 1) / BLUR)) / 2
        # An exponent, or cents that are written high, must not run on as more of the number.
        if in_number[at] and _is_raised(*sorted(row[at : at + 2], key=lambda piece: piece.height)):
            chance = max(chance, 2 / 3)
        spaces.append((" ", chance) if chance > 0.5 else ("", 1 - chance))
    return spaces


def _is_raised(smaller: Component, taller: Component) -> bool:
    return max(smaller.height, smaller.bottom - taller.top) < taller.height * 2 / 3


def cells_of(row: list[Component], dividers: list[Component]) -> list[int] | None:
    """Return the column of each mark, if they are all in one grid of several columns."""
    for grid in dividers:
        if all(max(piece.gaps(grid)) < 0 for piece in row):
            down, across = np.nonzero(grid.patch)
            # Straightening puts a line's fragments in one column, so broken lines are found.
            ink = np.bincount(_straightened(grid, down, across), minlength=grid.width)
            is_line = dilate(ink[None] > ink.max() / 6, LEGIBLE // 2, axis=1)
            centres = np.array([piece.centre for piece in row]) - (grid.top, grid.left)
            columns = [stretches(is_line[:, : 1 + x]) for x in _straightened(grid, *centres.T)]
            return columns if stretches(is_line) > 2 else None
    return None


def _straightened(grid: Component, down: Array, across: Array) -> Array:
    """Return where points would lie across a grid if its outermost lines were upright."""
    spans = [(row.argmax(), len(row) - 1 - row[::-1].argmax()) for row in grid.patch]
    widths = np.ptp(spans, axis=1) * grid.patch.any(axis=1)
    # In a slanted grid, some rows of pixels miss an outer line and are a whole cell shorter.
    cell = widths.max() / stretches(grid.patch[widths.argmax(), None])
    whole = np.flatnonzero(widths >= widths.max() - cell / 2)
    left, right = (np.interp(down, whole, side[whole]) for side in np.transpose(spans))
    shares = np.clip((across - left) / np.maximum(1, right - left), 0, 1)
    return np.asarray(shares * (grid.width - 1), int)


def spaces_by_cells(rows: list[list[int]]) -> list[list[Space]]:
    """Return the spaces before each mark of a grid, given the marks' columns.

    Where no cell holds two marks, the cells of a row spell one number, and an empty one is a space.
    """
    is_comb = all(len(set(columns)) == len(columns) for columns in rows)
    first = min(columns[0] for columns in rows) - is_comb
    return [
        [(" " * (after - before - is_comb), 1.0) for before, after in pairwise([first, *columns])]
        for columns in rows
    ]
