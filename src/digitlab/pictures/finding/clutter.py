"""Separates writing from its surroundings: edges, folds, and the sheet itself."""

import numpy as np

from digitlab.pictures.components import Component, components_of
from digitlab.pictures.filters import Array, dilate

INKED = 0.4


def without_surroundings(found: list[Component]) -> list[Component]:
    """Return the pieces of ink other than folds and edges, largest first."""
    found = sorted(found, key=lambda piece: -piece.area)
    pieces = [piece for piece in found if not _is_rule(piece)]
    pieces = [p for p in pieces if not _is_edge(p)] or [p for p in pieces if not _is_sliver(p)]
    # In a tight crop, a 1 can look like an edge.
    if pieces and pieces[0].height > 0.75 * pieces[0].frame[0]:
        kept = set(map(id, pieces))
        pieces += [p for p in found if id(p) not in kept and _is_one_beside(p, pieces[0])]
    return pieces


def page_in(grey: Array) -> tuple[slice, slice]:
    """Return the rows and the columns that lie within any black border of a scan."""
    black, white = np.percentile(grey, (5, 95))
    spans = []
    for image in (grey.T, grey):
        is_light = image > (black + white) / 2
        ends = is_light[len(image) // 25], is_light[-1 - len(image) // 25]
        on_paper = np.flatnonzero((is_light.mean(axis=0) > 0.8) & ends[0] & ends[1])
        first, last = 0, image.shape[1]
        if black < white / 3 and len(on_paper) > last / 5:
            first = on_paper[0] * _is_border(image[:, : on_paper[0]], white)
            last -= (last - 1 - on_paper[-1]) * _is_border(image[:, : on_paper[-1] : -1], white)
        spans.append(slice(int(first), int(last)))
    return spans[0], spans[1]


def _is_border(band: Array, white: float) -> bool:
    """Whether the outer half of a band is black throughout, with nothing written on it."""
    return band.shape[1] > 2 and bool(
        np.percentile(band[:, : band.shape[1] * 2 // 3], 99.5) < white / 3
    )


def photo_in(grey: Array) -> Component | None:
    """Find a photo that lies on a margin of one exact colour, as an editor leaves it."""
    border = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    differs = np.abs(grey - np.median(border)) > 0.02
    if np.mean(np.abs(border - np.median(border)) < 0.005) < 0.6 or differs.mean() < 0.3:
        return None
    whole = components_of(differs)[0].filled()
    inside = _inside(whole, 2 + whole.size // 100)
    is_photo = differs[whole.window][whole.patch].mean() > 0.9 and whole.area > 0.25 * grey.size
    is_sheet = whole.width > 0.45 * whole.height and _is_convex(whole) and inside.any()
    # A bold 0 on a clean background is convex too, but its outline is not exact.
    return whole.with_patch(inside) if is_photo and is_sheet and _is_exact(whole) else None


def sheet_in(ink: Array) -> Component | None:
    """Find the inside of a sheet on a desk, or of a disc behind a digit, which pass for ink."""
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
    """Whether its area over its `axes` is that of a rectangle (1) or a disc (pi / 3)."""
    thickness, length = piece.axes()
    filling = piece.area / (thickness * length)
    return abs(filling - 1) < 0.01 or (filling > 1.04 and length < 1.05 * thickness)


def _is_convex(piece: Component) -> bool:
    """Whether nearly every row and every column crosses it only once."""
    for axis in (0, 1):
        before = np.cumsum(piece.patch, axis) > 0
        after = np.flip(np.cumsum(np.flip(piece.patch, axis), axis), axis) > 0
        if (before & after).sum() > 1.01 * piece.area:
            return False
    return True


def _is_one_beside(piece: Component, digit: Component) -> bool:
    return piece.is_bar() and piece.height > 0.75 * digit.height and piece.gaps(digit)[0] > 0


def _is_rule(piece: Component) -> bool:
    """Whether it is a fold or a margin: thin and straight, and as tall as a wide picture."""
    height, width = piece.frame
    return bool(
        piece.height == height
        and piece.area < 0.03 * height**2
        and width > 0.6 * height
        and piece.is_bar()
    )


def _is_edge(piece: Component) -> bool:
    """Whether it touches the border and stays near it, as a frame or a cut-off neighbour does."""
    height, width = piece.frame
    if not piece.touches_border:
        return False
    margin = min(height, width) // 7
    inner = piece.mask()[margin : height - margin, margin : width - margin]
    return bool(inner.sum() < 0.15 * piece.area)


def _is_sliver(piece: Component) -> bool:
    """Whether it is too slight to be a digit that was cropped tightly."""
    height, width = piece.frame
    return bool(piece.height < 0.8 * height or piece.width < 0.8 * width)
