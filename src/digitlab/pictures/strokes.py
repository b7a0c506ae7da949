"""Picks one digit's strokes out of all the ink in a picture."""

import numpy as np

from digitlab.pictures.clutter import marks_in
from digitlab.pictures.components import Component, components_of
from digitlab.pictures.filters import Array, dilate

FAINT = 0.3  # ink that counts only next to a stroke
MOST_CROSSINGS = 12  # strokes met along an average row, beyond which it is a texture
WIDEST = 2.1  # width over height, beyond which it is a word or a number


class NoDigit(ValueError):
    """The picture does not hold exactly one digit."""


def drawing_in(ink: Array) -> Component:
    """Every large stroke, and the small ones among them."""
    pieces = _marks(ink)
    large = Component.of(
        np.logical_or.reduce([p.mask for p in pieces if p.area >= 0.08 * pieces[0].area])
    )
    return Component.of(np.logical_or.reduce([p.mask for p in pieces if max(p.gaps(large)) <= 0]))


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


def digit_in(ink: Array) -> Component:
    pieces = _marks(ink)
    inked = np.logical_or.reduce([piece.mask for piece in pieces])
    # A pen skips and fades, so strokes that all but touch are one piece.
    main = max(pieces, key=lambda piece: _prominence(piece, ink))
    inked |= (ink > FAINT) & dilate(inked, main.size // 12)
    pieces = components_of(inked, bridge=round(0.025 * main.size))
    main, *others = sorted(pieces, key=lambda piece: -_prominence(piece, ink))

    digit = main
    while near := [piece for piece in others if _belongs(piece, digit)]:
        others = [piece for piece in others if not _belongs(piece, digit)]
        digit = Component.of(np.logical_or.reduce([digit.mask, *(piece.mask for piece in near)]))
    if any(_is_another(piece, main, digit) for piece in pieces if piece is not main):
        raise NoDigit("several digits found")
    crossings = (
        np.count_nonzero(np.diff(dilate(digit.mask, digit.size // 250), axis=1)) / 2 / digit.height
    )
    if digit.height < 4 or digit.width > 4 * digit.height or crossings > MOST_CROSSINGS:
        raise NoDigit("no digit found")
    if digit.width > WIDEST * digit.height or _is_two_touching(digit):
        raise NoDigit("several digits found")
    return digit


def _prominence(piece: Component, ink: Array) -> float:
    """People put their subject near the middle."""
    height, width = ink.shape
    off_centre = np.hypot(
        (piece.top + piece.bottom) / height - 1, (piece.left + piece.right) / width - 1
    )
    return float(np.sqrt(ink[piece.mask].sum()) * piece.height * np.exp(-2 * off_centre**2))


def _belongs(piece: Component, digit: Component) -> bool:
    """A detached stroke, such as the roof of a 5, and not a speck."""
    across, down = piece.gaps(digit)
    stroke = piece.size >= 0.15 * digit.size or piece.area >= 0.1 * digit.area
    return stroke and across < 0.15 * digit.size and down < 0.25 * digit.size


def _is_another(piece: Component, main: Component, digit: Component) -> bool:
    if piece.area < 0.15 * main.area or piece.height < 0.5 * main.height:
        return False
    if not (piece.mask & digit.mask).any():
        return True
    side_by_side = min(piece.height, main.height) > 0.65 * digit.height
    nested = -piece.gaps(main)[0] > 0.7 * min(piece.width, main.width)
    if piece.is_bar() and main.is_bar() and not side_by_side:  # as on a calculator
        return False
    stacked = (
        piece.gaps(main)[1] > 0 and min(piece.height / piece.width, main.height / main.width) > 0.75
    )
    return (side_by_side and not nested) or (
        stacked and digit.height > 1.7 * digit.width > 0.2 * digit.height
    )


def _is_two_touching(digit: Component) -> bool:
    """Wide, with a tall half on each side of a narrow waist, or with too many strokes across it."""
    if digit.width < 1.15 * digit.height:
        return False
    mask = digit.mask[digit.top : digit.bottom, digit.left : digit.right]
    strokes = np.count_nonzero(np.diff(mask, axis=1, prepend=False, append=False), axis=1) / 2
    middle = slice(digit.width // 3, digit.width - digit.width // 3)
    waist = middle.start + int(mask[:, middle].sum(axis=0).argmin())
    heights = [half.any(axis=1).mean() for half in (mask[:, :waist], mask[:, waist:])]
    parted = (
        mask[:, waist].mean() < 0.2
        and min(heights) > 0.8
        and not Component.of(mask).filled().mask[:, waist].mean() > 0.5
    )
    return bool(parted or strokes.mean() > 2.3)
