"""A run with its weights replaced. It predicts like any run, but is not stored."""

from collections.abc import Mapping
from typing import Any

import msgspec

from digitlab import wording
from digitlab.analysis.model import Model
from digitlab.data.split import split
from digitlab.errors import SettingError
from digitlab.measures import RECORDED
from digitlab.model.weights import rescaled, weights_sha256
from digitlab.running.starts import Start, Starts, check_same_features
from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.store.run import OTHER_WEIGHTS, StoredRun
from digitlab.training import scoring
from digitlab.training.code import Code
from digitlab.training.observers.scores import UNMEASURED, watched_indices
from digitlab.training.record import Checkpoints, Epoch, Record, Result


def with_weights(run: StoredRun, given: object) -> Result:
    start, wanted = Start.of(given, setting="weights"), run.record.data.input_scale
    model = Model.of(run).with_state_dict(start.state_dict)
    if run.is_self_contained:
        if callable(given):
            _check_same_function(start.network, run.record.spec)
        check_same_features(own := start.input_scale(wanted), wanted, "weights")
        start.check_answers_as(run.record.network, "weights")
        model = model.with_weights(rescaled(model.weights, own, wanted, run.record.spec, "weights"))
    record = msgspec.structs.replace(
        run.record,
        id=run.folder.name + OTHER_WEIGHTS,
        message=f"These weights were given in Python, for the network of run {run.folder.name}.",
    )
    return _scored(run, record, model)


def _check_same_function(network: Mapping[str, Any], spec: Spec) -> None:
    """Refuse a module whose architecture differs from this run's network."""
    if differing := [name for name, value in network.items() if value != getattr(spec, name)]:
        what = "layers" if "model" in differing else wording.listed(differing)
        problem = f"come from a module that differs from this run in its {what}"
        raise SettingError("weights", f"{problem}; give its state_dict to use them anyway")


def untrained(run: StoredRun, code: Code | None) -> Result:
    run.model_code = code
    weights = Starts(Store(run.folder.parents[1])).initial_weights(run)
    record = msgspec.structs.replace(
        run.record,
        id=f"{run.folder.name}:initial",
        message=f"These are the weights that run {run.folder.name} began with.",
        temperatures=None,
    )
    return _scored(run, record, Model.trained(record, weights, "selected", run.model_code))


def _scored(run: StoredRun, record: Record, model: Model) -> Result:
    """Replace all that training recorded by the model's own scores, at both checkpoints."""
    images, labels = run.test_part()
    score, probabilities = scoring.score(model.logits(images), labels)
    record.test = Checkpoints(score, score)
    record.history, record.selected_epoch = [_only_row(run, model)], 0
    record.layers, record.failed_measures = [], {}
    record.train_seconds = record.evaluation_seconds = 0.0
    record.weights_sha256 = record.selected_weights_sha256 = weights_sha256(model.weights)
    if record.temperatures:
        record.temperatures = Checkpoints(*[record.temperatures.selected] * 2)
    weights = Checkpoints(model.weights, model.weights)
    return Result(record, weights, Checkpoints(probabilities, probabilities))


def _only_row(run: StoredRun, model: Model) -> Epoch:
    data, columns = run.dataset, dict[str, float]()
    for part, indices in watched_indices(split(data, run.record.spec)).items():
        images, labels = data.pool.take(indices)
        score = scoring.score(model.logits(images), labels)[0] if len(labels) else UNMEASURED
        columns |= {f"{part}_{name}": score[name] for name in RECORDED}
    untrained = {"epoch": 0, "step": 0, "train_seconds": 0.0, "order_hash": "", "gates_hash": ""}
    return Epoch.of(columns, batch_loss=columns["train_loss"], **untrained)
