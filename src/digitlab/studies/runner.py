"""Takes a study from its design to a stored record: tuning, then seeds until it is settled."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import msgspec

from digitlab.data.dataset import Dataset
from digitlab.engines.selection import Requirements
from digitlab.running.executors import Executor, LocalExecutor
from digitlab.running.prepare import prepare
from digitlab.running.reuse import EarlierRuns, is_repeatable
from digitlab.running.starts import Starts
from digitlab.running.trainer import Batch, Update, on_this_machine
from digitlab.running.trying import check_code
from digitlab.running.user_objects import UserObjects
from digitlab.settings.resolving import with_value
from digitlab.settings.spec import Spec
from digitlab.store import locks
from digitlab.store.run import StoredRun
from digitlab.studies.asking import Measurer
from digitlab.studies.coursework import Attempt
from digitlab.studies.criterion import Criterion
from digitlab.studies.design import Design
from digitlab.studies.design.layout import Cell, Configuration, Layout
from digitlab.studies.earlier import resumable_alike, seen_before
from digitlab.studies.record import Slot, StudyRecord, StudyRuns, list_studies, read_run
from digitlab.studies.stats.verdicts import Judgement, judge
from digitlab.studies.tuner import Tuner
from digitlab.studies.tuning import Tuning
from digitlab.training.loop import Stopped
from digitlab.training.observers.frames import frame_steps
from digitlab.training.record import CHECKPOINTS, Result, Status, now
from digitlab.training.request import RunRequest

WORST_FIRST: tuple[Status, ...] = ("failed", "diverged", "completed")


class InterimAnalysis(NamedTuple):
    """What `--seeds auto` has found so far."""

    seeds: int
    judgements: list[Judgement]
    criterion: Criterion


class Runner:
    """Trains a study, one batch after another. Claim it, run it, and close it."""

    def __init__(
        self,
        design: Design,
        layout: Layout,
        datasets: Sequence[Dataset],
        objects: UserObjects,
        executor: Executor,
        *,
        backend: str,
        fresh: bool,
        name: str | None = None,
        resumed: StudyRecord | None = None,
        filmed: Cell | None = None,
        lesson: Attempt | None = None,
    ) -> None:
        """Prepare the study, and refuse one that cannot train. The `filmed` run yields Frames."""
        self.filmed, self._resumed = filmed, resumed
        self.cells: dict[str, Cell] = {}  # by the run's ID; the trials of tuning have none
        self.datasets, layout = _withholding(objects.starts, datasets, layout)
        self.store, self.executor = objects.store, executor
        self._objects = objects
        self._select = functools.cache(functools.partial(executor.select, backend))
        self._request_for_any_seed = functools.cache(self._new_request)
        needs = [self._needs(each.spec, each.data) for each in layout.configurations]
        # The largest run decides for all whether a GPU pays, so size alone mixes no engines.
        self._largest = max(needs, key=lambda each: (each.products, each.images))
        seeds = range(layout.seeds[0], layout.seeds[0] + design.looks[-1])
        for each in layout.configurations:
            objects.starts.for_seed(each.spec, each.label, needed=seeds)
        requests = [self._request(each.spec, each) for each in layout.configurations]
        names = {request.selected.backend.name for request in requests}
        self.record = StudyRecord(
            name=name,
            design=design,
            layout=layout,
            data=self.datasets[0].info,
            other_data=[each.info for each in self.datasets[1:]],
            backend=names.pop() if len(names) == 1 else "auto",
            fresh=fresh,
            lesson=lesson,
            slots=[[Slot()] * len(layout.seeds) for _ in layout.configurations],
        )
        self.study = StudyRuns(self.record, [[None] * len(slots) for slots in self.record.slots])
        self._measurer, self._is_measured = Measurer(self.study, objects), True
        self._tuner = Tuner(self.record, self._request, self._measurer, executor)
        with_code = [on_this_machine(each, executor) for each in requests if each.all_code]
        check_code(with_code, is_local=isinstance(executor, LocalExecutor))
        self._can_resume = not fresh and all(is_repeatable(each.new_record()) for each in requests)

    def claim(self) -> "Runner":
        """Store the study, and keep all that it uses from being deleted until it is closed.

        Unless it is fresh, it takes over an unfinished study that the same options began.
        """
        record, store = self.record, self.store
        store.check_writable()
        with locks.exclusive(store.root), contextlib.ExitStack() as claim:
            resumed = self._resumed or (
                resumable_alike(record, store) if self._can_resume else None
            )
            self.is_resumed = resumed is not None
            if resumed:
                self._continue_earlier(resumed)
            claim.enter_context(locks.training(store.root, record.id))
            for data in self.datasets:
                store.save_data(data, repair=True)
            stored = store.runs().found if resumed or not record.fresh else []
            listed = set((resumed or record).run_ids)
            self._earlier = EarlierRuns(stored, record.id, listed, only_own=record.fresh)
            if record.layout.ranges and not record.fresh:
                self._tuner.learn_from(list_studies(store).found)
            self._script = self._steps()
            self._first_steps = [next(self._script)]
            while not isinstance(first := self._first_steps[-1], Batch):
                self._first_steps.append(next(self._script))
            self._save()
            self.batch, self._claim = first, claim.pop_all()
        return self

    def _continue_earlier(self, earlier: StudyRecord) -> None:
        """Continue an earlier study under its ID, repeating its steps to find its runs."""
        record = self.record
        record.id, record.seconds, record.fresh = earlier.id, earlier.seconds, earlier.fresh
        record.lesson = earlier.lesson
        self._tuner.continue_from(earlier)
        if record.name:
            self.store.rename(self.store.locate(record.id), record.name)

    def close(self) -> None:
        self._claim.close()

    @property
    def requests(self) -> list[RunRequest]:
        return self.batch.requests

    def _save(self) -> None:
        self.store.save_study(self.record.id, self.study.contents())

    def _new_batch(self, title: str, cells: Sequence[Cell]) -> Batch:
        """Make a batch and record its runs, before another process can delete any it reuses."""
        record, layout = self.record, self.record.layout
        requests = [
            self._request(layout.spec(cell), layout.configurations[cell.configuration])
            for cell in cells
        ]
        requests = [each._replace(study=record.id) for each in requests]
        if self.filmed in cells:
            at = cells.index(self.filmed)
            requests[at] = requests[at]._replace(frame_steps=frame_steps(requests[at].spec))
        with locks.exclusive(self.store.root):
            work = list(map(self._earlier.applied_to, requests))
            batch = Batch(work, self.executor, self.store, title)
            for cell, id, run in zip(cells, batch.ids, batch.runs, strict=True):
                is_anothers = run is not None and run.record.study != record.id
                record.slots[cell.configuration][cell.seed] = Slot(id, reused=is_anothers)
                self.study.results[cell.configuration][cell.seed], self.cells[id] = run, cell
            self._save()
        return batch

    def _request(self, spec: Spec, configuration: Configuration) -> RunRequest:
        """Return a request that shares its starting weights with any other seed that has them."""
        spec = self._objects.starts.for_seed(spec, configuration.label)
        shared = self._request_for_any_seed(spec.changed(seed=0), configuration.data)
        return shared._replace(spec=spec)

    def _needs(self, spec: Spec, data: int) -> Requirements:
        return Requirements.of(spec, self.datasets[data].info)

    def _new_request(self, spec: Spec, data: int) -> RunRequest:
        needs = self._largest._replace(features=self._needs(spec, data).features)
        # A fault in the code is a plainer reason than an engine's, so the code is loaded first.
        self._objects.code_for(spec.all_code)
        return prepare(spec, self.datasets[data], self._select(needs), self._objects)

    def run(self, stopped: Stopped) -> Iterator[Update | Tuning | InterimAnalysis]:
        """Train until the study is settled or stopped, and store it."""
        started = perf_counter()
        for step in itertools.chain(self._first_steps, self._script):
            if isinstance(step, Batch):
                self.batch = step
                yield from self._train(step, stopped)
                if not (step.is_done and self._is_measured):
                    break
            else:
                yield step
        self._finish(perf_counter() - started)

    def _steps(self) -> Iterator[Batch | Tuning | InterimAnalysis]:
        """Yield each batch and finding. A batch is trained before this goes on."""
        for setting in self.record.layout.ranges:
            yield from self._tune(setting)
            yield from (each for each in self.record.tunings if each.setting == setting)
        design, done = self.record.design, 0
        for count in design.looks:
            yield self._seeds(done, count)
            done = count
            if design.is_automatic:
                yield (look := InterimAnalysis(count, judge(self.study), self.study.criterion))
                if all(judgement.is_final for judgement in look.judgements):
                    return

    def _tune(self, setting: str) -> Iterator[Batch]:
        """Give each configuration its best value, which a study that resumes may already know."""
        record = self.record
        if not (tunings := [each for each in record.tunings if each.setting == setting]):
            tunings = yield from self._tuner.tune(setting)
            record.tunings = record.tunings + tunings
        values = {each.configuration: each.value for each in tunings}
        record.layout = record.layout.with_specs(
            with_value(each.spec, setting, values[each.label])
            if each.label in values
            else each.spec
            for each in record.layout.configurations
        )

    def _seeds(self, done: int, count: int) -> Batch:
        record, first = self.record, self.record.layout.seeds[0]
        # The lists grow before the layout does, since the lab reads them meanwhile.
        for slots, runs in zip(record.slots, self.study.results, strict=True):
            slots += [Slot()] * (count - len(slots))
            runs += [None] * (count - len(runs))
        layout = msgspec.structs.replace(record.layout, seeds=list(range(first, first + count)))
        record.layout = layout
        cells = [cell for cell in layout.cells_by_seed() if cell.seed >= done]
        title = f"Going on to {count} seeds" if done else "Training"
        return self._new_batch(title, cells)

    def _train(self, batch: Batch, stopped: Stopped) -> Iterator[Update]:
        for run in batch.runs:
            self._measure(run, stopped)
        for update in batch.run(stopped):
            if isinstance(update.event, StoredRun):
                self._measure(update.event, stopped)
                cell = self.cells[update.run]
                self.study.results[cell.configuration][cell.seed] = update.event
            elif isinstance(update.event, Result):
                self._tuner.note(update.event)
                self._save()
            yield update

    def _measure(self, run: StoredRun | None, stopped: Stopped) -> None:
        """Measure a run at both checkpoints, so that showing either needs no code."""
        if run is None or self.study.criterion.is_recorded:
            return
        if stopped():
            self._is_measured = False
        else:
            self._measurer.add(run, CHECKPOINTS)

    def _finish(self, seconds: float) -> None:
        record = self.record
        states = set(map(self.study.state, record.layout.cells()))
        for cell in record.layout.cells():
            # One that was stopped earlier may not have had its turn again.
            run = self.study[cell] or read_run(self.store, record.slot(cell).run)
            self.study.results[cell.configuration][cell.seed] = run
            if run is None:
                record.slots[cell.configuration][cell.seed] = Slot()
        if self._is_measured and not states & {"stopped", "not run"}:
            record.status = next(worst for worst in WORST_FIRST if worst in states)
        record.seconds, record.extends = record.seconds + seconds, seen_before(record, self.store)
        record.created = now()  # so that `latest` is the study, not its last run
        self._save()


def _withholding(
    starts: Starts, datasets: Sequence[Dataset], layout: Layout
) -> tuple[list[Dataset], Layout]:
    """Keep what any starting weights trained on from validating or testing, in each data set."""
    specs, withheld = dict(enumerate(each.spec for each in layout.configurations)), []
    for number, data in enumerate({each.info.id: each for each in datasets}.values()):
        places = layout.on_data(number)
        fitted_data, fitted = starts.withholding(data, [specs[at] for at in places])
        specs.update(zip(places, fitted, strict=True))
        withheld.append(fitted_data)
    return withheld, layout.with_specs(specs.values())
