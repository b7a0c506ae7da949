"""A study or a run that the page has open, with whatever is slow to compute kept at hand."""

import functools
from collections.abc import Sequence

from digitlab.analysis.model import Evaluation, Model
from digitlab.arrays import Floats
from digitlab.settings.description import changes_from_preset
from digitlab.store.run import StoredRun
from digitlab.studies.design import Design
from digitlab.studies.plans import Configuration, Layout
from digitlab.studies.record import Slot, StudyRecord, StudyRuns
from digitlab.studies.summary import Summary, summarise
from digitlab.training.record import Epoch, Score
from digitlab.web.lab.session import Session


class OpenStudy:
    def __init__(self, subject: StoredRun | StudyRuns, session: Session | None = None) -> None:
        self.subject, self.session = subject, session
        self.study = subject if isinstance(subject, StudyRuns) else _as_study(subject)
        self.id = self.study.record.id
        self._summarised = functools.lru_cache(maxsize=1)(self._summarise)
        self.model = functools.lru_cache(maxsize=2)(self._model)
        self.tested = functools.lru_cache(maxsize=16)(self._tested)

    @property
    def running(self) -> bool:
        return bool(self.session and self.session.running)

    @property
    def ended(self) -> int:
        return len(self.study.slots) - self.study.slots.count(None)

    @property
    def summary(self) -> Summary:
        return self._summarised(self.ended)

    def histories(self) -> Sequence[Sequence[Epoch]]:
        if self.session:
            return [list(history) for history in self.session.histories]
        return [run.record.history if run else [] for run in self.study.slots]

    def inspected(self, id: str) -> int | None:
        """The slot of this run if it completed; or else the first seed's last that did."""
        completed = {
            run.record.id: slot
            for slot, run in enumerate(self.study.slots)
            if run and run.record.test
        }
        count = len(self.study.layout.configurations)
        return completed.get(
            id, min(completed.values(), key=lambda s: (s // count, -s), default=None)
        )

    def run(self, slot: int) -> StoredRun:
        run = self.study.slots[slot]
        assert run
        return run

    def label(self, slot: int) -> str:
        layout = self.study.layout
        seed, index = divmod(slot, len(layout.configurations))
        return f"{layout.configurations[index].label}, seed {layout.seeds[seed]}"

    def baseline(self, slot: int) -> int | None:
        """The slot of the completed baseline with the same seed, unless that is this one."""
        first = slot - slot % len(self.study.layout.configurations)
        return first if first != slot and self.study.state(first) == "completed" else None

    def _summarise(self, ended: int) -> Summary:
        return summarise(StudyRuns(self.study.record, list(self.study.slots)))

    def _model(self, slot: int, checkpoint: str) -> Model:
        return Model(self.run(slot), checkpoint)

    def _tested(
        self, slot: int, checkpoint: str, removed: tuple[int, ...]
    ) -> tuple[Score | Evaluation, Floats]:
        """The stored score and probabilities, or with branches removed, a preview of them."""
        if removed:
            return self.model(slot, checkpoint).test(removed)
        run = self.run(slot)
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
        layout=Layout([configuration], [], [record.spec.seed]),
        data=record.data,
        backend=record.backend,
        slots=[Slot(record.id)],
        seconds=record.train_seconds + record.evaluation_seconds,
    )
    return StudyRuns(study, [run])
