"""Shares slow work in Python, such as decoding pictures, among this computer's cores."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import TypeVar

from digitlab import blas, machine

Item = TypeVar("Item")
Result = TypeVar("Result")
TRIAL_SECONDS = 0.1
WORTHWHILE_SECONDS = 1.5  # of work left, since the other processes must first start
PIECE_SECONDS = 0.25


def _on_one_thread(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> list[Result]:
    """Work alike in any process. BLAS's last bits can move a centred drawing by a whole pixel."""
    with blas.one_thread():
        return work(items)


def in_parallel(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> Iterator[Result]:
    """Yield `work`'s results for the items in order, from several processes if that pays.

    The first few items are timed to decide.
    """
    work = functools.partial(_on_one_thread, work)
    done, started = 0, perf_counter()
    while done < len(items) and perf_counter() - started < TRIAL_SECONDS:
        some = items[done : done + 1 + done // 4]
        yield from work(some)
        done += len(some)
    each, cores = (perf_counter() - started) / max(1, done), machine.usable_cores()
    size = max(1, int(PIECE_SECONDS / max(each, 1e-6)))
    pieces = [items[first : first + size] for first in range(done, len(items), size)]
    if cores == 1 or len(pieces) < 2 or each * (len(items) - done) < WORTHWHILE_SECONDS:
        yield from itertools.chain.from_iterable(map(work, pieces))
        return
    import joblib

    workers = joblib.Parallel(min(cores, len(pieces)), return_as="generator", max_nbytes=None)
    yield from itertools.chain.from_iterable(workers(map(joblib.delayed(work), pieces)))
