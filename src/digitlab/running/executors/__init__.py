"""Executors decide where runs train: on this machine, or with cluster.py on Dask."""

import queue
import sys
import threading
from collections import deque
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple, Protocol

from digitlab import machine
from digitlab.engines import gpus
from digitlab.engines.selection import Requirements, SelectedBackend, select_backend
from digitlab.model.network import Network
from digitlab.training import loop
from digitlab.training.loop import Event, Stopped
from digitlab.training.request import RunRequest

if TYPE_CHECKING:
    from digitlab.running.executors.processes import Worker

PROCESS_BYTES = 500_000_000  # of PyTorch and the data

NumberedEvent = tuple[int, Event]
Events = Generator[NumberedEvent, None, None]


class Demand(NamedTuple):
    runs: int
    largest: Network
    bytes_per_run: int


class Executor(Protocol):
    threads: int | None  # for each run, if the user said

    def select(self, backend: str, needs: Requirements) -> SelectedBackend:
        """Resolve the backend for the runs that have these requirements."""

    def share(self, selected: SelectedBackend, demand: Demand) -> tuple[int, int]:
        """Return how many runs go side by side, and the threads for each."""

    def run(self, requests: Mapping[int, RunRequest], stopped: Stopped) -> Events:
        """Yield each request's events under its key, a Result last. A stop starts no more."""


class LocalExecutor:
    """Trains runs in threads, which share the data, or in processes if they would take turns."""

    def __init__(self, jobs: int | None = None, threads: int | None = None) -> None:
        self.jobs, self.threads = jobs, threads
        self._workers: list[Worker] = []

    def expect_code(self, runs: int) -> None:
        """Let the other processes load PyTorch while this one does, unless a GPU may be used."""
        may_have_gpu = gpus.has_nvidia_driver() or gpus.has_apple_gpu()
        if "torch" in sys.modules or may_have_gpu or not gpus.has_torch():
            return
        jobs = self.jobs or machine.usable_cores() // (self.threads or 1)
        for worker in self._workers_for(
            min(jobs, runs, machine.available_memory() // (2 * PROCESS_BYTES))
        ):
            worker.start()

    def _workers_for(self, jobs: int) -> list["Worker"]:
        from digitlab.running.executors.processes import Worker

        self._workers += [Worker() for _ in range(jobs - 1 - len(self._workers))]
        return self._workers[: max(0, jobs - 1)]

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def select(self, backend: str, needs: Requirements) -> SelectedBackend:
        return select_backend(backend, needs)

    def share(self, selected: SelectedBackend, demand: Demand) -> tuple[int, int]:
        backend = selected.backend
        usual = backend.usual_jobs or machine.usable_cores() // (self.threads or 1)
        jobs = min(demand.runs, self.jobs or usual, backend.most_jobs or demand.runs)
        if jobs > 1:
            each = demand.bytes_per_run + PROCESS_BYTES * backend.takes_turns
            jobs = min(jobs, int(0.8 * machine.available_memory()) // each)
        jobs = max(1, jobs)
        # Whoever names a number of jobs expects that many busy cores, and no more.
        return jobs, selected.threads(
            demand.largest, self.threads or (1 if self.jobs else None), jobs
        )

    def run(self, requests: Mapping[int, RunRequest], stopped: Stopped) -> Events:
        first = next(iter(requests.values()))
        if first.jobs > 1 and first.selected.backend.takes_turns:
            return _SideBySide(requests, stopped).in_processes(self._workers_for(first.jobs))
        if first.jobs > 1:
            return _SideBySide(requests, stopped).in_threads(first.jobs)
        return (
            (number, event)
            for number, request in requests.items()
            if not stopped()
            for event in loop.train(request, stopped)
        )


class _SideBySide:
    """Runs that wait in line for the next free thread or process."""

    def __init__(self, requests: Mapping[int, RunRequest], stopped: Stopped) -> None:
        self._waiting, self._stopped, self._is_abandoned = deque(requests.items()), stopped, False
        self._turn_here: AbstractContextManager[object] = nullcontext()

    def in_threads(self, count: int) -> Events:
        return self._events_of([None] * count)

    def in_processes(self, workers: Sequence["Worker"]) -> Events:
        """Train in this process too, which need not wait for the others to start."""
        self._turn_here = threading.Lock()
        return self._events_of([None, *workers])

    def _has_ended(self) -> bool:
        return self._stopped() or self._is_abandoned

    def _is_needless(self) -> bool:
        return self._has_ended() or not self._waiting

    def _work(self, worker: "Worker | None") -> None:
        try:
            while worker.wait_until_ready(self._is_needless) if worker else not self._has_ended():
                try:
                    number, request = self._waiting.popleft()
                except IndexError:
                    return
                there = worker if worker and worker.agrees_on(request) else None
                with nullcontext() if there else self._turn_here:
                    for event in (there or loop).train(request, self._has_ended):
                        self._events.put((number, event))
        finally:
            self._events.put(None)

    def _events_of(self, places: Sequence["Worker | None"]) -> Events:
        # The queue is short, so that results cannot pile up.
        self._events: queue.Queue[NumberedEvent | None] = queue.Queue(16 * len(places))
        with ThreadPoolExecutor(len(places)) as pool:
            for place in places:
                pool.submit(self._work, place)
            received = (event for _ in places for event in iter(self._events.get, None))
            try:
                for event in received:  # noqa: UP028  Closing must not close what is to be drained.
                    yield event
            finally:
                self._is_abandoned = True
                deque(received, maxlen=0)
