"""The Run that `train` and `load` return."""

from typing import Any

from digitlab.analysis.model import Evaluation, Model, every_removal, removed_branches
from digitlab.analysis.prediction import Prediction, predict
from digitlab.api.sharing import Shareable
from digitlab.exports import documents
from digitlab.spec import Spec
from digitlab.store.run import StoredRun
from digitlab.training.record import Checkpoints, Epoch, Record, Score, Status


class Run(StoredRun, Shareable):
    """A stored run. Every field of its record is an attribute, such as these."""

    id: str
    spec: Spec
    status: Status
    backend: str
    history: list[Epoch]
    test: Checkpoints[Score] | None
    train_seconds: float
    weights_sha256: str | None

    @classmethod
    def of(cls, stored: StoredRun) -> "Run":
        return cls(stored.folder, stored.record)

    def __getattr__(self, name: str) -> Any:
        if name in (*Record.__struct_fields__, "network", "warnings"):
            return getattr(self.record, name)
        raise AttributeError(f"a run has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Record.__struct_fields__]

    def __repr__(self) -> str:
        outcome = f"test accuracy {self.test.selected.accuracy:.2%}" if self.test else self.status
        return f"<Run {self.id}: {self.spec.preset}, {outcome}>"

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return documents.run_document(self.record)

    def records(self, table: str = "results") -> list[dict[str, Any]]:
        """Rows for a DataFrame: one per checkpoint, or for "history" one per epoch."""
        return documents.run_records(self.record, table)

    def evaluate(
        self, remove_branches: object = (), checkpoint: str = "selected"
    ) -> Evaluation | list[Evaluation]:
        """Scores the test images again, without the named branches. "each" tries every set."""
        if str(remove_branches).lower() == "each":
            removals, model = every_removal(self.spec), Model(self, checkpoint)
            return [model.test(removed).evaluation for removed in removals]
        removed = removed_branches(remove_branches, self.spec)
        return Model(self, checkpoint).test(removed).evaluation

    def predict(self, pictures: object, checkpoint: str = "selected") -> list[Prediction]:
        """Reads files, folders or arrays, or a list of them: one Prediction for each picture."""
        return list(predict(Model(self, checkpoint), pictures))
