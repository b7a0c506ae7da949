"""Locks for a file system that has none, as some network and cluster disks do.

Each holder makes a file with a name of its own, and touches it while it lives. A lease ends when
its process is gone from this machine, or when nobody has touched it for a minute.
"""

import contextlib
import hashlib
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

RENEWAL_SECONDS, EXPIRY_SECONDS = 5, 60
MACHINE = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:12]

_held_exclusively: set[tuple[Path, int]] = set()  # by folder and thread


@contextlib.contextmanager
def held(folder: Path, name: str) -> Iterator[Path]:
    """Holds a lease on a name, whoever else does. Any thread may leave it."""
    path = folder / f"{name}.{MACHINE}.{os.getpid()}.{secrets.token_hex(4)}.lease"
    released = threading.Event()

    def renew() -> None:
        while not released.wait(RENEWAL_SECONDS):
            with contextlib.suppress(OSError):
                path.touch()

    path.touch()
    (renewing := threading.Thread(target=renew, daemon=True)).start()
    try:
        yield path
    finally:
        released.set()
        renewing.join()
        path.unlink(missing_ok=True)


def holders(folder: Path) -> dict[Path, str]:
    """Returns the name that each current lease is on, and removes those that have ended."""
    found = {}
    for path in folder.glob("*.*.*.*.lease"):
        with contextlib.suppress(OSError):
            if _has_ended(path):
                path.unlink()
            else:
                found[path] = path.name.partition(".")[0]
    return found


def _has_ended(path: Path) -> bool:
    import psutil

    _, machine, process, *_ = path.name.split(".")
    if machine == MACHINE and not psutil.pid_exists(int(process)):
        return True
    # The machines' clocks may differ, so the file system tells the time.
    (clock := path.with_name("clock")).touch()
    return clock.stat().st_mtime - path.stat().st_mtime > EXPIRY_SECONDS


@contextlib.contextmanager
def exclusive(folder: Path, name: str) -> Iterator[None]:
    """Wait to be the only holder of a name. A thread that holds it may enter again."""
    if (key := (folder / name, threading.get_ident())) in _held_exclusively:
        yield
        return
    while True:
        # Of two that ask at once, at least one sees the other's file, and steps back.
        with held(folder, name) as own:
            if not any(each == name and path != own for path, each in holders(folder).items()):
                _held_exclusively.add(key)
                try:
                    yield
                finally:
                    _held_exclusively.discard(key)
                return
        time.sleep(0.01 + secrets.randbelow(100) / 1000)
