"""Chooses a setting's value by validation alone: a coarse grid, then a finer one near the best."""

import math
from collections.abc import Sequence
from statistics import fmean

import msgspec
import numpy as np

from digitlab.measures import MEASURES
from digitlab.settings.spec import MAX_SEED, SETTINGS
from digitlab.store.run import StoredRun
from digitlab.studies.criterion import Criterion
from digitlab.studies.design.layout import Range

USUAL_RATES = (1e-4, 1.0)
COARSE_VALUES, FINE_VALUES, SEEDS = 9, 4, 2
RUNS_PER_TUNING = (COARSE_VALUES + FINE_VALUES) * SEEDS
SEED_OFFSET = 1_000_000  # No study has so many seeds, so no verdict uses these.


class Trial(msgspec.Struct, frozen=True):
    value: int | float
    score: float | None  # the declared measure on validation; None unless every run completed
    loss: float | None  # on validation, which breaks ties
    runs: list[str]
    failed: bool = False  # Unlike divergence, a failure may say nothing of the value.


class Tuning(msgspec.Struct, frozen=True, kw_only=True):
    configuration: str
    setting: str
    trials: list[Trial]  # in rising order
    value: int | float
    at_edge: bool  # of the range, so that a better value may lie beyond it


def seeds_for(first: int) -> list[int]:
    return [(first + SEED_OFFSET + count) % (MAX_SEED + 1) for count in range(SEEDS)]


def trial_of(value: float, runs: Sequence[StoredRun], criterion: Criterion) -> Trial:
    records, ids = [run.record for run in runs], [run.record.id for run in runs]
    if any(record.status != "completed" for record in records):
        return Trial(value, None, None, ids, any(record.status == "failed" for record in records))
    loss = criterion._replace(measure=MEASURES["loss"])
    score, tie_breaker = (fmean(map(each.on_validation, records)) for each in (criterion, loss))
    if math.isnan(score):  # The user's measure failed.
        return Trial(value, None, None, ids, failed=True)
    return Trial(value, score, tie_breaker, ids)


def best(trials: Sequence[Trial], criterion: Criterion) -> Trial:
    """Return the best trial. One that diverged is the worst, and a tie goes to the lowest value."""

    def merit(trial: Trial) -> tuple[float, float, float]:
        if trial.score is None or trial.loss is None:
            return -math.inf, -math.inf, -trial.value
        return criterion.measure.sign * trial.score, -trial.loss, -trial.value

    return max(trials, key=merit)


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
