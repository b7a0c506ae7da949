"""The Study that `study` and `load` return."""

import functools
from datetime import datetime
from typing import Any

from digitlab.api.run import Run
from digitlab.api.sharing import Shareable
from digitlab.exports import documents
from digitlab.exports.privacy import for_others
from digitlab.store import Store
from digitlab.studies.catalogue import as_it_stands
from digitlab.studies.record import Results, StudyRecord, StudyRuns
from digitlab.studies.stats.summary import Comparison, ConfigurationSummary
from digitlab.studies.tuning import Tuning
from digitlab.training.record import Status
from digitlab.views.findings import Findings, Verdict, findings_of


class Study(StudyRuns, Shareable):
    """A stored study. The fields of its record and of its summary are attributes, such as these."""

    id: str
    name: str | None
    created: datetime
    status: Status
    command: str
    configurations: list[ConfigurationSummary]
    comparisons: list[Comparison]
    verdicts: list[Verdict]
    tunings: list[Tuning]
    notes: list[str]

    @classmethod
    def of(cls, study: StudyRuns) -> "Study":
        if study.record.status != "stopped":
            return cls(study.record, study.results)
        results: Results = [[run and Run.of(run) for run in runs] for runs in study.results]
        return cls(as_it_stands(study.record, Store()), results)

    @functools.cached_property
    def summary(self) -> Findings:
        return findings_of(self)

    @property
    def runs(self) -> list[Run]:
        """The study's runs, ordered by configuration and then by seed."""
        return [Run.of(run) for _, run in self.placed()]

    def __getattr__(self, name: str) -> Any:
        if name in Findings.__struct_fields__:
            return getattr(self.summary, name)
        if name in (*StudyRecord.__struct_fields__, "command"):
            return getattr(self.record, name)
        raise AttributeError(f"a study has no {name!r}")

    def __dir__(self) -> list[str]:
        return [
            *super().__dir__(),
            *Findings.__struct_fields__,
            *StudyRecord.__struct_fields__,
            "command",
        ]

    def __repr__(self) -> str:
        title = self.record.name or self.record.design.plan
        return f"<Study {self.id}: {title}, {self.record.size} runs, {self.status}>"

    def to_dict(self) -> dict[str, Any]:
        """Return the document that `--json` prints."""
        public = for_others(self)
        return documents.study_document(
            public, self.summary if public is self else findings_of(public)
        )

    def records(self, table: str = "results") -> list[dict[str, Any]]:
        """Return DataFrame rows: one per run and checkpoint, or for "history" per run and epoch."""
        return documents.study_records(for_others(self), table)
