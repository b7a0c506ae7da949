"""Takes a study from its design to a stored record, reusing what has been trained before."""

import contextlib
import functools
from collections.abc import Hashable, Iterator
from time import perf_counter
from typing import NamedTuple

from digitlab.data.dataset import Dataset
from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import DigitlabError
from digitlab.settings.kinds import NONE
from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies import cost
from digitlab.studies.design import Design
from digitlab.studies.executors import Demand, Executor, LocalExecutor, Stopped
from digitlab.studies.plans import Layout
from digitlab.studies.record import RECORD, Slot, StudyRecord, StudyRuns, list_studies
from digitlab.studies.supplied import Supplied
from digitlab.training.loop import Progress
from digitlab.training.record import Epoch, Record, Result, Status, now
from digitlab.training.request import RunRequest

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
        supplied: Supplied,
        executor: Executor,
        *,
        backend: str,
        fresh: bool,
    ) -> None:
        self.store, self.executor, self.data = supplied.store, executor, data
        each = self._requests_by_configuration(layout, supplied, backend)
        requests = [
            r._replace(spec=r.spec.changed(seed=seed)) for seed in layout.seeds for r in each
        ]
        self.store.check_writable()
        self.store.save_data(data, repair=True)
        runs = [None] * len(requests) if fresh else self._reusable(requests)
        names = {request.selected.backend.name for request in each}
        self.record = StudyRecord(
            design=design,
            layout=layout,
            data=data.info,
            backend=names.pop() if len(names) == 1 else "auto",
            slots=[Slot(run.record.id, reused=True) if run else Slot() for run in runs],
        )
        self.record.extends = _extended_study(self.record, self.store)
        self.study = StudyRuns(self.record, list(runs))

        wanted = {slot: request for slot, request in enumerate(requests) if not runs[slot]}
        # Each engine's runs go in a group of their own, since each shares the machine differently.
        groups: dict[str, dict[int, RunRequest]] = {}
        for slot, request in wanted.items():
            groups.setdefault(request.selected.backend.name, {})[slot] = request
        self.groups = [self._shared(group) for group in groups.values()]
        self.requests = {slot: request for group in self.groups for slot, request in group.items()}
        self.work = {slot: cost.work(request.spec, data.info) for slot, request in wanted.items()}

    def _requests_by_configuration(
        self, layout: Layout, supplied: Supplied, backend: str
    ) -> list[RunRequest]:
        """The largest run decides for all whether a GPU pays, so size alone mixes no engines."""
        info, specs = self.data.info, [each.spec for each in layout.configurations]
        needs = [Requirements.of(spec, info) for spec in specs]
        largest = max(needs, key=lambda each: (each.parameters, each.images))
        select = functools.cache(functools.partial(self.executor.select, backend))
        requests = []
        for spec, own in zip(specs, needs, strict=True):
            code, start = supplied.code_for(spec.code), supplied.start_for(spec, info)
            selected = select(largest._replace(features=own.features))
            requests.append(RunRequest(spec, self.data, selected, code=code, start=start))
            if code:
                self._here(requests[-1]).try_code()
        return requests

    def _here(self, request: RunRequest) -> RunRequest:
        """The same request, for an engine on this machine."""
        if isinstance(self.executor, LocalExecutor):
            return request
        needs = Requirements.of(request.spec, self.data.info)
        return request._replace(selected=select_backend("auto", needs))

    def _shared(self, group: dict[int, RunRequest]) -> dict[int, RunRequest]:
        """With the number of runs that go side by side, and the threads of each."""
        info = self.data.info
        largest = max(group.values(), key=lambda request: cost.memory(request.spec, info))
        demand = Demand(len(group), info.network(largest.spec), cost.memory(largest.spec, info))
        jobs, threads = self.executor.share(largest.selected, demand)
        for_code = largest.selected.threads_for_code(self.executor.threads)
        return {
            slot: request._replace(jobs=jobs, threads=for_code if request.code else threads)
            for slot, request in group.items()
        }

    def estimated_seconds(self) -> float:
        """On a cluster, this takes each worker to be as fast as this machine."""
        kinds: dict[Hashable, list[int]] = {}
        for slot, request in self.requests.items():
            kinds.setdefault((request.selected.backend.name, request.spec.model), []).append(slot)
        seconds = 0.0
        for slots in kinds.values():
            longest = max(slots, key=self.work.__getitem__)
            request, work = self.requests[longest], sum(self.work[slot] for slot in slots)
            with contextlib.suppress(DigitlabError):  # The run itself will say what is wrong.
                rate = cost.seconds_per_work(self._here(request))
                seconds += rate * max(self.work[longest], work / request.jobs)
        return seconds

    def run(self, stopped: Stopped) -> Iterator[Update]:
        """Stores each run as it ends, so a study that is killed loses only those under way."""
        started, total, done = perf_counter(), sum(self.work.values()), 0.0
        shares = dict.fromkeys(self.requests, 0.0)
        for group in self.groups:
            with contextlib.closing(self.executor.run(group, stopped)) as events:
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
        run.model_code = self.requests[slot].code.get("model")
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

    def _reusable(self, requests: list[RunRequest]) -> list[StoredRun | None]:
        """Divergence repeats to the bit, so it is reused too; a failure or a stop may not."""
        known: dict[Hashable, list[StoredRun]] = {}
        for run in reversed(self.store.runs().found):
            if _is_repeatable(run.record):
                known.setdefault(_reuse_key(run.record), []).append(run)
        found = []
        for request in requests:
            alike = known.get(_reuse_key(request.new_record()), ())
            if intact := next(filter(StoredRun.is_intact, alike), None):
                intact.model_code = request.code.get("model")
            found.append(intact)
        return found


def _is_repeatable(record: Record) -> bool:
    """What the user's code imports cannot be seen, so only they can vouch for it."""
    is_vouched_for = not record.spec.code or record.spec.code_version != NONE
    has_ended = record.status in ("completed", "diverged")
    return has_ended and is_vouched_for and not record.unknown_settings


def _reuse_key(record: Record) -> Hashable:
    engine = record.backend, record.instruction_set, record.versions.numerics
    return record.spec.reuse_key(), record.data.reuse_key, engine, tuple(record.sources.values())


def _extended_study(record: StudyRecord, store: Store) -> str | None:
    """An earlier comparison that this one adds runs to, or judges by another measure."""

    def cells(study: StudyRecord) -> set[Spec]:
        return {spec.reuse_key() for spec in study.layout.specs()}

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
