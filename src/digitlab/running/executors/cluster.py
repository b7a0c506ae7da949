"""Runs a study on Dask distributed. Results come back over the wire, so no disk is shared."""

import contextlib
import functools
import logging
import time
from collections import Counter, deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, NamedTuple

from digitlab._version import NUMERICS
from digitlab.data.dataset import Dataset
from digitlab.engines.protocol import Engine, EngineConfig
from digitlab.engines.selection import Requirements, SelectedBackend, select_backend
from digitlab.errors import DigitlabError, EngineError, SettingError, needs_extra
from digitlab.running.executors import Demand, Events, failed
from digitlab.running.isolation import DIED, output, sending, side_by_side
from digitlab.running.isolation.process import Ended
from digitlab.training import loop
from digitlab.training.loop import Stopped
from digitlab.training.record import Result
from digitlab.training.request import RunRequest

with needs_extra("cluster", "a scheduler"):
    import distributed

CONNECT_SECONDS = 5
WAIT_FOR_WORKER_SECONDS = 20
POLL_SECONDS = 0.05
MOST_ATTEMPTS, MOST_FETCHES = 3, 16
# The client may drop its connection while we ask.
LOST = (OSError, AttributeError, distributed.CancelledError)


@contextlib.contextmanager
def connect(scheduler: Any, threads: int | None) -> Iterator["ClusterExecutor"]:
    """Connect to a scheduler's address, or to a cluster such as dask-jobqueue makes."""
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        remedy = "start one with `dask scheduler` and give its address, such as tcp://host:8786"
        raise SettingError(
            "scheduler", f"{scheduler} cannot be reached ({error}); {remedy}"
        ) from error
    log = logging.getLogger("distributed.client")
    log.disabled = True  # it reports a lost scheduler with tracebacks, and we do so in a sentence
    try:
        with contextlib.closing(client):
            yield ClusterExecutor(client, threads)
    finally:
        log.disabled = False


class ClusterExecutor:
    def __init__(self, client: Any, threads: int | None) -> None:
        self.client, self.threads = client, threads

    def select(self, backend: str, needs: Requirements) -> SelectedBackend:
        try:
            self.client.wait_for_workers(1, timeout=WAIT_FOR_WORKER_SECONDS)
            choices: dict[str, SelectedBackend] = self.client.run(
                _describe_worker, NUMERICS, backend, needs
            )
        except TimeoutError as error:
            raise SettingError(
                "scheduler", "has no workers; start some with `dask worker`, then try again"
            ) from error
        except DigitlabError:
            raise
        except Exception as error:
            raise EngineError(
                f"a worker cannot run digitlab ({error}); install this version on each"
            ) from error
        builds = [(each.backend.name, each.backend.instruction_set) for each in choices.values()]
        commonest, _ = Counter(builds).most_common(1)[0]
        return list(choices.values())[builds.index(commonest)]

    def share(self, selected: SelectedBackend, demand: Demand) -> tuple[int, int]:
        places = sum(self.client.nthreads().values())
        return max(1, min(demand.runs, places)), selected.threads(demand.largest, self.threads or 1)

    def run(self, requests: Mapping[int, RunRequest], stopped: Stopped) -> Events:
        dispatcher = _Dispatcher(self.client, requests)
        unstaffed = 0.0  # seconds with no usable worker, not counting blocked calls
        try:
            while dispatcher.unfinished and not stopped():
                threads = self._threads_by_worker()
                if threads is not None:
                    unstaffed = 0 if dispatcher.hand_out(threads) else unstaffed + POLL_SECONDS
                    yield from dispatcher.collect(threads)
                if threads is None or unstaffed > WAIT_FOR_WORKER_SECONDS:
                    cause = "the scheduler is gone" if threads is None else "it has no workers left"
                    yield from (
                        (each, _failed(requests[each], cause)) for each in dispatcher.unfinished
                    )
                    return
                time.sleep(POLL_SECONDS)
        finally:
            dispatcher.release()

    def _threads_by_worker(self) -> dict[str, int] | None:
        """Return each worker's thread count, or None once the scheduler is lost."""
        try:
            return dict(self.client.nthreads()) if self.client.status == "running" else None
        except LOST:
            return None


class _Worker(NamedTuple):
    places: int  # for runs; none if it cannot run the study's engine
    data: dict[str, Any]  # the futures of its own copies of the user's data sets, by their IDs


class _Dispatcher:
    """Gives each run to one worker, and to another if that one dies.

    Left to itself, Dask would lose scattered data with its worker, fill a GPU with a run for each
    core, and use workers whose engine rounds differently.
    """

    def __init__(self, client: Any, requests: Mapping[int, RunRequest]) -> None:
        self.client, self.requests = client, requests
        self._waiting = deque(requests)
        self._sent: dict[int, tuple[str, Any]] = {}  # each run's worker and future
        self._workers: dict[str, _Worker] = {}
        self._losses: Counter[int] = Counter()
        self._fetcher = ThreadPoolExecutor(MOST_FETCHES)
        self._fetches: dict[int, Future[Result | None]] = {}

    @property
    def unfinished(self) -> list[int]:
        return [*self._sent, *self._waiting]

    def release(self) -> None:
        for _, future in self._sent.values():
            future.release()
        self._fetcher.shutdown(wait=False, cancel_futures=True)

    def collect(self, alive: Collection[str]) -> Events:
        """Yield the finished runs, fetched in the background in case their worker has died."""
        for number, (address, future) in list(self._sent.items()):
            if future.done() and number not in self._fetches:
                self._fetches[number] = self._fetcher.submit(
                    _result_of, future, self.requests[number]
                )
            is_fetched = number in self._fetches and self._fetches[number].done()
            if address in alive and not is_fetched:
                continue
            fetch = self._fetches.pop(number, None)
            result = fetch.result() if fetch and is_fetched else None
            del self._sent[number]
            future.release()
            self._losses[number] += result is None
            if result:
                yield number, result
            elif self._losses[number] == MOST_ATTEMPTS:
                yield (
                    number,
                    _failed(self.requests[number], f"{MOST_ATTEMPTS} workers died with it"),
                )
            else:
                self._workers.pop(address, None)
                self._waiting.appendleft(number)

    def hand_out(self, threads_by_worker: Mapping[str, int]) -> bool:
        """Send waiting runs to workers, and return whether any worker can take runs."""
        for address, threads in threads_by_worker.items():
            with contextlib.suppress(*LOST):  # It has just died, which the next round will show.
                if address not in self._workers:
                    self._workers[address] = self._register_worker(address, threads)
                self._fill(address)
        return any(
            self._workers.get(address, _Worker(0, {})).places for address in threads_by_worker
        )

    def _register_worker(self, address: str, threads: int) -> _Worker:
        request = next(iter(self.requests.values()))
        wanted, needs = request.selected.backend, Requirements.of(request.spec, request.data.info)
        arguments = NUMERICS, wanted.name, needs, wanted.instruction_set
        found = self.client.run(_describe_worker, *arguments, workers=[address], on_error="return")
        if not isinstance(selected := found.get(address), SelectedBackend):
            return _Worker(0, {})
        # Only a GPU limits its jobs. Otherwise spare runs keep a worker busy between our polls.
        on_a_gpu = selected.backend.usual_jobs if selected.backend.most_jobs else None
        return _Worker(on_a_gpu or 2 * threads, {})

    def _fill(self, address: str) -> None:
        worker = self._workers[address]
        busy = sum(place == address for place, _ in self._sent.values())
        for _ in range(min(worker.places - busy, len(self._waiting))):
            request = self.requests[self._waiting[0]]
            info = request.data.info
            # The user's data is sent separately, once.
            packed = sending.packed(request._replace(data=request.data if info.bundled else info))  # type: ignore[arg-type]
            if not info.bundled and info.id not in worker.data:
                sent = self.client.scatter(
                    request.data, [address], hash=False, timeout=CONNECT_SECONDS
                )
                worker.data[info.id] = sent
            future = self.client.submit(
                _train_on_worker,
                NUMERICS,
                packed,
                worker.data.get(info.id),
                output.loggers(),
                pure=False,
                workers=[address],
            )
            self._sent[self._waiting.popleft()] = address, future


def _result_of(future: Any, request: RunRequest) -> Result | None:
    """Return a run's result, or None if it was lost with its worker and must train again."""
    try:
        messages = future.result(timeout=3 * WAIT_FOR_WORKER_SECONDS)
    except (TimeoutError, distributed.CancelledError, distributed.KilledWorker):
        return None
    except Exception as error:  # whatever a worker or the network did
        return _failed(request, str(error).partition("\n")[0])
    for each in messages:
        if isinstance(each, output.Output):
            each.repeat()
    result = next((each for each in messages if isinstance(each, Result)), None)
    return result or _failed(request, str(messages[-1].error or DIED))


def _failed(request: RunRequest, cause: str) -> Result:
    return failed(request, f" on the cluster: {cause}")


def _check_numerics(numerics: int) -> None:
    if numerics != NUMERICS:
        remedy = "install one version everywhere"
        raise EngineError(f"a worker's digitlab gives different results; {remedy}")


def _describe_worker(
    numerics: int, backend: str, needs: Requirements, instruction_set: str | None = None
) -> SelectedBackend:
    """Return a worker's backend without its engine factory, since we may lack its PyTorch."""
    _check_numerics(numerics)
    selected = select_backend(backend, needs, instruction_set)
    return selected._replace(backend=selected.backend._replace(create=_only_on_a_worker))


def _only_on_a_worker(config: EngineConfig) -> Engine:
    raise EngineError("this engine runs on the cluster")


def _train_on_worker(
    numerics: int, packed: bytes, data: Dataset | None, loggers: output.Loggers
) -> list[Any]:
    """Train a run in a process of its own, and return its Output, its Result and its Ended."""
    _check_numerics(numerics)
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    work = {0: functools.partial(_train_packed, packed, data)}
    messages = side_by_side(work, 1, lambda: task.state == "cancelled", loggers=loggers)
    return [each for _, each in messages if isinstance(each, output.Output | Result | Ended)]


def _train_packed(packed: bytes, data: Dataset | None, stopped: Stopped) -> Iterator[Result]:
    request = sending.unpacked(packed)
    if data:
        request = request._replace(data=replace(data, info=request.data))
    return (event for event in loop.train(request, stopped) if isinstance(event, Result))
