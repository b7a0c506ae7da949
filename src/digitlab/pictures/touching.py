"""Splits digits that touch. The network decides whether to cut, and along which seam."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from digitlab.pictures.components import Component
from digitlab.pictures.filters import Array, resample, stretches
from digitlab.pictures.finding.locating import Writing
from digitlab.pictures.marks import DIGITS, SEVERAL, Mark, classified

SEAM_ROWS = 32  # the height at which to seek cuts
SIDESTEP = 0.6  # the cost of a cut's step to the side, in pixels of ink
MOST_STROKES_CUT = 6
CUTS_APART = 0.15  # the least ink between two cuts, in upright strokes
WIDEST, LONGEST_RUN = 1.5, 8  # a digit, and digits that run together, in digit heights
PER_STROKE_CUT = 0.3  # the odds of each place where a cut meets ink
UNREADABLE = 0.02  # the odds that marks which run together are not all digits

Way = tuple[float, list[Mark]]  # a way to cut: its odds, and the parts


def parted(writing: Writing, mark: Mark, height: float) -> list[Mark]:
    """Return the digits in a mark from left to right; or the mark, unless a cut is likelier."""
    several = mark.chance(SEVERAL)
    if not mark.is_likely(SEVERAL) or mark.piece.width > LONGEST_RUN * height:
        return [mark]
    if mark.piece.height > WIDEST * height and mark.piece.height > mark.piece.width:
        return _unstacked(writing, mark, height)
    ways = _ways_to_cut(writing, mark.piece, max(height, mark.piece.height))
    total = UNREADABLE + sum(odds for each in ways.values() for odds, _ in each)
    likeliest = max(ways.values(), key=lambda each: sum(odds for odds, _ in each), default=[])
    chance = several * sum(odds for odds, _ in likeliest) / total
    if chance < 1 / 3:
        return [mark]
    first, *others = max(likeliest, key=lambda way: way[0])[1]
    return [first.doubted(chance * mark.certainty), *others]


def _unstacked(writing: Writing, mark: Mark, height: float) -> list[Mark]:
    """Cut digits of two rows apart where there is least ink."""
    piece, first = mark.piece, round(0.75 * height)
    waist = first + piece.patch[first : first + round(height / 2) + 1].sum(axis=1).argmin()
    is_above = np.arange(piece.height)[:, None] < min(waist, piece.height - 1)
    halves = [piece.with_patch(piece.patch & side) for side in (is_above, ~is_above)]
    above, below = classified(writing, halves)
    return [above.doubted(mark.chance(SEVERAL)), *parted(writing, below, height)]


def _ways_to_cut(writing: Writing, piece: Component, height: float) -> dict[str, list[Way]]:
    """Return the likeliest ways to cut a piece into digits, by the text that each reads as."""
    cuts = _cuts(piece)
    lefts = [np.zeros_like(piece.patch), *(left for left, _ in cuts), piece.patch]
    cut_odds, end = [1, *(odds for _, odds in cuts), 1], len(cuts) + 1
    parts = {}
    for span in combinations(range(end + 1), 2):
        if span != (0, end) and (patch := lefts[span[1]] & ~lefts[span[0]]).any():
            part = piece.with_patch(patch)
            if part.height > piece.height / 2 and part.width < WIDEST * height:
                parts[span] = part
    reaching: dict[int, list[Way]] = defaultdict(list, {0: [(1.0, [])]})
    for (first, last), mark in zip(parts, classified(writing, list(parts.values())), strict=True):
        if not mark.is_likely(*DIGITS):
            continue
        odds = cut_odds[last] * mark.digit_chances.max() * mark.piece.height / piece.height
        likeliest = sorted(reaching[first], key=lambda way: -way[0])[:4]
        reaching[last] += [(odds * so_far, [*marks, mark]) for so_far, marks in likeliest]
    by_text = defaultdict(list)
    for way in reaching[end]:
        by_text["".join(str(mark.digit_chances.argmax()) for mark in way[1])].append(way)
    return by_text


def _cuts(mark: Component) -> list[tuple[Array, float]]:
    """Return the cuts from left to right: the pixels left of each, and the odds of making it."""
    scale = SEAM_ROWS / mark.height
    ink = resample(mark.patch.astype(np.float32), SEAM_ROWS, max(1, round(mark.width * scale)))
    pen = mark.pen * scale
    seams, costs = _seams(ink)
    before = np.cumsum(ink, axis=1) - ink / 2
    masses = before[np.arange(SEAM_ROWS), seams].sum(axis=1) / (pen * SEAM_ROWS)
    total, chosen = ink.sum() / (pen * SEAM_ROWS), list[int]()
    for at in np.argsort(costs, kind="stable").tolist():
        is_new = all(abs(masses[at] - masses[other]) > CUTS_APART for other in chosen)
        if is_new and 0.5 < masses[at] < total - 0.5 and costs[at] < MOST_STROKES_CUT * pen:
            chosen.append(at)
    rows = np.minimum((np.arange(mark.height) * scale).astype(int), SEAM_ROWS - 1)
    cuts = []
    for at in sorted(chosen, key=lambda at: masses[at]):
        edge = (seams[at][rows, None] + 0.5) * mark.width / ink.shape[1]
        left = mark.patch & (np.arange(mark.width) + 0.5 < edge)
        met = ink[np.arange(SEAM_ROWS), seams[at]]
        cuts.append((left, PER_STROKE_CUT ** max(1, 2 * stretches(met[None] > 0.3) - 1)))
    return cuts


def _seams(ink: Array) -> tuple[Array, Array]:
    """Return the cheapest way down through each pixel of the middle row, and its cost."""
    middle = len(ink) // 2
    (upper, above), (lower, below) = _ways_out(ink[middle::-1]), _ways_out(ink[middle:])
    return np.concatenate([upper[:0:-1], lower]).T, above + below - ink[middle]


def _ways_out(ink: Array) -> tuple[Array, Array]:
    """Return the cheapest way down from each pixel of the first row: its columns, and its cost."""
    cost, steps = ink[-1], []
    for row in ink[-2::-1]:
        beside = np.concatenate([[np.inf], cost + SIDESTEP, [np.inf]])
        options = np.array([cost, beside[:-2], beside[2:]])
        steps.append(np.array([0, -1, 1])[options.argmin(axis=0)])
        cost = row + options.min(axis=0)
    columns = [np.arange(ink.shape[1])]
    for step in reversed(steps):
        columns.append(columns[-1] + step[columns[-1]])
    return np.array(columns), cost
