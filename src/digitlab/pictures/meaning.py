"""Decides what a mark stands for, from its shape together with its size and place in its row."""

from typing import NamedTuple

import numpy as np

from digitlab.pictures.layout import Place
from digitlab.pictures.marks import BRACKET, DIGITS, OTHER, PART, SEVERAL, Mark

DIGIT, UNREAD, NOTHING = "digit", "?", ""
SELDOM = 0.2
MISPLACED = 0.005  # the odds of a mark that stands where nothing of its shape would
SPREAD = 0.1  # of a small mark's height; that of a digit's, and of any drop, is twice as wide
LARGEST_POINT, SHORTEST_DASH = 0.32, 0.2
LEAN = 0.17  # of an italic hand
LIKE_LETTERS = "0159"  # as o, l, s and g are


class Habit(NamedTuple):
    """Where a kind of mark usually stands. Lengths are in the heights of the digits beside it."""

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
    """What else stands in a mark's row. The defaults are for a mark that is alone."""

    digits: float = 0.5  # their share of the other marks
    letter: float = 0  # the chance that a letter or the like is next to it
    surrounds: bool = False  # whether there are marks on both its sides


def meanings(mark: Mark, place: Place, pen: float, company: Company) -> dict[str, float]:
    """Return the probability of each meaning. `pen` is the width of the row's strokes."""
    piece, bar = mark.piece, mark.chance("1")
    odds = dict.fromkeys((habit.meaning for habit in HABITS), 0.0)
    for habit in HABITS:
        odds[habit.meaning] += mark.chance(*habit.shapes) * habit.suits(place)
    odds[DIGIT] += (mark.digit_chance - bar) * EXPONENT.suits(place) * SELDOM

    # A slash stands between things, and is mostly taller or leans further. Otherwise it is a 1.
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
    # Beside a letter, some digits may be letters too.
    strange += mark.chance(*LIKE_LETTERS) * company.letter * SELDOM
    # Only the company of digits tells a leaning 1 from a slash, and a 2 from a z.
    twin = bar * _exceeds(piece.lean(), 2 * LEAN) + mark.chance("2") * 2 * SELDOM
    strange += twin * (1 - company.digits)
    # A g or a q is a 9 that hangs below the row.
    strange += mark.chance("9") * _exceeds(place.drop, 2 * SPREAD) ** 2 / SELDOM
    # A strange mark may stand anywhere, but seldom does among digits.
    odds[UNREAD] += is_large**2 * (strange * 1.5 * SELDOM**company.digits + MISPLACED)
    total = sum(odds.values())
    return {meaning: float(each / total) for meaning, each in odds.items()}


def _exceeds(value: float, limit: float) -> float:
    """Return a step from 0 to 1 at a positive limit, blurred over about a third of it."""
    return float(1 + np.tanh(3 * (value / limit - 1))) / 2
