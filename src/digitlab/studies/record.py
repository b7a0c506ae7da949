"""What a study stores: its design and its runs' IDs. Every statistic is computed from the runs."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import msgspec
import numpy as np

from digitlab import wording
from digitlab.analysis.measuring import Values
from digitlab.data.dataset import DataInfo
from digitlab.errors import StoreError
from digitlab.settings.options import STORED
from digitlab.settings.resolving import settings_for
from digitlab.store import OWN_FILES, Listing, Store, files
from digitlab.store.run import StoredAnswers, StoredRun
from digitlab.studies.coursework import Attempt
from digitlab.studies.criterion import Criterion, Measurement, Question
from digitlab.studies.design import Design
from digitlab.studies.design.layout import Cell, Configuration, Layout
from digitlab.studies.tuning import Outcome, Tuning
from digitlab.training.record import FORMAT, Moment, Record, Status, new_id, now

RECORD, MEASURED = OWN_FILES["studies"]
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
    outcomes: dict[str, Outcome] = msgspec.field(default_factory=dict)  # of tuning's trials
    extends: str | None = None  # an earlier study that showed some of the same runs
    seconds: float = 0.0
    # What it judges by, unless its runs' own records hold that. MEASURED has each image's value.
    measured: dict[str, Measurement] = msgspec.field(default_factory=dict)
    sources: dict[str, str] = {}  # the text of the user's measure
    lesson: Attempt | None = None  # if it was trained for one
    declared: Question | None = None  # if the design's was asked afterwards, which is never stored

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
        """The IDs of the study's runs, and of any trials of tuning that were stored."""
        trials = [id for tuning in self.tunings for trial in tuning.trials for id in trial.runs]
        return [slot.run for slots in self.slots for slot in slots if slot.run] + trials

    @property
    def description(self) -> str:
        return self.design.description() + ("" if self.is_on_mnist else f", on {self.data_title}")

    @property
    def is_on_mnist(self) -> bool:
        return all(each.bundled for each in self.datasets)

    @property
    def data_by_choice(self) -> list[DataInfo]:
        """The data of each varied data set, or else of each named configuration."""
        if "data" in self.design.vary or not self.design.configurations:
            return self.datasets
        by_name = {each.name: each.data for each in self.layout.configurations}
        return [self.datasets[by_name[name]] for name in self.design.configurations]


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
    """A study with its runs. A run that is untrained, deleted or damaged is None.

    Views, exports and the lab take only this type, and get a single run as a study of one.
    """

    def __init__(
        self, record: StudyRecord, results: Results, by_image: dict[str, Values] | None = None
    ) -> None:
        """`by_image` has the values behind each of the record's measurements."""
        self.record, self.results = record, results
        self.by_image = {} if by_image is None else by_image

    @classmethod
    def read(cls, store: Store, record: StudyRecord) -> "StudyRuns":
        results = [[read_run(store, slot.run) for slot in slots] for slots in record.slots]
        return cls(record, results, cls.values_in(store.root / "studies" / record.id, record))

    @staticmethod
    def values_in(folder: Path, record: StudyRecord) -> dict[str, Values]:
        has_values = any(each.test is not None for each in record.measured.values())
        return files.read_named_arrays(folder / MEASURED) if has_values else {}

    def contents(self) -> dict[str, Any]:
        """Return its own files by name."""
        return {RECORD: self.record} | ({MEASURED: dict(self.by_image)} if self.by_image else {})

    @classmethod
    def of_run(cls, run: StoredRun) -> "StudyRuns":
        """Present a run as a study of one, which has the run's ID."""
        record, spec = run.record, run.record.spec
        data = {} if record.data.bundled else {"data": STORED + record.data.id}
        study = StudyRecord(
            id=record.id,
            name=record.name,
            created=record.created,
            imported=record.imported,
            status=record.status,
            design=Design(settings=settings_for(spec, record.data.size), seeds=1, data=data),
            layout=Layout([Configuration(record.title, spec)], [spec.seed]),
            data=record.data,
            backend=record.backend,
            slots=[[Slot(record.id)]],
            seconds=record.train_seconds + record.evaluation_seconds,
        )
        return cls(study, [[run]])

    @property
    def single_run(self) -> StoredRun | None:
        """The run that `of_run` was given, or None for a real study, even of one run."""
        first = self.results[0][0]
        return first if first and first.record.id == self.record.id else None

    @property
    def kind(self) -> str:
        return "run" if self.single_run else "study"

    @property
    def stored_record(self) -> Record | StudyRecord:
        """The record that the store holds under this ID."""
        return (self.single_run or self).record

    @property
    def has_data(self) -> bool:
        return all(run.has_data for _, run in self.placed())

    @property
    def starts_from_a_study(self) -> bool:
        return any(
            run.record.spec.start_from != self.layout.spec(cell).start_from
            for cell, run in self.placed()
        )

    @property
    def is_finished(self) -> bool:
        """Whether resuming the study would change nothing."""
        states = {self.record.status, *map(self.state, self.layout.cells())}
        return states <= {"completed", "diverged"}

    def snapshot(self) -> "StudyRuns":
        """Return a copy that can be read while another thread trains the study."""
        layout = self.layout
        count = len(layout.seeds)
        slots, measured = [each[:count] for each in self.record.slots], dict(self.record.measured)
        record = msgspec.structs.replace(self.record, layout=layout, slots=slots, measured=measured)
        return StudyRuns(record, [runs[:count] for runs in self.results], self.by_image)

    @property
    def layout(self) -> Layout:
        return self.record.layout

    @property
    def criterion(self) -> Criterion:
        return self.record.design.criterion._replace(measured=self.record.measured)

    def values_of(self, run: StoredRun, criterion: Criterion) -> Values | None:
        """Return a run's value for each test image, or its single one, if it has been measured."""
        if not criterion.is_recorded:
            return self.by_image.get(criterion.key(run.record))
        assert criterion.measure.by_image
        return np.asarray(criterion.measure.by_image(StoredAnswers(run, criterion.checkpoint)))

    @property
    def failed_measurements(self) -> list[str]:
        criterion, records = self.criterion, [each for each in self.run_records() if each.test]
        return [text for each in records if (text := criterion.measurement(each).problem)]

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

    def lost_runs(self, configurations: Sequence[int]) -> str:
        """Say how many of these configurations' runs went wrong, as "3 of 4 diverged", if any did.

        The mean of the others would flatter them, so a chart or a lesson does not use it.
        """
        states = [self.state(cell) for cell in self.layout.cells(configurations)]
        lost = [state for state in states if state in ("diverged", "failed")]
        return f"{len(lost)} of {len(states)} {' or '.join(sorted({*lost}))}" if lost else ""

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


def as_study(work: StoredRun | StudyRuns) -> StudyRuns:
    """Convert a run or a study that the user holds to the one type that inner code takes."""
    return work if isinstance(work, StudyRuns) else StudyRuns.of_run(work)
