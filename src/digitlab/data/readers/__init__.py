"""Chooses a reader by what a file or a folder holds."""

import re
from pathlib import Path

from digitlab.data.files import pictures_under, visible_files
from digitlab.data.readers import idx
from digitlab.data.readers.arrays import read_npz
from digitlab.data.readers.folders import read_folders
from digitlab.data.readers.published import recognise
from digitlab.data.readers.source import DataError, Parts, Shape, opened
from digitlab.data.readers.table import read_table

TABLE_NAME = re.compile(r".*\.(csv|tsv|txt)(\.gz)?", re.IGNORECASE)
FORMATS = "IDX, CSV, .npz, or a folder of pictures with a folder for each class"


def read(path: Path, shape: Shape | None = None, preparation: str | None = None) -> Parts:
    parts = _read_folder(path, shape, preparation) if path.is_dir() else _read_file(path, shape)
    for source in filter(None, parts):
        recognise(source)
    return parts


def _read_file(path: Path, shape: Shape | None) -> Parts:
    with opened(path) as file:
        start = file.read(4)
    if start.startswith(b"PK") and path.suffix.lower() in (".xlsx", ".ods"):
        raise DataError(path, 'it is a spreadsheet; save it as "CSV UTF-8"')
    if start.startswith(b"PK") or path.suffix.lower() == ".npz":
        return read_npz(path, shape)
    if start.startswith(b"\0\0") or idx.role_of(path):
        return idx.read_idx(path)
    if start.startswith((b"BZh", b"\xfd7zX", b"7z\xbc", b"Rar!", b"\x28\xb5")):
        raise DataError(path, "it is packed in a way other than gzip; unpack it first")
    if start.startswith((b"\x80", b"\x89", b"\x93", b"\xff\xd8")):  # a pickle, a picture, one array
        raise DataError(path, f"it is no data set; data must be {FORMATS}")
    return read_table(path, shape), None


def _read_folder(folder: Path, shape: Shape | None, preparation: str | None) -> Parts:
    files = visible_files(folder)
    if any(map(idx.role_of, files)):
        return idx.read_idx(folder)
    if any(file.parent != folder for file in pictures_under(folder)):
        return read_folders(folder, shape, preparation)
    tables = [
        f
        for f in files
        if f.suffix.lower() == ".npz"
        or (TABLE_NAME.fullmatch(f.name) and f.suffix.lower() != ".txt")
    ]
    trains, tests = (
        [file for file in tables if word in file.name.lower()] for word in ("train", "test")
    )
    if len(tables) == 1:
        return _read_file(tables[0], shape)
    if len(trains) == 1 and len(tests) <= 1:
        train, test = _read_file(trains[0], shape)
        return train, _read_file(tests[0], shape)[0] if tests else test
    if tables:
        raise DataError(
            folder, f"it holds {len(tables)} data files; name one, such as {tables[0].name}"
        )
    raise DataError(folder, f"it holds no data; data must be {FORMATS}")
