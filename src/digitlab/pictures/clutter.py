"""Tells what was written from what lies around it: edges, rules, boxes, and the sheet itself."""

import numpy as np

from digitlab.pictures.components import Component, components_of
from digitlab.pictures.filters import Array, dilate

INKED = 0.4


def marks_in(ink: Array) -> list[Component]:
    """Largest first."""
    pieces = [piece for piece in components_of(ink > INKED) if not _is_rule(piece)]
    pieces = [p for p in pieces if not _is_edge(p)] or [p for p in pieces if not _is_sliver(p)]
    large = pieces[:4]
    around = [
        p
        for p in large
        if _is_box(p, large) or any(_is_beside(p, other) for other in large if other is not p)
    ]
    return [piece for piece in pieces if not any(piece is each for each in around)]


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
    holes = components_of(whole.mask & (ink < INKED))
    if (
        holes
        and holes[0].is_plain()
        and holes[0].area > 0.015 * whole.area
        and not _is_exact(whole)
    ):
        return None
    inside = _inside(whole, 1 + piece.size // 40)
    return Component.of(inside) if inside.any() else None


def _inside(piece: Component, margin: int) -> Array:
    return ~dilate(np.pad(~piece.mask, 1, constant_values=True), margin)[1:-1, 1:-1]


def _is_exact(piece: Component) -> bool:
    """A rectangle fills the rectangle of its spread exactly, and a disc by pi / 3."""
    thickness, length = piece.axes()
    filling = piece.area / (thickness * length)
    return abs(filling - 1) < 0.01 or (filling > 1.04 and length < 1.05 * thickness)


def _is_convex(piece: Component) -> bool:
    """Roughly: every row and every column meets it in one stretch."""
    for axis in (0, 1):
        before = np.cumsum(piece.mask, axis) > 0
        after = np.flip(np.cumsum(np.flip(piece.mask, axis), axis), axis) > 0
        if (before & after).sum() > 1.01 * piece.area:
            return False
    return True


def _is_rule(piece: Component) -> bool:
    """A fold or a margin: thin and straight, from the top of a wide picture to its bottom."""
    height, width = piece.mask.shape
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
    holds = any(
        o is not piece and o.height > piece.height / 4 and whole.mask[o.mask].all() for o in others
    )
    return whole.solidity > 0.95 or (
        holds and (whole.solidity > 0.85 or piece.width > 0.85 * piece.height)
    )


def _is_beside(piece: Component, digit: Component) -> bool:
    """The line that a digit is written on, or a pen that reaches into the picture."""
    if digit.area < 0.1 * piece.area or digit.height < 0.15 * piece.size or not piece.is_bar():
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
    height, width = piece.mask.shape
    inner = piece.mask[height // 7 : height - height // 7, width // 7 : width - width // 7]
    return bool(piece.touches_border and inner.sum() < 0.15 * piece.area)


def _is_sliver(piece: Component) -> bool:
    """Too slight to be a digit that was cropped tightly."""
    height, width = piece.mask.shape
    return bool(piece.height < 0.8 * height or piece.width < 0.8 * width)
