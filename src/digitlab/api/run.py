"""The Run that `train` and `load` return."""

import functools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from numpy.typing import ArrayLike

from digitlab.analysis.conditions import BRANCHES, Condition, conditions_in, every_removal
from digitlab.analysis.evaluation import evaluate
from digitlab.analysis.importance import Importance, importances
from digitlab.analysis.model import Model, ready_model
from digitlab.analysis.prediction import Prediction, Predictor
from digitlab.api.settings import Code, Under
from digitlab.api.sharing import Shareable
from digitlab.api.sheets import Evaluations
from digitlab.arrays import Floats
from digitlab.data.new_images import exact_inputs, labelled_images
from digitlab.errors import SettingError
from digitlab.exports import documents
from digitlab.exports.privacy import for_others, run_for_others
from digitlab.running import variants
from digitlab.running.user_objects import UserObjects
from digitlab.settings.options import ANY_CHECKPOINT, DATA_SETTINGS, REMOVE_BRANCHES
from digitlab.settings.resolving import branch_numbers
from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies.catalogue import live_run
from digitlab.studies.record import StudyRuns
from digitlab.training.record import Checkpoints, Epoch, Record, Result, Score, Status
from digitlab.views import sheets

if TYPE_CHECKING:
    from torch import nn


class Run(StoredRun, Shareable):
    """A stored run. Every field of its record is an attribute, such as these."""

    id: str
    name: str | None
    spec: Spec
    status: Status
    backend: str
    history: list[Epoch]
    test: Checkpoints[Score] | None
    train_seconds: float
    weights_sha256: str | None
    selected_epoch: float | None
    message: str | None
    sources: dict[str, str]

    @classmethod
    def of(cls, stored: StoredRun) -> "Run":
        run = cls(stored.folder, live_run(stored.record, Store(stored.folder.parents[1])))
        run.model_code = stored.model_code
        return run

    def __getattr__(self, name: str) -> Any:
        if name in (*Record.__struct_fields__, "network", "warnings"):
            return getattr(self.record, name)
        raise AttributeError(f"a run has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Record.__struct_fields__]

    def __repr__(self) -> str:
        outcome = f"test accuracy {self.test.selected.accuracy:.2%}" if self.test else self.status
        return f"<Run {self.id}: {run_for_others(self.record).title}, {outcome}>"

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        return documents.run_document(run_for_others(self.record))

    def records(self, table: str = "results") -> list[dict[str, Any]]:
        """Return rows for a DataFrame: one per checkpoint, or the table "history" or "layers"."""
        return documents.records_of(for_others(StudyRuns.of_run(self)), table)

    def with_weights(self, weights: object) -> "Run":
        """Return this network with other weights, in the form of `weights()` or as a module.

        It scores, predicts, explains and exports as a run does, and is not stored.
        """
        return self._as_run(variants.with_weights(self, weights))

    def _as_run(self, unstored: Result) -> "Run":
        run = Run(self.folder, unstored.record, unstored)
        run.model_code = self.model_code
        return run

    @functools.cached_property
    def _untrained(self) -> "Run":
        return self._as_run(variants.untrained(StoredRun.read(self.folder), self.model_code))

    def at_checkpoint(self, checkpoint: str | None) -> tuple["Run", str]:
        name = ANY_CHECKPOINT.parse(checkpoint or "selected")
        return (self._untrained, "selected") if name == "initial" else (self, name)

    def weights(self, checkpoint: str = "selected") -> Any:
        """Return each layer's (inputs, outputs) weight and bias, or your model's state_dict."""
        run, own = self.at_checkpoint(checkpoint)
        weights = Model.trained(run.record, run.named_weights(own)).users_weights()
        weights.origin = run.origin
        return weights

    def probabilities(self, checkpoint: str = "selected") -> Floats:
        """Return the probabilities of its test images, as (images, classes)."""
        return StoredRun.probabilities(*self.at_checkpoint(checkpoint))

    def logits(self, images: ArrayLike, checkpoint: str = "selected") -> Floats:
        """Return logits as (count, classes), for model inputs on the training data's scale."""
        return ready_model(*self.at_checkpoint(checkpoint)).logits(
            exact_inputs(images, self.record.data)
        )

    def activations(self, images: ArrayLike, checkpoint: str = "selected") -> list[Floats]:
        """Return each hidden layer's output as (count, width), or each of your own modules'."""
        model = ready_model(*self.at_checkpoint(checkpoint))
        return model.activations(exact_inputs(images, self.record.data))

    def importances(self, checkpoint: str = "selected") -> list[Importance]:
        """Rank a table's columns by the fall in validation accuracy when each is shuffled."""
        return importances(ready_model(*self.at_checkpoint(checkpoint)))

    def module(self, checkpoint: str = "selected") -> "nn.Module":
        """Return a new PyTorch module that maps (batch, channels, height, width) to logits.

        It takes pixels from 0 to 1, and other numbers as the training data had them. A table's row
        has a value for each used column: NaN for a gap, and for a word its place in the record.
        """
        module = Model.of(*self.at_checkpoint(checkpoint)).module()
        if self.record.data.scaling:
            from digitlab.engines.pytorch.modules import take_values

            take_values(module, self.record.data)
        return module

    def evaluate(
        self,
        remove_branches: object = (),
        checkpoint: str = "selected",
        *,
        under: Under | None = None,
        measure: Code | Sequence[Code] | None = None,
        data: object = None,
        labels: str | int | Path | None = None,
        transpose: bool | None = None,
        prepare: bool | None = None,
    ) -> Any:
        """Score the test images again, and return an Evaluation.

        `under` is a condition, such as "turn=30". Several, as in "noise=0,0.1,0.2" or with
        `remove_branches="each"`, give a list of Evaluations, which has a table and a curve.
        `measure` adds any other measures, or your own `measure(model, images, labels)`.

        `data` is new labelled data to score instead: a path, or (images, labels). Images in
        files are prepared to look like the training images, and arrays are not, unless `prepare`
        says otherwise.
        """
        conditions = _conditions(under, remove_branches, self.spec)
        for name, value in {"labels": labels, "transpose": transpose, "prepare": prepare}.items():
            if data is None and value is not None:
                raise SettingError(name, "is for new data; name that with data too")
        asked = UserObjects(Store()).measures(measure)
        model, new = Model.of(*self.at_checkpoint(checkpoint)), None
        if data is not None:
            where = None if labels is None else DATA_SETTINGS["labels"].parse(labels)
            new = labelled_images(data, self.record.data, where, transpose, prepare)
        checkpoint = ANY_CHECKPOINT.parse(checkpoint)
        found = [
            msgspec.structs.replace(
                evaluate(model, each, new, asked).evaluation, run=self.id, checkpoint=checkpoint
            )
            for each in conditions
        ]
        for text in found[0].warnings:
            warnings.warn(text, stacklevel=2)
        if len(found) == 1 and not isinstance(under, list | tuple):
            return found[0]
        return Evaluations(found, lambda: sheets.of_evaluations({"": found}, asked))

    def predict(
        self,
        pictures: object,
        checkpoint: str = "selected",
        *,
        prepare: bool | None = None,
        transpose: bool | None = None,
    ) -> list[Prediction]:
        """Read files, folders or arrays, or a list of them: one Prediction for each image.

        A picture may hold one digit, a row of them or several rows. Pictures are prepared. A
        table's rows, and arrays of the model's own size, are the model's input and are not.
        `prepare` overrides that either way.
        """
        model = ready_model(*self.at_checkpoint(checkpoint))
        return list(Predictor(model, prepare, transpose).predict(pictures))


def _conditions(under: Under | None, remove_branches: object, spec: Spec) -> list[Condition]:
    """Return the conditions, each combined with the removals that `remove_branches` names."""
    conditions = conditions_in(under, spec)
    if not conditions:
        raise SettingError("under", "is empty; name a condition, such as noise=0.2")
    if str(remove_branches).lower() == "each":
        removals = every_removal(spec)
    elif named := REMOVE_BRANCHES.parse(remove_branches):
        removals = [branch_numbers(REMOVE_BRANCHES.name, named, spec)]
    else:
        return conditions
    if any(BRANCHES in dict(each.values) for each in conditions):
        raise SettingError(REMOVE_BRANCHES.name, "is given as a condition too; leave one out")
    return [Condition.of({**dict(c.values), BRANCHES: r}) for c in conditions for r in removals]
