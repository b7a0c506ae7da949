"""Trains batches of runs. A single run, a replay and each stage of a study are all batches."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import msgspec

from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import DigitlabError
from digitlab.running import cost, isolation
from digitlab.running.executors import Demand, Executor, LocalExecutor
from digitlab.store import Store, locks
from digitlab.store.run import StoredRun
from digitlab.training.loop import Stopped
from digitlab.training.observers import Progress
from digitlab.training.observers.frames import Frame
from digitlab.training.record import Epoch, Result, new_id
from digitlab.training.request import RunRequest
from digitlab.training.resuming import ResumePoint


class Update(NamedTuple):
    """An event of one run. A run's last event is its StoredRun, or without a store its Result."""

    run: str  # its ID
    event: Progress | Frame | Epoch | StoredRun | Result
    fraction: float  # of the batch's work that is done
    stage: str  # the batch's title

    @property
    def is_last(self) -> bool:
        return isinstance(self.event, StoredRun | Result)


class Batch:
    """Runs that can all train at once. With a store, each is saved as it trains and as it ends."""

    def __init__(
        self,
        work: Sequence[RunRequest | StoredRun],
        executor: Executor | None = None,
        store: Store | None = None,
        title: str = "Training",
    ) -> None:
        """Take a request for each run, or a stored run to reuse."""
        self.title, self.executor, self.store = title, executor or LocalExecutor(), store
        self.runs = [each if isinstance(each, StoredRun) else None for each in work]
        # IDs are known beforehand, so that a study's record need not be written after each run.
        self.ids = [
            each.record.id if isinstance(each, StoredRun) else each.id or new_id() for each in work
        ]
        # Each engine's runs go in a group of their own, since each shares the machine differently.
        groups: dict[str, dict[int, RunRequest]] = {}
        for number, each in enumerate(work):
            if isinstance(each, RunRequest):
                group = groups.setdefault(each.selected.backend.name, {})
                group[number] = each._replace(id=self.ids[number])
        self.groups = [self._shared(group) for group in groups.values()]
        self.to_train = {number: each for group in self.groups for number, each in group.items()}
        self._work = {n: cost.work(each) for n, each in self.to_train.items()}
        self._unfinished, self._claims = set(self.to_train), contextlib.ExitStack()

    def _shared(self, group: dict[int, RunRequest]) -> dict[int, RunRequest]:
        """Tell each request how many runs go side by side, and its share of the threads."""
        largest = max(group.values(), key=lambda each: cost.memory(each.spec, each.data.info))
        spec, info = largest.spec, largest.data.info
        demand = Demand(len(group), info.network(spec), cost.memory(spec, info))
        jobs, threads = self.executor.share(largest.selected, demand)
        # The thread count can change how user code rounds, so it must not depend on jobs.
        usual = 1 if largest.study else largest.selected.backend.threads_for_code
        for_code = self.executor.threads or usual
        return {
            number: request._replace(jobs=jobs, threads=for_code if request.code else threads)
            for number, request in group.items()
        }

    @property
    def requests(self) -> list[RunRequest]:
        return list(self.to_train.values())

    @property
    def is_done(self) -> bool:
        return not self._unfinished

    def estimated_seconds(self) -> float:
        """Time a few steps, and scale up. A cluster's workers count as machines like this one."""
        kinds: dict[Hashable, list[int]] = {}
        for number, request in self.to_train.items():
            kinds.setdefault((request.selected.backend.name, request.spec.model), []).append(number)
        seconds = 0.0
        for numbers in kinds.values():
            longest = max(numbers, key=self._work.__getitem__)
            request, work = self.to_train[longest], sum(self._work[each] for each in numbers)
            with contextlib.suppress(DigitlabError):  # The run itself will say what is wrong.
                here, timed = on_this_machine(request, self.executor), cost.seconds_per_work
                rate = isolation.call(timed, here, is_trial=True) if here.code else timed(here)
                seconds += rate * max(self._work[longest], work / request.jobs)
        return seconds

    def claim(self, name: str | None = None) -> "Batch":
        """Store the runs, and mark them as training until `close`. A study marks itself."""
        assert self.store
        self.store.check_writable()
        with locks.exclusive(self.store.root), contextlib.ExitStack() as claims:
            for number, request in self.to_train.items():
                claims.enter_context(locks.training(self.store.root, request.id))
                self.store.save_data(request.data, repair=True)
                record = msgspec.structs.replace(request.new_record().as_stopped(), name=name)
                self._save(number, Result(record))
            self._claims = claims.pop_all()
        return self

    def close(self) -> None:
        self._claims.close()

    def run(self, stopped: Stopped = lambda: False) -> Iterator[Update]:
        shares, total, fraction = dict.fromkeys(self.to_train, 0.0), sum(self._work.values()), 0.0
        for group in self.groups:
            with contextlib.closing(self.executor.run(group, stopped)) as events:
                for number, event in events:
                    before = shares[number]
                    if isinstance(event, Progress):
                        shares[number] = event.step / event.steps
                    elif isinstance(event, Result):
                        shares[number] = 1.0
                    fraction += (shares[number] - before) * self._work[number] / total
                    if not isinstance(event, ResumePoint):
                        told = self._save(number, event) if isinstance(event, Result) else event
                        yield Update(self.ids[number], told, fraction, self.title)
                    elif self.store:
                        self.store.save_resume_point(event)

    def _save(self, number: int, result: Result) -> StoredRun | Result:
        if result.record.status != "stopped":
            self._unfinished.discard(number)
        if self.store is None:
            return result
        request = self.to_train[number]
        run = self.runs[number] = self.store.save_run(result, request.data, request.inherited)
        run.model_code = request.code.get("model")
        return run


def on_this_machine(request: RunRequest, executor: Executor) -> RunRequest:
    if isinstance(executor, LocalExecutor):
        return request
    needs = Requirements.of(request.spec, request.data.info)
    return request._replace(selected=select_backend("auto", needs))
