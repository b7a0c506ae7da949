"""Lets processes that share a store keep out of each other's way. A lock dies with its process.

A tab has no file locks. Its worker tells the other tabs what it trains, and hears it from them.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from digitlab.errors import InputError
from digitlab.store.files import OWNER_ONLY

FOLDER = ".digitlab-locks"
IS_SHARED = sys.platform != "emscripten"
if IS_SHARED:
    import filelock

in_this_tab: set[str] = set()
in_other_tabs: set[str] = set()


@contextlib.contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Held while something is deleted, and while a study chooses and records what it uses."""
    if not (IS_SHARED and root.is_dir()):
        yield
        return
    (root / FOLDER).mkdir(OWNER_ONLY, exist_ok=True)
    with filelock.FileLock(root / FOLDER / "store", is_singleton=True):
        yield


@contextlib.contextmanager
def training(root: Path, id: str) -> Iterator[None]:
    """Marks a run or a study. Enter it while holding `exclusive`. Any thread may leave it."""
    if id in in_training(root):
        raise InputError(f"{id} is training already, in another terminal or tab")
    if not IS_SHARED:
        in_this_tab.add(id)
        try:
            yield
        finally:
            in_this_tab.discard(id)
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
    for path in (root / FOLDER).glob("*.training"):
        with contextlib.suppress(OSError), exclusive(root):
            try:
                with filelock.FileLock(path, blocking=False):
                    pass
                path.unlink()  # Its process was killed.
            except filelock.Timeout:
                found.add(path.stem)
    return found
