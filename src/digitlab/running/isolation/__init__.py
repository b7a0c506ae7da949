"""Gives each use of the user's code a process of its own.

A study never calls that code itself. So every run starts from the code as it was when the study
began, whatever state it keeps, and a run whose process dies fails alone.
"""

import functools
import queue
from collections import deque
from collections.abc import Callable, Generator, Mapping
from typing import Any, TypeVar

from digitlab.errors import CodeError
from digitlab.running.isolation import output, process
from digitlab.running.isolation.output import Loggers, Output
from digitlab.running.isolation.process import Ended, Process, Task, Work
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
) -> Generator[tuple[int, Any], None, None]:
    """Yield (key, message) for each task: the values it yields, any Output, and last Ended.

    After a stop, no more work starts. Logging is set up as `loggers` says, or else as it is here.
    """
    files = process.open_files() if may_fork and process.can_fork() else None
    loggers = loggers or output.loggers()
    waiting, running = deque(work), dict[int, tuple[int, Process]]()  # by job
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
                task = Task(work[key], job, loggers)
                running[job] = key, Process(task, functools.partial(receive, job), files)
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


def call(function: Callable[..., Value], *arguments: object) -> Value:
    """Call a function in a process of its own, and return or raise what it does."""
    work = functools.partial(_called, function, arguments)
    returned: list[Value] = []
    for _, message in side_by_side({0: work}, 1, lambda: False):
        if isinstance(message, Output):
            message.repeat()
        elif not isinstance(message, Ended):
            returned.append(message)
        elif message.error or message.has_died:
            raise message.error or CodeError(DIED, "")
    return returned[0]


def _called(
    function: Callable[..., Value], arguments: tuple[object, ...], _: Stopped
) -> list[Value]:
    return [function(*arguments)]


def check_can_be_sent(code: object, *, may_fork: bool = True) -> None:
    """Refuse code that a fresh process would need and cannot get."""
    if not (may_fork and process.can_fork()):
        from digitlab.running.isolation import sending

        sending.packed(code)
