"""Identifies the files that a run was read from, without recording anyone's paths."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

SAMPLED_BYTES = 1 << 16


def _of_path(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def _of_content(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(SAMPLED_BYTES)
    return hashlib.sha256(b"%d %b" % (path.stat().st_size, sample)).hexdigest()[:16]


def fingerprints(paths: Iterable[Path]) -> tuple[str, ...]:
    """Hash each file's path, which survives an edit, and its content, which survives a move."""
    paths = [path for path in paths if path.exists()]
    files = [path for path in paths if path.is_file()]
    return tuple(sorted({*map(_of_path, paths), *map(_of_content, files)}))
