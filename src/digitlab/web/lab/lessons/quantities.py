"""The quantities that a lesson can quote from one configuration's runs."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import msgspec

from digitlab.analysis.conditions import BRANCHES, Condition, one_condition
from digitlab.measures import MEASURES, RECORDED, Measure
from digitlab.running.user_objects import UserObjects
from digitlab.studies.asking import values_by_seed
from digitlab.studies.criterion import Question
from digitlab.studies.record import StudyRuns
from digitlab.training.record import Record


class Quantity(NamedTuple):
    title: str
    by_seed: Callable[[StudyRuns, UserObjects, int], list[float]]  # for a configuration
    form: str = "{:.1f}%"
    of_seeds: Callable[[Sequence[float]], float] = fmean
    scale: int = 1  # from the value over the seeds to the one that people read


class Test(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Any measure on the test images, under any condition. A lesson may name its own."""

    measure: str = "accuracy"
    under: str | None = None  # by default, the condition in the lesson's settings
    of_class: str | int | None = msgspec.field(default=None, name="class")
    title: str = ""

    def question(self, checkpoint: str) -> Question:
        """Return the question with which a study's verdicts would judge this."""
        condition = one_condition(self.under or "")
        return Question(
            measure="final-" * (checkpoint == "final") + self.measure.replace("_", "-"),
            under=str(condition) if condition.has_effect else "",
        )

    def quantity(self, checkpoint: str) -> Quantity:
        measure, question = MEASURES[self.measure.replace("-", "_")], self.question(checkpoint)

        def by_seed(study: StudyRuns, objects: UserObjects, configuration: int) -> list[float]:
            means = []
            for run, values in values_by_seed(study, objects, question, configuration):
                if values is None:
                    return []
                if self.of_class is not None:
                    label = run.record.data.class_names.index(str(self.of_class))
                    values = values[run.test_labels() == label]
                means.append(float(values.mean()) if len(values) else math.nan)
            return means

        whose = "" if self.of_class is None else f" on {self.of_class}"
        under = question.under and f", with {question.under}".replace("=", " ")
        return Quantity(
            self.title or f"Test {measure.title}{whose}{under}",
            by_seed,
            _form(measure),
            fmean,
            measure.scale,
        )


def usual_tests(under: str) -> dict[str, Test]:
    """Return the tests that every lesson has, under the condition in its settings."""
    removed = Condition.of({**dict(one_condition(under).values), BRANCHES: "all"})
    return {name: Test(name, under) for name in MEASURES} | {
        "lowest": Test(under=under, title="The worst seed’s test accuracy"),
        "highest": Test(under=under, title="The best seed’s test accuracy"),
        "without_branches": Test(under=str(removed), title="Test accuracy, branches removed"),
    }


def _form(measure: Measure) -> str:
    return "{:.1f}%" if measure.is_share else "{:.2f}"


def _recorded(title: str, value: Callable[[Record], float], form: str = "{:.1f}%") -> Quantity:
    return Quantity(title, lambda study, _, at: study.values([at], value), form)


def _at_the_end(title: str, part: str, measure: Measure) -> Quantity:
    column = f"{part}_{measure.name}"
    return _recorded(title, lambda run: measure.scale * run.history[-1][column], _form(measure))


def _dead(run: Record) -> float:
    dead = sum(each.dead_units for each in run.layers[-run.network.depth :])
    return 100 * dead / max(1, sum(run.network.hidden_units))


GRADIENTS = "gradient_size"  # the only curve that does not show a measure
CURVES = {f"{part}_{name}": RECORDED[name] for name in RECORDED for part in ("train", "validation")}
EXTREMES = {"lowest": min, "highest": max}  # The other quantities are means over the seeds.
FROM_RECORDS = {
    **{f"train_{n}": _at_the_end(f"Training {m.title}", "train", m) for n, m in RECORDED.items()},
    **{
        f"validation_{name}": _at_the_end(f"Validation {each.title} at the end", "validation", each)
        for name, each in RECORDED.items()
    },
    "peak": _recorded(
        "Validation accuracy at its best",
        lambda run: 100 * max(epoch.validation_accuracy for epoch in run.history),
    ),
    "dead": _recorded("Dead or saturated units", _dead, "{:.0f}%"),
    "seconds": _recorded("Training time", lambda run: run.train_seconds, "{:.2f} s"),
    "parameters": _recorded("Parameters", lambda run: run.network.parameters, "{:,.0f}"),
    "steps": _recorded("Steps", lambda run: run.spec.total_steps, "{:,.0f}"),
    "images": _recorded("Training images", lambda run: run.spec.images_per_epoch, "{:,.0f}"),
}
