"""Lets processes that share a store keep out of each other's way. A lock dies with its process.

Where the file system has no locks, leases.py stands in for them.
A tab has no file locks. Its worker tells the other tabs what it trains, and hears it from them.
"""

import contextlib
import functools
import sys
from collections.abc import Iterator
from pathlib import Path

from digitlab.errors import InputError
from digitlab.store.files import OWNER_ONLY

FOLDER, STORE = ".digitlab-locks", "store"
IS_SHARED = sys.platform != "emscripten"
if IS_SHARED:
    import filelock

    from digitlab.store import leases

in_this_tab: set[str] = set()
in_other_tabs: set[str] = set()


@contextlib.contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Lock the store, as while deleting, or while a study chooses and records what it uses."""
    if not (IS_SHARED and root.is_dir()):
        yield
        return
    (folder := root / FOLDER).mkdir(OWNER_ONLY, exist_ok=True)
    if _has_locks(folder):
        with filelock.FileLock(folder / STORE, is_singleton=True):
            yield
    else:
        with leases.exclusive(folder, STORE):
            yield


@functools.cache
def _has_locks(folder: Path) -> bool:
    """Whether the file system has locks. filelock may take a refusal for a lock that is held."""
    if sys.platform == "win32":
        return True
    import fcntl

    with (folder / "probe").open("a+b") as probe:
        try:
            fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)  # Another process is asking the same.
    return True


@contextlib.contextmanager
def training(root: Path, id: str) -> Iterator[None]:
    """Mark a run or a study as training. Enter while holding `exclusive`; any thread may leave."""
    if id in in_training(root):
        raise InputError(f"{id} is training already, in another terminal or tab")
    if not IS_SHARED:
        in_this_tab.add(id)
        try:
            yield
        finally:
            in_this_tab.discard(id)
        return
    if not _has_locks(root / FOLDER):
        with leases.held(root / FOLDER, id):
            yield
        return
    path = root / FOLDER / f"{id}.training"
    try:
        with filelock.FileLock(path, thread_local=False):
            yield
    finally:
        with contextlib.suppress(OSError), exclusive(root):
            path.unlink()


def in_training(root: Path) -> set[str]:
    found = in_this_tab | in_other_tabs
    if IS_SHARED:
        found |= set(leases.holders(root / FOLDER).values()) - {STORE}
    for path in (root / FOLDER).glob("*.training"):
        with contextlib.suppress(OSError), exclusive(root):
            if not _has_locks(root / FOLDER):  # An earlier version left it, as it failed.
                break
            try:
                with filelock.FileLock(path, blocking=False):
                    pass
                path.unlink()  # Its process was killed.
            except filelock.Timeout:
                found.add(path.stem)
    return found
