"""Pins NumPy's BLAS to one thread, so that each of its sums keeps one order."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@functools.cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def description() -> str:
    """Name the NumPy version and the BLAS kernel, on which the reference's last bits depend."""
    found = [] if sys.platform == "emscripten" else _libraries().info()[:1]
    kernels = [f"{blas['internal_api']} {blas.get('architecture', '')}".strip() for blas in found]
    return ", ".join([f"numpy {np.__version__}", *kernels])


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside the block.

    The limit is process-wide, so the first thread in sets it and the last one out lifts it.
    """
    global _holders
    with _lock:
        if not _holders and sys.platform != "emscripten":
            _limit.enter_context(_libraries().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
