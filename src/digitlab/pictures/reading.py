"""Reads what is written in a picture: one digit, a number with its signs, or several rows."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from digitlab.pictures.components import Component, components_of
from digitlab.pictures.filters import Array
from digitlab.pictures.finding.ink import grey_levels
from digitlab.pictures.finding.locating import Box, Writing, writing_in
from digitlab.pictures.finding.pieces import NoDigit, drawing_in, pieces_in
from digitlab.pictures.fitting import BOX, fitted
from digitlab.pictures.layout import PageLayout, Place, Row, rows_in
from digitlab.pictures.marks import DIGITS, SEVERAL, SIDE, Mark, mark_network
from digitlab.pictures.meaning import DIGIT, NOTHING, UNREAD, Company, letter_odds, meanings
from digitlab.pictures.prepare import as_it_is, colour_input
from digitlab.pictures.spacing import Space, cells_of, spaces_by_cells, spaces_by_gaps

NOT_A_DIGIT = "this does not look like a digit"
TURNS = {1: "on its side", 2: "upside down", 3: "on its side"}  # by quarters
CLEAR = 0.75  # the mean chance of being a digit, among marks that are upright
MOST_TURNED = 30  # marks that are tried at each turn


class DigitClassifier(NamedTuple):
    """A network that classifies images, and how a picture is made into its input."""

    probabilities: Callable[[Array], Array]  # from a stack of bytes
    class_names: Sequence[str] = DIGITS
    shape: tuple[int, ...] = (SIDE, SIDE)  # In colour, 3 comes first.
    kind: str = "digit"  # or drawing, or resize
    box: float = BOX
    ground: str = "dark"

    @property
    def reads_numbers(self) -> bool:
        return self.kind == "digit" and set(self.class_names) <= set(DIGITS)


BUILT_IN_CLASSIFIER = DigitClassifier(
    lambda images: mark_network().probabilities(images, len(DIGITS))
)


class Symbol(NamedTuple):
    """One mark of the answer."""

    label: str  # a class's name, a sign, or ?
    probability: float
    box: Box
    image: Array  # as the classifier got it
    probabilities: Array  # the classifier's, even for a mark that is none of its classes
    is_class: bool = True
    before: str = ""  # the spaces or the newline that lead to it

    def box_at(self, scale: float) -> Box:
        """Return its box in a picture that many times as large."""
        left, top, right, bottom = (round(scale * edge) for edge in self.box)
        return left, top, right, bottom


class Answer(NamedTuple):
    """Everything recognised in a picture."""

    symbols: list[Symbol]
    confidence: float  # that the whole text is right
    problem: str | None = None  # why there is no text, though there may be marks

    @property
    def text(self) -> str | None:
        return None if self.problem else "".join(each.before + each.label for each in self.symbols)


def read(picture: Array, classifier: DigitClassifier = BUILT_IN_CLASSIFIER) -> Answer:
    """Read a picture of any size, or say why it holds nothing to read."""
    grey, (*colours, height, width) = grey_levels(picture), classifier.shape
    try:
        if colours:
            return read_whole(picture, colour_input(picture, height, width), classifier)
        image = as_it_is(grey, height, width, classifier.kind, classifier.ground)
        if image is None and classifier.reads_numbers:
            return _read_numbers(writing_in(grey, pieces_in), classifier)
        if image is None:
            writing = writing_in(grey, drawing_in)
            _check_is_one(writing.pieces[0])
            image = fitted(writing.strokes(writing.pieces[0]), height, width, classifier.box)
    except NoDigit as error:
        return Answer([], 0, str(error))
    answer = read_whole(picture, image, classifier)
    return (
        _if_a_digit(answer) if classifier.reads_numbers and image.shape == (SIDE, SIDE) else answer
    )


def read_whole(picture: Array, image: Array, classifier: DigitClassifier) -> Answer:
    """Classify a picture that has been made into one input."""
    (chances,), box = classifier.probabilities(image[None]), (0, 0, *picture.shape[1::-1])
    name, chance = classifier.class_names[chances.argmax()], float(chances.max())
    return Answer([Symbol(name, chance, box, image, chances)], chance)  # type: ignore[arg-type]


def _if_a_digit(answer: Answer) -> Answer:
    """Reject the result for a picture in MNIST's form if it is not a digit."""
    (symbol,) = answer.symbols
    piece, (chances,) = (
        Component.of(symbol.image > 0),
        mark_network().probabilities(symbol.image[None]),
    )
    mark, alone = Mark(piece, symbol.image, chances), Place(1, 0, 0, piece.height)
    (letter,) = letter_odds([mark])
    chance = meanings(mark, alone, piece.pen, letter, Company())[DIGIT]
    if chance < 0.5:
        unread = symbol._replace(label=UNREAD, probability=1 - chance, is_class=False)
        return Answer([unread], 0, NOT_A_DIGIT)
    chance *= symbol.probability
    return Answer([symbol._replace(probability=chance)], chance)


def _check_is_one(drawing: Component) -> None:
    """Refuse marks that stand in a row or a column, other than bars and dots as in ! or =."""
    for patch in (drawing.patch, drawing.patch.T):
        bands = components_of(patch.max(axis=0, keepdims=True))
        sides = [Component.of(patch[:, band.left : band.right]) for band in bands]
        marks = sum(side.size > len(patch) / 3 and not side.is_plain() for side in sides)
        if marks > 1 and patch.shape[1] > 1.5 * len(patch):
            raise NoDigit("several marks found, and this model reads one at a time")


def _read_numbers(writing: Writing, classifier: DigitClassifier) -> Answer:
    layout = rows_in(writing)
    _check_upright([mark for row in layout.rows for mark in row.full_sized])
    decided = [_decided(row) for row in layout.rows]
    confidence = _chance_none_is_missing(layout)
    confidence *= math.prod(c for row in decided for _, meaning, c in row if meaning == NOTHING)
    rows = [kept for row in decided if (kept := [each for each in row if each[1] != NOTHING])]
    if not rows:
        raise NoDigit("no digit found")
    written = [each for row in rows for each in row]
    images = np.array([_input_of(mark, writing, classifier) for mark, _, _ in written])
    symbols = []
    for (mark, meaning, chance), image, chances, (before, spaced) in zip(
        written, images, classifier.probabilities(images), _spaces(rows, writing), strict=True
    ):
        label, is_digit = meaning, meaning == DIGIT
        if is_digit:
            label, chance = classifier.class_names[chances.argmax()], chance * float(chances.max())
        box = writing.box(mark.piece)
        symbols.append(Symbol(label, chance, box, image, chances, is_digit, before))
        confidence *= chance * spaced
    if any(symbol.is_class for symbol in symbols):
        return Answer(symbols, confidence)
    if any(mark.is_likely(SEVERAL) for mark, _, _ in written):
        return Answer(symbols, 0, "the marks run together, and could not be split into digits")
    return Answer(
        symbols, 0, NOT_A_DIGIT if len(symbols) == 1 else "none of the marks looks like a digit"
    )


Decided = tuple[Mark, str, float]  # a mark, its likeliest meaning, and the chance of that


def _decided(row: Row) -> list[Decided]:
    pen = float(np.median([mark.piece.pen for mark in row.full_sized]))
    first, last = (row.full_sized[at].piece.centre[1] for at in (0, -1))
    decided = []
    for mark, place, letter in zip(row.marks, row.places(), letter_odds(row.marks), strict=True):
        others = [other.digit_chance for other in row.full_sized if other is not mark]
        company = Company(
            digits=(sum(others) + Company().digits) / (len(others) + 1),
            surrounds=first < mark.piece.centre[1] < last,
        )
        chances = meanings(mark, place, pen, letter, company)
        meaning = max(chances, key=chances.__getitem__)
        # A ? is right only for a non-digit, and not for digits that run together.
        is_right = 1 - mark.chance(SEVERAL) if meaning == UNREAD else 1
        decided.append((mark, meaning, chances[meaning] * mark.certainty * is_right))
    return decided


def _chance_none_is_missing(layout: PageLayout) -> float:
    """Return the chance that no mark outside the rows is a digit of the same writing."""
    sizes = ((mark, mark.piece.height / layout.height) for mark in layout.left_out)
    return math.prod(1 - mark.digit_chance * min(size, 1 / size) ** 2 for mark, size in sizes)


def _input_of(mark: Mark, writing: Writing, classifier: DigitClassifier) -> Array:
    if (classifier.shape, classifier.box) == (BUILT_IN_CLASSIFIER.shape, BUILT_IN_CLASSIFIER.box):
        return mark.image
    return fitted(
        writing.strokes(mark.piece), classifier.shape[0], classifier.shape[1], classifier.box
    )


def _spaces(rows: list[list[Decided]], writing: Writing) -> list[Space]:
    """Return the spaces before each mark, with a newline before each later row."""
    pieces = [[mark.piece for mark, _, _ in row] for row in rows]
    columns = [cells_of(row, writing.dividers) for row in pieces]
    in_grid = iter(spaces_by_cells(list(filter(None, columns))) if any(columns) else ())
    found: list[Space] = []
    for row, own, cells in zip(rows, pieces, columns, strict=True):
        are_digits = [meaning == DIGIT for _, meaning, _ in row]
        height = float(np.percentile([piece.height for piece in own], 75))
        (first, chance), *others = (
            next(in_grid) if cells else spaces_by_gaps(own, are_digits, height)
        )
        found += [("\n" * bool(found) + first, chance), *others]
    return found


def _check_upright(marks: list[Mark]) -> None:
    """Refuse writing whose marks are much more like digits once the picture is turned."""
    marks = marks[:MOST_TURNED]
    upright = np.mean([mark.digit_chance for mark in marks]) if len(marks) > 1 else 1
    for quarters, how in TURNS.items() if upright < CLEAR else ():
        turned = np.rot90([mark.image for mark in marks], quarters, (1, 2))
        chance = mark_network().probabilities(turned)[:, : len(DIGITS)].sum(axis=1).mean()
        if chance > max(CLEAR, upright + 1 / len(marks), upright + 1 - CLEAR):
            raise NoDigit(f"the writing seems to lie {how}; turn the picture upright")
