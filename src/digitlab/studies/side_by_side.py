"""Runs, and the configurations of studies, as entries of one list."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from digitlab.data.dataset import DataInfo
from digitlab.settings.description import assignments
from digitlab.settings.spec import SETTINGS, Spec
from digitlab.store.run import StoredRun
from digitlab.studies.network_text import describe
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats.statistics import Interval, interval
from digitlab.training.record import Record

STATISTICS = ("running_mean", "running_var", "num_batches_tracked")  # of BatchNorm, not trained


class ComparedEntry(NamedTuple):
    name: str
    id: str
    status: str
    spec: Spec
    data: DataInfo
    parameters: int | None
    checkpoint: str
    runs: list[Record]

    @property
    def completed(self) -> list[Record]:
        return [run for run in self.runs if run.test]

    def mean(self, column: str) -> Interval:
        """Return a test score, a validation score or the training time, over its seeds."""

        def value(run: Record) -> float:
            assert run.test
            if column == "train_seconds":
                return run.train_seconds
            is_validation = column.startswith("validation_")
            return (run.row_at(self.checkpoint) if is_validation else run.test[self.checkpoint])[
                column
            ]

        values = [each for each in map(value, self.completed) if not math.isnan(each)]
        return interval(values, (column == "accuracy") / self.spec.test_images)


def entries_of(study: StudyRuns, checkpoint: str, name: str = "") -> list[ComparedEntry]:
    """Return one entry for each configuration of a study."""
    record, entries = study.record, []
    for at, configuration in enumerate(study.layout.configurations):
        runs, data = list(filter(None, study.results[at])), record.data_of(at)
        label = configuration.label if study.layout.configurations[1:] else ""
        title = ": ".join(filter(None, [record.name or name, label]))
        network = describe(configuration.spec, data)
        entries.append(
            ComparedEntry(
                title or network.name,
                record.id,
                record.status,
                configuration.spec,
                data,
                network.layers.parameters if network.layers else _parameters(runs),
                checkpoint,
                [run.record for run in runs],
            )
        )
    return entries


def _parameters(runs: Sequence[StoredRun]) -> int | None:
    """Count the numbers in the user's model, from the first run that has weights."""
    tensors = next((run.named_weights() for run in runs if run.record.test), None)
    if tensors is None:
        return None
    return sum(
        each.size
        for name, each in tensors.items()
        if each.dtype.kind in "fc" and not name.endswith(STATISTICS)
    )


def differing_settings(entries: Sequence[ComparedEntry]) -> list[str]:
    specs = [each.spec for each in entries]
    return [
        name
        for name in SETTINGS
        if name not in ("track", "code_version") and len({getattr(s, name) for s in specs}) > 1
    ]


def told_apart(entries: Sequence[ComparedEntry]) -> list[ComparedEntry]:
    """Make repeated names unique, by adding the settings that differ, or else the ID."""
    counts, named = Counter(each.name for each in entries), []
    for entry in entries:
        if counts[entry.name] > 1:
            alike = [each for each in entries if each.name == entry.name]
            settings = differing_settings(alike)[:2]
            texts = [assignments({n: getattr(e.spec, n) for n in settings}) for e in alike]
            text = texts[alike.index(entry)] if len(set(texts)) == len(texts) else entry.id
            entry = entry._replace(name=f"{entry.name} ({text})")
        named.append(entry)
    return named
