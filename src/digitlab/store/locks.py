"""Lets processes that share a store keep out of each other's way.

A holder makes an empty file, its lease, and touches it every few seconds. A lease of this machine
lasts as long as its process, and one of another machine until a minute after the last touch.
File locks would not do, since on some network disks they silently hold on one machine only.
A tab has no leases. Its worker tells the other tabs what it trains, and hears it from them.
"""

import contextlib
import functools
import hashlib
import os
import platform
import secrets
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from digitlab.errors import InputError
from digitlab.store.files import OWNER_ONLY

FOLDER, STORE = ".digitlab-locks", "store"
RENEWAL_SECONDS, EXPIRY_SECONDS = 5, 60
IS_SHARED = sys.platform != "emscripten"

in_this_tab: set[str] = set()
in_other_tabs: set[str] = set()
_held: dict[Path, bool] = {}  # A lease is False from its release until its file is gone.
_exclusive_holders: set[tuple[Path, int]] = set()  # by folder and thread


@contextlib.contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Lock the store, as while deleting, or while a study chooses and records what it uses.

    A thread that holds the lock may enter again.
    """
    folder = root / FOLDER
    holder = folder, threading.get_ident()
    if holder in _exclusive_holders or not (IS_SHARED and root.is_dir()):
        yield
        return
    folder.mkdir(OWNER_ONLY, exist_ok=True)
    while True:
        # Those who wait make no file, so that they cannot keep each other out.
        if not _leases(folder, STORE):
            with _lease(folder, STORE) as own:
                # Of two that ask at once, at least one sees the other's file, and steps back.
                if _leases(folder, STORE) == [own]:
                    _exclusive_holders.add(holder)
                    try:
                        yield
                    finally:
                        _exclusive_holders.discard(holder)
                    return
        time.sleep(secrets.randbelow(50) / 1000)


@contextlib.contextmanager
def training(root: Path, id: str) -> Iterator[None]:
    """Mark a run or a study as training. Enter while holding `exclusive`; any thread may leave."""
    if id in in_training(root):
        raise InputError(f"{id} is training already, in another terminal or tab")
    if IS_SHARED:
        with _lease(root / FOLDER, id):
            yield
        return
    in_this_tab.add(id)
    try:
        yield
    finally:
        in_this_tab.discard(id)


def in_training(root: Path) -> set[str]:
    names = {path.name.partition(".")[0] for path in _leases(root / FOLDER)}
    return in_this_tab | in_other_tabs | (names - {STORE})


@contextlib.contextmanager
def _lease(folder: Path, name: str) -> Iterator[Path]:
    """Hold a lease on a name, whoever else does."""
    _start_renewing()
    pid = os.getpid()
    path = folder / f"{name}.{_machine()}.{pid}.{_birth(pid)}.{secrets.token_hex(4)}.lease"
    try:
        _held[path] = True
        path.touch()
        yield path
    finally:
        if path in _held:  # In a forked child it is not.
            _release(path)


def _release(path: Path) -> None:
    _held[path] = False
    with contextlib.suppress(OSError):  # If a virus scanner has it open, `_renew` tries again.
        path.unlink(missing_ok=True)
        _held.pop(path, None)


@functools.cache
def _start_renewing() -> None:
    threading.Thread(target=_renew, name="digitlab-leases", daemon=True).start()


def _renew() -> None:
    while True:
        time.sleep(RENEWAL_SECONDS)
        for path in list(_held):
            if _held.get(path):
                # This also restores a lease that another machine removed while this one slept.
                with contextlib.suppress(OSError):
                    path.touch()
            if not _held.get(path):  # It may have been released just before the touch.
                _release(path)


def _leases(folder: Path, name: str = "*") -> list[Path]:
    """Return the current leases on a name, or on any, and remove those that have ended."""
    current = []
    for path in folder.glob(f"{name}.*.*.*.*.lease"):
        if _held.get(path) or _is_current(path):
            current.append(path)
        else:
            with contextlib.suppress(OSError):  # The store may be read-only.
                path.unlink()
    return current


def _is_current(path: Path) -> bool:
    _, machine, pid, birth, *_ = path.name.split(".")
    if machine == _machine() and birth != "None":  # It is None on a Linux without /proc.
        return str(_birth(int(pid))) == birth  # Its age says nothing, since it may have slept.
    now = time.time()
    with contextlib.suppress(OSError):  # The machines' clocks may differ, so ask the disk's.
        (clock := path.with_name("clock")).touch()
        now = clock.stat().st_mtime
    with contextlib.suppress(OSError):  # Opening a file makes NFS drop the times that it cached.
        path.open().close()
    try:
        return now - path.stat().st_mtime < EXPIRY_SECONDS
    except OSError:  # It has just been released.
        return False


@functools.cache
def _machine() -> str:
    """Identify the processes that see each other's IDs. Containers may share a host name."""
    facts = platform.node()
    with contextlib.suppress(OSError):
        facts += str(Path("/proc/self/ns/pid").readlink())
        facts += Path("/proc/sys/kernel/random/boot_id").read_text()
    return hashlib.sha256(facts.encode()).hexdigest()[:12]


def _birth(pid: int) -> int | None:
    """Return a number that tells a process from later ones with its ID, or None if it has ended."""
    if sys.platform == "linux":  # This spares the slow import of psutil.
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return None
        state, start_ticks = fields[0], fields[19]
        return None if state == b"Z" else int(start_ticks)
    import psutil

    try:
        process = psutil.Process(pid)
        # The hash covers the time of creation, and does not change when the clock is set.
        return None if process.status() == psutil.STATUS_ZOMBIE else hash(process)
    except psutil.Error:
        return None


if hasattr(os, "register_at_fork"):  # A child has neither its parent's leases nor its threads.
    for forget in (_held.clear, _exclusive_holders.clear, _start_renewing.cache_clear):
        os.register_at_fork(after_in_child=forget)
