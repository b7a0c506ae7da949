"""Recognises the files that a run was read from, without recording anyone's paths."""

import hashlib
import os
from collections.abc import Collection, Iterable
from pathlib import Path

from digitlab.data.files import is_picture

SAMPLED_BYTES = 1 << 16


def _of_path(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]


def _of_content(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(SAMPLED_BYTES)
    return hashlib.sha256(b"%d %b" % (path.stat().st_size, sample)).hexdigest()[:16]


def fingerprints(paths: Iterable[Path]) -> tuple[str, ...]:
    """One of the path still fits after an edit, and one of the content after a move."""
    paths = [path for path in paths if path.exists()]
    files = [path for path in paths if path.is_file()]
    return tuple(sorted({*map(_of_path, paths), *map(_of_content, files)}))


def is_among(path: Path, known: Collection[str]) -> bool:
    """Of the files in a folder of pictures, only the folder has a fingerprint."""
    if not path.is_file():
        return False
    folders = path.resolve().parents if is_picture(path.name) else ()
    return any(mark in known for mark in fingerprints([path, *folders]))


def is_at(path: Path, given: Iterable[Path]) -> bool:
    """Whether it is one of these files, or a picture in one of these folders."""
    return is_among(path, [_of_path(each) for each in given])
