"""Executors decide where runs train: on this machine, or with cluster.py on Dask."""

import contextlib
import functools
import queue
import threading
from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from digitlab import machine
from digitlab.engines.selection import Requirements, SelectedBackend, select_backend
from digitlab.model.network import Network
from digitlab.running.isolation import DIED, side_by_side
from digitlab.running.isolation.output import Output
from digitlab.running.isolation.process import Ended
from digitlab.training import loop
from digitlab.training.loop import Event, Stopped
from digitlab.training.record import Result
from digitlab.training.request import RunRequest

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
        """Yield each request's events under its key, a Result last. Start none after a stop."""


class LocalExecutor:
    """Trains runs in threads, which share the data, or where needed each in its own process."""

    def __init__(self, jobs: int | None = None, threads: int | None = None) -> None:
        self.jobs, self.threads = jobs, threads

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
        if any(map(_needs_a_process, requests.values())):
            return in_processes(requests, first.jobs, stopped)
        if first.jobs > 1:
            return _in_threads(requests, first.jobs, stopped)
        return (
            (number, event)
            for number, request in requests.items()
            if not stopped()
            for event in loop.train(request, stopped)
        )


def _needs_a_process(request: RunRequest) -> bool:
    backend = request.selected.backend
    is_isolated = bool(request.all_code and request.study)
    return is_isolated or backend.may_abort or (backend.takes_turns and request.jobs > 1)


def in_processes(requests: Mapping[int, RunRequest], jobs: int, stopped: Stopped) -> Events:
    work = {number: functools.partial(loop.train, each) for number, each in requests.items()}
    may_fork = not any(each.selected.backend.may_abort for each in requests.values())
    results: dict[int, Result] = {}
    with contextlib.closing(side_by_side(work, jobs, stopped, may_fork=may_fork)) as messages:
        for number, message in messages:
            if isinstance(message, Output):
                message.repeat()
            elif isinstance(message, Result):  # Its files are flushed only when it ends.
                results[number] = message
            elif isinstance(message, Ended):
                how = (
                    f" with {type(error).__name__}: {error}"
                    if (error := message.error)
                    else f", as {DIED}"
                )
                result = results.pop(number, None)
                yield number, result or failed(requests[number], how)
            else:
                yield number, message


def failed(request: RunRequest, how: str) -> Result:
    result = Result(request.new_record())
    result.record.message = f"Failed{how}."
    return result


def _in_threads(requests: Mapping[int, RunRequest], jobs: int, stopped: Stopped) -> Events:
    waiting, abandoned = deque(requests.items()), threading.Event()
    # The queue is short, so that results cannot pile up.
    events: queue.Queue[NumberedEvent | None] = queue.Queue(16 * jobs)

    def has_ended() -> bool:
        return stopped() or abandoned.is_set()

    def work() -> None:
        try:
            while not has_ended():
                number, request = waiting.popleft()  # Its IndexError ends the thread.
                for event in loop.train(request, has_ended):
                    events.put((number, event))
        finally:
            events.put(None)

    with ThreadPoolExecutor(jobs) as pool:
        for _ in range(jobs):
            pool.submit(work)
        received = (event for _ in range(jobs) for event in iter(events.get, None))
        try:
            for event in received:  # noqa: UP028  `yield from` would close it before draining.
                yield event
        finally:
            abandoned.set()
            deque(received, maxlen=0)
