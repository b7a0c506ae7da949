"""Makes one training image of each kind: digits, signs, other marks, parts, and several marks."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import glyphs
import numpy as np
import pen
from numpy.random import Generator
from pen import Array, Strokes
from PIL import Image, ImageDraw, ImageFont

from digitlab.data.dataset import Part
from digitlab.pictures.fitting import BOX, fitted
from digitlab.pictures.marks import BRACKET, CLASSES, LOOKALIKE, OTHER, PART, SEVERAL

Sample = tuple[Array, str]  # its ink, cropped, and its class
LIKE_DIGITS = "SsgqlIOoZ"  # Only their neighbours can always tell these from digits.


class Hand(NamedTuple):
    """One writer's habits, which all the marks of a sample share."""

    random: Generator
    mnist: Part  # the images that may be trained on
    height: float  # of a digit, in pixels
    pen: float  # in pixels
    lean: float

    @classmethod
    def drawn(cls, random: Generator, mnist: Part) -> "Hand":
        height = random.uniform(15, 56)
        pen = height * np.exp(random.normal(np.log(0.085), 0.4))
        lean = random.uniform(0.2, 0.65) if random.random() < 0.25 else random.normal(0.05, 0.13)
        return cls(random, mnist, height, min(pen, 0.2 * height), lean)

    def pick(self, choices: list[str] | str) -> str:
        return choices[self.random.integers(len(choices))]

    def trace(self, paths: list[str], shake: float = 0.38) -> Strokes:
        return pen.traced(self.pick(paths), self.random, shake * self.random.uniform(0.4, 1.2))

    def write(self, strokes: Strokes, size: float = 1.0, *, leans: bool = True) -> Array:
        """Ink the strokes, at that share of a digit's height."""
        stretch, turn = np.exp(self.random.normal(0, 0.2)), self.random.normal(0, 0.05)
        strokes = pen.transformed(strokes, stretch, self.lean * leans, turn)
        return pen.inked(strokes, size * self.height, self.pen)

    def with_gaps(self, ink: Array) -> Array:
        """Break the strokes here and there, as a pen that skips does."""
        broken, (rows, columns) = ink.copy(), np.indices(ink.shape)
        places = np.argwhere(ink > ink.max() / 2)
        for row, column in places[
            self.random.integers(len(places), size=self.random.integers(1, 4))
        ]:
            radius = self.pen / 2 + self.height * self.random.uniform(0.02, 0.06)
            broken[np.hypot(rows - row, columns - column) < radius] = 0
        return pen.cropped(broken) if broken.sum() > 0.7 * ink.sum() else ink


def made(kind: str, hand: Hand) -> Sample:
    """Return a sample from the function of that name, more often than not in uneven ink."""
    ink, label = globals()[kind](hand)
    return pen.uneven(ink, hand.random, hand.pen) if hand.random.random() < 0.6 else ink, label


def drawn_digit(hand: Hand) -> Sample:
    label = hand.pick("01123456789")
    return hand.write(hand.trace(glyphs.DIGITS[label], 0.3 if label == "1" else 0.38)), label


def mnist_digit(hand: Hand) -> Sample:
    """Return one of MNIST's digits, enlarged, and with a stroke that may be much thinner."""
    number = hand.random.integers(len(hand.mnist.labels))
    return _enlarged(hand, hand.mnist.images[number]), str(hand.mnist.labels[number])


def _enlarged(hand: Hand, image: Array) -> Array:
    side, random = round(1.4 * hand.height), hand.random
    size = round(side * np.exp(random.normal(0, 0.13))), side
    small = Image.fromarray(image.reshape(28, 28))
    ink = np.asarray(small.resize(size, Image.Resampling.BICUBIC)) / small.getextrema()[1]
    floor = random.uniform(0.1, 0.6)
    return pen.cropped(np.clip((ink - floor) / 0.35, 0, 1))


def digit(hand: Hand) -> Sample:
    return (drawn_digit if hand.random.random() < 0.5 else mnist_digit)(hand)


def printed(hand: Hand) -> Sample:
    """Return a character of Pillow's own typeface, in any weight and width."""
    character = hand.pick([*"0112345678911" * 4, *"--//,,+$%", *"ACEFHKMNPRTUVWXYaefhkmnrtuvwxy"])
    return _typeset(hand, character)


def printed_digit_or_lookalike(hand: Hand) -> Sample:
    """Return a digit or a letter like one, from Pillow's typeface, upright or slanted."""
    ink, label = _typeset(hand, hand.pick([*"0123456789" * 3, *"SSsssggggqqqOOoZzBBbGGDQQJaeij"]))
    shifts = np.linspace(hand.lean * len(ink) / 2, 0, len(ink))
    columns = np.arange(-len(ink), ink.shape[1] + len(ink))
    slanted = [
        np.interp(columns - shift, np.arange(-1, len(row) + 1), np.pad(row, 1))
        for row, shift in zip(ink, shifts, strict=True)
    ]
    return pen.cropped(np.array(slanted)), label


def _typeset(hand: Hand, character: str) -> Sample:
    random = hand.random
    ink, weight = Image.new("L", (100, 100)), random.choice([0, 0, 0, 1, 2, 3])
    ImageDraw.Draw(ink).text((10, 0), character, 255, _typeface(), stroke_width=weight)
    ink = ink.crop(ink.getbbox())
    scale, stretch = hand.height / 50, np.exp(random.normal(0, 0.12))
    size = max(2, round(ink.width * scale * stretch)), max(2, round(ink.height * scale))
    ink = ink.resize(size, Image.Resampling.BOX)
    return pen.cropped(np.asarray(ink) / 255), _class_of(character)


def _class_of(character: str) -> str:
    return character if character in CLASSES else LOOKALIKE if character in LIKE_DIGITS else OTHER


@functools.cache
def _typeface() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(72)


def broken_digit(hand: Hand) -> Sample:
    ink, label = digit(hand)
    return hand.with_gaps(ink), label


def digit_with_a_stub(hand: Hand) -> Sample:
    """Return a digit that was cut from its neighbour, and has kept a little of it."""
    (ink, label), (neighbour, _) = digit(hand), digit(hand)
    is_first = hand.random.random() < 0.5
    one, other = _side_by_side(
        hand, *((ink, neighbour) if is_first else (neighbour, ink)), gap=-0.03
    )
    own, foreign = (one, other) if is_first else (other, one)
    rows, columns = np.indices(own.shape)
    row, column = np.unravel_index((own * foreign).argmax(), own.shape)
    is_near = np.hypot(rows - row, columns - column) < hand.height * hand.random.uniform(0.05, 0.16)
    return pen.cropped(np.maximum(own, foreign * is_near * (own * foreign).any())), label


def sign(hand: Hand) -> Sample:
    label, random = hand.pick("..,--++//"), hand.random
    if label == ".":
        blot = [random.normal(0, 1, (random.integers(2, 6), 2))]
        width = hand.pen * random.uniform(1, 2)
        return pen.inked(blot, width * random.uniform(0.05, 0.7), width), label
    sizes = {",": (0.2, 0.45), "-": (0.2, 0.9), "+": (0.4, 1), "/": (1.1, 1.5)}
    strokes = hand.trace(glyphs.SIGNS[label], {"/": 0.2, "-": 0.25}.get(label, 0.5))
    return hand.write(strokes, random.uniform(*sizes[label]), leans=label in ",+"), label


def letter(hand: Hand) -> Sample:
    # Those that stand among numbers most often, or look most like digits, come more often.
    name = hand.pick([*glyphs.LETTERS, *"xxxxxxyyyyyyyywwwwzzzabcd"])
    size = hand.random.uniform(0.55, 0.9) if name in "acemnruvwxz" else 1.0
    width = hand.random.uniform(1, 1.5) if name in "mw" else 1
    strokes = pen.transformed(hand.trace(glyphs.LETTERS[name], 0.55), width)
    return hand.write(strokes, size), OTHER


def lookalike(hand: Hand) -> Sample:
    """Return a handwritten letter that is shaped like a digit."""
    name = hand.pick("SSSSSSSSSSgggggqqqlIiZZBGbbDQJTaey")
    paths = glyphs.LOOKALIKES.get(name) or glyphs.LETTERS[name]
    return hand.write(hand.trace(paths, 0.5)), _class_of(name)


def blurred(hand: Hand) -> Sample:
    """Return another mark, as thick and soft as MNIST's digits, so that texture proves nothing."""
    make = [lookalike, lookalike, letter, letter, letter, shape, sign][hand.random.integers(7)]
    ink, label = make(hand._replace(pen=hand.height * hand.random.uniform(0.06, 0.18)))
    return _enlarged(hand, fitted(ink, 28, 28, BOX)), label


def symbol(hand: Hand) -> Sample:
    name = hand.pick([*glyphs.SYMBOLS, *"(())===:"])
    size, label = (1.3, BRACKET) if name in "()[]{}" else (hand.random.uniform(0.5, 1), OTHER)
    return hand.write(hand.trace(glyphs.SYMBOLS[name], 0.25), size, leans=name not in "()\\"), label


def shape(hand: Hand) -> Sample:
    random = hand.random
    if (choice := random.random()) < 0.45:
        strokes = pen.polygon(random)
    elif choice < 0.65:
        strokes = pen.scribble(random)
    else:
        turn = random.uniform(0, 7) if random.random() < 0.5 else 0
        strokes = pen.transformed(
            hand.trace(glyphs.SHAPES[hand.pick([*glyphs.SHAPES, "heart", "heart", "moon"])]),
            turn=turn,
        )
    return pen.inked(strokes, 1.4 * hand.height, hand.pen * random.uniform(0.5, 1)), OTHER


def turned_digit(hand: Hand) -> Sample:
    """Return a digit that is mirrored or on its side, in a way that makes no other digit."""
    ink, label = digit(hand)
    turns: dict[str, Callable[[Array], Array]] = {
        "2345679": lambda ink: np.rot90(ink, hand.random.choice([1, 3])),
        "3467": np.fliplr,
        "347": lambda ink: np.rot90(ink, 2),
    }
    fitting = [labels for labels in turns if label in labels]
    return (turns[hand.pick(fitting)](ink), OTHER) if fitting else turned_digit(hand)


def part(hand: Hand) -> Sample:
    """Return what lies on one side of a straight cut through a digit."""
    (ink, label), random = digit(hand), hand.random
    angle = random.choice([0, 0, 2, 2, 1, 3]) * np.pi / 2 + random.normal(0, 0.25)
    rows, columns = np.indices(ink.shape)
    along = columns * np.cos(angle) + rows * np.sin(angle)
    kept = ink * (along <= np.quantile(along[ink > ink.max() / 2], random.uniform(0.25, 0.62)))
    return part(hand) if label == "1" else (pen.cropped(kept), PART)


def several(hand: Hand) -> Sample:
    """Return two or three marks, side by side or one above the other, that may touch."""
    random = hand.random
    if random.random() < 0.28:
        return _stacked(hand), SEVERAL
    are_digits = random.random() < 0.55
    makers = (
        [digit, digit]
        if are_digits
        else [digit, [sign, sign, sign, letter, symbol][random.integers(5)]]
    )
    if not are_digits and random.random() < 0.2:
        makers[0] = letter
    if random.random() < 0.12:
        makers.append(digit)
    row, *others = (_in_its_row(hand, *makers[at](hand)) for at in random.permutation(len(makers)))
    for other in others:
        touches = random.random() < (0.65 if are_digits else 0.1)
        gap = random.uniform(-0.1, 0) if touches else random.uniform(0.05, 0.4)
        row = np.maximum(*_side_by_side(hand, row, other, gap))
    return pen.cropped(row), SEVERAL


def _in_its_row(hand: Hand, ink: Array, label: str) -> Array:
    """Pad a mark above, so that the middle of the array is that of its row."""
    drop = {".": 0.45, ",": 0.55}.get(label, 0) * hand.height
    return np.pad(ink, ((round(2 * drop), 0), (0, 0)))


def _side_by_side(hand: Hand, left: Array, right: Array, gap: float) -> tuple[Array, Array]:
    """Put two marks on canvases of one size, with that share of a digit's height between them."""
    height = max(len(left), len(right)) + 2 * (
        shift := abs(round(hand.random.normal(0, 0.07 * hand.height)))
    )
    tops = (
        (height - len(left)) // 2,
        (height - len(right)) // 2 + hand.random.choice([-shift, shift]),
    )
    left, right = (
        np.pad(ink, ((top, height - top - len(ink)), (0, 0)))
        for ink, top in zip((left, right), tops, strict=True)
    )
    # The right one slides left until, in some row, the two are `gap` apart.
    share_rows = (left > 0.5).any(axis=1) & (right > 0.5).any(axis=1)
    room = (left[:, ::-1] > 0.5).argmax(axis=1) + (right > 0.5).argmax(axis=1)
    slide = min(room[share_rows].min(initial=99), 0.3 * hand.height * share_rows.any())
    start = max(1, round(left.shape[1] - slide + gap * hand.height))
    width = max(left.shape[1], start + right.shape[1])
    return (
        np.pad(left, ((0, 0), (0, width - left.shape[1]))),
        np.pad(right, ((0, 0), (start, width - start - right.shape[1]))),
    )


def _stacked(hand: Hand) -> Array:
    """Return a digit above another, or above a line that is clear of it."""
    upper, random = digit(hand)[0], hand.random
    if random.random() < 0.65:
        ruler = hand._replace(pen=hand.pen * random.uniform(0.3, 1))
        line = hand.trace(glyphs.SIGNS["-"], random.uniform(0, 0.38))
        lower = ruler.write(line, random.uniform(0.9, 2.3), leans=False)
        gap = random.triangular(0.01, 0.03, 0.35)
    else:
        lower, gap = digit(hand)[0], random.uniform(0, 0.3)
    width = max(upper.shape[1], lower.shape[1]) + round(0.3 * hand.height)
    placed = []
    for ink in (upper, np.pad(lower, ((round(gap * hand.height), 0), (0, 0)))):
        left = random.integers(width - ink.shape[1] + 1)
        placed.append(np.pad(ink, ((0, 0), (left, width - left - ink.shape[1]))))
    return pen.cropped(np.concatenate(placed))
