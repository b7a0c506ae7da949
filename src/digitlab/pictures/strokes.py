"""Gathers the strokes in a picture into digits."""

import numpy as np

from digitlab.pictures.clutter import marks_in, without_lines
from digitlab.pictures.components import Component, components_of, typical
from digitlab.pictures.filters import Array, dilate, stretches
from digitlab.pictures.rows import in_rows, is_cross, without_signs

FAINT = 0.3  # ink that counts only next to a stroke
FAINTEST_DIGIT = 0.22
MOST_CROSSINGS = 12  # strokes met across a square of it, beyond which it is a texture
SHORTEST, TALLEST = 0.45, 2.8  # that a digit may be, as shares of the usual height
WIDEST = 2.1  # width over height, beyond which it is not one digit
LEGIBLE = 12  # pixels of height, below which a piece is rather a part of a digit
MOST_DIGITS = 1_000


class NoDigit(ValueError):
    """The picture holds nothing that can be read."""


def drawing_in(ink: Array) -> list[Component]:
    """Every large stroke and the small ones among them, as one."""
    pieces = _marks(ink, keep_boxes=True)  # A square or a ring may be what was drawn.
    large = Component.joined([p for p in pieces if p.area >= 0.08 * pieces[0].area])
    return [Component.joined([p for p in pieces if max(p.gaps(large)) <= 0])]


def _marks(ink: Array, *, keep_boxes: bool) -> list[Component]:
    """Specks and dots are not enough."""
    pieces = marks_in(ink, keep_boxes=keep_boxes)
    if all(
        p.size < 4
        or (p.solidity > 0.65 and 0.7 < p.width / p.height < 1.4 and p.filled().area == p.area)
        for p in pieces
    ):
        raise NoDigit("no digit found")
    return pieces


def digits_in(ink: Array) -> list[Component]:
    """Each is one digit, or several that touch."""
    marks = _marks(ink, keep_boxes=False)
    if not (pieces := without_lines(marks)):
        raise NoDigit("no digit found")
    groups = _grouped(_mended(pieces, marks, ink))
    usual = typical(groups)
    digits = [g for g in groups if _may_be_digits(g, usual, SHORTEST if g.is_plain() else 0.2)]
    if len(digits) < 4:  # Among few, a small mark is likelier a blot than smaller writing.
        digits = [group for group in digits if _may_be_digits(group, usual, SHORTEST)]
    elif usual.height < 0.6 * len(ink):  # A straight stroke that leaves the picture is the page's.
        digits = [group for group in digits if not (group.touches_border and group.is_bar())]
    if not digits:
        raise NoDigit("no digit found")
    if len(digits) > MOST_DIGITS:
        raise NoDigit(f"there are over {MOST_DIGITS:,} marks; crop the picture to the digits")
    return [mark for row in in_rows(digits) for mark in without_signs(row)]


def _mended(pieces: list[Component], marks: list[Component], ink: Array) -> list[Component]:
    """A pen skips and fades, so strokes that all but touch are one, unless a sheet is crowded."""
    usual, inked = typical(pieces), Component.joined(pieces).mask()
    lines = dilate(Component.joined(marks).mask() & ~inked, 2)
    for fainter in _in_fainter_ink(ink, inked | lines, usual):
        inked[fainter.window] |= fainter.patch
    heights = [p.height for p in pieces if p.height > usual.height / 3 and not p.is_plain()]
    is_sheet = len(heights) > 5
    size = int(np.median(heights)) if is_sheet else usual.height
    inked |= (ink > FAINT) & dilate(inked, size // 12) & ~lines
    pieces = components_of(inked, bridge=0 if is_sheet else round(0.025 * size))
    if is_sheet:
        pieces = [part for piece in pieces for part in _unstacked(piece, size)]
    least = 0.1 * typical(pieces).height
    return [piece for piece in pieces if piece.size >= least]


def _in_fainter_ink(ink: Array, known: Array, usual: Component) -> list[Component]:
    """Marks of a digit's size and shape, as in pencil beside a pen."""
    return [
        piece
        for piece in components_of(ink > FAINTEST_DIGIT)[:100]
        if 0.7 < piece.height / usual.height < 1.4
        and not (piece.touches_border or piece.is_plain() or piece.crossings() > 2.3)
        and (piece.patch & known[piece.window]).sum() < piece.area / 3
        and piece.gaps(usual)[1] < 0
    ]


def _unstacked(piece: Component, height: int) -> list[Component]:
    """Digits of two rows that touch are cut apart where there is least ink."""
    if not 1.8 * height < piece.height < 6 * height or piece.crossings() < 1.2:
        return [piece]
    first = round(0.75 * height)
    last = max(first + 1, min(round(1.25 * height), piece.height - height // 2))
    is_above = (
        np.arange(piece.height)[:, None] < first + piece.patch[first:last].sum(axis=1).argmin()
    )
    below = piece.with_patch(piece.patch & ~is_above)
    return [piece.with_patch(piece.patch & is_above), *_unstacked(below, height)]


def _grouped(pieces: list[Component]) -> list[Component]:
    """From the largest down, each piece joins the nearest group that it may be a part of."""
    groups, usual_height = list[Component](), max(LEGIBLE, typical(pieces).height)
    centres = np.empty((len(pieces), 2))
    for piece in sorted(pieces, key=lambda piece: -piece.height):
        centre = np.array([piece.top + piece.bottom, piece.left + piece.right]) / 2
        nearby = np.argsort(np.hypot(*(centres[: len(groups)] - centre).T))[:6].tolist()
        hosts = [at for at in nearby if _may_join(piece, groups[at], usual_height)]
        if hosts:
            at = min(hosts, key=lambda at: _distance(piece, groups[at]))
            groups[at] = Component.joined([groups[at], piece])
        else:
            centres[len(groups)] = centre
            groups.append(piece)
    # A group that has grown may now reach a piece that it had passed over.
    return groups if len(groups) == len(pieces) else _grouped(groups)


def _distance(piece: Component, group: Component) -> float:
    """A detached stroke is more often right of its digit than left of it, as a 5's roof is."""
    across, down = piece.gaps(group)
    is_left = piece.left + piece.right < 2 * group.left
    return max(across, 0) * (1 + is_left) + max(down, 0) + min(across, 0) / 10 + is_left


def _may_join(piece: Component, group: Component, usual_height: int) -> bool:
    (across, down), size = piece.gaps(group), max(usual_height, min(group.size, 1.3 * group.height))
    is_stroke = piece.size >= 0.15 * size or piece.area >= 0.1 * group.area
    if not (is_stroke and across < 0.15 * size and down < 0.25 * size):
        return False
    is_comma = (
        piece.bottom > group.bottom and piece.size < 0.4 * size and piece.height > piece.width
    )
    if group.height > TALLEST * usual_height or (is_comma and across > -0.3 * piece.width):
        return False
    if across > 0 and piece.height > 0.2 * size and is_cross(piece):
        return False
    together = max(piece.bottom, group.bottom) - min(piece.top, group.top)
    are_small_digits = (
        across > 0 and piece.height > max(LEGIBLE, piece.width) and piece.crossings() > 1.15
    )
    if piece.height < 0.5 * min(group.height, usual_height):
        return True
    if together < usual_height * 0.9:
        return not are_small_digits
    if down > -0.3 * piece.height:  # One is above the other.
        is_flat = min(piece.height / piece.width, group.height / group.width) < 0.75
        are_segments = piece.is_bar() and group.is_bar() and down < 0.1 * size
        is_short = together < 1.3 * usual_height
        is_stub = (is_flat or piece.is_bar()) and piece.height < 0.75 * group.height
        return is_short or are_segments or is_stub
    is_nested = -across > 0.7 * min(piece.width, group.width)
    return is_nested or piece.height < 0.7 * group.height


def _may_be_digits(group: Component, usual: Component, shortest: float) -> bool:
    breadth = max(1, group.width / group.height)
    is_dash = breadth > 3 and group.crossings() < 0.5 * breadth
    is_texture = stretches(dilate(group.patch, group.height // 250)) > MOST_CROSSINGS * group.size
    is_blot = group.solidity > 0.8 and group.width > 0.6 * group.height
    is_slight = group.area < 0.2 * shortest * usual.area / max(1, usual.width / usual.height)
    has_the_height = max(4, shortest * usual.height) <= group.height <= TALLEST * usual.height
    return has_the_height and not (is_dash or is_texture or is_blot or is_slight)
