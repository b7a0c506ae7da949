"""Student's t for paired seeds. It is written out here because SciPy is not there in a browser."""

import bisect
import functools
import math
import statistics
from collections.abc import Sequence

import msgspec

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 1_000


class Interval(msgspec.Struct, frozen=True):
    """A mean over seeds with its uncorrected 95% interval. One seed has no interval."""

    mean: float | None
    low: float | None
    high: float | None
    seeds: int

    def within(self, highest: float = math.inf) -> "Interval":
        """For showing: a t-interval on few seeds can run past what is possible."""
        if self.low is None or self.high is None:
            return self
        return Interval(self.mean, max(0.0, self.low), min(highest, self.high), self.seeds)


def two_sided_p(t: float, degrees: int) -> float:
    """P(|T| > |t|), by the finite series that whole degrees of freedom allow."""
    angle = math.atan(abs(t) / math.sqrt(degrees))
    sin, cos, odd = math.sin(angle), math.cos(angle), degrees % 2
    total, term = 0.0, cos if odd else 1.0
    for k in range(odd + 2, degrees + 1, 2):
        total += term
        term *= cos * cos * (k - 1) / k
    inside = (angle + sin * total) * 2 / math.pi if odd else sin * total
    return max(0.0, 1 - inside)


@functools.cache
def critical_t(p: float, degrees: int) -> float:
    """The t whose two-sided p-value is p, by bisecting its angle."""
    low, high = 0.0, math.pi / 2
    for _ in range(55):
        middle = (low + high) / 2
        low, high = (middle, high) if two_sided_p(math.tan(middle), degrees) > p else (low, middle)
    return math.tan(low)


def spread(values: Sequence[float], floor: float) -> float:
    return max(statistics.stdev(values), floor)


def interval(values: Sequence[float], floor: float = 0.0) -> Interval:
    """`floor` is the least standard deviation that the measure can resolve."""
    count = len(values)
    mean = statistics.fmean(values) if values else None
    if mean is None or count == 1:
        return Interval(mean, None, None, count)
    margin = critical_t(ALPHA, count - 1) * spread(values, floor) / math.sqrt(count)
    return Interval(mean, mean - margin, mean + margin, count)


def p_value(differences: Sequence[float], floor: float = 0.0) -> float | None:
    """The paired t-test's. None where there is no spread to judge by: one seed, or exact ties."""
    if max(differences) - min(differences) < 1e-12:
        return None
    error = spread(differences, floor) / math.sqrt(len(differences))
    return two_sided_p(statistics.fmean(differences) / error, len(differences) - 1)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted p-values. A test that could not be made still counts toward the family."""
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for rank, (p, place) in enumerate(
        sorted((p, i) for i, p in enumerate(p_values) if p is not None)
    ):
        highest = adjusted[place] = max(highest, min(1.0, (len(p_values) - rank) * p))
    return adjusted


def detectable(deviation: float, seeds: int, family: int) -> float:
    """About the least true difference that earns a verdict four times in five."""
    degrees = seeds - 1
    t = critical_t(ALPHA / family, degrees) + critical_t(2 * (1 - POWER), degrees)
    return t * deviation / math.sqrt(seeds)


def seeds_needed(difference: float, deviation: float, seeds: int, family: int) -> int | None:
    """The fewest seeds beyond these that would detect the difference, if MOST_SEEDS would."""
    counts = range(seeds + 1, MOST_SEEDS + 1)
    first = bisect.bisect_left(
        counts, True, key=lambda n: detectable(deviation, n, family) <= abs(difference)
    )
    return counts[first] if first < len(counts) else None
