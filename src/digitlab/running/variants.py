"""A run with other weights in place of its own. It answers as a run does, and is not stored."""

import msgspec

from digitlab.analysis.model import Model
from digitlab.analysis.parameters import as_parameters, fitted_to
from digitlab.model.weights import Parameters, weights_sha256
from digitlab.running.starts import Starts
from digitlab.store import Store
from digitlab.store.run import OTHER_WEIGHTS, StoredRun
from digitlab.training import scoring
from digitlab.training.code import Code
from digitlab.training.record import Checkpoints, Record, Result


def with_weights(run: StoredRun, given: object) -> Result:
    model = Model.of(run)
    parameters = fitted_to(model.parameters, as_parameters(given))
    record = msgspec.structs.replace(
        run.record,
        id=run.folder.name + OTHER_WEIGHTS,
        message=f"These weights were given in Python. The history is run {run.folder.name}’s.",
    )
    return _tested(run, record, model.with_parameters(parameters))


def untrained(run: StoredRun, code: Code | None) -> Result:
    run.model_code = code
    weights: Parameters = Starts(Store(run.folder.parents[1])).initial_weights(run)
    record = msgspec.structs.replace(
        run.record,
        id=f"{run.folder.name}:initial",
        message=f"These are the weights that run {run.folder.name} began with, beside its history.",
        temperatures=None,
    )
    return _tested(run, record, Model.trained(record, weights, "selected", run.model_code))


def _tested(run: StoredRun, record: Record, model: Model) -> Result:
    """Complete the record with the model's scores, which are those of both its checkpoints."""
    images, labels = run.test_part()
    score, probabilities = scoring.score(model.logits(images), labels)
    record.test = Checkpoints(score, score)
    record.weights_sha256 = record.selected_weights_sha256 = weights_sha256(model.parameters)
    if record.temperatures:
        record.temperatures = Checkpoints(*[record.temperatures.selected] * 2)
    weights = Checkpoints(model.parameters, model.parameters)
    return Result(record, weights, Checkpoints(probabilities, probabilities))
