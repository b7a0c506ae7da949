"""Removes the boxes, grids and long straight lines around writing."""

import numpy as np

from digitlab.pictures.components import Component, components_of, typical
from digitlab.pictures.filters import Array, dilate
from digitlab.pictures.finding.clutter import INKED
from digitlab.pictures.finding.ink import LINE_SLOPES

LONGEST_STROKE = 2.2  # digit heights; whatever is straight and longer is a line
LEGIBLE = 7  # pixels of height
MOST_FRAMES = 40


def without_frames(pieces: list[Component]) -> tuple[list[Component], list[Component]]:
    """Return the pieces without any box, ring or grid, and the upright lines of each grid."""
    kept, dividers = [], []
    for number, piece in enumerate(pieces):
        cells = _cells_of(piece) if number < MOST_FRAMES else []
        holds_ink = bool(cells) and _holds_another(piece, pieces)
        if cells := list(filter(_is_rectangle, cells)):
            cell = np.median([each.patch.shape for each in cells], axis=0)
            # A slant lengthens the grid's box, so its sides are worked out from the cells' area.
            sides = sum(each.patch.size for each in cells) / np.array([piece.width, piece.height])
            down, across = 0.9 * np.clip(sides, cell, LONGEST_STROKE * cell)
            upright = _on_lines(piece.patch.T, down).T
            rest = _what_is_left(piece, upright | _on_lines(piece.patch, across))
            rest = [
                each for each in rest if each.size > cell.min() / 4 and _reaches_into(each, cells)
            ]
            # An empty frame of one or two cells may be a square 0 or 8, so the network decides.
            if holds_ink or rest or len(cells) > 2:
                kept += rest
                dividers += [piece.with_patch(upright)] if upright.any() else []
                continue
        if not holds_ink:
            kept.append(piece)
    return kept, dividers


def _cells_of(piece: Component) -> list[Component]:
    """Return the large holes of a piece that is mostly holes."""
    if piece.solidity > 0.4 or min(piece.patch.shape) < 2 * LEGIBLE:
        return []
    inside = piece.filled().patch & ~piece.patch
    if inside.mean() < 0.4:
        return []
    # Shrinking separates cells that meet through a pinhole in their line.
    holes = piece.parts(inside & ~dilate(piece.patch, 1))
    return [hole for hole in holes if min(hole.patch.shape) > LEGIBLE]


def _holds_another(piece: Component, pieces: list[Component]) -> bool:
    inner = [each for each in pieces if each is not piece and max(each.gaps(piece)) < 0]
    whole = piece.filled()
    return sum(each.height for each in inner if whole.covers(each)) > piece.height / 4


def _is_rectangle(hole: Component) -> bool:
    """Whether it is about the quadrilateral between its four corners, unlike an oval."""
    rows, columns = np.nonzero(hole.patch)
    down, across = rows / hole.height, columns / hole.width
    ends = [(down + across).argmin(), (down - across).argmin()]
    ends += [(down + across).argmax(), (down - across).argmax()]
    y, x = rows[ends], columns[ends]
    between = abs(np.dot(x, np.roll(y, 1)) - np.dot(y, np.roll(x, 1))) / 2
    return bool(between > 0.72 * (hole.height - 1) * (hole.width - 1))


def _reaches_into(piece: Component, cells: list[Component]) -> bool:
    """Whether it is writing that touched a frame, and not a crooked part of the frame itself."""
    places = np.argwhere(piece.patch) + np.array([piece.top, piece.left])
    offsets = (np.abs(places - cell.centre) / cell.patch.shape for cell in cells)
    return len(cells) > 2 or any(np.mean(each.max(axis=1) < 1 / 3) > 0.4 for each in offsets)


def without_lines(pieces: list[Component]) -> list[Component]:
    """Take away lines that are far longer than a digit, whether or not the writing touches them."""
    written = [piece for piece in pieces if piece.height >= LEGIBLE and not _runs_down(piece)]
    usual = typical(written or pieces)
    longest, kept = LONGEST_STROKE * usual.height, []
    for piece in pieces:
        lines = np.zeros_like(piece.patch)
        if piece.width > longest and (
            piece.width > LONGEST_STROKE * piece.height + LEGIBLE or len(written) > 1
        ):
            lines |= _on_lines(piece.patch, max(longest, piece.width / 2))
        if piece.height > longest and (len(written) > 2 or _is_aside(piece)) and _runs_down(piece):
            lines |= _on_lines(piece.patch.T, longest).T
        rest = _what_is_left(piece, lines) if lines.any() else [piece]
        # The ticks that divide a form's field are shorter than any 1s in it.
        ticks = [each for each in rest if each.is_bar() and each.height < usual.height * 2 / 3]
        kept += [each for each in rest if len(ticks) <= 2 or all(each is not t for t in ticks)]
    return kept


def shadow_width(ink: Array) -> int:
    """Return the width of a dark band that crosses a wide picture from top to bottom, or 0."""
    height, width = ink.shape
    tall = [piece for piece in components_of(ink > INKED) if piece.height > height / 2]
    if len(tall) != 1 or tall[0].height < height or width < height:
        return 0
    band = int(_on_lines(tall[0].patch.T, height / 2).sum())
    return band // height if band > tall[0].area / 2 and band > LEGIBLE * height else 0


def _runs_down(piece: Component) -> bool:
    """Whether it is a hairline down most of the picture, with at most a little else."""
    height, _ = piece.frame
    is_thin = piece.height > height / 2 and piece.area < 0.05 * piece.height**2
    return bool(is_thin and _on_lines(piece.patch.T, height / 2).sum() > piece.area / 2)


def _is_aside(piece: Component) -> bool:
    """Whether it lies in an outer quarter of the picture, or leaves it at both ends."""
    height, width = piece.frame
    return abs(piece.centre[1] - width / 2) > width / 4 or piece.height == height


def _on_lines(patch: Array, length: float) -> Array:
    """Flag the pixels that lie on a straight and nearly level line of at least this length."""
    rows, columns = np.nonzero(patch)
    width, sampled = patch.shape[1], slice(None, None, 1 + len(rows) // 2_000)

    def sharpness(slope: float) -> int:
        levels = np.rint(rows[sampled] - slope * columns[sampled] + width).astype(int)
        return int(np.square(np.bincount(levels)).sum())

    levels = np.rint(rows - max(LINE_SLOPES, key=sharpness) * columns).astype(int)
    levels -= levels.min()
    level = np.zeros((levels.max() + 1, width), bool)
    level[levels, columns] = True
    reach = int(length) // 2
    # A line may waver a little, and its ends count as if nothing lay beyond the patch.
    level = np.pad(dilate(level, 1 + reach // 40, axis=0), ((0, 0), (1, 1)))
    straight = dilate(~dilate(~level, reach, axis=1), reach, axis=1)[:, 1:-1]
    found = np.zeros_like(patch)
    found[rows, columns] = straight[levels, columns]
    return found


def _what_is_left(piece: Component, lines: Array) -> list[Component]:
    """Return the strokes that touched the lines, including the pixels that they share."""
    rest = piece.patch & ~lines
    reach = 1 + round(piece.pen / 2)
    beside = dilate(lines, 2 * reach)
    parts = piece.parts(piece.patch & dilate(rest, reach))
    # Ink close along a line is its rough edge.
    return [
        part for part in parts if (part.patch & ~beside[part.within(piece)]).sum() > part.area / 5
    ]
