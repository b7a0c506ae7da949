"""Lets processes that share a store keep out of each other's way. A lock dies with its process.

A tab has its store to itself, and no file locks.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from digitlab.store.files import OWNER_ONLY

FOLDER = ".digitlab-locks"
IS_SHARED = sys.platform != "emscripten"
if IS_SHARED:
    import filelock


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
def training(root: Path, study: str) -> Iterator[None]:
    """Enter it while holding `exclusive`. Any thread may leave it."""
    if not IS_SHARED:
        yield
        return
    path = root / FOLDER / f"{study}.training"
    try:
        with filelock.FileLock(path, thread_local=False):
            yield
    finally:
        with contextlib.suppress(OSError), exclusive(root):
            path.unlink()


def studies_in_training(root: Path) -> set[str]:
    found = set()
    for path in (root / FOLDER).glob("*.training"):
        with contextlib.suppress(OSError), exclusive(root):
            try:
                with filelock.FileLock(path, blocking=False):
                    pass
                path.unlink()  # Its process was killed.
            except filelock.Timeout:
                found.add(path.stem)
    return found
