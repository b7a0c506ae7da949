"""Takes a study from its design to a stored record: tuning, then seeds until it is settled."""

import contextlib
import functools
from collections.abc import Generator, Iterable, Iterator, Sequence
from time import perf_counter
from typing import NamedTuple

import msgspec

from digitlab.data.dataset import Dataset
from digitlab.engines.selection import Requirements
from digitlab.runs.executors import Executor, Stopped
from digitlab.runs.trainer import Stage, on_this_machine
from digitlab.runs.user_objects import UserObjects
from digitlab.settings.resolving import with_value
from digitlab.settings.spec import Spec
from digitlab.store import locks
from digitlab.store.run import StoredRun
from digitlab.studies import tuning
from digitlab.studies.design import Design
from digitlab.studies.design.layout import Cell, Layout
from digitlab.studies.measures import Measure
from digitlab.studies.record import Slot, StudyRecord, StudyRuns, read_run
from digitlab.studies.reuse import Reusable, is_repeatable, seen_before, unfinished_twin
from digitlab.studies.stats.verdicts import Judgement, judge
from digitlab.studies.tuning import Trial, Tuning
from digitlab.training.loop import Progress
from digitlab.training.observers.frames import Frame, frame_steps
from digitlab.training.record import Epoch, Status, now
from digitlab.training.request import RunRequest
from digitlab.training.resuming import ResumePoint

WORST_FIRST: tuple[Status, ...] = ("failed", "diverged", "completed")


class Update(NamedTuple):
    cell: Cell | None  # None for a trial of tuning
    event: Progress | Frame | Epoch | StoredRun
    fraction: float  # of the work of this stage
    stage: str


class InterimAnalysis(NamedTuple):
    """What `--seeds auto` has found so far."""

    seeds: int
    judgements: list[Judgement]
    measure: Measure


class Runner:
    """From its making until it is closed, the study is in the store and nothing it uses can go."""

    def __init__(
        self,
        design: Design,
        layout: Layout,
        data: Dataset,
        objects: UserObjects,
        executor: Executor,
        *,
        backend: str,
        fresh: bool,
        name: str | None = None,
        resumed: StudyRecord | None = None,
        filmed: Cell | None = None,
    ) -> None:
        """Unless it is fresh, it also resumes a study that the same options began.

        The run in the `filmed` cell yields Frames.
        """
        self.filmed = filmed
        data, specs = objects.starts.withholding(data, [c.spec for c in layout.configurations])
        layout = layout.with_specs(specs)
        self.store, self.executor, self.data = objects.store, executor, data
        self._objects = objects
        self._select = functools.cache(functools.partial(executor.select, backend))
        self._request_for_any_seed = functools.cache(self._new_request)
        needs = [Requirements.of(each.spec, data.info) for each in layout.configurations]
        # The largest run decides for all whether a GPU pays, so size alone mixes no engines.
        self._largest = max(needs, key=lambda each: (each.parameters, each.images))
        requests = [self._request(each.spec) for each in layout.configurations]
        for request in requests:
            if request.code:
                on_this_machine(request, executor).try_code()
        self.store.check_writable()
        names = {request.selected.backend.name for request in requests}
        self.record = StudyRecord(
            name=name,
            design=design,
            layout=layout,
            data=data.info,
            backend=names.pop() if len(names) == 1 else "auto",
            fresh=fresh,
            slots=[[Slot()] * len(layout.seeds) for _ in layout.configurations],
        )
        self.study = StudyRuns(self.record, [[None] * len(slots) for slots in self.record.slots])
        can_resume = not fresh and all(is_repeatable(each.new_record()) for each in requests)
        with locks.exclusive(self.store.root), contextlib.ExitStack() as claim:
            resumed = resumed or (unfinished_twin(self.record, self.store) if can_resume else None)
            self.is_resumed = resumed is not None
            if resumed:
                self._take_over(resumed)
            claim.enter_context(locks.training(self.store.root, self.record.id))
            self.store.save_data(data, repair=True)
            stored = self.store.runs().found if resumed or not fresh else []
            self._reusable = Reusable(stored, resumed or self.record)
            self._script = self._steps()
            first = next(self._script)
            self._claim = claim.pop_all()
        assert isinstance(first, Stage)
        self.stage = first

    def _take_over(self, earlier: StudyRecord) -> None:
        """The study goes through all its steps again, and finds the runs that it has."""
        record = self.record
        record.id, record.seconds, record.fresh = earlier.id, earlier.seconds, earlier.fresh
        if record.name:
            self.store.rename(self.store.locate(record.id), record.name)

    def close(self) -> None:
        self._claim.close()

    @property
    def requests(self) -> list[RunRequest]:
        """Those that the stage under way has to train."""
        return list(self.stage.to_train.values())

    def _new_stage(self, title: str, specs: Iterable[Spec], cells: Sequence[Cell] = ()) -> Stage:
        """Its runs are on record before another process could delete any that it reuses."""
        record, requests = self.record, list(map(self._request, specs))
        if self.filmed in cells:
            at = cells.index(self.filmed)
            requests[at] = requests[at]._replace(frame_steps=frame_steps(requests[at].spec))
        with locks.exclusive(self.store.root):
            stage = Stage(title, requests, self.executor, self._reusable, cells)
            for cell, id, run in zip(cells, stage.ids, stage.runs, strict=False):
                is_anothers = run is not None and run.record.study != record.id
                record.slots[cell.configuration][cell.seed] = Slot(id, reused=is_anothers)
                self.study.results[cell.configuration][cell.seed] = run
            self.store.save_study(record.id, record)
        return stage

    def _request(self, spec: Spec) -> RunRequest:
        """A configuration's seeds share one copy of its starting weights."""
        return self._request_for_any_seed(spec.changed(seed=0))._replace(spec=spec)

    def _new_request(self, spec: Spec) -> RunRequest:
        info, objects = self.data.info, self._objects
        code = objects.code_for(spec.code)
        selected = self._select(
            self._largest._replace(features=Requirements.of(spec, info).features)
        )
        return objects.starts.added_to(RunRequest(spec, self.data, selected, code=code))

    def run(self, stopped: Stopped) -> Iterator[Update | Tuning | InterimAnalysis]:
        """Stores each run as it ends, and a long one on its way too."""
        started = perf_counter()
        step: Stage | Tuning | InterimAnalysis | None = self.stage
        while step:
            if isinstance(step, Stage):
                self.stage = step
                yield from self._train(step, stopped)
                if not step.is_done:
                    break
            else:
                yield step
            step = next(self._script, None)
        self._finish(perf_counter() - started)

    def _steps(self) -> Iterator[Stage | Tuning | InterimAnalysis]:
        """Each Stage is trained before this goes on."""
        for setting in self.record.layout.ranges:
            yield from self._tune(setting)
        design, done = self.record.design, 0
        for count in design.looks:
            yield self._seeds(done, count)
            done = count
            if design.is_automatic:
                yield (look := InterimAnalysis(count, judge(self.study), self.study.measure))
                if all(judgement.is_final for judgement in look.judgements):
                    return

    def _tune(self, setting: str) -> Iterator[Stage | Tuning]:
        layout, measure = self.record.layout, self.study.measure
        coarse = tuning.coarse_grid(setting, layout.ranges[setting])
        grids = {
            at: coarse for at, each in enumerate(layout.configurations) if setting in each.tuned
        }
        first = yield from self._trials(f"Tuning {setting}", setting, grids)
        for index, trials in first.items():
            grids[index] = tuning.fine_grid(setting, coarse, tuning.best(trials, measure).value)
        second = yield from self._trials(f"Tuning {setting} more finely", setting, grids)
        configurations, tunings = list(layout.configurations), []
        for index in grids:
            trials = sorted(first[index] + second[index], key=lambda trial: trial.value)
            value, configuration = tuning.best(trials, measure).value, configurations[index]
            spec = with_value(configuration.spec, setting, value)
            configurations[index] = msgspec.structs.replace(configuration, spec=spec)
            is_end = value in (coarse[0], coarse[-1]) and value != 0
            tunings.append(
                Tuning(
                    configuration=configuration.label,
                    setting=setting,
                    trials=trials,
                    value=value,
                    at_edge=is_end,
                )
            )
        self.record.layout = msgspec.structs.replace(layout, configurations=configurations)
        self.record.tunings = self.record.tunings + tunings
        yield from tunings

    def _trials(
        self, title: str, setting: str, grids: dict[int, list[float]]
    ) -> Generator[Stage, None, dict[int, list[Trial]]]:
        """From the values to try for each configuration, to how they did."""
        layout = self.record.layout
        seeds = tuning.seeds_for(layout.seeds[0])
        specs = [
            with_value(self._starting_point(index, setting), setting, value).changed(seed=seed)
            for index, values in grids.items()
            for value in values
            for seed in seeds
        ]
        yield (stage := self._new_stage(title, specs))
        runs = filter(None, stage.runs)
        return {
            index: [
                tuning.trial_of(v, [next(runs) for _ in seeds], self.study.measure) for v in values
            ]
            for index, values in grids.items()
        }

    def _starting_point(self, index: int, setting: str) -> Spec:
        """Settings whose turn has not come wait in the middle of their range."""
        configuration = self.record.layout.configurations[index]
        spec, tuned = configuration.spec, configuration.tuned
        for name in tuned[tuned.index(setting) + 1 :]:
            grid = tuning.coarse_grid(name, self.record.layout.ranges[name])
            spec = with_value(spec, name, grid[len(grid) // 2])
        return spec

    def _seeds(self, done: int, count: int) -> Stage:
        record, first = self.record, self.record.layout.seeds[0]
        # The lists grow before the layout does, since the lab reads them meanwhile.
        for slots, runs in zip(record.slots, self.study.results, strict=True):
            slots += [Slot()] * (count - len(slots))
            runs += [None] * (count - len(runs))
        layout = msgspec.structs.replace(record.layout, seeds=list(range(first, first + count)))
        record.layout = layout
        cells = [cell for cell in layout.cells_by_seed() if cell.seed >= done]
        title = f"Going on to {count} seeds" if done else "Training"
        return self._new_stage(title, map(layout.spec, cells), cells)

    def _train(self, stage: Stage, stopped: Stopped) -> Iterator[Update]:
        for number, event in stage.events(stopped):
            cell = stage.cells[number] if stage.cells else None
            if isinstance(event, Progress | Frame | Epoch):
                yield Update(cell, event, stage.fraction, stage.title)
                continue
            event.record.id, event.record.study = stage.ids[number], self.record.id
            if isinstance(event, ResumePoint):
                self.store.save_resume_point(event)
                continue
            request = stage.to_train[number]
            run = stage.runs[number] = self.store.save_run(event, self.data, request.inherited)
            run.model_code = request.code.get("model")
            if cell:
                self.study.results[cell.configuration][cell.seed] = run
            yield Update(cell, run, stage.fraction, stage.title)

    def _finish(self, seconds: float) -> None:
        record = self.record
        states = set(map(self.study.state, record.layout.cells()))
        for cell in record.layout.cells():
            # One that was stopped earlier may not have had its turn again.
            run = self.study[cell] or read_run(self.store, record.slot(cell).run)
            self.study.results[cell.configuration][cell.seed] = run
            if run is None:
                record.slots[cell.configuration][cell.seed] = Slot()
        if not states & {"stopped", "not run"}:
            record.status = next(worst for worst in WORST_FIRST if worst in states)
        record.seconds, record.extends = record.seconds + seconds, seen_before(record, self.store)
        record.created = now()  # so that `latest` is the study, not its last run
        self.store.save_study(record.id, record)
