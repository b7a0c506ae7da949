"""Judges each of a study's contrasts by its declared measure. views/findings.py has the words."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.settings.spec import SETTINGS
from digitlab.studies.design.layout import Contrast, Layout
from digitlab.studies.design.plans import contrast_between, contrasts_of
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats import statistics
from digitlab.studies.stats.decisions import Decision, decide_at_a_look, decide_once
from digitlab.studies.stats.differences import Differences, Estimate
from digitlab.studies.stats.statistics import Interval
from digitlab.training.record import Record

Outcome = Literal["better", "worse", "equivalent", "not resolved", "withheld"]
LEAST_ERROR = 1e-9  # as a share of the values' size
END_OF_BUDGET = 0.9  # A selected epoch past this share of the epochs is at the end.


class Judgement(msgspec.Struct, kw_only=True):
    subject: str
    sides: tuple[str, str]  # the changed one, and the baseline
    scores: tuple[float, float] | None = None  # their means
    outcome: Outcome
    difference: Interval  # over seeds and test images, at `level`
    level: float | None = None
    margin: float
    p_value: float | None = None
    adjusted_p_value: float | None = None
    needs_more_images: bool = False  # No number of seeds would settle it.
    looks: list[Interval] = []  # with `--seeds auto`, the difference at each look so far
    test_images: int
    over_seeds_alone: bool = False  # for a measure that has no value for each image
    unmeasured: int = 0  # completed runs that have no value
    untuned: list[str] = []  # the settings whose tuning found no value with a score
    is_tie: bool = False  # whether a continuous measure showed no difference at all
    runs: dict[str, int]  # by status
    collapsed: list[str] = []  # the titles of such runs
    levelled_off: bool = True
    tuned_on_one_side: list[str] = []  # the settings that only one side had tuned

    @property
    def is_final(self) -> bool:
        """Whether more seeds could not usefully change this judgement."""
        return self.outcome != "not resolved" or self.needs_more_images


def contrasts_in(study: StudyRuns) -> list[Contrast]:
    """Return the comparisons that get a verdict."""
    design = study.record.design
    return _best_and_next(study) if design.is_grid else contrasts_of(design, study.layout)


def judge(study: StudyRuns) -> list[Judgement]:
    design, seeds = study.record.design, len(study.layout.seeds)
    margin = design.stored_margin
    contrasts = contrasts_in(study)
    counts = [count for count in design.looks if count < seeds] + [seeds]
    estimates = [_estimates(study, contrast, counts) for contrast in contrasts]
    by_look = [
        decide_at_a_look(found, margin, len(design.looks))
        if design.is_automatic
        else decide_once(found, margin)
        for found in zip(*estimates, strict=True)
    ]
    return [
        _judgement(study, contrast, found[-1], decisions)
        for contrast, found, decisions in zip(
            contrasts, estimates, zip(*by_look, strict=True), strict=True
        )
    ]


def ranked_cells(study: StudyRuns) -> list[list[int]]:
    """Rank each data set's configurations on validation. Any with a run missing is left out."""
    criterion, layout, merits = study.criterion, study.layout, {}
    for at in range(len(layout.configurations)):
        values = study.values([at], criterion.on_validation)
        if len(values) == len(layout.seeds) and not math.isnan(sum(values)):
            merits[at] = criterion.measure.sign * fmean(values)
    ranked = sorted(merits, key=merits.__getitem__, reverse=True)
    by_data = (layout.on_data(data) for data in range(len(study.record.datasets)))
    return [[at for at in ranked if at in places] for places in by_data]


def _best_and_next(study: StudyRuns) -> list[Contrast]:
    return [contrast_between(study.layout, *each[:2]) for each in ranked_cells(study) if each[1:]]


def _estimates(study: StudyRuns, contrast: Contrast, counts: list[int]) -> list[Estimate | None]:
    """Estimate from each count of seeds, where there are several and all their runs have values."""
    criterion, differences, found = study.criterion, None, {}
    for count, runs in enumerate(study.by_seed(contrast.configurations), 1):
        values = [
            each for run in runs or () if (each := study.values_of(run, criterion)) is not None
        ]
        if not runs or len(values) < len(runs):
            break
        differences = differences or Differences(len(values[0]), _resolution(values[0]))
        if {len(each) for each in values} != {differences.images}:
            break
        changed, baseline = values[: len(contrast.changed)], values[len(contrast.changed) :]
        differences.add(_pooled(changed) - _pooled(baseline))
        if count in counts and count > 1:
            found[count] = differences.estimate()
    return [found.get(count) for count in counts]


def _resolution(values: NDArray[Any]) -> float:
    """Return the least standard error of such values' mean. For a count, it is one image."""
    if values.dtype == bool and len(values) > 1:
        return 1 / len(values)
    return LEAST_ERROR * float(np.clip(np.abs(values, dtype=float).mean(), 1e-50, 1))


def _pooled(values: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return np.asarray(sum(each.astype(np.float64) for each in values) / len(values))


def _judgement(
    study: StudyRuns,
    contrast: Contrast,
    estimate: Estimate | None,
    decisions: Sequence[Decision | None],
) -> Judgement:
    criterion, cells = study.criterion, study.layout.cells(dict.fromkeys(contrast.configurations))
    judgement = Judgement(
        subject=contrast.subject,
        sides=contrast.sides,
        outcome="withheld",
        difference=statistics.interval([]),
        margin=study.record.design.stored_margin,
        test_images=study.layout.test_images(contrast.changed[0]),
        runs=dict(Counter(map(study.state, cells))),
        looks=[each.interval for each in decisions if each and study.record.design.is_automatic],
    )
    labels = {study.layout.configurations[at].label for at in contrast.configurations}
    tunings = (each for each in study.record.tunings if each.configuration in labels)
    judgement.untuned = sorted({each.setting for each in tunings if not each.has_a_score})
    if judgement.runs.keys() != {"completed"} or judgement.untuned:
        return judgement
    changed, baseline = (
        study.values(s, criterion.on_test) for s in (contrast.changed, contrast.baseline)
    )
    judgement.unmeasured = sum(
        math.isnan(criterion.on_test(r.record)) for c in cells if (r := study[c])
    )
    if judgement.unmeasured and not criterion.is_recorded:
        return judgement
    judgement.unmeasured = 0
    if not math.isnan(sum(changed + baseline)):  # An old run may lack the measure's mean.
        judgement.scores = fmean(changed), fmean(baseline)
    judgement.over_seeds_alone = any(len(each) == 1 for each in study.by_image.values())
    judgement.levelled_off = _levelled_off(study, contrast)
    judgement.tuned_on_one_side = _tuned_on_one_side(study.layout, contrast)
    judgement.collapsed = [
        study.layout.title(cell)
        for cell in cells
        if (run := study[cell])
        and run.record.test
        and run.record.test[criterion.checkpoint].collapsed
    ]
    if estimate is None or (decision := decisions[-1]) is None:
        only = study.differences(contrast.changed, contrast.baseline, criterion.on_test)
        judgement.outcome, judgement.difference = "not resolved", statistics.interval(only)
        return judgement
    if decision.finding == "higher" or decision.finding == "lower":
        judgement.outcome = "better" if criterion.measure.sign * estimate.mean > 0 else "worse"
    else:
        judgement.outcome = decision.finding
    judgement.difference, judgement.level = decision.interval, decision.level
    judgement.p_value, judgement.adjusted_p_value = estimate.p_value, decision.adjusted_p_value
    judgement.is_tie = estimate.mean == 0 and estimate.error <= LEAST_ERROR
    judgement.needs_more_images = decision.needs_more_images
    return judgement


def _tuned_on_one_side(layout: Layout, contrast: Contrast) -> list[str]:
    configurations = [layout.configurations[index] for index in contrast.configurations]
    return [
        name
        for name in layout.ranges
        if len(
            {name in each.tuned for each in configurations if not SETTINGS[name].unmet(each.spec)}
        )
        > 1
    ]


def _ends_at_its_best(record: Record) -> bool:
    spec, best = record.spec, record.selected
    if spec.select == "last" and spec.validation_images:
        best = max(record.history, key=lambda epoch: epoch.validation_accuracy)
    if spec.steps:
        return best.step >= END_OF_BUDGET * spec.steps
    return best.epoch >= math.floor(END_OF_BUDGET * spec.epochs + 0.5)


def _levelled_off(study: StudyRuns, contrast: Contrast) -> bool:
    for side in (contrast.changed, contrast.baseline):
        records = [run.record for runs in study.complete_seeds(side) for run in runs]
        if sum(map(_ends_at_its_best, records)) > len(records) / 2:
            return False
    return True
