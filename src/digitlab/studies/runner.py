"""Takes a study from its design to a stored record, reusing what has been trained before."""

from collections.abc import Iterator
from contextlib import closing
from time import perf_counter
from typing import NamedTuple

from digitlab._version import NUMERICS
from digitlab.data.dataset import Dataset
from digitlab.engines.selection import Load, choose
from digitlab.spec import Spec
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies import cost
from digitlab.studies.design import Design
from digitlab.studies.executors import Demand, Executor, LocalExecutor, Stopped
from digitlab.studies.plans import Layout, reuse_key
from digitlab.studies.record import RECORD, Slot, StudyRecord, StudyRuns, list_studies
from digitlab.training.loop import Progress, RunRequest
from digitlab.training.record import Epoch, Result, Status, now

WORST_FIRST: tuple[Status, ...] = ("failed", "diverged", "completed")


class Update(NamedTuple):
    slot: int
    event: Progress | Epoch | StoredRun
    fraction: float  # of the work that this study had left to do


class Runner:
    def __init__(
        self,
        design: Design,
        layout: Layout,
        data: Dataset,
        store: Store,
        executor: Executor,
        backend: str,
        fresh: bool,
    ) -> None:
        self.store, self.executor, self.data = store, executor, data
        specs = layout.specs()
        self.choice = executor.choose(
            backend, max(Load.of(c.spec, data.info) for c in layout.configurations)
        )
        store.check_writable()
        store.save_data(data, repair=True)
        runs = [None] * len(specs) if fresh else self._reusable(specs)
        self.record = StudyRecord(
            design=design,
            layout=layout,
            data=data.info,
            backend=self.choice.backend.name,
            slots=[Slot(run.record.id, reused=True) if run else Slot() for run in runs],
        )
        self.record.extends = _extended_study(self.record, store)
        self.study = StudyRuns(self.record, list(runs))

        wanted = {slot: spec for slot, spec in enumerate(specs) if not runs[slot]}
        largest = max(specs, key=lambda spec: cost.memory(spec, data.info))
        demand = Demand(len(wanted), data.info.network(largest), cost.memory(largest, data.info))
        self.side_by_side, threads = executor.share(self.choice, demand)
        self.jobs = {
            slot: RunRequest(spec, data, self.choice, threads, self.side_by_side)
            for slot, spec in wanted.items()
        }
        self.work = {slot: cost.work(spec, data.info) for slot, spec in wanted.items()}

    def estimated_seconds(self) -> float:
        """On a cluster, this takes each worker to be as fast as this machine."""
        if not self.jobs:
            return 0.0
        longest = max(self.work, key=self.work.__getitem__)
        here = self.choice if isinstance(self.executor, LocalExecutor) else choose("auto")
        rate = cost.seconds_per_work(self.jobs[longest]._replace(choice=here))
        return rate * max(self.work[longest], sum(self.work.values()) / self.side_by_side)

    def run(self, stopped: Stopped) -> Iterator[Update]:
        """Stores each run as it ends, so a study that is killed loses only those under way."""
        started, total, done = perf_counter(), sum(self.work.values()), 0.0
        shares = dict.fromkeys(self.jobs, 0.0)
        with closing(self.executor.run(self.jobs, stopped)) as events:
            for slot, event in events:
                before = shares[slot]
                if isinstance(event, Progress):
                    shares[slot] = event.step / event.steps
                elif isinstance(event, Result):
                    shares[slot] = 1.0
                done += (shares[slot] - before) * self.work[slot]
                told = self._keep(slot, event) if isinstance(event, Result) else event
                yield Update(slot, told, done / total)
        self._finish(perf_counter() - started)

    def _keep(self, slot: int, result: Result) -> StoredRun:
        result.record.study = self.record.id
        run = self.study.slots[slot] = self.store.save_run(result, self.data)
        self.record.slots[slot] = Slot(run.record.id)
        return run

    def _finish(self, seconds: float) -> None:
        record = self.record
        states = set(map(self.study.state, range(len(record.slots))))
        if not states & {"stopped", "not run"}:
            record.status = next(worst for worst in WORST_FIRST if worst in states)
        record.seconds = seconds
        record.created = now()  # so that `latest` is the study, not its last run
        self.store.save_study(record.id, {RECORD: record})

    def _reusable(self, specs: list[Spec]) -> list[StoredRun | None]:
        """Divergence repeats to the bit, so it is reused too; a failure or a stop may not."""
        conditions = (self.data.info.reuse_key, *self.choice.backend[:2], NUMERICS)
        known: dict[Spec, list[StoredRun]] = {}
        for run in reversed(self.store.runs().found):
            r = run.record
            if r.status in ("completed", "diverged") and conditions == (
                r.data.reuse_key,
                r.backend,
                r.instruction_set,
                r.versions.numerics,
            ):
                known.setdefault(reuse_key(r.spec), []).append(run)
        return [
            next(filter(StoredRun.is_intact, known.get(reuse_key(spec), ())), None)
            for spec in specs
        ]


def _extended_study(record: StudyRecord, store: Store) -> str | None:
    """An earlier comparison that this one adds runs to, or judges by another measure."""

    def cells(study: StudyRecord) -> set[Spec]:
        return set(map(reuse_key, study.layout.specs()))

    ours = cells(record)
    for earlier in list_studies(store).found:
        seen = earlier.status != "stopped" and len(earlier.layout.configurations) > 1
        if seen and earlier.data.sha256 == record.data.sha256:
            theirs = cells(earlier)
            if theirs < ours or (
                theirs == ours and earlier.design.measure != record.design.measure
            ):
                return earlier.id
    return None
