"""The Run that `train` and `load` return."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from digitlab.analysis.evaluation import Evaluation, evaluate, every_removal, removed_branches
from digitlab.analysis.model import Model, ready_model
from digitlab.analysis.prediction import Prediction, Predictor
from digitlab.api.sharing import Shareable
from digitlab.arrays import Floats
from digitlab.data.new_images import exact_inputs, labelled_images
from digitlab.errors import SettingError
from digitlab.exports import documents
from digitlab.exports.privacy import for_others, record_for_others
from digitlab.model.weights import Parameters, with_origin
from digitlab.settings.options import DATA_SETTINGS
from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies.catalogue import as_it_stands
from digitlab.training.record import Checkpoints, Epoch, Record, Score, Status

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
    selected_epoch: int | None
    message: str | None
    sources: dict[str, str]

    @classmethod
    def of(cls, stored: StoredRun) -> "Run":
        run = cls(stored.folder, as_it_stands(stored.record, Store(stored.folder.parents[1])))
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
        return f"<Run {self.id}: {record_for_others(self.record).title}, {outcome}>"

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        return documents.run_document(for_others(self).record)

    def records(self, table: str = "results") -> list[dict[str, Any]]:
        """Return rows for a DataFrame: one per checkpoint, or the table "history" or "layers"."""
        return documents.run_records(for_others(self).record, table)

    def weights(self, checkpoint: str = "selected") -> Parameters:
        """Return each layer's (inputs, outputs) weight and bias, or your model's state_dict."""
        return with_origin(super().weights(checkpoint), self.origin)

    def logits(self, images: ArrayLike, checkpoint: str = "selected") -> Floats:
        """Return logits as (count, classes), for model inputs on the training data's scale."""
        return ready_model(self, checkpoint).logits(exact_inputs(images, self.record.data))

    def activations(self, images: ArrayLike, checkpoint: str = "selected") -> list[Floats]:
        """Return each hidden layer's output as (count, width), or each of your own modules'."""
        return ready_model(self, checkpoint).activations(exact_inputs(images, self.record.data))

    def module(self, checkpoint: str = "selected") -> "nn.Module":
        """Return a new PyTorch module that maps (batch, 1, height, width) in 0 to 1 to logits."""
        return Model.of(self, checkpoint).module()

    def evaluate(
        self,
        remove_branches: object = (),
        checkpoint: str = "selected",
        *,
        data: object = None,
        labels: str | int | Path | None = None,
        transpose: bool | None = None,
        prepare: bool | None = None,
    ) -> Evaluation | list[Evaluation]:
        """Score the test images again, without the named branches. "each" tries every set.

        `data` is new labelled data to score instead: a path, or (images, labels). Images in
        files are prepared to look like the training images, and arrays are not, unless `prepare`
        says otherwise.
        """
        is_each = str(remove_branches).lower() == "each"
        removals = (
            every_removal(self.spec) if is_each else [removed_branches(remove_branches, self.spec)]
        )
        for name, value in {"labels": labels, "transpose": transpose, "prepare": prepare}.items():
            if data is None and value is not None:
                raise SettingError(name, "is for new data; name that with data too")
        model, new = Model.of(self, checkpoint), None
        if data is not None:
            where = None if labels is None else DATA_SETTINGS["labels"].parse(labels)
            new = labelled_images(data, self.record.data, where, transpose, prepare)
        evaluations = [evaluate(model, removed, new).evaluation for removed in removals]
        for text in evaluations[0].warnings:
            warnings.warn(text, stacklevel=2)
        return evaluations if is_each else evaluations[0]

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
        return list(Predictor(ready_model(self, checkpoint), prepare, transpose).predict(pictures))
