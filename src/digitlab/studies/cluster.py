"""Runs a study on Dask distributed. Results come back over the wire, so no disk is shared."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from digitlab._version import NUMERICS
from digitlab.data import mnist
from digitlab.data.dataset import Dataset
from digitlab.engines.protocol import Engine, EngineConfig
from digitlab.engines.selection import Load, SelectedBackend, choose
from digitlab.errors import DigitlabError, EngineError, SettingError, needs_extra
from digitlab.spec import Spec
from digitlab.studies.executors import Demand, Events, Stopped
from digitlab.training import loop
from digitlab.training.loop import RunRequest
from digitlab.training.record import Result

with needs_extra("cluster", "a scheduler"):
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
            yield ClusterExecutor(client, threads or 1)
    finally:
        log.disabled = False


class ClusterExecutor:
    def __init__(self, client: Any, threads: int) -> None:
        self.client, self.threads = client, threads

    def choose(self, backend: str, load: Load) -> SelectedBackend:
        try:
            self.client.wait_for_workers(1, timeout=WAIT_FOR_WORKER_SECONDS)
            choices: dict[str, SelectedBackend] = self.client.run(
                _describe_worker, NUMERICS, backend, load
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
        commonest = Counter(choice.backend[:2] for choice in choices.values()).most_common(1)[0][0]
        return next(choice for choice in choices.values() if choice.backend[:2] == commonest)

    def share(self, choice: SelectedBackend, demand: Demand) -> tuple[int, int]:
        places = sum(self.client.nthreads().values())
        return max(1, min(demand.runs, places)), choice.threads(demand.largest, self.threads)

    def run(self, jobs: Mapping[int, RunRequest], stopped: Stopped) -> Events:
        datasets = {job.data for job in jobs.values() if not job.data.info.bundled}
        sent = {data: self.client.scatter(data, broadcast=True, hash=False) for data in datasets}
        slots = {}
        for rank, (slot, job) in enumerate(jobs.items()):
            arguments = (
                NUMERICS,
                job.spec,
                sent.get(job.data),
                *job.choice.backend[:2],
                job.threads,
                job.jobs,
            )
            slots[self.client.submit(_train_on_worker, *arguments, pure=False, priority=-rank)] = (
                slot
            )
        try:
            staffed = time.monotonic()
            while slots and not stopped():
                workers = self._workers()
                if workers:
                    staffed = time.monotonic()
                elif workers is None or time.monotonic() - staffed > WAIT_FOR_WORKER_SECONDS:
                    cause = "the scheduler is gone" if workers is None else "it has no workers left"
                    yield from ((slot, _failed(jobs[slot], cause)) for slot in slots.values())
                    return
                for future in [future for future in slots if future.done()]:
                    result = _result_of(future, jobs[slots[future]])
                    if result is None:
                        break
                    yield slots.pop(future), result
                    future.release()
                time.sleep(POLL_SECONDS)
        finally:
            for future in slots:
                future.release()

    def _workers(self) -> int | None:
        """None once the scheduler is lost."""
        try:
            return len(self.client.nthreads()) if self.client.status == "running" else None
        except (OSError, AttributeError):  # the client drops its connection while we ask
            return None


def _result_of(future: Any, job: RunRequest) -> Result | None:
    """None if the worker that held the result has died, so that it must be trained again."""
    try:
        result: Result = future.result(timeout=3 * WAIT_FOR_WORKER_SECONDS)
    except TimeoutError:
        return None
    except distributed.CancelledError:
        return _failed(job, "the scheduler is gone")
    except Exception as error:  # whatever a worker or the network did
        return _failed(job, str(error).partition("\n")[0])
    return result


def _failed(job: RunRequest, cause: str) -> Result:
    result = Result(job.new_record())
    result.record.message = f"Failed on the cluster: {cause}."
    return result


def _choose_on_worker(
    numerics: int, backend: str, load: Load | None, instruction_set: str | None = None
) -> SelectedBackend:
    if numerics != NUMERICS:
        raise EngineError(
            "a worker's digitlab computes other numbers; install one version everywhere"
        )
    return choose(backend, load, instruction_set)


def _describe_worker(numerics: int, backend: str, load: Load) -> SelectedBackend:
    """Leaves the worker's way of making engines behind, since we may lack its PyTorch."""
    choice = _choose_on_worker(numerics, backend, load)
    return choice._replace(backend=choice.backend._replace(create=_only_on_a_worker))


def _only_on_a_worker(task: EngineConfig) -> Engine:
    raise EngineError("this engine runs on the cluster")


def _train_on_worker(
    numerics: int,
    spec: Spec,
    data: Dataset | None,
    backend: str,
    instruction_set: str,
    threads: int,
    jobs: int,
) -> Result:
    choice = _choose_on_worker(numerics, backend, None, instruction_set)
    worker = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    job = RunRequest(spec, data or mnist.load(), choice, threads, jobs)
    events = loop.train(job, stopped=lambda: task.state == "cancelled")
    return next(event for event in events if isinstance(event, Result))
