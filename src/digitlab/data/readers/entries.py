"""Detects a file's format, and lists its tables and arrays as entries that load lazily."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from digitlab.data.files import is_picture
from digitlab.data.readers.formats import archives, arrays, remedies, text
from digitlab.data.readers.formats.table import DataTable
from digitlab.data.readers.roles import Role, role_of
from digitlab.data.readers.source import FORMATS, DataError, DataFile

DATA_NAME = re.compile(
    r".*(\.(csv|tsv|txt|jsonl|data|dat|tra|tes|trn|tst|npy|npz|parquet)"
    r"|idx\d[-._][a-z]+( ?\(\d+\))?)(\.(gz|bz2|xz))?",
    re.IGNORECASE,
)
IDX_NAME = re.compile(r"idx\d[-._][a-z]+", re.IGNORECASE)
CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")  # Text has none of these.
OTHER_PACKINGS = (b"7z\xbc", b"Rar!", b"\x28\xb5\x2f\xfd")


@dataclass(eq=False)
class Entry:
    """Something in a file that may turn out to be images, labels, or both."""

    file: DataFile
    format: str
    width: int  # how many numbers each of its rows has
    content: Callable[[], DataTable | NDArray[Any]]
    key: str = ""  # an array's name in an .npz file
    columns: int = 0  # of a table, including text columns
    is_divided: bool = False  # whether the arrays' names give their parts

    @property
    def name(self) -> str:
        return f"{self.file}, {self.key}" if self.key else str(self.file)

    @property
    def relative(self) -> str:
        return f"{self.key} of {self.file.relative}" if self.key else self.file.relative

    @property
    def role(self) -> Role:
        role = role_of(*self.file.folders, self.file.name, self.key)
        return role._replace(part=role_of(self.key).part) if self.is_divided else role


def is_data(file: DataFile) -> bool:
    """Whether a file holds data, going by its name or, for IDX, by its first bytes."""
    if DATA_NAME.fullmatch(file.name):
        return True
    try:
        return bool(role_of(file.name).kind) and arrays.is_idx(file.start())
    except DataError:
        return False


def is_archive(file: DataFile) -> bool:
    start = file.start()
    return archives.is_tar(start) or (start.startswith(b"PK") and _zip_kind(file, start) is None)


def _zip_kind(file: DataFile, start: bytes) -> str | None:
    """Return "npz" or "foreign" for a format that is a zip file inside, and None for an archive."""
    members = archives.zip_members(file)
    if remedies.remedy_for(file.name, start, members):
        return "foreign"
    is_arrays = members and all(member.endswith(".npy") for member in members)
    return "npz" if is_arrays and not file.name.lower().endswith(".zip") else None


def refuse_if_foreign(file: DataFile) -> None:
    start = file.start()
    members = archives.zip_members(file) if start.startswith(b"PK") else []
    if remedy := remedies.remedy_for(file.name, start, members):
        raise remedies.refusal(file, remedy)
    if start.startswith(OTHER_PACKINGS):
        raise DataError(file, "it is packed in a way other than zip or tar; unpack it first")


def entries_of(file: DataFile) -> list[Entry]:
    refuse_if_foreign(file)
    start = file.start()
    if start.startswith(b"PK") or file.name.lower().endswith(".npz"):
        members = [member for member in archives.zip_members(file) if member.endswith(".npy")]
        is_divided = any(role_of(member).part for member in members)
        return [replace(_npy_entry(file, member), is_divided=is_divided) for member in members]
    if start.startswith(b"\x93NUMPY"):
        return [_npy_entry(file, None)]
    if start.startswith(b"PAR1"):
        from digitlab.data.readers.formats import parquet

        read_parquet = functools.partial(parquet.read_table, file)
        return [Entry(file, "parquet", parquet.width_of(file), read_parquet)]
    if arrays.is_idx(start) or IDX_NAME.search(file.name):
        width = math.prod(arrays.idx_shape(file)[1:])
        if width == 1 and role_of(file.name).kind == "images":
            raise DataError(file, "its name calls for 3 dimensions, but its header gives 1")
        return [Entry(file, "idx", width, functools.partial(arrays.read_idx, file))]
    is_utf16 = start.startswith((b"\xff\xfe", b"\xfe\xff"))
    if is_picture(file.name) or (len(CONTROL_BYTE.findall(start)) > 2 and not is_utf16):
        raise DataError(file, f"it is not a data set; data must be {FORMATS}")
    if ".jsonl" in file.name.lower():
        return [Entry(file, "jsonl", 1, functools.partial(text.read_json_lines, file))]
    dialect = text.dialect_of(file)
    read = functools.partial(text.read_table, file, dialect)
    return [Entry(file, "table", dialect.numbers_per_row, read, columns=dialect.columns)]


def _npy_entry(file: DataFile, member: str | None) -> Entry:
    key = member.removesuffix(".npy") if member else ""
    shape = arrays.npy_shape(file, member)
    read = functools.partial(arrays.read_npy, file, member, f"{file}, {key}" if key else str(file))
    return Entry(file, "npy", math.prod(shape[1:]), read, key)


def broken_entry(file: DataFile, error: DataError) -> Entry:
    """Return an entry that raises the file's error only if it turns out to be needed."""

    def content() -> DataTable:
        raise error

    is_labels = role_of(file.name).kind == "labels"
    format = "idx" if IDX_NAME.search(file.name) else "broken"
    return Entry(file, format, 1 if is_labels else 28 * 28, content)
