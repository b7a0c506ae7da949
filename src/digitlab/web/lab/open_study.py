"""A study or a run that the page has open, with a cache of whatever is slow to compute."""

import contextlib
import functools
from collections.abc import Mapping, Sequence

from digitlab.analysis.conditions import BRANCHES, Condition
from digitlab.analysis.evaluation import Evaluation, evaluate
from digitlab.analysis.model import Model
from digitlab.arrays import Floats
from digitlab.store import Store, record_in
from digitlab.store.run import StoredRun
from digitlab.studies import catalogue
from digitlab.studies.design.layout import Cell
from digitlab.studies.record import StudyRuns
from digitlab.training.record import Epoch, Score
from digitlab.views.findings import Findings, findings_of
from digitlab.web.lab.form import as_field
from digitlab.web.lab.session import FILMED, Session


class OpenStudy:
    def __init__(self, subject: StoredRun | StudyRuns, session: Session | None = None) -> None:
        self.session = session
        self.study = subject if isinstance(subject, StudyRuns) else StudyRuns.of_run(subject)
        self.id = self.study.record.id
        self.films = {FILMED: session.film} if session and session.film else {}
        self._seen: object = None  # the state of its folder when it was read
        self.is_elsewhere = False  # Another process is training it.
        self._summarized = functools.lru_cache(maxsize=1)(self._summarize)
        self.model = functools.lru_cache(maxsize=2)(self._model)
        self.tested = functools.lru_cache(maxsize=16)(self._tested)

    @classmethod
    def stored(cls, store: Store, id: str) -> "OpenStudy":
        folder = catalogue.locate(store, id)
        seen = _state_of(store, folder.name)
        opened = cls(catalogue.find(store, folder.name))
        opened._seen, opened.is_elsewhere = seen, opened.id in store.in_training()
        return opened

    @property
    def subject(self) -> StoredRun | StudyRuns:
        first = self.study[Cell(0, 0)]
        return first if first and first.record.id == self.id else self.study

    def is_outdated(self, store: Store) -> bool:
        """Whether the study has been renamed, deleted or trained since it was read."""
        if self.running:
            return False
        now = _state_of(store, self.id)
        self._seen = self._seen or now
        return now != self._seen or now is None

    @property
    def running(self) -> bool:
        return bool(self.session and self.session.running)

    @property
    def ended(self) -> int:
        return self.session.ended if self.session else len(self.study.run_records())

    @property
    def findings(self) -> tuple[StudyRuns, Findings]:
        """The findings with the snapshot that they describe, since the study may be growing."""
        return self._summarized((self.ended, self.running, len(self.study.record.tunings)))

    def histories(self) -> Mapping[Cell, Sequence[Epoch]]:
        live = self.session.histories.copy() if self.session else {}
        stored = {cell: run.record.history for cell, run in self.study.placed()}
        return stored | {cell: list(history) for cell, history in live.items()}

    def inspected(self, id: str) -> Cell | None:
        """Return this run's cell if it completed, or else the first seed's last completed one."""
        completed = {run.record.id: cell for cell, run in self.study.placed() if run.record.test}
        usual = min(completed.values(), key=lambda c: (c.seed, -c.configuration), default=None)
        return completed.get(id, usual)

    def run(self, cell: Cell) -> StoredRun:
        run = self.study[cell]
        assert run
        return run

    def label(self, cell: Cell) -> str:
        return self.study.layout.title(cell)

    def baseline(self, cell: Cell) -> Cell | None:
        """Return the cell of this one's completed baseline, unless it is its own baseline."""
        other = Cell(self.study.layout.configurations[cell.configuration].baseline, cell.seed)
        return other if other != cell and self.study.state(other) == "completed" else None

    def _summarize(self, progress: object) -> tuple[StudyRuns, Findings]:
        study = self.study.snapshot()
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
