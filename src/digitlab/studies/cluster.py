"""Runs a study on Dask distributed. Results come back over the wire, so no disk is shared."""

import contextlib
import logging
import pickle
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from digitlab._version import NUMERICS
from digitlab.data import mnist
from digitlab.data.dataset import Dataset
from digitlab.engines.protocol import Engine, EngineConfig
from digitlab.engines.selection import Requirements, SelectedBackend, select_backend
from digitlab.errors import DigitlabError, EngineError, SettingError, needs_extra
from digitlab.studies.executors import Demand, Events, Stopped
from digitlab.training import loop
from digitlab.training.record import Result
from digitlab.training.request import RunRequest

with needs_extra("cluster", "a scheduler"):
    import cloudpickle
    import distributed

CONNECT_SECONDS = 5
WAIT_FOR_WORKER_SECONDS = 20
POLL_SECONDS = 0.1


@contextlib.contextmanager
def connect(scheduler: Any, threads: int | None) -> Iterator["ClusterExecutor"]:
    """`scheduler` is an address, or a cluster such as dask-jobqueue makes."""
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
        datasets = {request.data for request in requests.values() if not request.data.info.bundled}
        sent = {data: self.client.scatter(data, broadcast=True, hash=False) for data in datasets}
        numbers = {}
        for rank, (number, request) in enumerate(requests.items()):
            future = self.client.submit(
                _train_on_worker,
                NUMERICS,
                _packed(request),
                sent.get(request.data),
                pure=False,
                priority=-rank,
            )
            numbers[future] = number
        try:
            staffed = time.monotonic()
            while numbers and not stopped():
                workers = self._workers()
                if workers:
                    staffed = time.monotonic()
                elif workers is None or time.monotonic() - staffed > WAIT_FOR_WORKER_SECONDS:
                    cause = "the scheduler is gone" if workers is None else "it has no workers left"
                    yield from (
                        (number, _failed(requests[number], cause)) for number in numbers.values()
                    )
                    return
                for future in [future for future in numbers if future.done()]:
                    result = _result_of(future, requests[numbers[future]])
                    if result is None:
                        break
                    yield numbers.pop(future), result
                    future.release()
                time.sleep(POLL_SECONDS)
        finally:
            for future in numbers:
                future.release()

    def _workers(self) -> int | None:
        """None once the scheduler is lost."""
        try:
            return len(self.client.nthreads()) if self.client.status == "running" else None
        except (OSError, AttributeError):  # the client drops its connection while we ask
            return None


def _result_of(future: Any, request: RunRequest) -> Result | None:
    """None if the worker that held the result has died, so that it must be trained again."""
    try:
        result: Result = future.result(timeout=3 * WAIT_FOR_WORKER_SECONDS)
    except TimeoutError:
        return None
    except distributed.CancelledError:
        return _failed(request, "the scheduler is gone")
    except Exception as error:  # whatever a worker or the network did
        return _failed(request, str(error).partition("\n")[0])
    return result


def _failed(request: RunRequest, cause: str) -> Result:
    result = Result(request.new_record())
    result.record.message = f"Failed on the cluster: {cause}."
    return result


def _packed(request: RunRequest) -> bytes:
    """We unpack it ourselves, so that a module which a worker lacks is named plainly."""
    try:
        return bytes(cloudpickle.dumps(request._replace(data=None)))  # type: ignore[arg-type]
    except (TypeError, pickle.PicklingError) as error:
        raise SettingError(
            "scheduler", f"cannot be sent your code ({error}); give it as FILE.py:NAME"
        ) from error


def _select_on_worker(
    numerics: int, backend: str, needs: Requirements, instruction_set: str | None = None
) -> SelectedBackend:
    if numerics != NUMERICS:
        remedy = "install one version everywhere"
        raise EngineError(f"a worker's digitlab computes other numbers; {remedy}")
    return select_backend(backend, needs, instruction_set)


def _describe_worker(numerics: int, backend: str, needs: Requirements) -> SelectedBackend:
    """Leaves the worker's way of making engines behind, since we may lack its PyTorch."""
    selected = _select_on_worker(numerics, backend, needs)
    return selected._replace(backend=selected.backend._replace(create=_only_on_a_worker))


def _only_on_a_worker(config: EngineConfig) -> Engine:
    raise EngineError("this engine runs on the cluster")


def _train_on_worker(numerics: int, packed: bytes, data: Dataset | None) -> Result:
    request: RunRequest = pickle.loads(packed)._replace(data=data or mnist.load())
    wanted, needs = request.selected.backend, Requirements.of(request.spec, request.data.info)
    here = _select_on_worker(numerics, wanted.name, needs, wanted.instruction_set)
    request = request._replace(selected=here._replace(fallback=request.selected.fallback))
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    events = loop.train(request, stopped=lambda: task.state == "cancelled")
    return next(event for event in events if isinstance(event, Result))
