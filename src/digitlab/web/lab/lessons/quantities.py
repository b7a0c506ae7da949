"""What a lesson can say of one configuration's runs."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from digitlab.analysis.model import Model
from digitlab.store.run import StoredRun
from digitlab.training.record import Score


class Quantity(NamedTuple):
    title: str
    of_run: Callable[[StoredRun], float]
    form: str = "{:.1f}%"
    of_seeds: Callable[[Sequence[float]], float] = fmean


def _test(run: StoredRun) -> Score:
    assert run.record.test
    return run.record.test.final


def _accuracy(run: StoredRun) -> float:
    return 100 * _test(run).accuracy


def _without_branches(run: StoredRun) -> float:
    return 100 * Model(run, "final").test(run.record.spec.branches).evaluation.accuracy


def _dead(run: StoredRun) -> float:
    network = run.record.network
    dead = sum(each.dead_units for each in run.record.layers[-network.depth :])
    return 100 * dead / max(1, sum(network.widths))


QUANTITIES = {
    "accuracy": Quantity("Test accuracy", _accuracy),
    "lowest": Quantity("The worst seed’s test accuracy", _accuracy, of_seeds=min),
    "highest": Quantity("The best seed’s test accuracy", _accuracy, of_seeds=max),
    "loss": Quantity("Test loss", lambda run: _test(run).loss, "{:.2f}"),
    "train_accuracy": Quantity(
        "Training accuracy", lambda run: 100 * run.record.history[-1].train_accuracy
    ),
    "validation_accuracy": Quantity(
        "Validation accuracy at the end",
        lambda run: 100 * run.record.history[-1].validation_accuracy,
    ),
    "peak": Quantity(
        "Validation accuracy at its best",
        lambda run: 100 * max(epoch.validation_accuracy for epoch in run.record.history),
    ),
    "without_branches": Quantity("Test accuracy, branches removed", _without_branches),
    "dead": Quantity("Dead or saturated units", _dead, "{:.0f}%"),
    "seconds": Quantity("Training time", lambda run: run.record.train_seconds, "{:.2f} s"),
}
