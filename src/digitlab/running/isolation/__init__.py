"""Gives each use of the user's code a process of its own.

A study never calls that code itself. So every run starts from the code as it was when the study
began, whatever state it keeps, and a run whose process dies fails alone.
"""

import functools
import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any, TypeVar

from digitlab.errors import CodeError
from digitlab.running.isolation import output, process
from digitlab.running.isolation.output import Loggers, Output
from digitlab.running.isolation.process import Ended, Process, Task, Work
from digitlab.training.code import Code
from digitlab.training.loop import Stopped

POLL_SECONDS = 0.05
DIED = "its process died. If memory ran out, use fewer jobs"
Value = TypeVar("Value")


def side_by_side(
    work: Mapping[int, Work],
    jobs: int,
    stopped: Stopped,
    *,
    may_fork: bool = True,
    loggers: Loggers | None = None,
    is_trial: bool = False,
) -> Generator[tuple[int, Any], None, None]:
    """Yield (key, message) for each task: the values it yields, any Output, and last Ended.

    After a stop, no more work starts. Logging is set up as `loggers` says, or else as it is here.
    """
    files = process.open_files() if may_fork and process.can_fork() else None
    loggers = loggers or output.loggers()
    waiting, running = deque(work), dict[int, tuple[int, Process]]()  # by job
    started: list[Process] = []
    # The queue is short, so that results cannot pile up.
    messages: queue.Queue[tuple[int, Any]] = queue.Queue(16 * jobs)

    def receive(job: int, message: object) -> None:
        messages.put((job, message))

    try:
        while running or (waiting and not stopped()):
            if stopped():
                for _, each in running.values():
                    each.stop()
            elif waiting and len(running) < jobs:
                key, job = waiting.popleft(), min(set(range(jobs)) - running.keys())
                task = Task(work[key], job, loggers, is_trial)
                started.append(Process(task, functools.partial(receive, job), files))
                running[job] = key, started[-1]
                continue
            try:
                job, message = messages.get(timeout=POLL_SECONDS)
            except queue.Empty:
                continue
            key, _ = running.pop(job) if isinstance(message, Ended) else running[job]
            yield key, message
    finally:
        while running:
            for _, each in running.values():
                each.stop()
            job, message = messages.get()
            if isinstance(message, Ended):
                del running[job]
        for each in started:  # Until it is gone, a fork holds this process's file locks.
            each.listener.join()


def call(function: Callable[..., Value], *arguments: object, is_trial: bool = False) -> Value:
    """Call a function in a process of its own, and return or raise what it does.

    What a trial prints and logs is dropped unless it fails.
    """
    work = functools.partial(_called, function, arguments)
    returned: list[Value] = []
    withheld: list[Output] = []
    for _, message in side_by_side({0: work}, 1, lambda: False, is_trial=is_trial):
        if isinstance(message, Ended):
            error = CodeError(DIED, "") if message.has_died else message.error
        elif not isinstance(message, Output):
            returned.append(message)
        elif is_trial:
            withheld.append(message)
        else:
            message.repeat()
    if error:
        for each in withheld:
            each.repeat()
        raise error
    return returned[0]


def _called(
    function: Callable[..., Value], arguments: tuple[object, ...], _: Stopped
) -> list[Value]:
    return [function(*arguments)]


def check_can_be_sent(code: Iterable[Code], *, may_fork: bool = True) -> None:
    """Refuse code that cannot work in a process of its own."""
    distinct = list({each.reference: each for each in code}.values())
    if may_fork and process.can_fork():
        from digitlab.running.isolation import forking

        for each in distinct:
            forking.check(each)
    else:
        from digitlab.running.isolation import sending

        sending.packed(distinct)
