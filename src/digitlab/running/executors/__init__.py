"""Executors decide where runs train: on this machine, or with cluster.py on Dask."""

import queue
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from digitlab import machine
from digitlab.engines.selection import Requirements, SelectedBackend, select_backend
from digitlab.model.network import Network
from digitlab.training import loop
from digitlab.training.loop import Event
from digitlab.training.request import RunRequest

Stopped = Callable[[], bool]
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
    """Trains runs in threads, which share one copy of the data. The kernel releases the GIL."""

    def __init__(self, jobs: int | None = None, threads: int | None = None) -> None:
        self.jobs, self.threads = jobs, threads

    def select(self, backend: str, needs: Requirements) -> SelectedBackend:
        return select_backend(backend, needs)

    def share(self, selected: SelectedBackend, demand: Demand) -> tuple[int, int]:
        backend = selected.backend
        usual = backend.usual_jobs or machine.usable_cores() // (self.threads or 1)
        jobs = min(demand.runs, self.jobs or usual, backend.most_jobs or demand.runs)
        if jobs > 1:
            jobs = min(jobs, int(0.8 * machine.available_memory()) // demand.bytes_per_run)
        jobs = max(1, jobs)
        # Whoever names a number of jobs expects that many busy cores, and no more.
        return jobs, selected.threads(
            demand.largest, self.threads or (1 if self.jobs else None), jobs
        )

    def run(self, requests: Mapping[int, RunRequest], stopped: Stopped) -> Events:
        side_by_side = max((request.jobs for request in requests.values()), default=1)
        if side_by_side > 1:
            return _in_threads(requests, stopped, side_by_side)
        return (
            (number, event)
            for number, request in requests.items()
            if not stopped()
            for event in loop.train(request, stopped)
        )


def _in_threads(requests: Mapping[int, RunRequest], stopped: Stopped, count: int) -> Events:
    events: queue.Queue[NumberedEvent | None] = queue.Queue(16 * count)  # so results cannot pile up
    abandoned, unfinished = threading.Event(), len(requests)

    def ended() -> bool:
        return stopped() or abandoned.is_set()

    def work(number: int, request: RunRequest) -> None:
        try:
            for event in () if ended() else loop.train(request, ended):
                events.put((number, event))
        finally:
            events.put(None)

    def received() -> Events:
        nonlocal unfinished
        while unfinished:
            if item := events.get():
                yield item
            else:
                unfinished -= 1

    with ThreadPoolExecutor(count) as pool:
        for number, request in requests.items():
            pool.submit(work, number, request)
        try:
            yield from received()
        finally:
            abandoned.set()
            for _ in received():
                pass
