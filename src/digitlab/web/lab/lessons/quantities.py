"""The quantities that a lesson can quote from one configuration's runs."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from digitlab.analysis.conditions import BRANCHES, Condition
from digitlab.analysis.evaluation import evaluate
from digitlab.analysis.model import Model
from digitlab.measures import RECORDED, Measure
from digitlab.store.run import StoredRun
from digitlab.studies.criterion import Criterion


class Quantity(NamedTuple):
    title: str
    of_run: Callable[[StoredRun], float]
    form: str = "{:.1f}%"
    of_seeds: Callable[[Sequence[float]], float] = fmean


def _quantities_of(measure: Measure) -> dict[str, Quantity]:
    """Return a measure's value at the end of training, on each part of the images."""
    name, scale = measure.name, measure.scale
    form = "{:.1f}%" if measure.is_share else "{:.2f}"

    def last(part: str) -> Callable[[StoredRun], float]:
        return lambda run: scale * run.record.history[-1][f"{part}_{name}"]

    on_test = Criterion("final", measure).on_test
    return {
        name: Quantity(f"Test {measure.title}", lambda run: scale * on_test(run.record), form),
        f"train_{name}": Quantity(f"Training {measure.title}", last("train"), form),
        f"validation_{name}": Quantity(
            f"Validation {measure.title} at the end", last("validation"), form
        ),
    }


def _without_branches(run: StoredRun) -> float:
    return (
        100 * evaluate(Model.of(run, "final"), Condition.of({BRANCHES: "all"})).evaluation.accuracy
    )


def _dead(run: StoredRun) -> float:
    network = run.record.network
    dead = sum(each.dead_units for each in run.record.layers[-network.depth :])
    return 100 * dead / max(1, sum(network.widths))


MEASURED = {name: each for m in RECORDED.values() for name, each in _quantities_of(m).items()}
CURVES = {f"{part}_{name}": RECORDED[name] for name in RECORDED for part in ("train", "validation")}
_accuracy = MEASURED["accuracy"].of_run
QUANTITIES = MEASURED | {
    "lowest": Quantity("The worst seed’s test accuracy", _accuracy, of_seeds=min),
    "highest": Quantity("The best seed’s test accuracy", _accuracy, of_seeds=max),
    "peak": Quantity(
        "Validation accuracy at its best",
        lambda run: 100 * max(epoch.validation_accuracy for epoch in run.record.history),
    ),
    "without_branches": Quantity("Test accuracy, branches removed", _without_branches),
    "dead": Quantity("Dead or saturated units", _dead, "{:.0f}%"),
    "seconds": Quantity("Training time", lambda run: run.record.train_seconds, "{:.2f} s"),
}
