"""Everything that a study found, computed from its runs."""

from collections import Counter
from itertools import permutations
from statistics import fmean

import msgspec
import numpy as np

from digitlab import wording
from digitlab.analysis.answers import changes
from digitlab.settings.spec import Spec
from digitlab.studies import pairing, verdicts
from digitlab.studies.plans import Variant
from digitlab.studies.record import StudyRuns, tested
from digitlab.studies.statistics import Interval, interval
from digitlab.training.record import CHECKPOINTS, Checkpoints, Record


class Scores(msgspec.Struct, frozen=True):
    accuracy: Interval
    loss: Interval


class ConfigurationSummary(msgspec.Struct, frozen=True, kw_only=True):
    label: str
    spec: Spec
    runs: dict[str, int]  # by status
    reused: int
    collapsed: int
    test: Checkpoints[Scores]
    train_seconds: Interval


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """From the baseline at one checkpoint. Counts of images are means over the paired seeds."""

    accuracy_difference: Interval
    loss_difference: Interval
    newly_wrong: float | None
    repaired: float | None
    per_class_change: dict[str, float]  # repaired minus newly wrong


class Comparison(Change, frozen=True, kw_only=True):
    """The change at the selected checkpoint, with the one at the final checkpoint inside."""

    configuration: str
    baseline: str
    final: Change
    train_seconds_difference: Interval
    timings_comparable: bool
    unpaired: list[str]

    def at(self, checkpoint: str) -> Change:
        return self.final if checkpoint == "final" else self


class CountPoint(msgspec.Struct, frozen=True):
    variant: str
    droppable: int
    configurations: int
    accuracy: Checkpoints[Interval]


class BestOrder(msgspec.Struct, frozen=True):
    variant: str
    order: tuple[int, ...]
    by: str


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    configurations: list[ConfigurationSummary]
    comparisons: list[Comparison]
    by_droppable_branches: list[CountPoint]
    best_orders: list[BestOrder]
    scope: str
    verdicts: list[verdicts.Verdict]
    timings_comparable: bool
    notes: list[str]


def summarise(study: StudyRuns) -> Summary:
    count, plan = len(study.layout.configurations), study.record.design.plan
    configurations = [_configuration(study, index) for index in range(count)]
    comparisons = [_comparison(study, index) for index in range(1, count)]
    variants = study.layout.variants if plan != "single" else []
    comparable = pairing.timings_comparable(run.record for run in study.slots if run)
    return Summary(
        configurations=configurations,
        comparisons=comparisons,
        by_droppable_branches=[point for v in variants for point in _by_count(study, v)],
        best_orders=[
            best for v in variants if plan == "subsets" and (best := _best_order(study, v))
        ],
        scope=verdicts.scope(study),
        verdicts=verdicts.judge(study),
        timings_comparable=comparable,
        notes=_notes(study, configurations, comparisons, comparable),
    )


def _train_seconds(record: Record) -> float:
    return record.train_seconds


def _accuracy(study: StudyRuns, values: list[float]) -> Interval:
    return interval(values, floor=1 / study.layout.configurations[0].spec.test_images)


def _configuration(study: StudyRuns, index: int) -> ConfigurationSummary:
    def scores(checkpoint: str) -> Scores:
        accuracy, loss = (
            study.values([index], tested(checkpoint, q)) for q in ("accuracy", "loss")
        )
        return Scores(_accuracy(study, accuracy), interval(loss))

    configuration, slots = study.layout.configurations[index], study.slots_of(index)
    collapses = zip(
        *(study.values([index], tested(c, "collapsed")) for c in CHECKPOINTS), strict=True
    )
    return ConfigurationSummary(
        label=configuration.label,
        spec=configuration.spec,
        runs=dict(Counter(map(study.state, slots))),
        reused=sum(study.record.slots[slot].reused for slot in slots),
        collapsed=sum(map(any, collapses)),
        test=Checkpoints(*map(scores, CHECKPOINTS)),
        train_seconds=interval(study.values([index], _train_seconds)),
    )


def _change(study: StudyRuns, index: int, checkpoint: str) -> Change:
    names, pairs = study.record.data.class_names, study.complete_seeds([index, 0])
    totals = np.zeros((2, len(names)))  # newly wrong and repaired, by class
    for run, baseline in pairs:
        labels = run.test_labels()
        for total, flags in zip(
            totals,
            changes(labels, run.answers(checkpoint), baseline.answers(checkpoint)),
            strict=True,
        ):
            total += np.bincount(labels[flags], minlength=len(names))
    newly_wrong, repaired = totals / max(1, len(pairs))
    return Change(
        accuracy_difference=_accuracy(
            study, study.differences([index], [0], tested(checkpoint, "accuracy"))
        ),
        loss_difference=interval(study.differences([index], [0], tested(checkpoint, "loss"))),
        newly_wrong=float(newly_wrong.sum()) if pairs else None,
        repaired=float(repaired.sum()) if pairs else None,
        per_class_change=dict(zip(names, (repaired - newly_wrong).tolist(), strict=True))
        if pairs
        else {},
    )


def _comparison(study: StudyRuns, index: int) -> Comparison:
    pairs = [(run.record, baseline.record) for run, baseline in study.complete_seeds([index, 0])]
    comparable = pairing.timings_comparable(record for pair in pairs for record in pair)
    return Comparison(
        configuration=study.layout.configurations[index].label,
        baseline=study.layout.configurations[0].label,
        **msgspec.structs.asdict(_change(study, index, "selected")),
        final=_change(study, index, "final"),
        train_seconds_difference=interval(
            study.differences([index], [0], _train_seconds) if comparable else []
        ),
        timings_comparable=comparable,
        unpaired=list(dict.fromkeys(part for pair in pairs for part in pairing.unshared(*pair))),
    )


def _by_count(study: StudyRuns, variant: Variant) -> list[CountPoint]:
    points = []
    for count in sorted({len(branches) for branches, _ in variant.cells}):
        pooled = [place for branches, place in variant.cells if len(branches) == count]
        accuracy = (
            _accuracy(study, study.values(pooled, tested(c, "accuracy"))) for c in CHECKPOINTS
        )
        points.append(CountPoint(variant.label, count, len(pooled), Checkpoints(*accuracy)))
    return points


def _best_order(study: StudyRuns, variant: Variant) -> BestOrder | None:
    """The order of adding branches whose steps did best on validation. It reads no test score."""
    places = [place for _, place in variant.cells]
    if len(set(places)) < 4 or len(study.complete_seeds(places)) < len(study.layout.seeds):
        return None
    select = study.layout.configurations[places[0]].spec.select
    select = "accuracy" if select == "last" else select
    merit = {
        frozenset(branches): fmean(
            study.values([place], lambda record: record.selected.merit(select))
        )
        for branches, place in variant.cells
    }

    def along(order: tuple[int, ...]) -> float:
        return sum(merit[frozenset(order[:count])] for count in range(1, len(order)))

    return BestOrder(
        variant.label, max(permutations(variant.cells[-1][0]), key=along), f"validation {select}"
    )


def _notes(
    study: StudyRuns,
    configurations: list[ConfigurationSummary],
    comparisons: list[Comparison],
    timings_comparable: bool,
) -> list[str]:
    notes = list(study.record.data.warnings)
    if {"stopped", "not run", "missing", "failed"} & {
        state for c in configurations for state in c.runs
    }:
        notes.append("Some runs are lacking, so this is not the whole study.")
    if len(study.layout.seeds) == 1:
        notes.append("One seed gives no interval: another seed would give other numbers.")
    if study.record.extends:
        notes.append(
            f"This study was extended after study {study.record.extends} was seen. Looking again "
            "until a verdict appears makes a false one likelier than its p-value says."
        )
    for part in dict.fromkeys(part for comparison in comparisons for part in comparison.unpaired):
        labels = [
            comparison.configuration for comparison in comparisons if part in comparison.unpaired
        ]
        notes.append(
            f"Only partly paired: the baseline does not share its {part} with "
            f"{wording.listed(labels)}."
        )
    if len(engines := sorted({run.record.backend for run in study.slots if run})) > 1:
        notes.append(
            f"This study mixes the engines {wording.listed(engines)}, so no times are compared."
        )
    elif not timings_comparable:
        notes.append("The times are not comparable: these runs differ in machine, threads or jobs.")
    troubles = Counter(
        (study.layout.configurations[slot % len(configurations)].label, run.record.message)
        for slot, run in enumerate(study.slots)
        if run and run.record.status in ("diverged", "failed")
    )
    notes += [
        f"{label}, {wording.counted(count, 'run')}: {message}"
        for (label, message), count in troubles.items()
    ]
    notes += [
        f"{c.label}: {wording.counted(c.collapsed, 'run')} collapsed to one answer."
        for c in configurations
        if c.collapsed
    ]
    remarks = (
        text for run in study.slots if run for text in (run.record.fallback, run.record.engine_note)
    )
    return notes + list(dict.fromkeys(filter(None, remarks)))
