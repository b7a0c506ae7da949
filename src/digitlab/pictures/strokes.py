"""Gathers the strokes in a picture into digits, and the digits into rows."""

import numpy as np

from digitlab.pictures.clutter import marks_in, without_lines
from digitlab.pictures.components import Component, components_of, typical
from digitlab.pictures.filters import Array, dilate, stretches

FAINT = 0.3  # ink that counts only next to a stroke
MOST_CROSSINGS = 12  # strokes met across a square of it, beyond which it is a texture
SHORTEST, TALLEST = 0.45, 2.8  # that a digit may be, as shares of the usual height
WIDEST = 2.1  # width over height, beyond which it is not one digit
LEGIBLE = 12  # pixels of height, below which a piece is rather a part of a digit
MOST_DIGITS = 1_000


class NoDigit(ValueError):
    """The picture holds nothing that can be read."""


def drawing_in(ink: Array) -> list[Component]:
    """Every large stroke and the small ones among them, as one."""
    pieces = _marks(ink)
    large = Component.joined([p for p in pieces if p.area >= 0.08 * pieces[0].area])
    return [Component.joined([p for p in pieces if max(p.gaps(large)) <= 0])]


def _marks(ink: Array) -> list[Component]:
    """Specks and dots are not enough."""
    pieces = marks_in(ink)
    if all(
        p.size < 4
        or (p.solidity > 0.65 and 0.7 < p.width / p.height < 1.4 and p.filled().area == p.area)
        for p in pieces
    ):
        raise NoDigit("no digit found")
    return pieces


def digits_in(ink: Array) -> list[Component]:
    """Each is one digit, or several that touch."""
    marks = _marks(ink)
    if not (pieces := without_lines(marks)):
        raise NoDigit("no digit found")
    inked, size = Component.joined(pieces).mask(), typical(pieces).height
    # A pen skips and fades, so strokes that all but touch are one piece.
    lines = dilate(Component.joined(marks).mask() & ~inked, 2)
    inked |= (ink > FAINT) & dilate(inked, size // 12) & ~lines
    pieces = components_of(inked, bridge=round(0.025 * size))
    size = typical(pieces).height
    groups = _grouped([piece for piece in pieces if piece.size >= 0.1 * size])
    usual = typical(groups)
    digits = [group for group in groups if _may_be_digits(group, usual, SHORTEST)]
    if len(digits) > 2:  # Among many, smaller writing is likelier than a blot.
        digits = [g for g in groups if _may_be_digits(g, usual, SHORTEST if g.is_plain() else 0.3)]
    if not digits:
        raise NoDigit("no digit found")
    if len(digits) > MOST_DIGITS:
        raise NoDigit(f"there are over {MOST_DIGITS:,} marks; crop the picture to the digits")
    return digits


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
    if group.height > TALLEST * usual_height:
        return False
    together = max(piece.bottom, group.bottom) - min(piece.top, group.top)
    if piece.height < 0.5 * min(group.height, usual_height) or together < usual_height * 0.9:
        return True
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
    is_slight = group.area < 0.08 * usual.area / max(1, usual.width / usual.height)
    has_the_height = max(4, shortest * usual.height) <= group.height <= TALLEST * usual.height
    return has_the_height and not (is_dash or is_texture or is_slight)


def in_rows(digits: list[Component]) -> list[list[Component]]:
    """In reading order. A row is followed from digit to digit, so it may slope or bend."""

    def misfit(digit: Component, row: list[Component]) -> float:
        latest = row[-2:]
        level = np.mean([each.top + each.bottom for each in latest]) / 2
        height = max(digit.height, *(each.height for each in latest))
        leeway = 0.6 * height + 0.05 * min(max(0, digit.left - row[-1].right), 4 * height)
        return float(abs((digit.top + digit.bottom) / 2 - level) / leeway)

    rows: list[list[Component]] = []
    for digit in sorted(digits, key=lambda digit: digit.left + digit.right):
        best = min(rows, key=lambda row: misfit(digit, row), default=None)
        if best and misfit(digit, best) < 1:
            best.append(digit)
        else:
            rows.append([digit])
    run = sum(row[-1].right - row[0].right for row in rows)
    slope = sum(row[-1].bottom - row[0].bottom for row in rows) / max(1, run)
    return sorted(
        rows, key=lambda row: np.mean([d.top + d.bottom - slope * (d.left + d.right) for d in row])
    )
