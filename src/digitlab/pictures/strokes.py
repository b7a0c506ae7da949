"""Picks one digit's strokes out of all the ink in a picture."""

from typing import NamedTuple

import numpy as np

from digitlab.pictures.filters import Array, bounds, connected, dilate

INKED = 0.4
MOST_PIECES = 40
MOST_CROSSINGS = 12  # strokes met along an average row, beyond which it is a texture
WIDEST = 2.1  # width over height, beyond which it is a word or a number


class NoDigit(ValueError):
    """The picture does not hold exactly one digit."""


class Piece(NamedTuple):
    mask: Array
    top: int
    bottom: int
    left: int
    right: int
    area: int

    @classmethod
    def of(cls, mask: Array) -> "Piece":
        rows, columns = bounds(mask)
        return cls(mask, rows.start, rows.stop, columns.start, columns.stop, int(mask.sum()))

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def size(self) -> int:
        return max(self.height, self.width)

    def gaps(self, other: "Piece") -> tuple[int, int]:
        """Between the two boxes, across and down; negative where they overlap."""
        return (
            max(self.left, other.left) - min(self.right, other.right),
            max(self.top, other.top) - min(self.bottom, other.bottom),
        )


def drawing_in(ink: Array) -> Piece:
    """Every large stroke, and the small ones among them."""
    pieces = _marks(ink)
    large = Piece.of(
        np.logical_or.reduce([p.mask for p in pieces if p.area >= 0.08 * pieces[0].area])
    )
    return Piece.of(np.logical_or.reduce([p.mask for p in pieces if max(p.gaps(large)) <= 0]))


def _marks(ink: Array) -> list[Piece]:
    """Largest first, and without frames."""
    pieces = _pieces(ink > INKED, bridge=0)
    pieces = [p for p in pieces if not _is_edge(p)] or [p for p in pieces if not _is_sliver(p)]
    if not pieces:
        raise NoDigit("no digit found")
    return pieces


def digit_in(ink: Array) -> Piece:
    pieces = _marks(ink)
    inked = np.logical_or.reduce([piece.mask for piece in pieces])
    # A pen skips, so strokes that all but touch are one piece.
    main = max(pieces, key=lambda piece: _prominence(piece, ink))
    pieces = _pieces(inked, bridge=round(0.025 * main.size))
    main, *others = sorted(pieces, key=lambda piece: -_prominence(piece, ink))

    digit = main
    while near := [piece for piece in others if _belongs(piece, digit)]:
        others = [piece for piece in others if not _belongs(piece, digit)]
        digit = Piece.of(np.logical_or.reduce([digit.mask, *(piece.mask for piece in near)]))
    if any(_is_another(piece, main, digit) for piece in pieces if piece is not main):
        raise NoDigit("several digits found")
    crossings = (
        np.count_nonzero(np.diff(dilate(digit.mask, digit.size // 250), axis=1)) / 2 / digit.height
    )
    if digit.height < 4 or digit.width > 4 * digit.height or crossings > MOST_CROSSINGS:
        raise NoDigit("no digit found")
    if digit.width > WIDEST * digit.height:
        raise NoDigit("several digits found")
    return digit


def _pieces(inked: Array, bridge: int) -> list[Piece]:
    numbers = connected(dilate(inked, bridge)) * inked
    areas = np.bincount(numbers.ravel())
    areas[0] = 0
    return [
        Piece.of(numbers == n) for n in np.argsort(-areas, kind="stable")[:MOST_PIECES] if areas[n]
    ]


def _prominence(piece: Piece, ink: Array) -> float:
    """People put their subject near the middle."""
    height, width = ink.shape
    off_centre = np.hypot(
        (piece.top + piece.bottom) / height - 1, (piece.left + piece.right) / width - 1
    )
    return float(np.sqrt(ink[piece.mask].sum()) * piece.height * np.exp(-2 * off_centre**2))


def _is_edge(piece: Piece) -> bool:
    """A frame, the paper's edge or a neighbour cut off: it touches the border and stays near it."""
    height, width = piece.mask.shape
    touches = min(piece.top, piece.left, height - piece.bottom, width - piece.right) == 0
    inner = piece.mask[height // 7 : height - height // 7, width // 7 : width - width // 7]
    return bool(touches and inner.sum() < 0.15 * piece.area)


def _is_sliver(piece: Piece) -> bool:
    """Too slight to be a digit that was cropped tightly."""
    height, width = piece.mask.shape
    return bool(piece.height < 0.8 * height or piece.width < 0.8 * width)


def _belongs(piece: Piece, digit: Piece) -> bool:
    """A detached stroke, such as the roof of a 5, and not a speck."""
    across, down = piece.gaps(digit)
    stroke = piece.size >= 0.15 * digit.size or piece.area >= 0.1 * digit.area
    return stroke and across < 0.15 * digit.size and down < 0.25 * digit.size


def _is_another(piece: Piece, main: Piece, digit: Piece) -> bool:
    if piece.area < 0.15 * main.area or piece.height < 0.5 * main.height:
        return False
    if not (piece.mask & digit.mask).any():
        return True
    side_by_side = min(piece.height, main.height) > 0.65 * digit.height
    nested = -piece.gaps(main)[0] > 0.7 * min(piece.width, main.width)
    stacked = (
        piece.gaps(main)[1] > 0 and min(piece.height / piece.width, main.height / main.width) > 0.75
    )
    return (side_by_side and not nested) or (
        stacked and digit.height > 1.7 * digit.width > 0.2 * digit.height
    )
