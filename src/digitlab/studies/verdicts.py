"""Better, worse, or not resolved: one declared measure, with all verdicts corrected together."""

import math
from collections import Counter
from typing import Literal, NamedTuple

import msgspec

from digitlab import wording
from digitlab.studies import statistics
from digitlab.studies.record import StudyRuns, tested
from digitlab.studies.statistics import Interval
from digitlab.training.record import Record

Outcome = Literal["better", "worse", "not resolved", "withheld"]
END_OF_BUDGET = 0.9  # a selected epoch past this share of the epochs is at the end


class Contrast(NamedTuple):
    subject: str
    changed: list[int]
    baseline: list[int]


class Verdict(msgspec.Struct, kw_only=True):
    subject: str
    outcome: Outcome
    difference: Interval
    p_value: float | None = None
    adjusted_p_value: float | None = None
    detectable: float | None = None
    seeds_needed: int | None = None
    levelled_off: bool = True
    text: str = ""


def declared(measure: str) -> tuple[str, str]:
    """The checkpoint and the quantity that a measure's name stands for."""
    return ("final" if measure.startswith("final") else "selected"), measure.removeprefix("final-")


def contrasts(study: StudyRuns) -> list[Contrast]:
    layout = study.layout
    if study.record.design.plan != "subsets":
        baseline, *others = (configuration.label for configuration in layout.configurations)
        return [
            Contrast(f"{label} against {baseline}", [i], [0]) for i, label in enumerate(others, 1)
        ]
    found, first = [], layout.variants[0]
    for variant in layout.variants:
        where = f" at {variant.label}" if variant.label else ""
        for branch in variant.cells[-1][0]:
            dropped = [place for branches, place in variant.cells if branch in branches]
            kept = [place for branches, place in variant.cells if branch not in branches]
            found.append(Contrast(f"Dropping branch {branch}{where}", dropped, kept))
    for variant in layout.variants[1:]:
        changed, baseline_places = ([place for _, place in v.cells] for v in (variant, first))
        found.append(Contrast(f"{variant.label} against {first.label}", changed, baseline_places))
    return [contrast for contrast in found if set(contrast.changed) != set(contrast.baseline)]


def judge(study: StudyRuns) -> list[Verdict]:
    checkpoint, quantity = declared(study.record.design.measure)
    floor = 1 / study.layout.configurations[0].spec.test_images if quantity == "accuracy" else 0.0
    questions, seeds = contrasts(study), len(study.layout.seeds)
    samples = [
        study.differences(c.changed, c.baseline, tested(checkpoint, quantity)) for c in questions
    ]
    p_values = [
        statistics.p_value(sample, floor) if len(sample) == seeds else None for sample in samples
    ]

    verdicts = []
    for contrast, sample, p, adjusted in zip(
        questions, samples, p_values, statistics.holm(p_values), strict=True
    ):
        complete = len(sample) == seeds
        verdict = Verdict(
            subject=contrast.subject,
            outcome="not resolved" if complete else "withheld",
            difference=statistics.interval(sample if complete else [], floor),
            p_value=p,
            adjusted_p_value=adjusted,
            levelled_off=not complete or _levelled_off(study, contrast),
        )
        mean = verdict.difference.mean or 0.0
        if adjusted is not None and adjusted < statistics.ALPHA:
            verdict.outcome = "better" if (mean > 0) == (quantity == "accuracy") else "worse"
        elif complete and seeds > 1:
            deviation = statistics.spread(sample, floor)
            verdict.detectable = statistics.detectable(deviation, seeds, len(questions))
            verdict.seeds_needed = statistics.seeds_needed(mean, deviation, seeds, len(questions))
        verdict.text = (
            _explain(verdict, quantity) if complete else _explain_withheld(study, contrast)
        )
        verdicts.append(verdict)
    return verdicts


def scope(study: StudyRuns) -> str:
    """What the verdicts hold for."""
    checkpoint, quantity = declared(study.record.design.measure)
    specs, seeds = [c.spec for c in study.layout.configurations], study.layout.seeds

    def each(name: str) -> str:
        return " or ".join(
            f"{value:,}" for value in sorted({getattr(spec, name) for spec in specs})
        )

    epochs = "1 epoch" if each("epochs") == "1" else f"{each('epochs')} epochs"
    which = f"seeds {seeds[0]} to {seeds[-1]}" if len(seeds) > 1 else f"seed {seeds[0]} alone"
    return (
        f"Verdicts judge test {quantity} at the {checkpoint} checkpoint on "
        f"{each('test_images')} test "
        "images, after "
        f"{epochs} on {each('train_images')} training images, with {which}."
    )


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


def _explain(verdict: Verdict, quantity: str) -> str:
    def amount(value: float, sign: str = "") -> str:
        return (
            f"{100 * value:{sign}.2f} points"
            if quantity == "accuracy"
            else f"{value:{sign}.4f} nats"
        )

    mean, seeds = verdict.difference.mean or 0.0, verdict.difference.seeds
    if verdict.outcome != "not resolved":
        text = f"{verdict.outcome.capitalize()} by {amount(abs(mean))} ({_p(verdict)})."
    elif verdict.detectable is None:
        text = (
            f"Not resolved: {amount(mean, '+')}, but one seed gives no interval. Use three or more."
        )
    elif verdict.p_value is None:
        text = (
            f"Not resolved by these seeds: each gave exactly {amount(mean, '+')}, "
            "so there is no spread to judge by."
        )
    else:
        needed = (
            f"about {verdict.seeds_needed:,}"
            if verdict.seeds_needed
            else f"over {statistics.MOST_SEEDS:,}"
        )
        text = (
            f"Not resolved by these seeds: {amount(mean, '+')} ({_p(verdict)}). "
            f"{seeds} seeds could "
            f"detect {amount(verdict.detectable)} or more; "
            f"this difference would need {needed} seeds."
        )
    return text if verdict.levelled_off else f"{text} Training had not levelled off."


def _p(verdict: Verdict) -> str:
    p = verdict.adjusted_p_value or 0.0
    return "adjusted p < 0.001" if p < 0.001 else f"adjusted p = {p:.3f}"


def _explain_withheld(study: StudyRuns, contrast: Contrast) -> str:
    states = Counter(
        study.state(s) for c in {*contrast.changed, *contrast.baseline} for s in study.slots_of(c)
    )
    lost = wording.listed(
        f"{count} {state}" for state, count in states.items() if state != "completed"
    )
    survivors = " The others alone would mislead." if states["completed"] else ""
    return f"No verdict: of {states.total()} runs, {lost}.{survivors}"
