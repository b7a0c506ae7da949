"""Decides what a mark stands for, from its shape together with its size and place in its row."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from digitlab.pictures.layout import Place
from digitlab.pictures.marks import BRACKET, DIGITS, LOOKALIKE, OTHER, PART, SEVERAL, Mark

DIGIT, UNREAD, NOTHING = "digit", "?", ""
SELDOM = 0.2
MISPLACED = 0.005  # the odds of a mark in a position that its shape never has
SPREAD = 0.1  # of a small mark's height; twice this for a digit's height and for any drop
LARGEST_POINT, SHORTEST_DASH = 0.32, 0.2
LEAN = 0.17  # of an italic hand
TWINS = "019"  # An O, an l and a handwritten q may have just the same shapes.
TWIN = 0.05  # the odds that one of those is the letter, if it stands alone
LONE_LETTER = 0.25  # how much rarer a letter is if a row has one mark
WIDE_O = 1.35  # in the widths of the digits beside it
BESIDE_STRANGE = 1.4  # how many times likelier a letter is next to an unknown mark
MIXED = SELDOM / 2  # the odds that a letter and a digit are neighbours, against two of a kind


class Habit(NamedTuple):
    """A kind of mark's usual size and position, relative to the nearby digits' height."""

    meaning: str
    shapes: tuple[str, ...]
    height: float
    drop: float = 0  # of its middle below theirs

    def suits(self, place: Place) -> float:
        """Return 1 for the usual place, and less for any other, with long tails."""
        taller = (place.height - self.height) / (1 + self.height)
        misfit = np.hypot(taller, (place.drop - self.drop) / 2) / SPREAD
        return float((1 + misfit**2 / 8) ** -5)


WRITTEN = Habit(DIGIT, DIGITS, 1)
HABITS = (
    WRITTEN,
    Habit(".", (*".,-+", OTHER, PART), SPREAD, drop=0.4),  # A few pixels may take any shape.
    Habit(",", (",", "/", "1", BRACKET), 0.4, drop=0.55),
    Habit("-", ("-",), SPREAD),
    Habit("+", ("+",), 0.7),
    Habit("/", ("/", "1"), 1.3),
    Habit(UNREAD, (BRACKET,), 1.3),
    Habit(NOTHING, ("-", PART), SPREAD, drop=0.75),  # an underline
)
EXPONENT = Habit(DIGIT, DIGITS, 0.45, drop=-0.3)
DIVIDER = Habit(NOTHING, ("1",), 1.75)  # between boxes whose other lines are lost


class Company(NamedTuple):
    """The other marks in a mark's row. The defaults are for a mark that is alone."""

    digits: float = 0.5  # their share of the other marks
    surrounds: bool = False  # whether there are marks on both its sides


def letter_odds(row: Sequence[Mark]) -> list[float]:
    """Return the odds that each mark, if it passes for a digit, is a letter such as S, O, l or g.

    Letters keep together, and so do digits. The row is therefore a Markov chain of the two kinds,
    in which each mark is judged by its own shape and by the marks before and after it.
    """
    by_shape = np.array([mark.chance(LOOKALIKE) / mark.digit_chance for mark in row])
    by_shape *= 1 if row[1:] else LONE_LETTER
    # An s or an o is shorter than the digits or the capitals beside it.
    heights = np.array([0, *(mark.piece.height for mark in row), 0])
    shortfalls = 1 - heights[1:-1] / np.maximum(heights[:-2], heights[2:]).clip(1)
    by_shape *= [1 + _exceeds(each, SELDOM) / SELDOM for each in shortfalls]
    as_twin = TWIN * np.array([mark.chance(*TWINS) for mark in row])
    own = (by_shape + as_twin).tolist()
    before, after = np.array([_passed_on(row, own), _passed_on(row[::-1], own[::-1])[::-1]])
    by_company = before * after
    # O and 0 look alike, so the neighbouring marks get double weight. Digits nearby do not lower
    # the odds if the mark is also beside a letter, or is as wide as a printed O.
    widths = [mark.piece.width for mark in row if mark.is_likely(*"2345678")]
    is_wide = [mark.piece.width > WIDE_O * max(widths, default=np.inf) for mark in row]
    is_suspect = (np.maximum(before, after) > 1) | is_wide
    return list(by_shape * by_company + as_twin * np.maximum(by_company**2, is_suspect))


def _passed_on(row: Sequence[Mark], own_odds: list[float]) -> list[float]:
    """Return the factor by which the marks before each one change the odds that it is a letter."""
    factors = [1.0]
    for (mark, following), own in zip(pairwise(row), own_odds, strict=False):
        odds = factors[-1] * own
        factor = MIXED + (mark.chance(*DIGITS, LOOKALIKE) * odds) / (1 + MIXED * odds)
        # A strange mark is only a hint, as it may be an = or a $.
        factor += mark.chance(OTHER) * BESIDE_STRANGE
        # Letters are no evidence about a mark beyond a space.
        height = max(mark.piece.height, following.piece.height)
        is_apart = mark.piece.gaps(following.piece)[0] > 2 * SELDOM * height
        factors.append(min(factor, 1) if is_apart else factor)
    return factors


def meanings(
    mark: Mark, place: Place, pen: float, letter: float, company: Company
) -> dict[str, float]:
    """Return the probability of each meaning.

    `pen` is the width of the row's strokes, and `letter` is this mark's `letter_odds`.
    """
    piece, bar = mark.piece, mark.chance("1")
    odds = dict.fromkeys((habit.meaning for habit in HABITS), 0.0)
    for habit in HABITS:
        odds[habit.meaning] += mark.chance(*habit.shapes) * habit.suits(place)
    odds[DIGIT] += (mark.digit_chance - bar) * EXPONENT.suits(place) * SELDOM

    # A slash is between marks, and is mostly taller or leans further. Otherwise it is a 1.
    leans = _exceeds(piece.lean(), LEAN)
    stands_out = _exceeds(place.lean + place.height - 1, 2 * LEAN)
    odds["/"] *= (
        leans
        * (SELDOM + max(stands_out, mark.chance("/")))
        * (1 if company.surrounds else MISPLACED)
    )
    odds[DIGIT] *= 1 - bar * leans * stands_out * company.surrounds / 2
    odds[DIGIT] += (
        mark.chance("/") * WRITTEN.suits(place) * (1 - stands_out) * (not company.surrounds)
    )
    odds[NOTHING] += bar * DIVIDER.suits(place) * (1 - leans)

    # A point is about as wide as the pen, and a speck is smaller or stands anywhere.
    size = (piece.size - 1) / place.digit_height
    is_large = _exceeds(size, LARGEST_POINT)
    odds["."] *= (1 - is_large) * _exceeds(piece.area, pen**2 / 2)
    odds["."] *= 1 if company.surrounds else SELDOM
    odds["-"] *= _exceeds(size, SHORTEST_DASH)
    odds[NOTHING] += (1 - is_large) * SELDOM**2 / 2

    strange = mark.chance(OTHER, SEVERAL, ".") + mark.chance(PART) / 2
    strange += mark.chance("/") * (not company.surrounds) + mark.chance("-", "+") * SELDOM**2
    # Only nearby digits distinguish a leaning 1 from a slash, and a 2 from a z.
    twin = bar * _exceeds(piece.lean(), 2 * LEAN) + mark.chance("2") * 2 * SELDOM
    strange += twin * (1 - company.digits)
    # A g or a q is a 9 that hangs below the row.
    strange += mark.chance("9") * _exceeds(place.drop, 2 * SPREAD) ** 2 / SELDOM
    # An unknown mark can be anywhere, but is rare among digits.
    odds[UNREAD] += is_large**2 * (strange * 1.5 * SELDOM**company.digits + MISPLACED)
    odds[UNREAD] += odds[DIGIT] * letter
    total = sum(odds.values())
    return {meaning: float(each / total) for meaning, each in odds.items()}


def _exceeds(value: float, limit: float) -> float:
    """Return a step from 0 to 1 at a positive limit, blurred over about a third of it."""
    return float(1 + np.tanh(3 * (value / limit - 1))) / 2
