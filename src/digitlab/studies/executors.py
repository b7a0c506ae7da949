"""Where a study's runs train. This file has the interface and this machine; cluster.py has Dask."""

import queue
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from digitlab import machine
from digitlab.engines.selection import Load, SelectedBackend, choose
from digitlab.model.network import Network
from digitlab.training import loop
from digitlab.training.loop import Event, RunRequest

Stopped = Callable[[], bool]
SlotEvent = tuple[int, Event]
Events = Generator[SlotEvent, None, None]


class Demand(NamedTuple):
    """What a study needs of an executor."""

    runs: int
    largest: Network
    bytes_per_run: int


class Executor(Protocol):
    def choose(self, backend: str, load: Load) -> SelectedBackend:
        """Resolves the backend once, for every run of the study."""

    def share(self, choice: SelectedBackend, demand: Demand) -> tuple[int, int]:
        """How many runs go side by side, and the threads for each."""

    def run(self, jobs: Mapping[int, RunRequest], stopped: Stopped) -> Events:
        """Yields each job's events under its key, a Result last. Once stopped, starts no more."""


class LocalExecutor:
    """Runs go in threads: the kernel releases the GIL, and so they share one copy of the data."""

    def __init__(self, jobs: int | None = None, threads: int | None = None) -> None:
        self.jobs, self.threads = jobs, threads

    def choose(self, backend: str, load: Load) -> SelectedBackend:
        return choose(backend, load)

    def share(self, choice: SelectedBackend, demand: Demand) -> tuple[int, int]:
        jobs = min(
            demand.runs,
            self.jobs or choice.backend.places or machine.usable_cores() // (self.threads or 1),
        )
        if jobs > 1:
            jobs = min(jobs, int(0.8 * machine.available_memory()) // demand.bytes_per_run)
        jobs = max(1, jobs)
        # Whoever names a number of jobs expects that many busy cores, and no more.
        return jobs, choice.threads(
            demand.largest, self.threads or (1 if self.jobs else None), jobs
        )

    def run(self, jobs: Mapping[int, RunRequest], stopped: Stopped) -> Events:
        side_by_side = max((job.jobs for job in jobs.values()), default=1)
        if side_by_side > 1:
            return _in_threads(jobs, stopped, side_by_side)
        return (
            (slot, event)
            for slot, job in jobs.items()
            if not stopped()
            for event in loop.train(job, stopped)
        )


def _in_threads(jobs: Mapping[int, RunRequest], stopped: Stopped, count: int) -> Events:
    events: queue.Queue[SlotEvent | None] = queue.Queue(16 * count)  # so results cannot pile up
    abandoned, unfinished = threading.Event(), len(jobs)

    def ended() -> bool:
        return stopped() or abandoned.is_set()

    def work(slot: int, job: RunRequest) -> None:
        try:
            for event in () if ended() else loop.train(job, ended):
                events.put((slot, event))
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
        for slot, job in jobs.items():
            pool.submit(work, slot, job)
        try:
            yield from received()
        finally:
            abandoned.set()
            for _ in received():
                pass
