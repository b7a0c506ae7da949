"""Parts digits that touch. The model's confidence chooses among the cuts that shape allows."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from digitlab.pictures.components import Component
from digitlab.pictures.filters import Array, outline, resample, stretches
from digitlab.pictures.strokes import WIDEST

SEAM_ROWS = 32  # that cuts are sought on
SIDESTEP = 0.6  # the cost of a cut's step to the side, in pixels of ink
MOST_STROKES_CUT = 6
CUTS_APART = 0.15  # in the ink between them, as a share of one upright stroke
MOST_CUTS_WITHIN = 20  # one digit
SHORTEST_PART, SLIMMEST_PAIR = 0.5, 0.62  # as shares of the height
# Doubts, in nats like the model's own. They were fitted to validation digits, alone and in pairs.
PER_CUT, PER_FURTHER_PLACE = 2.0, 7.0  # The second is for each place beyond one where it meets ink.
SUREST = 4e-4  # the least chance of being wrong that a model is believed about
PLAIN, ODD_SHAPE, TOO_DOUBTFUL = 6.0, 6.5, 18.0  # Below the first, no cut is worth trying.

Confidence = Callable[[list[Component]], Array]


def parted(mark: Component, usual_height: int, confidence: Confidence) -> list[Component]:
    """The digits in it from left to right, or none if there may be several but no cut is sure."""
    height = int(np.clip(usual_height, mark.height, 1.5 * mark.height))
    if mark.width < height and _may_be_one(mark, height):
        (chance,) = confidence([mark])
        if mark.width < SLIMMEST_PAIR * height or _doubt(mark, chance, height) < PLAIN:
            return [mark]
    cuts = _cuts(mark)
    lefts = [np.zeros_like(mark.patch), *(left for left, _ in cuts), mark.patch]
    cut_doubts, end = [0, *(doubt for _, doubt in cuts), 0], len(cuts) + 1
    parts = {}
    for first, last in combinations(range(end + 1), 2):
        if last - first <= MOST_CUTS_WITHIN and (patch := lefts[last] & ~lefts[first]).any():
            part = mark.with_patch(patch)
            if part.height >= SHORTEST_PART * mark.height and _may_be_one(part, height):
                parts[first, last] = part
    chances = confidence(list(parts.values())) if parts else ()
    doubts = {
        span: _doubt(part, chance, height) + cut_doubts[span[1]]
        for (span, part), chance in zip(parts.items(), chances, strict=True)
    }
    as_one = doubts.pop((0, end), np.inf)
    # The least doubt with which everything left of each cut can be read, and how.
    best: dict[int, tuple[float, list[Component]]] = {0: (0.0, [])}
    for (first, last), doubt in doubts.items():
        if first in best and best[first][0] + doubt < best.get(last, (np.inf,))[0]:
            best[last] = best[first][0] + doubt, [*best[first][1], parts[first, last]]
    as_several, digits = best.get(end, (np.inf, []))
    if as_several < min(as_one, TOO_DOUBTFUL * len(digits)):
        return digits
    # A weak model doubts everything, so the shape alone must speak against it too.
    is_odd = mark.width > height and _doubt(mark, 1, height) > ODD_SHAPE
    return [] if (0, end) not in parts or (is_odd and as_one > TOO_DOUBTFUL) else [parts[0, end]]


def _may_be_one(part: Component, height: int) -> bool:
    """No digit has so many strokes across it, or down it, as a block of digits has."""
    turned = part._replace(patch=part.patch.T)
    return part.width <= WIDEST * height and part.crossings() < 3.3 and turned.crossings() < 4.3


def _doubt(part: Component, chance: float, height: int) -> float:
    """That this is one whole digit. Being broad, short or much crossed speaks against it."""
    chance, tallness = np.clip(chance, SUREST, 1 - SUREST), part.height / height
    return float(
        2.2 * np.log((1 - chance) / chance / SUREST)
        - np.log(chance)
        + 7.5 * max(0, _upright_breadth(part) * tallness - 0.37)
        + 8.5 * max(0, 0.95 - tallness)
        + 31 * max(0, part.crossings() - 1.6) * max(0, part.width / height - 0.58)
    )


def _upright_breadth(part: Component) -> float:
    """Its width over its height, by the spread of its ink once its slant is taken out."""
    (down, both), (_, across) = np.cov(np.nonzero(part.patch), bias=True) + np.eye(2) / 12
    return float(np.sqrt((across - both**2 / down) / down))


def _cuts(mark: Component) -> list[tuple[Array, float]]:
    """From left to right: the pixels left of each, and the doubt in making it."""
    scale = SEAM_ROWS / mark.height
    ink = resample(mark.patch.astype(np.float32), SEAM_ROWS, max(1, round(mark.width * scale)))
    pen = 2 * mark.area * scale / outline(mark.patch)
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
        further = max(0, stretches(met[None] > 0.3) - 1)
        cuts.append((left, PER_CUT + PER_FURTHER_PLACE * further))
    return cuts


def _seams(ink: Array) -> tuple[Array, Array]:
    """The cheapest way from top to bottom through each pixel of the middle row, and its cost."""
    middle = len(ink) // 2
    (upper, above), (lower, below) = _ways_out(ink[middle::-1]), _ways_out(ink[middle:])
    return np.concatenate([upper[:0:-1], lower]).T, above + below - ink[middle]


def _ways_out(ink: Array) -> tuple[Array, Array]:
    """From each pixel of the first row to the last row: the columns (rows, starts), and costs."""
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
