"""Times contenders fairly: each in a process of its own, taking turns, judged by medians."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection

import psutil

from digitlab import machine

Action = Callable[[], object]
Setup = Callable[[], Action]  # runs untimed in the contender's process, and returns what to time
SETTLE_SECONDS = 0.25  # idle thread pools spin for a while, and must not do so on another's turn


def _serve(setup: Setup, pipe: Connection) -> None:
    action = setup()
    while pipe.recv():
        started = time.perf_counter()
        action()
        pipe.send(time.perf_counter() - started)


def interleaved(contenders: Mapping[str, Setup], repeats: int) -> dict[str, list[float]]:
    """Seconds for each repeat, after one that warms up."""
    context, pipes, processes = multiprocessing.get_context("spawn"), {}, []
    for name, setup in contenders.items():
        pipes[name], theirs = context.Pipe()
        processes.append(context.Process(target=_serve, args=(setup, theirs)))
        processes[-1].start()
        theirs.close()
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    try:
        for _ in range(1 + repeats):
            for name, pipe in pipes.items():
                pipe.send(True)
                seconds[name].append(pipe.recv())
                time.sleep(SETTLE_SECONDS)
    finally:
        for process in processes:
            for each in [*psutil.Process(process.pid).children(recursive=True), process]:
                each.kill()
    return {name: times[1:] for name, times in seconds.items()}


def medians(contenders: Mapping[str, Setup], repeats: int) -> dict[str, float]:
    return {
        name: statistics.median(times) for name, times in interleaved(contenders, repeats).items()
    }


def thread_counts() -> list[int]:
    cores = machine.usable_cores()
    return sorted({min(2**power, cores) for power in range(cores.bit_length() + 1)})


def keep_to_cores(count: int) -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def announce() -> None:
    print(f"{machine.name()}\n", flush=True)
