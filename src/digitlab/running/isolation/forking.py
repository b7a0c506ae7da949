"""Refuses code that holds something which a fork would lose, corrupt or wait on for ever."""

import inspect
import io
import mmap
import sys
import threading
import types
from multiprocessing.process import BaseProcess
from tarfile import TarFile
from typing import Any
from zipfile import ZipFile

from digitlab.errors import CannotBeSent
from digitlab.running.isolation.process import FILES
from digitlab.training.callables import held_by
from digitlab.training.code import Code

HARMLESS = (*FILES, io.BufferedReader, io.StringIO, io.BytesIO, mmap.mmap, types.GeneratorType)


def check(code: Code) -> None:
    for value in held_by(code.function, code.imports):
        if _is_running(value):
            what = "a running thread or process, as a started pool or a DataLoader's workers are"
        elif _is_special_file(value) and _is_open(value):
            what = f"an open {type(value).__module__}.{type(value).__name__}"
        else:
            continue
        problem = f"{code.reference} holds {what}, which each run's own process cannot share"
        raise CannotBeSent(f"{problem}; make or open that inside your function, or use logging")


def _is_running(value: Any) -> bool:
    try:
        return isinstance(value, threading.Thread | BaseProcess) and value.is_alive()
    except ValueError:  # The process has been closed.
        return False


def _is_special_file(value: Any) -> bool:
    """Whether it is an archive, or compiled code closes it, as for any file or database."""
    if isinstance(value, HARMLESS) or value is sys.stdout or value is sys.stderr:
        return False
    if type(value).__module__ == "h5py.h5p":  # These hold options, and outlast their file.
        return False
    closers = (vars(each).get("close") for each in type(value).__mro__)
    return isinstance(value, ZipFile | TarFile) or any(map(inspect.ismethoddescriptor, closers))


def _is_open(file: Any) -> bool:
    try:
        getattr(getattr(file, "connection", file), "total_changes", 0)  # SQLite raises if closed.
    except Exception:
        return False
    # A closed HDF5 file is false, and a closed ZIP file has None as its fp.
    return bool(file and getattr(file, "fp", True)) and not getattr(file, "closed", False)
