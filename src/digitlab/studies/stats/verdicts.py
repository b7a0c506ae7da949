"""Judges each of a study's contrasts by its declared measure. views/findings.py has the words."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.settings.spec import SETTINGS
from digitlab.store.run import StoredRun
from digitlab.studies.criterion import Criterion
from digitlab.studies.design.layout import Contrast, Layout
from digitlab.studies.design.plans import contrasts_of
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats import statistics
from digitlab.studies.stats.decisions import Decision, decide_at_a_look, decide_once
from digitlab.studies.stats.differences import Differences, Estimate
from digitlab.studies.stats.statistics import Interval
from digitlab.training.record import Record

Outcome = Literal["better", "worse", "equivalent", "not resolved", "withheld"]
END_OF_BUDGET = 0.9  # A selected epoch past this share of the epochs is at the end.


class Judgement(msgspec.Struct, kw_only=True):
    subject: str
    outcome: Outcome
    difference: Interval  # over seeds and test images, at `level`
    level: float | None = None
    margin: float
    p_value: float | None = None
    adjusted_p_value: float | None = None
    needs_more_images: bool = False  # No number of seeds would settle it.
    looks: list[Interval] = []  # with `--seeds auto`, the difference at each look so far
    test_images: int
    runs: dict[str, int]  # by status
    collapsed: list[str] = []  # the titles of such runs
    levelled_off: bool = True
    tuned_on_one_side: list[str] = []  # the settings of which that is so

    @property
    def is_final(self) -> bool:
        """Whether more seeds could not usefully change this judgement."""
        return self.outcome != "not resolved" or self.needs_more_images


def judge(study: StudyRuns) -> list[Judgement]:
    design, seeds = study.record.design, len(study.layout.seeds)
    contrasts, margin = contrasts_of(design, study.layout), design.stored_margin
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


def _estimates(study: StudyRuns, contrast: Contrast, counts: list[int]) -> list[Estimate | None]:
    """Estimate from each count of seeds, where there are several and all their runs completed."""
    criterion, images = study.criterion, study.layout.test_images(contrast.changed[0])
    differences, found = Differences(images, criterion.measure.resolution(images)), {}
    for count, runs in enumerate(study.by_seed(contrast.configurations), 1):
        if runs is None:
            break
        changed, baseline = runs[: len(contrast.changed)], runs[len(contrast.changed) :]
        differences.add(_pooled(changed, criterion) - _pooled(baseline, criterion))
        if count in counts and count > 1:
            found[count] = differences.estimate()
    return [found.get(count) for count in counts]


def _pooled(runs: Sequence[StoredRun], criterion: Criterion) -> NDArray[Any]:
    return np.asarray(sum(map(criterion.by_image, runs)) / len(runs))


def _judgement(
    study: StudyRuns,
    contrast: Contrast,
    estimate: Estimate | None,
    decisions: Sequence[Decision | None],
) -> Judgement:
    criterion, cells = study.criterion, study.layout.cells(dict.fromkeys(contrast.configurations))
    judgement = Judgement(
        subject=contrast.subject,
        outcome="withheld",
        difference=statistics.interval([]),
        margin=study.record.design.stored_margin,
        test_images=study.layout.test_images(contrast.changed[0]),
        runs=dict(Counter(map(study.state, cells))),
        looks=[each.interval for each in decisions if each and study.record.design.is_automatic],
    )
    if judgement.runs.keys() != {"completed"}:
        return judgement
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


def _best_epoch(record: Record) -> int:
    if record.spec.select == "last":
        return max(record.history, key=lambda epoch: epoch.validation_accuracy).epoch
    return record.selected_epoch or 0


def _levelled_off(study: StudyRuns, contrast: Contrast) -> bool:
    for side in (contrast.changed, contrast.baseline):
        records = [run.record for runs in study.complete_seeds(side) for run in runs]
        at_end = sum(
            _best_epoch(record) >= math.floor(END_OF_BUDGET * record.spec.epochs + 0.5)
            for record in records
        )
        if at_end > len(records) / 2:
            return False
    return True
