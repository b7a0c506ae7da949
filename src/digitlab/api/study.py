"""The Study that `study` and `load` return."""

import functools
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Unpack

from digitlab.analysis.evaluation import Evaluation
from digitlab.api.run import Run
from digitlab.api.settings import Code, QuestionOptions, Under
from digitlab.api.sharing import Shareable
from digitlab.api.sheets import Evaluations
from digitlab.errors import InputError, suggestion
from digitlab.exports import documents
from digitlab.exports.privacy import for_others
from digitlab.running.user_objects import UserObjects
from digitlab.settings.options import QUESTION
from digitlab.store import Store
from digitlab.studies.asking import asked_again
from digitlab.studies.catalogue import live_study
from digitlab.studies.record import Results, StudyRecord, StudyRuns
from digitlab.studies.repeating import command_for
from digitlab.studies.stats.summary import Comparison, ConfigurationSummary
from digitlab.studies.tuning import Tuning
from digitlab.training.record import Status
from digitlab.views import sheets
from digitlab.views.findings import BestCell, Findings, Verdict, findings_of
from digitlab.views.methods import methods_of


class Study(StudyRuns, Shareable):
    """A stored study. The fields of its record and of its summary are attributes, such as these."""

    id: str
    name: str | None
    created: datetime
    status: Status
    configurations: list[ConfigurationSummary]
    comparisons: list[Comparison]
    verdicts: list[Verdict]
    tunings: list[Tuning]
    best_cells: list[BestCell]
    notes: list[str]

    @classmethod
    def of(cls, study: StudyRuns) -> "Study":
        if study.record.status != "stopped":
            return cls(study.record, study.results, study.by_image)
        results: Results = [[run and Run.of(run) for run in runs] for runs in study.results]
        return cls(live_study(study.record, Store()), results, study.by_image)

    @functools.cached_property
    def summary(self) -> Findings:
        return findings_of(self, self.naming)

    def ask(self, **options: Unpack[QuestionOptions]) -> "Study":
        """Judge the stored runs by another `measure`, `checkpoint` or condition (`under`).

        Nothing is trained or stored, and the verdicts are marked as asked afterwards.
        """
        for name in options.keys() - QUESTION.keys():
            raise InputError(f"no option is called {name!r}{suggestion(name, QUESTION)}")
        if (asked := asked_again(self, UserObjects(Store()), options)) is self:
            return self
        study = Study(asked.record, asked.results, asked.by_image)
        study.naming = self.naming
        return study

    def at_checkpoint(self, checkpoint: str | None) -> tuple["Study", str]:
        study = self.ask(checkpoint=checkpoint) if checkpoint else self
        return study, study.criterion.checkpoint

    def evaluate(
        self,
        under: Under,
        *,
        measure: Code | Sequence[Code] | None = None,
        checkpoint: str | None = None,
    ) -> Evaluations:
        """Score every completed run under each condition, for a table and a curve over seeds."""
        found: dict[str, list[Evaluation]] = {}
        for cell, run in self.placed():
            if run.record.test:
                own = Run.of(run).evaluate(
                    (), checkpoint or self.criterion.checkpoint, under=[under], measure=measure
                )
                label = self.layout.configurations[cell.configuration].label
                found.setdefault(label, []).extend(own)
        if not found:
            raise InputError(f"study {self.id} has no completed run")
        asked = UserObjects(Store()).measures(measure)
        every = (each for own in found.values() for each in own)
        return Evaluations(every, lambda: sheets.of_evaluations(found, asked))

    @property
    def runs(self) -> list[Run]:
        """The study's runs, ordered by configuration and then by seed."""
        return [Run.of(run) for _, run in self.placed()]

    @property
    def methods(self) -> str:
        """A paragraph from which a reader could repeat the study."""
        return methods_of(for_others(self))

    @property
    def command(self) -> str:
        """The command that repeats the study."""
        return command_for(self.record)

    def __getattr__(self, name: str) -> Any:
        if name in Findings.__struct_fields__:
            return getattr(self.summary, name)
        if name in StudyRecord.__struct_fields__:
            return getattr(self.record, name)
        raise AttributeError(f"a study has no {name!r}")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *Findings.__struct_fields__, *StudyRecord.__struct_fields__]

    def __repr__(self) -> str:
        title = self.record.name or self.record.design.plan
        return f"<Study {self.id}: {title}, {self.record.size} runs, {self.status}>"

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        return documents.document_of(for_others(self), self.naming)

    def records(self, table: str = "results") -> list[dict[str, Any]]:
        """Return DataFrame rows: one per run and checkpoint, or for "history" per run and epoch."""
        return documents.records_of(for_others(self), table)
