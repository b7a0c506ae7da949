"""What a study stores: its design and its runs' IDs. Every statistic is computed from the runs."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import msgspec

from digitlab import wording
from digitlab.data.dataset import DataInfo
from digitlab.errors import StoreError
from digitlab.settings.description import changes_from_preset
from digitlab.store import Listing, Store, files
from digitlab.store.run import StoredRun
from digitlab.studies.criterion import Criterion
from digitlab.studies.design import Design
from digitlab.studies.design.layout import Cell, Configuration, Layout
from digitlab.studies.tuning import Tuning
from digitlab.training.record import FORMAT, Moment, Record, Status, new_id, now

RECORD = "study.json"
Value = Callable[[Record], float]
Results = list[list[StoredRun | None]]  # by configuration and seed


class Slot(msgspec.Struct, frozen=True):
    run: str | None = None  # In a stopped study, it may never have been trained.
    reused: bool = False


class StudyRecord(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    id: str = msgspec.field(default_factory=new_id)
    name: str | None = None
    created: Moment = msgspec.field(default_factory=now)
    imported: Moment | None = None
    status: Status = "stopped"
    design: Design
    layout: Layout
    data: DataInfo
    other_data: list[DataInfo] = []  # if its configurations have several data sets
    unknown_settings: list[str] = []  # of another version
    backend: str
    fresh: bool = False  # whether it reuses only its own runs
    slots: list[list[Slot]]  # by configuration and seed
    tunings: list[Tuning] = msgspec.field(default_factory=list)
    extends: str | None = None  # an earlier study that showed some of the same runs
    seconds: float = 0.0

    def __post_init__(self) -> None:
        seeds = [len(self.layout.seeds)] * len(self.layout.configurations)
        has_data = {each.data for each in self.layout.configurations} <= {
            *range(len(self.datasets))
        }
        if list(map(len, self.slots)) != seeds or not (sum(seeds) and has_data):
            raise ValueError("its runs do not match its plan")

    @property
    def datasets(self) -> list[DataInfo]:
        return [self.data, *self.other_data]

    def data_of(self, configuration: int) -> DataInfo:
        return self.datasets[self.layout.configurations[configuration].data]

    @property
    def cautions(self) -> list[str]:
        """The warnings about its data, each with the data's name if there are several sets."""
        titles = [f"{title}: " for title in self.layout.data_titles] or [""]
        pairs = zip(titles, self.datasets, strict=False)
        return [title + text for title, data in pairs for text in data.cautions]

    @property
    def data_title(self) -> str:
        return wording.listed(self.layout.data_titles or [self.data.name])

    def slot(self, cell: Cell) -> Slot:
        return self.slots[cell.configuration][cell.seed]

    @property
    def size(self) -> int:
        """The number of the study's runs, without the trials of tuning."""
        return sum(map(len, self.slots))

    @property
    def run_ids(self) -> list[str]:
        """The IDs of the study's runs, and of the trials of tuning."""
        trials = [id for tuning in self.tunings for trial in tuning.trials for id in trial.runs]
        return [slot.run for slots in self.slots for slot in slots if slot.run] + trials

    @property
    def description(self) -> str:
        return self.design.description() + ("" if self.is_on_mnist else f", on {self.data_title}")

    @property
    def is_on_mnist(self) -> bool:
        return all(each.bundled for each in self.datasets)

    @property
    def command(self) -> str:
        is_usual = self.backend in ("auto", "native", "webgpu")
        return self.design.command(**{} if is_usual else {"backend": self.backend})


AnyRecord = TypeVar("AnyRecord", Record, StudyRecord)


def read_study(folder: Path) -> StudyRecord:
    record = files.read_record(folder / RECORD, StudyRecord)
    if record.id != folder.name:
        raise files.damaged(folder / RECORD, f"it belongs to study {record.id}")
    return record


def list_studies(store: Store) -> Listing[StudyRecord]:
    listing = store.listing("studies", read_study)
    listing.found.sort(key=lambda study: study.imported or study.created)
    return listing


def read_run(store: Store, id: str | None) -> StoredRun | None:
    """Read a run, or return None if it is gone or damaged."""
    try:
        return StoredRun.read(store.root / "runs" / id) if id else None
    except StoreError:
        return None


class StudyRuns:
    """A study with its runs. A run that is untrained, deleted or damaged is None."""

    def __init__(self, record: StudyRecord, results: Results) -> None:
        self.record, self.results = record, results

    @classmethod
    def read(cls, store: Store, record: StudyRecord) -> "StudyRuns":
        return cls(
            record, [[read_run(store, slot.run) for slot in slots] for slots in record.slots]
        )

    @classmethod
    def of_run(cls, run: StoredRun) -> "StudyRuns":
        """Present a run as a study of one, with its own ID, so that the lab draws one kind."""
        record, spec = run.record, run.record.spec
        study = StudyRecord(
            id=record.id,
            name=record.name,
            created=record.created,
            imported=record.imported,
            status=record.status,
            design=Design(settings={"preset": spec.preset, **changes_from_preset(spec)}, seeds=1),
            layout=Layout([Configuration(record.title, spec)], [spec.seed]),
            data=record.data,
            backend=record.backend,
            slots=[[Slot(record.id)]],
            seconds=record.train_seconds + record.evaluation_seconds,
        )
        return cls(study, [[run]])

    @property
    def has_data(self) -> bool:
        return all(run.has_data for _, run in self.placed())

    @property
    def is_finished(self) -> bool:
        """Whether resuming the study would change nothing."""
        states = {self.record.status, *map(self.state, self.layout.cells())}
        return states <= {"completed", "diverged"}

    def snapshot(self) -> "StudyRuns":
        """Return a copy that can be read while another thread trains the study."""
        layout = self.layout
        count = len(layout.seeds)
        slots = [slots[:count] for slots in self.record.slots]
        record = msgspec.structs.replace(self.record, layout=layout, slots=slots)
        return StudyRuns(record, [runs[:count] for runs in self.results])

    @property
    def layout(self) -> Layout:
        return self.record.layout

    @property
    def criterion(self) -> Criterion:
        return Criterion.named(self.record.design.measure)

    def __getitem__(self, cell: Cell) -> StoredRun | None:
        return self.results[cell.configuration][cell.seed]

    def placed(self) -> Iterator[tuple[Cell, StoredRun]]:
        """Yield each existing run with its cell, configuration by configuration."""
        return ((cell, run) for cell in self.layout.cells() if (run := self[cell]))

    def run_records(self) -> list[Record]:
        return [run.record for _, run in self.placed()]

    def state(self, cell: Cell) -> str:
        if run := self[cell]:
            return run.record.status
        return "not run" if self.record.status in ("stopped", "training") else "missing"

    def by_seed(self, configurations: Sequence[int]) -> list[list[StoredRun] | None]:
        """Return these configurations' runs for each seed, or None where any did not complete."""
        found: list[list[StoredRun] | None] = []
        for seed in range(len(self.layout.seeds)):
            runs = [self.results[index][seed] for index in configurations]
            completed = [run for run in runs if run and run.record.test]
            found.append(completed if len(completed) == len(runs) else None)
        return found

    def complete_seeds(self, configurations: Sequence[int]) -> list[list[StoredRun]]:
        return [runs for runs in self.by_seed(configurations) if runs]

    def values(self, configurations: Sequence[int], value: Value) -> list[float]:
        """Return a value for each complete seed, averaged over these configurations."""
        seeds = self.complete_seeds(configurations)
        return [fmean(value(run.record) for run in runs) for runs in seeds]

    def differences(
        self, changed: Sequence[int], baseline: Sequence[int], value: Value
    ) -> list[float]:
        seeds = self.complete_seeds([*changed, *baseline])
        rows = [[value(run.record) for run in runs] for runs in seeds]
        return [fmean(row[: len(changed)]) - fmean(row[len(changed) :]) for row in rows]
