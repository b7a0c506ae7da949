"""A study's numbers, computed from its runs. views/findings.py adds the sentences."""

import math
from collections import Counter
from collections.abc import Callable

import msgspec
import numpy as np

from digitlab import measures
from digitlab.analysis.answers import changes
from digitlab.settings.spec import Spec
from digitlab.studies.criterion import Criterion
from digitlab.studies.design.branch_plans import (
    BestOrder,
    CountPoint,
    accuracy_by_count,
    best_orders,
)
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats import pairing
from digitlab.studies.stats.statistics import Interval, interval
from digitlab.training.record import CHECKPOINTS, Checkpoints, Record


class Scores(msgspec.Struct, frozen=True):
    accuracy: Interval
    loss: Interval
    others: dict[str, Interval] = {}  # by the measure's name

    @classmethod
    def of(cls, intervals: dict[str, Interval]) -> "Scores":
        return cls(intervals.pop("accuracy"), intervals.pop("loss"), intervals)

    def __getitem__(self, name: str) -> Interval:
        return {"accuracy": self.accuracy, "loss": self.loss, **self.others}[name]


class ConfigurationSummary(msgspec.Struct, frozen=True, kw_only=True):
    label: str
    spec: Spec
    data: str  # its name
    runs: dict[str, int]  # by status
    reused: int
    collapsed: int
    validation: Checkpoints[Scores]
    test: Checkpoints[Scores]
    train_seconds: Interval


class CheckpointChange(msgspec.Struct, frozen=True, kw_only=True):
    """The change from the baseline at one checkpoint, as means over the paired seeds."""

    accuracy_difference: Interval
    loss_difference: Interval
    other_differences: dict[str, Interval]
    newly_wrong: float | None
    repaired: float | None
    per_class_change: dict[str, float]  # repaired minus newly wrong

    @property
    def differences(self) -> Scores:
        return Scores(self.accuracy_difference, self.loss_difference, self.other_differences)


class Comparison(CheckpointChange, frozen=True, kw_only=True):
    """A configuration's change at the selected checkpoint, with the final one's in `final`."""

    configuration: str
    baseline: str
    final: CheckpointChange
    train_seconds_difference: Interval
    timings_comparable: bool
    unpaired: list[str]

    def at(self, checkpoint: str) -> CheckpointChange:
        return self.final if checkpoint == "final" else self


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    configurations: list[ConfigurationSummary]
    comparisons: list[Comparison]
    by_droppable_branches: list[CountPoint]
    best_orders: list[BestOrder]
    timings_comparable: bool


def summarize(study: StudyRuns) -> Summary:
    layout = study.layout
    return Summary(
        configurations=[_configuration(study, at) for at in range(len(layout.configurations))],
        comparisons=[_comparison(study, *pair) for pair in layout.comparisons],
        by_droppable_branches=accuracy_by_count(study),
        best_orders=best_orders(study),
        timings_comparable=pairing.timings_comparable(study.run_records()),
    )


def _train_seconds(record: Record) -> float:
    return record.train_seconds


def _scores(
    study: StudyRuns, checkpoint: str, images: int, by_seed: Callable[[Criterion], list[float]]
) -> Scores:
    """Return an interval over seeds for each measure that the study shows."""
    intervals, own = {}, study.criterion
    for measure in {each.name: each for each in [*measures.shown(), own.measure]}.values():
        criterion = own._replace(checkpoint=checkpoint, measure=measure)
        values = [each for each in by_seed(criterion) if not math.isnan(each)]
        intervals[measure.name] = interval(values, floor=measure.is_count / max(1, images))
    return Scores.of(intervals)


def _configuration(study: StudyRuns, index: int) -> ConfigurationSummary:
    configuration, cells = study.layout.configurations[index], study.layout.cells([index])
    spec, records = configuration.spec, [run.record for (run,) in study.complete_seeds([index])]

    def scores(checkpoint: str, *, on_test: bool) -> Scores:
        value = Criterion.on_test if on_test else Criterion.on_validation
        images = spec.test_images if on_test else spec.validation_images
        return _scores(study, checkpoint, images, lambda each: [value(each, r) for r in records])

    tests = [record.test for record in records if record.test]
    return ConfigurationSummary(
        label=configuration.label,
        spec=spec,
        data=(study.layout.data_titles or [study.record.data.name])[configuration.data],
        runs=dict(Counter(map(study.state, cells))),
        reused=sum(study.record.slot(cell).reused for cell in cells),
        collapsed=sum(test.selected.collapsed or test.final.collapsed for test in tests),
        validation=Checkpoints(*(scores(each, on_test=False) for each in CHECKPOINTS)),
        test=Checkpoints(*(scores(each, on_test=True) for each in CHECKPOINTS)),
        train_seconds=interval(list(map(_train_seconds, records))),
    )


def _change(study: StudyRuns, index: int, baseline: int, checkpoint: str) -> CheckpointChange:
    names, pairs = study.record.data_of(index).class_names, study.complete_seeds([index, baseline])
    totals = np.zeros((2, len(names)))  # newly wrong and repaired, by class
    for run, other in pairs:
        labels = run.test_labels()
        changed = changes(labels, run.answers(checkpoint), other.answers(checkpoint))
        totals += [np.bincount(labels[flags], minlength=len(names)) for flags in changed]
    newly_wrong, repaired = totals / max(1, len(pairs))
    by_class = dict(zip(names, (repaired - newly_wrong).tolist(), strict=True))
    differences = _scores(
        study,
        checkpoint,
        study.layout.test_images(index),
        lambda each: study.differences([index], [baseline], each.on_test),
    )
    return CheckpointChange(
        accuracy_difference=differences.accuracy,
        loss_difference=differences.loss,
        other_differences=differences.others,
        newly_wrong=float(newly_wrong.sum()) if pairs else None,
        repaired=float(repaired.sum()) if pairs else None,
        per_class_change=by_class if pairs else {},
    )


def _comparison(study: StudyRuns, index: int, baseline: int) -> Comparison:
    pairs = [(run.record, other.record) for run, other in study.complete_seeds([index, baseline])]
    comparable = pairing.timings_comparable(record for pair in pairs for record in pair)
    seconds = study.differences([index], [baseline], _train_seconds) if comparable else []
    return Comparison(
        configuration=study.layout.configurations[index].label,
        baseline=study.layout.configurations[baseline].label,
        **msgspec.structs.asdict(_change(study, index, baseline, "selected")),
        final=_change(study, index, baseline, "final"),
        train_seconds_difference=interval(seconds),
        timings_comparable=comparable,
        unpaired=list(dict.fromkeys(part for pair in pairs for part in pairing.unshared(*pair))),
    )
