"""Runs that can all train at once: a grid of tuning, or the seeds up to the next look."""

import contextlib
from collections.abc import Hashable, Iterator, Sequence

from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import DigitlabError
from digitlab.runs import cost
from digitlab.runs.executors import Demand, Executor, LocalExecutor, NumberedEvent, Stopped
from digitlab.store.run import StoredRun
from digitlab.studies.design.layout import Cell
from digitlab.studies.reuse import Reusable
from digitlab.training.loop import Progress
from digitlab.training.record import Result
from digitlab.training.request import RunRequest


class Stage:
    def __init__(
        self,
        title: str,
        requests: Sequence[RunRequest],
        executor: Executor,
        reusable: Reusable,
        cells: Sequence[Cell] = (),
    ) -> None:
        """`cells` has each request's place in the study. The trials of tuning have none."""
        self.title, self.executor, self.cells = title, executor, cells
        self.runs: list[StoredRun | None] = list(map(reusable.find, requests))
        # They are known beforehand, so that a study's record need not be written after each run.
        self.ids: list[str] = []
        # Each engine's runs go in a group of their own, since each shares the machine differently.
        groups: dict[str, dict[int, RunRequest]] = {}
        for number, (request, run) in enumerate(zip(requests, self.runs, strict=True)):
            id, request = (run.record.id, request) if run else reusable.carrying_on(request)
            self.ids.append(id)
            if run is None:
                groups.setdefault(request.selected.backend.name, {})[number] = request
        self.groups = [self._shared(group) for group in groups.values()]
        self.to_train = {number: each for group in self.groups for number, each in group.items()}
        self._work = {n: cost.work(each.spec, each.data.info) for n, each in self.to_train.items()}
        self.fraction = 0.0 if self.to_train else 1.0  # of the work that is done

    def _shared(self, group: dict[int, RunRequest]) -> dict[int, RunRequest]:
        """With the number of runs that go side by side, and the threads of each."""
        largest = max(group.values(), key=lambda each: cost.memory(each.spec, each.data.info))
        spec, info = largest.spec, largest.data.info
        demand = Demand(len(group), info.network(spec), cost.memory(spec, info))
        jobs, threads = self.executor.share(largest.selected, demand)
        for_code = largest.selected.threads_for_code(self.executor.threads)
        return {
            number: request._replace(jobs=jobs, threads=for_code if request.code else threads)
            for number, request in group.items()
        }

    @property
    def is_done(self) -> bool:
        return all(run and run.record.status != "stopped" for run in self.runs)

    def estimated_seconds(self) -> float:
        """On a cluster, this takes each worker to be as fast as this machine."""
        kinds: dict[Hashable, list[int]] = {}
        for number, request in self.to_train.items():
            kinds.setdefault((request.selected.backend.name, request.spec.model), []).append(number)
        seconds = 0.0
        for numbers in kinds.values():
            longest = max(numbers, key=self._work.__getitem__)
            request, work = self.to_train[longest], sum(self._work[each] for each in numbers)
            with contextlib.suppress(DigitlabError):  # The run itself will say what is wrong.
                rate = cost.seconds_per_work(on_this_machine(request, self.executor))
                seconds += rate * max(self._work[longest], work / request.jobs)
        return seconds

    def events(self, stopped: Stopped) -> Iterator[NumberedEvent]:
        shares, total = dict.fromkeys(self.to_train, 0.0), sum(self._work.values())
        for group in self.groups:
            with contextlib.closing(self.executor.run(group, stopped)) as events:
                for number, event in events:
                    before = shares[number]
                    if isinstance(event, Progress):
                        shares[number] = event.step / event.steps
                    elif isinstance(event, Result):
                        shares[number] = 1.0
                    self.fraction += (shares[number] - before) * self._work[number] / total
                    yield number, event


def on_this_machine(request: RunRequest, executor: Executor) -> RunRequest:
    if isinstance(executor, LocalExecutor):
        return request
    needs = Requirements.of(request.spec, request.data.info)
    return request._replace(selected=select_backend("auto", needs))
