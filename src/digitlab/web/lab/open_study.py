"""A study or a run that the page has open, with whatever is slow to compute kept at hand."""

import functools
from collections.abc import Mapping, Sequence

from digitlab.analysis.model import Evaluation, Model
from digitlab.arrays import Floats
from digitlab.settings.description import changes_from_preset
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies import catalogue
from digitlab.studies.design import Design
from digitlab.studies.layout import Cell, Configuration, Layout
from digitlab.studies.record import Slot, StudyRecord, StudyRuns
from digitlab.training.record import Epoch, Score
from digitlab.views.findings import Findings, findings_of
from digitlab.web.lab.session import Session


class OpenStudy:
    def __init__(self, subject: StoredRun | StudyRuns, session: Session | None = None) -> None:
        self.subject, self.session = subject, session
        self.study = subject if isinstance(subject, StudyRuns) else _as_study(subject)
        self.id = self.study.record.id
        self.is_elsewhere = False  # Another process is training it.
        self._summarised = functools.lru_cache(maxsize=1)(self._summarise)
        self.model = functools.lru_cache(maxsize=2)(self._model)
        self.tested = functools.lru_cache(maxsize=16)(self._tested)

    @classmethod
    def stored(cls, store: Store, id: str) -> "OpenStudy":
        training = store.studies_in_training()
        opened = cls(catalogue.find(store, id))
        opened.is_elsewhere = opened.id in training
        return opened

    def is_outdated(self, store: Store) -> bool:
        """Whether another process has deleted it, or has finished training it."""
        kind = "studies" if isinstance(self.subject, StudyRuns) else "runs"
        has_ended = self.is_elsewhere and self.id not in store.studies_in_training()
        return has_ended or not (store.root / kind / self.id).exists()

    @property
    def running(self) -> bool:
        return bool(self.session and self.session.running)

    @property
    def ended(self) -> int:
        return len(self.session.run_ids) if self.session else len(self.study.run_records())

    @property
    def findings(self) -> tuple[StudyRuns, Findings]:
        """With the study as it stood for them, since it may be growing."""
        return self._summarised((self.ended, self.running, len(self.study.record.tunings)))

    def histories(self) -> Mapping[Cell, Sequence[Epoch]]:
        if self.session:
            return {cell: list(each) for cell, each in self.session.histories.copy().items()}
        return {cell: run.record.history for cell, run in self.study.placed()}

    def inspected(self, id: str) -> Cell | None:
        """The cell of this run if it completed; or else the first seed's last that did."""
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
        """The completed baseline with the same seed, unless that is this one."""
        other = Cell(self.study.layout.configurations[cell.configuration].baseline, cell.seed)
        return other if other != cell and self.study.state(other) == "completed" else None

    def _summarise(self, progress: object) -> tuple[StudyRuns, Findings]:
        study = self.study.snapshot()
        return study, findings_of(study)

    def _model(self, cell: Cell, checkpoint: str) -> Model:
        return Model(self.run(cell), checkpoint)

    def _tested(
        self, cell: Cell, checkpoint: str, removed: tuple[int, ...]
    ) -> tuple[Score | Evaluation, Floats]:
        """The stored score and probabilities, or with branches removed, a preview of them."""
        if removed:
            return self.model(cell, checkpoint).test(removed)
        run = self.run(cell)
        assert run.record.test
        return run.record.test[checkpoint], run.probabilities(checkpoint)


def _as_study(run: StoredRun) -> StudyRuns:
    """So that the page has one kind of thing to draw."""
    record = run.record
    design = Design(
        settings={"preset": record.spec.preset, **changes_from_preset(record.spec)}, seeds=1
    )
    configuration = Configuration(record.spec.title, record.spec)
    study = StudyRecord(
        id=record.id,
        created=record.created,
        status=record.status,
        design=design,
        layout=Layout([configuration], [record.spec.seed]),
        data=record.data,
        backend=record.backend,
        slots=[[Slot(record.id)]],
        seconds=record.train_seconds + record.evaluation_seconds,
    )
    return StudyRuns(study, [[run]])
