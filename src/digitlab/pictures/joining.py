"""Joins the pieces of ink that make one mark, such as a 5 and its top bar, using the network."""

import math

import numpy as np

from digitlab.pictures.components import Component
from digitlab.pictures.finding.locating import Writing
from digitlab.pictures.marks import BRACKET, OTHER, SEVERAL, Mark, classified, digit_height

REACH, USUAL_GAP = 0.3, 0.07  # between two pieces of one mark, in digit heights
UNLIKELY = 0.03


def marks_in(writing: Writing) -> list[Mark]:
    """Join neighbours, the likeliest first, until no two are more likely one mark than two."""
    marks = classified(writing, writing.pieces)
    height = digit_height(marks)
    unions: dict[tuple[int, int], tuple[float, Mark]] = {}
    waiting, alive = 0, set(range(len(marks)))
    while waiting < len(marks):
        pairs = [pair for pair in _neighbours(marks, waiting, height) if alive.issuperset(pair)]
        priors = {(a, b): _prior_odds(marks[a], marks[b], height) for a, b in pairs}
        pairs = [pair for pair in pairs if priors[pair] > UNLIKELY]
        pieces = [Component.joined([marks[a].piece, marks[b].piece]) for a, b in pairs]
        for (a, b), union in zip(pairs, classified(writing, pieces), strict=True):
            unions[a, b] = _chance_of_one(union, priors[a, b], marks[a], marks[b]), union
        waiting = len(marks)
        for (a, b), (chance, union) in sorted(unions.items(), key=lambda item: -item[1][0]):
            if chance > 0.5 and alive.issuperset((a, b)):
                alive ^= {a, b, len(marks)}
                marks.append(union.doubted(chance * marks[a].certainty * marks[b].certainty))
    for (a, b), (chance, _) in unions.items():
        if alive.issuperset((a, b)):
            smaller = min(a, b, key=lambda at: marks[at].piece.area)
            marks[smaller] = marks[smaller].doubted(1 - chance)
    return [marks[at] for at in sorted(alive)]


def _neighbours(marks: list[Mark], first: int, height: int) -> list[tuple[int, int]]:
    """Pair each mark from number `first` on with the earlier ones that are within reach."""
    boxes = np.array([(m.piece.top, m.piece.left, m.piece.bottom, m.piece.right) for m in marks])
    # Among few pieces, even the usual height may be that of half a digit.
    pairs, tallest = [], height * (1.5 if len(marks) > 12 else 3)
    for at in range(first, len(marks)):
        others, own = boxes[:at], boxes[at]
        down, across = (np.maximum(others[:, :2], own[:2]) - np.minimum(others[:, 2:], own[2:])).T
        tall = np.maximum(others[:, 2], own[2]) - np.minimum(others[:, 0], own[0])
        is_near = np.maximum(down, across) < REACH * height
        is_stacked = (across < 0) & (tall < height)  # as the halves of = and : are
        near = np.flatnonzero((is_near | is_stacked) & (tall < tallest))
        pairs += [(other, at) for other in near[np.argsort((down + across)[near])][:4].tolist()]
    return pairs


def _prior_odds(one: Mark, other: Mark, height: int) -> float:
    """Return the odds of one mark: low for two digits, a decimal point or a wide gap."""
    sizes = [min(1, each.piece.height / height / 0.8) ** 2 for each in (one, other)]
    are_plain = one.is_plainly_a_digit and other.is_plainly_a_digit  # Then one may be an exponent.
    both = one.digit_chance * other.digit_chance * (max(sizes) if are_plain else math.prod(sizes))
    gap = max(0, one.piece.gaps(other.piece)[0]) / height
    point = max(one.chance("."), other.chance("."))
    return float((1 - both) * (1 - 0.95 * point) * np.exp(-gap / USUAL_GAP))


def _chance_of_one(union: Mark, prior: float, one: Mark, other: Mark) -> float:
    strange, several = union.chance(OTHER, BRACKET), union.chance(SEVERAL)
    # The network may class two marks side by side as "other", so only trust that if stacked.
    is_stacked = -one.piece.gaps(other.piece)[0] > min(one.piece.width, other.piece.width) / 2
    single = prior * (1 - several - strange * (1 - (1 if is_stacked else UNLIKELY)))
    return single / (single + several + UNLIKELY)
