"""A study or a run that the page has open, with a cache of whatever is slow to compute."""

import contextlib
import functools
from collections.abc import Hashable, Mapping, Sequence

from digitlab.analysis.conditions import BRANCHES, Condition
from digitlab.analysis.evaluation import Evaluation, evaluate
from digitlab.analysis.model import Model
from digitlab.arrays import Floats
from digitlab.running.user_objects import UserObjects
from digitlab.store import Store, record_in
from digitlab.store.run import StoredRun
from digitlab.studies import catalogue
from digitlab.studies.asking import asked_again
from digitlab.studies.design.layout import Cell
from digitlab.studies.network_text import describe
from digitlab.studies.record import StudyRuns
from digitlab.training.record import Epoch, Score
from digitlab.views.findings import Findings, findings_of
from digitlab.web.lab.form import as_field
from digitlab.web.lab.session import FILMED, Session


class OpenStudy:
    def __init__(self, store: Store, study: StudyRuns, session: Session | None = None) -> None:
        self.store, self.study, self.session = store, study, session
        self.id = self.study.record.id
        self.films = {FILMED: session.film} if session and session.film else {}
        self._seen: object = None  # the state of its folder when it was read
        self.is_elsewhere = False  # Another process is training it.
        self._summarized = functools.lru_cache(maxsize=2)(self._summarize)
        self.under_conditions: dict[Hashable, dict[float, float]] = {}  # each slider's accuracies
        self.model = functools.lru_cache(maxsize=2)(self._model)
        self.tested = functools.lru_cache(maxsize=16)(self._tested)

    @classmethod
    def stored(cls, store: Store, id: str) -> "OpenStudy":
        folder = catalogue.locate(store, id)
        seen = _state_of(store, folder.name)
        opened = cls(store, catalogue.find(store, folder.name))
        opened._seen, opened.is_elsewhere = seen, opened.id in store.in_training()
        return opened

    def rename(self, name: str) -> None:
        """Rename it without reading it again, which would discard its film."""
        is_current = not self.is_outdated()
        catalogue.rename(self.store, self.id, name)
        stored_name = catalogue.name_of(self.store, self.id)
        self.study.stored_record.name = self.study.record.name = stored_name
        self._summarized.cache_clear()
        if is_current and not self.running:
            self._seen = _state_of(self.store, self.id)

    def is_outdated(self) -> bool:
        """Whether the study has been renamed, deleted or trained since it was read."""
        if self.running:
            return False
        now = _state_of(self.store, self.id)
        self._seen = self._seen or now
        return now != self._seen or now is None

    @property
    def running(self) -> bool:
        return bool(self.session and self.session.running)

    @property
    def ended(self) -> int:
        return self.session.ended if self.session else len(self.study.run_records())

    def findings(self, checkpoint: str) -> tuple[StudyRuns, Findings]:
        """Return the findings with the snapshot that they describe, since the study may grow."""
        progress = self.ended, self.running, len(self.study.record.tunings)
        return self._summarized(checkpoint, progress)

    def histories(self) -> Mapping[Cell, Sequence[Epoch]]:
        live = self.session.histories.copy() if self.session else {}
        stored = {cell: run.record.history for cell, run in self.study.placed()}
        return stored | {cell: list(history) for cell, history in live.items()}

    def inspected(self, id: str) -> Cell | None:
        """Return this run's cell if it completed, or else the first seed's best on validation."""
        completed = {run.record.id: cell for cell, run in self.study.placed() if run.record.test}

        def rank(cell: Cell) -> tuple[float, ...]:
            accuracy = self.run(cell).record.selected.validation_accuracy
            return cell.seed, -accuracy, -cell.configuration

        return completed.get(id) or min(completed.values(), key=rank, default=None)

    def run(self, cell: Cell) -> StoredRun:
        run = self.study[cell]
        assert run
        return run

    def label(self, cell: Cell) -> str:
        layout, record = self.study.layout, self.study.record
        if layout.configurations[1:] or layout.configurations[0].name:
            return layout.title(cell)
        title = record.name or describe(layout.spec(cell), record.data).name
        return f"{title}, seed {layout.seeds[cell.seed]}" if record.size > 1 else title

    def baseline(self, cell: Cell) -> Cell | None:
        """Return the cell of this one's completed baseline, unless it is its own baseline."""
        other = Cell(self.study.layout.configurations[cell.configuration].baseline, cell.seed)
        return other if other != cell and self.study.state(other) == "completed" else None

    def _summarize(self, checkpoint: str, progress: object) -> tuple[StudyRuns, Findings]:
        study = self.study.snapshot()
        if study.record.size > 1 and checkpoint != study.criterion.checkpoint and not self.running:
            study = asked_again(study, UserObjects(self.store), {"checkpoint": checkpoint})
        return study, findings_of(study, as_field)

    def _model(self, cell: Cell, checkpoint: str) -> Model:
        return Model.of(self.run(cell), checkpoint)

    def _tested(
        self, cell: Cell, checkpoint: str, removed: tuple[int, ...]
    ) -> tuple[Score | Evaluation, Floats]:
        """Return the stored score and probabilities, or compute them with branches removed."""
        if removed:
            return evaluate(self.model(cell, checkpoint), Condition.of({BRANCHES: removed}))
        run = self.run(cell)
        assert run.record.test
        return run.record.test[checkpoint], run.probabilities(checkpoint)


def _state_of(store: Store, id: str) -> object:
    """Return a value that changes when the stored work does, even if only by gaining runs."""
    for kind in ("studies", "runs"):
        with contextlib.suppress(OSError):
            record = record_in(store.root / kind / id).stat()
            runs = id in store.in_training() and {*store.root.glob("runs/*/test.npz")}
            return record.st_ino, record.st_mtime_ns, runs
    return None
