"""The search for a setting's best value on validation: which values to try, and which wins."""

import math
from collections.abc import Iterator, Sequence
from itertools import starmap
from statistics import fmean

import msgspec
import numpy as np

from digitlab.settings.spec import MAX_SEED, SETTINGS
from digitlab.studies.design.layout import Range

USUAL_RATES = (1e-4, 1.0)
COARSE_VALUES, FINE_VALUES, FINALISTS = 9, 4, 3
# Every second coarse value, the two nearest to the best, the fine ones, and a second seed.
RUNS_PER_TUNING = (COARSE_VALUES + 1) // 2 + 2 + FINE_VALUES + FINALISTS
SEED_OFFSET = 1_000_000  # Tuning's seeds lie beyond any study's, so no verdict uses them.


class Outcome(msgspec.Struct, frozen=True, array_like=True):
    """How one run did on validation. Unless it completed, it has no numbers."""

    score: float | None = None  # by the declared measure
    loss: float | None = None  # which breaks ties
    failed: bool = False  # Unlike divergence, a failure may say nothing of the value.


class Trial(msgspec.Struct, frozen=True):
    """A value, with the mean outcome of its runs."""

    value: int | float
    score: float | None
    loss: float | None
    runs: list[str] = []  # Version 0.2 stored them.
    failed: bool = False
    seeds: int = 2

    @classmethod
    def of(cls, value: float, outcomes: Sequence[Outcome]) -> "Trial":
        scores = [each.score for each in outcomes if each.score is not None]
        if len(scores) < len(outcomes):
            failed = any(each.failed for each in outcomes)
            return cls(value, None, None, failed=failed, seeds=len(outcomes))
        loss = fmean(each.loss or 0 for each in outcomes)
        return cls(value, fmean(scores), loss, seeds=len(outcomes))


class Tuning(msgspec.Struct, frozen=True, kw_only=True):
    configuration: str
    setting: str
    trials: list[Trial]  # in rising order
    value: int | float
    at_edge: bool  # of the range, so that a better value may lie beyond it

    @property
    def has_a_score(self) -> bool:
        return any(trial.score is not None for trial in self.trials)


def seeds_for(first: int) -> list[int]:
    return [(first + SEED_OFFSET + count) % (MAX_SEED + 1) for count in range(2)]


class Search:
    """One configuration's search. Each round proposes values, and is told their outcomes."""

    def __init__(self, setting: str, ends: Range, sign: int) -> None:
        self.setting, self._coarse, self._sign = setting, coarse_grid(setting, ends), sign
        self.outcomes: dict[float, list[Outcome]] = {}

    def rounds(self) -> Iterator[list[float]]:
        """Yield the values to train next. A repeated value trains on its second seed."""
        coarse = self._coarse
        yield sorted({*coarse[::2], coarse[-1]})
        best = coarse.index(self._ranked()[0].value)
        untried = [value for value in coarse if value not in self.outcomes]
        yield sorted(untried, key=lambda value: abs(coarse.index(value) - best))[:2]
        yield fine_grid(self.setting, coarse, self._ranked()[0].value)
        yield [trial.value for trial in self._ranked()[:FINALISTS]]

    def result(self, configuration: str) -> Tuning:
        trials = self._ranked()
        value, is_scored = trials[0].value, trials[0].score is not None
        return Tuning(
            configuration=configuration,
            setting=self.setting,
            trials=sorted(trials, key=lambda trial: trial.value),
            value=value,
            at_edge=value in (self._coarse[0], self._coarse[-1]) and value != 0 and is_scored,
        )

    def _ranked(self) -> list[Trial]:
        """Put the finalists first, and a trial that diverged last. Ties go to the lower value."""

        def rank(trial: Trial) -> tuple[float, ...]:
            if trial.score is None or trial.loss is None:
                return math.inf, trial.value
            return -trial.seeds, -self._sign * trial.score, trial.loss, trial.value

        return sorted(starmap(Trial.of, self.outcomes.items()), key=rank)


def coarse_grid(setting: str, ends: Range) -> list[float]:
    low, high = ends
    inner = _between(setting, low, high, COARSE_VALUES - 2, is_logarithmic=low > 0)
    return sorted({SETTINGS[setting].parse(low), *inner, SETTINGS[setting].parse(high)})


def fine_grid(setting: str, coarse: Sequence[float], best_value: float) -> list[float]:
    """Return values between the best one and its neighbours in the coarse grid."""
    place = coarse.index(best_value)
    neighbours = [coarse[other] for other in (place - 1, place + 1) if 0 <= other < len(coarse)]
    count, is_logarithmic = FINE_VALUES // len(neighbours), coarse[0] > 0
    values = {
        value
        for neighbour in neighbours
        for value in _between(setting, best_value, neighbour, count, is_logarithmic=is_logarithmic)
    }
    return sorted(values - set(coarse))


def _between(
    setting: str, one: float, other: float, count: int, *, is_logarithmic: bool
) -> list[float]:
    """Return evenly spaced values between two, rounded as a person would type them."""
    exact = (np.geomspace if is_logarithmic else np.linspace)(one, other, count + 2)[1:-1].tolist()
    if SETTINGS[setting].kind.number is int:
        return [round(value) for value in exact]
    rounded = []
    for value in exact:
        gap = min(abs(value - end) for end in (one, other, *exact) if end != value)
        rounded.append(round(value, -math.floor(math.log10(gap / 5))))
    return rounded
