"""Pins NumPy's BLAS to one thread, so that each of its sums keeps one order."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

_lock = threading.Lock()
_shared_limit = ExitStack()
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

    Some libraries have a limit for each calling thread. The others have one for the whole process,
    which the first thread in sets and the last one out lifts.
    """
    global _holders
    with ExitStack() as own_limit:
        with _lock:
            for library in [] if sys.platform == "emscripten" else _libraries().lib_controllers:
                is_per_thread = library.internal_api == "mkl" or _uses_openmp(library)
                if is_per_thread or not _holders:
                    limit = own_limit if is_per_thread else _shared_limit
                    limit.callback(_set_threads, library, library.num_threads)
                    _set_threads(library, 1)
            _holders += 1
        try:
            yield
        finally:
            with _lock:
                _holders -= 1
                if not _holders:
                    _shared_limit.close()


def _uses_openmp(library: Any) -> bool:
    return bool(library.internal_api == "openblas" and library.threading_layer == "openmp")


def _set_threads(library: Any, count: int) -> None:
    """Set a library's limit from any thread.

    threadpoolctl ignores all threads but the first to set OpenBLAS's limit, until it is told to
    forget that one.
    """
    forget_thread = getattr(library, "clear_controlling_thread", lambda force: None)
    forget_thread(force=True)
    library.set_num_threads(count)
    forget_thread(force=True)
