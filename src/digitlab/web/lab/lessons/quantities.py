"""The quantities that a lesson can quote from one configuration's runs."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import msgspec

from digitlab.analysis.conditions import one_condition
from digitlab.analysis.evaluation import evaluate
from digitlab.analysis.model import Model
from digitlab.measures import MEASURES, RECORDED, Measure
from digitlab.store.run import StoredRun


class Quantity(NamedTuple):
    title: str
    of_run: Callable[[StoredRun], float]
    form: str = "{:.1f}%"
    of_seeds: Callable[[Sequence[float]], float] = fmean


class Test(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Any measure on the test images, under any condition. A lesson may name its own."""

    measure: str = "accuracy"
    under: str = ""
    of_class: str | int | None = msgspec.field(default=None, name="class")
    title: str = ""

    @property
    def quantity(self) -> Quantity:
        measure, condition = MEASURES[self.measure.replace("-", "_")], one_condition(self.under)

        def of_run(run: StoredRun) -> float:
            assert run.record.test
            if measure.by_image and not condition.has_effect and self.of_class is None:
                return measure.scale * run.record.test.final[measure.name]
            found = evaluate(Model.of(run, "final"), condition, measures=[measure]).evaluation
            if self.of_class is None:
                return measure.scale * found[measure.name]
            return 100 * (found.per_class_accuracy[str(self.of_class)] or 0)

        whose = "" if self.of_class is None else f" on {self.of_class}"
        title = (
            f"Test {measure.title}{whose}{self.under and f', with {condition}'.replace('=', ' ')}"
        )
        return Quantity(self.title or title, of_run, _form(measure))


def _form(measure: Measure) -> str:
    return "{:.1f}%" if measure.is_share else "{:.2f}"


def _at_the_end(title: str, part: str, measure: Measure) -> Quantity:
    column = f"{part}_{measure.name}"
    return Quantity(
        title, lambda run: measure.scale * run.record.history[-1][column], _form(measure)
    )


def _dead(run: StoredRun) -> float:
    network = run.record.network
    dead = sum(each.dead_units for each in run.record.layers[-network.depth :])
    return 100 * dead / max(1, sum(network.widths))


GRADIENTS = "gradient_size"  # the one curve that is no measure's
CURVES = {f"{part}_{name}": RECORDED[name] for name in RECORDED for part in ("train", "validation")}
TESTS = {name: Test(name) for name in MEASURES} | {
    "without_branches": Test(under="remove-branches=all", title="Test accuracy, branches removed")
}
_accuracy = Test().quantity.of_run
OTHERS = {
    **{f"train_{n}": _at_the_end(f"Training {m.title}", "train", m) for n, m in RECORDED.items()},
    **{
        f"validation_{name}": _at_the_end(f"Validation {each.title} at the end", "validation", each)
        for name, each in RECORDED.items()
    },
    "lowest": Quantity("The worst seed’s test accuracy", _accuracy, of_seeds=min),
    "highest": Quantity("The best seed’s test accuracy", _accuracy, of_seeds=max),
    "peak": Quantity(
        "Validation accuracy at its best",
        lambda run: 100 * max(epoch.validation_accuracy for epoch in run.record.history),
    ),
    "dead": Quantity("Dead or saturated units", _dead, "{:.0f}%"),
    "seconds": Quantity("Training time", lambda run: run.record.train_seconds, "{:.2f} s"),
    "parameters": Quantity("Parameters", lambda run: run.record.network.parameters, "{:,.0f}"),
    "steps": Quantity("Steps", lambda run: run.record.spec.total_steps, "{:,.0f}"),
    "images": Quantity("Training images", lambda run: run.record.spec.images_per_epoch, "{:,.0f}"),
}
