"""Tells what was written from what lies around it: edges, rules, boxes, and the sheet itself."""

import numpy as np

from digitlab.pictures.components import Component, components_of, typical
from digitlab.pictures.filters import Array, dilate
from digitlab.pictures.ink import LINE_SLOPES

INKED = 0.4
MOST_SURROUNDINGS = 40  # boxes and lines


def marks_in(ink: Array, *, keep_boxes: bool) -> list[Component]:
    """Return the pieces of ink that are no rules, edges or boxes, largest first."""
    found = components_of(ink > INKED)
    pieces = [piece for piece in found if not _is_rule(piece)]
    pieces = [p for p in pieces if not _is_edge(p)] or [p for p in pieces if not _is_sliver(p)]
    if pieces and pieces[0].height > 0.75 * len(ink):  # In so tight a crop, a 1 is at the edge.
        kept = set(map(id, pieces))
        pieces += [p for p in found if id(p) not in kept and _is_one_beside(p, pieces[0])]
    large = [piece for piece in pieces[:MOST_SURROUNDINGS] if piece.size > pieces[0].size / 12]
    gone = {
        id(p)
        for p in large
        if (not keep_boxes and _is_box(p, large))
        or (p.is_bar() and any(_is_beside(p, o) for o in large if o is not p))
    }
    return [piece for piece in pieces if id(piece) not in gone]


def without_lines(pieces: list[Component]) -> list[Component]:
    """Takes away the lines that a row of digits is written on, whether or not they touch it."""
    longest_stroke, kept = 2.2 * typical(pieces).height, []
    for piece in pieces:
        if piece.width < longest_stroke:
            kept.append(piece)
        elif (rest := _off_its_line(piece)).any():
            parts = components_of(rest)
            kept += [
                part._replace(
                    top=piece.top + part.top, left=piece.left + part.left, frame=piece.frame
                )
                for part in parts
                if part.width < 5 * part.height or part.crossings() > 3
            ]
    return kept


def _off_its_line(piece: Component) -> Array:
    """Its pixels but for a straight line along most of it. Strokes keep their hold on that."""
    rows, columns = np.nonzero(piece.patch)
    levels = max(
        (np.rint(rows - slope * columns + piece.width).astype(int) for slope in LINE_SLOPES),
        key=lambda levels: np.square(np.bincount(levels)).sum(),
    )
    is_full = np.bincount(levels) > 0.8 * piece.width
    rest = piece.patch.copy()
    rest[rows, columns] = ~dilate(is_full[:, None], 1)[levels, 0]
    return np.asarray(
        piece.patch & dilate(rest, 1 + int(is_full.sum()) // 2) if is_full.any() else rest
    )


def photo_in(grey: Array) -> Component | None:
    """The inside of a photo that lies on a margin of one exact colour, as an editor leaves it."""
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    differs = np.abs(grey - np.median(border)) > 0.02
    if np.mean(np.abs(border - np.median(border)) < 0.005) < 0.6 or differs.mean() < 0.3:
        return None
    whole = components_of(differs)[0].filled()
    inside = _inside(whole, 2 + whole.size // 100)
    is_photo = differs[whole.window][whole.patch].mean() > 0.9 and whole.area > 0.25 * grey.size
    is_sheet = whole.width > 0.45 * whole.height and _is_convex(whole) and inside.any()
    return whole.with_patch(inside) if is_photo and is_sheet else None


def sheet_in(ink: Array) -> Component | None:
    """A sheet on a desk, or a disc behind a digit, passes for ink. This finds its inside."""
    piece = next(iter(components_of(ink > INKED)), None)
    if piece is None or piece.solidity < 0.5 or not 0.45 < piece.width / piece.height < 2.2:
        return None
    if piece.size < 0.3 * min(ink.shape):
        return None
    whole = piece.filled()
    solid = piece.area > 0.75 * whole.area and _inside(piece, piece.size // 11).any()
    if not (solid and whole.solidity > 0.6 and _is_convex(whole)):
        return None
    # A bold 0 or 8 is nearly solid too, but its holes are plain ovals and its outline is not exact.
    holes = components_of(whole.mask() & (ink < INKED))
    if (
        holes
        and holes[0].is_plain()
        and holes[0].area > 0.015 * whole.area
        and not _is_exact(whole)
    ):
        return None
    inside = _inside(whole, 1 + piece.size // 40)
    return whole.with_patch(inside) if inside.any() else None


def _inside(piece: Component, margin: int) -> Array:
    return ~dilate(np.pad(~piece.patch, 1, constant_values=True), margin)[1:-1, 1:-1]


def _is_exact(piece: Component) -> bool:
    """A rectangle fills the rectangle of its spread exactly, and a disc by pi / 3."""
    thickness, length = piece.axes()
    filling = piece.area / (thickness * length)
    return abs(filling - 1) < 0.01 or (filling > 1.04 and length < 1.05 * thickness)


def _is_convex(piece: Component) -> bool:
    """Roughly: every row and every column meets it in one stretch."""
    for axis in (0, 1):
        before = np.cumsum(piece.patch, axis) > 0
        after = np.flip(np.cumsum(np.flip(piece.patch, axis), axis), axis) > 0
        if (before & after).sum() > 1.01 * piece.area:
            return False
    return True


def _is_one_beside(piece: Component, digit: Component) -> bool:
    return piece.is_bar() and piece.height > 0.75 * digit.height and piece.gaps(digit)[0] > 0


def _is_rule(piece: Component) -> bool:
    """A fold or a margin: thin and straight, from the top of a wide picture to its bottom."""
    height, width = piece.frame
    return bool(
        piece.height == height
        and piece.area < 0.03 * height**2
        and width > 0.6 * height
        and piece.is_bar()
    )


def _is_box(piece: Component, others: list[Component]) -> bool:
    """A rectangle or a circle around something, or an empty rectangle."""
    if piece.solidity > 0.25 or piece.width < 0.6 * piece.height:
        return False
    whole = piece.filled()
    holds = any(o is not piece and o.height > piece.height / 4 and whole.covers(o) for o in others)
    is_rectangle = whole.solidity > 0.95 or abs(whole.area / np.prod(whole.axes()) - 1) < 0.006
    return is_rectangle or (holds and (whole.solidity > 0.85 or piece.width > 0.85 * piece.height))


def _is_beside(piece: Component, digit: Component) -> bool:
    """The line that a digit is written on, or a pen that reaches into the picture."""
    if digit.area < 0.1 * piece.area or digit.height < 0.15 * piece.size:
        return False
    under = (
        piece.width > max(4 * piece.height, 1.1 * digit.size)
        and piece.top > digit.bottom - digit.height / 4
    )
    return under or (
        piece.touches_border and not digit.touches_border and piece.size > 1.3 * digit.size
    )


def _is_edge(piece: Component) -> bool:
    """A frame, the paper's edge or a neighbour cut off: it touches the border and stays near it."""
    height, width = piece.frame
    if not piece.touches_border:
        return False
    margin = min(height, width) // 7
    inner = piece.mask()[margin : height - margin, margin : width - margin]
    return bool(inner.sum() < 0.15 * piece.area)


def _is_sliver(piece: Component) -> bool:
    """Too slight to be a digit that was cropped tightly."""
    height, width = piece.frame
    return bool(piece.height < 0.8 * height or piece.width < 0.8 * width)
