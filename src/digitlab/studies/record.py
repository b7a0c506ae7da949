"""What a study stores: its design and its runs' IDs. Every statistic is computed from the runs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import msgspec

from digitlab.data.dataset import DataInfo
from digitlab.errors import StoreError
from digitlab.store import Listing, Store, files
from digitlab.store.run import StoredRun
from digitlab.studies.design import Design
from digitlab.studies.plans import Layout
from digitlab.training.record import FORMAT, Moment, Record, Status, new_id, now

RECORD = "study.json"
Measure = Callable[[Record], float]


class Slot(msgspec.Struct, frozen=True):
    run: str | None = None  # None until it has been trained
    reused: bool = False


class StudyRecord(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    id: str = msgspec.field(default_factory=new_id)
    created: Moment = msgspec.field(default_factory=now)
    status: Status = "stopped"
    design: Design
    layout: Layout
    data: DataInfo
    backend: str
    slots: list[Slot]
    extends: str | None = None  # an earlier study that showed part of this one's answer
    seconds: float = 0.0

    def __post_init__(self) -> None:
        if (
            len(self.slots) != len(self.layout.seeds) * len(self.layout.configurations)
            or not self.slots
        ):
            raise ValueError("its runs do not match its plan")

    @property
    def description(self) -> str:
        return self.design.description() + ("" if self.data.bundled else f", on {self.data.name}")

    @property
    def command(self) -> str:
        computing = (
            {} if self.backend in ("auto", "native", "webgpu") else {"backend": self.backend}
        )
        return self.design.command(**computing)


def read_study(folder: Path) -> StudyRecord:
    record = files.read_record(folder / RECORD, StudyRecord)
    if record.id != folder.name:
        raise files.damaged(folder / RECORD, f"it belongs to study {record.id}")
    return record


def list_studies(store: Store) -> Listing[StudyRecord]:
    listing = store.listing("studies", read_study)
    listing.found.sort(key=lambda study: study.created)
    return listing


class StudyRuns:
    """A study with its runs, by slot. A run that is gone or damaged is None."""

    def __init__(self, record: StudyRecord, runs: list[StoredRun | None]) -> None:
        self.record, self.layout, self.slots = record, record.layout, runs

    @classmethod
    def read(cls, store: Store, record: StudyRecord) -> "StudyRuns":
        def read_run(id: str | None) -> StoredRun | None:
            try:
                return StoredRun.read(store.root / "runs" / id) if id else None
            except StoreError:
                return None  # and counted as missing

        return cls(record, [read_run(slot.run) for slot in record.slots])

    def slots_of(self, configuration: int) -> range:
        return range(configuration, len(self.slots), len(self.layout.configurations))

    def state(self, slot: int) -> str:
        run = self.slots[slot]
        return run.record.status if run else "missing" if self.record.slots[slot].run else "not run"

    def complete_seeds(self, configurations: Sequence[int]) -> list[list[StoredRun]]:
        """These configurations' runs, for each seed in which every one completed."""
        by_seed = zip(*map(self.slots_of, configurations), strict=True)
        found = [
            [run for slot in slots if (run := self.slots[slot]) and run.record.test]
            for slots in by_seed
        ]
        return [runs for runs in found if len(runs) == len(configurations)]

    def values(self, configurations: Sequence[int], measure: Measure) -> list[float]:
        """One per complete seed. Pooled configurations are averaged within the seed."""
        return [
            fmean(measure(run.record) for run in runs)
            for runs in self.complete_seeds(configurations)
        ]

    def differences(
        self, changed: Sequence[int], baseline: Sequence[int], measure: Measure
    ) -> list[float]:
        seeds = [
            [measure(run.record) for run in runs]
            for runs in self.complete_seeds([*changed, *baseline])
        ]
        return [fmean(values[: len(changed)]) - fmean(values[len(changed) :]) for values in seeds]


def tested(checkpoint: str, quantity: str) -> Measure:
    def measure(record: Record) -> float:
        assert record.test
        return float(getattr(record.test[checkpoint], quantity))

    return measure
