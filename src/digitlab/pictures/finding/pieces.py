"""Picks out the pieces of ink that were written or drawn, from all that is dark in a picture."""

from typing import NamedTuple

from digitlab.pictures.components import Component, components_of, typical
from digitlab.pictures.filters import Array, dilate
from digitlab.pictures.finding.clutter import INKED, without_surroundings
from digitlab.pictures.finding.lines import without_frames, without_lines

FAINT = 0.25  # ink that counts only next to a stroke, or in a piece of a digit's size
MOST_PIECES = 2_000


class NoDigit(ValueError):
    """The picture holds nothing that can be read."""


class Picked(NamedTuple):
    pieces: list[Component]
    dividers: list[Component]  # the upright lines of each grid that they are written in


def drawing_in(ink: Array) -> Picked:
    """Pick every large stroke and the small ones among them, as one piece."""
    pieces = _more_than_dots(without_surroundings(components_of(ink > INKED)))
    pieces = [
        piece for piece in pieces if not any(_underlines(piece, other) for other in pieces[:2])
    ]
    large = Component.joined([p for p in pieces if p.area >= 0.08 * pieces[0].area])
    return Picked([Component.joined([p for p in pieces if max(p.gaps(large)) <= 0])], [])


def _underlines(piece: Component, drawing: Component) -> bool:
    is_long = piece.width > max(4 * piece.height, 1.1 * drawing.size)
    is_below = piece.top > drawing.bottom - drawing.height / 4
    return is_long and is_below and drawing.height > piece.width / 7 and piece.is_bar()


def pieces_in(ink: Array) -> Picked:
    """Pick the strokes of whatever is written, without its boxes, its lines and any specks."""
    # Thin lines are often faint in places, so they are sought in the fainter ink too.
    faint_pieces, dividers = without_frames(components_of(ink > FAINT))
    if dividers and not faint_pieces:
        raise NoDigit("the boxes are empty")
    faint_pieces = _more_than_dots(without_lines(_more_than_dots(faint_pieces)))
    faint = Component.joined(faint_pieces).mask()
    inked = faint & (ink > INKED)
    pieces = _more_than_dots(without_surroundings(components_of(inked)))
    usual, written = typical(pieces), Component.joined(pieces).mask()
    faint &= ~dilate(inked & ~written, 2)
    # A pen skips and fades, and may be mixed with pencil.
    for piece in _fainter_writing(faint_pieces, usual):
        written[piece.window] |= piece.patch & faint[piece.window]
    written |= faint & dilate(written, usual.height // 12)
    pieces = [piece for piece in components_of(written) if piece.size > usual.height / 25 + 1]
    if len(pieces) > MOST_PIECES:
        raise NoDigit(f"there are over {MOST_PIECES:,} marks; crop the picture to the digits")
    return Picked(_more_than_dots(pieces), dividers)


def _fainter_writing(pieces: list[Component], usual: Component) -> list[Component]:
    """Return the pieces of a digit's size. A bar may be ruling, so it must be near a digit."""
    inner = [p for p in pieces if not p.touches_border and 1 / 3 < p.size / usual.height < 3 / 2]
    digits = [p for p in inner if p.height > usual.height * 2 / 3 and not p.is_plain()]
    gaps = ((p, p.gaps(digit)) for p in inner if p.is_bar() for digit in digits)
    return digits + [p for p, (across, down) in gaps if across < usual.height and down < 0]


def _more_than_dots(pieces: list[Component]) -> list[Component]:
    if all(piece.size < 4 for piece in pieces):
        raise NoDigit("no digit found")
    return pieces
