"""Tables that label pictures by their file names."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from digitlab.data.files import is_picture, shared_start
from digitlab.data.readers.entries import Entry
from digitlab.data.readers.formats.table import (
    ID_NAME,
    INDEX_NAME,
    LABEL_NAME,
    DataTable,
)
from digitlab.data.readers.labels.columns import labels_in, parts_of_rows
from digitlab.data.readers.labels.pairing import chosen_list
from digitlab.data.readers.roles import role_of
from digitlab.data.readers.source import DataError, DataFile, LabelChoice, ReadOptions

ANSWER_SHEETS = {"submission", "submissions", "prediction", "predictions", "pred"}
Nested = dict[tuple[str, ...], list[DataFile]]  # pictures, by the folders that they are in


class ListedLabel(NamedTuple):
    label: str
    part: str | None
    place: str


class PictureListing(NamedTuple):
    """What a table says of the pictures that it names."""

    entry: Entry
    rows: dict[DataFile, ListedLabel]
    note: str
    absent: list[str]
    says_label: bool  # False if its header calls the column something else, such as writer


def is_metadata(entry: Entry) -> bool:
    """Whether a table is Hugging Face's metadata file, which overrides folder names."""
    return entry.file.name.lower().startswith("metadata.")


def listings_of(
    parts: dict[str, Nested], entries: Sequence[Entry], options: ReadOptions
) -> list[PictureListing]:
    given = []
    if options.labels.file:
        given.append(_chosen_listing(options.labels, entries, parts, None))
    if options.test_labels.file and options.test_labels != options.labels:
        given.append(_chosen_listing(options.test_labels, entries, parts, "test"))
    found = [
        listing
        for entry in entries
        if (listing := _found_listing(entry, parts, options.labels.column))
        and not any(listing.rows.keys() & each.rows.keys() for each in given)
    ]
    kept: list[PictureListing] = []
    for listing in sorted(found, key=lambda each: -len(each.rows)):
        rival = next((each for each in kept if each.rows.keys() & listing.rows.keys()), None)
        if rival is None:
            kept.append(listing)
        elif 2 * len(listing.rows) > len(rival.rows):  # A much shorter one is a sample or a key.
            problem = f"{listing.entry.relative} labels the same pictures"
            raise DataError(rival.entry.name, f"{problem}; name the right one with --labels")
    return given + kept


def _chosen_listing(
    choice: LabelChoice, entries: Sequence[Entry], parts: dict[str, Nested], part: str | None
) -> PictureListing:
    entry = chosen_list(choice, entries)
    if not (listing := _listing(entry, entry.content(), parts, choice.column, part)):
        problem = "none of its columns holds the pictures' file names"
        raise DataError(entry.name, f"{problem}; add one, since order alone is not safe")
    return listing


def _found_listing(
    entry: Entry, parts: dict[str, Nested], column: str | None
) -> PictureListing | None:
    """Read a table beside the pictures as their labels, or return None if it is something else."""
    role = entry.role
    if entry.format not in ("table", "jsonl", "parquet") or role.set & ANSWER_SHEETS:
        return None
    has_class_folders = len(parts["train"]) > 1
    is_aside = has_class_folders or entry.file.name.lower().endswith(".txt")
    is_needed = bool(role.kind or column) or not is_aside
    table = None
    try:
        table = entry.content()
        listing = _listing(entry, table, parts, column, role.part)
    except DataError:
        # Readable metadata without a label column is about other things.
        may_label = not isinstance(table, DataTable) or table.named(LABEL_NAME)
        if is_needed or (may_label if is_metadata(entry) else role.part):
            raise
        return None
    if listing is None:
        return None
    count, classes = len(listing.rows), len({row.label for row in listing.rows.values()})
    is_placeholder = classes == 1 < count and not is_metadata(entry)
    is_ids = classes == count > 20
    if has_class_folders and not (column or listing.says_label):
        if is_metadata(entry) and classes <= count / 2:
            _check_follows_folders(listing)
        return None
    return None if is_placeholder or is_ids else listing


def _check_follows_folders(listing: PictureListing) -> None:
    """Refuse a column that groups the pictures across their folders, as it may be the class."""
    pairs = {(row.label, file.folders) for file, row in listing.rows.items()}
    if len(pairs) > len(dict(pairs)) and len(pairs) > len({folders for _, folders in pairs}):
        problem = f"it and the folders give different classes ({listing.note})"
        remedy = "to use it, name that column with --labels; to use the folders, move it"
        raise DataError(listing.entry.name, f"{problem}; {remedy}")


def _listing(
    entry: Entry, table: object, parts: dict[str, Nested], column: str | None, part: str | None
) -> PictureListing | None:
    """Match a table's rows to the pictures, or return None if it labels none of them."""
    if not isinstance(table, DataTable) or len(table.columns) < 2:
        return None
    row_parts = parts_of_rows(table) or [part] * len(table)
    searched = {part: parts[part]} if part and part in parts and len(parts) > 1 else parts
    finder = _PictureFinder(searched, entry.file.folders)
    matches = {
        key: list(map(finder.candidates, table.text(key), row_parts))
        for key in table.others
        if key not in table.named(LABEL_NAME)
    }
    if (key := _key_column(table, matches, finder.count)) is None:
        return None
    labels = labels_in(table, column, key)
    rows: dict[DataFile, ListedLabel] = {}
    absent = []
    for row, (name, files) in enumerate(zip(table.text(key), matches[key], strict=True)):
        if len(files) > 1:
            problem = f"{name} could be {files[0].relative} or {files[1].relative}; give its folder"
            raise DataError(table.place(row), problem)
        if not files:
            # The table's paths may lead through someone's home folder, and warnings are exported.
            absent.append(PureWindowsPath(name).name)
        elif files[0] in rows:
            problem = f"{name} is labelled a second time; give each image one row"
            raise DataError(table.place(row), problem)
        elif label := str(labels.values[row]):
            rows[files[0]] = ListedLabel(label, row_parts[row], table.place(row))
    note = ", ".join([f"labels from {entry.file.name}", *labels.notes])
    says_label = not table.header or bool(table.named(LABEL_NAME))
    return PictureListing(entry, rows, note, absent, says_label) if rows else None


def _key_column(
    table: DataTable, matches: dict[int, list[list[DataFile]]], pictures: int
) -> int | None:
    """Return the column of file names. Row numbers may match too, so the likeliest one wins."""
    found = {key: len({files[0] for files in cells if files}) for key, cells in matches.items()}

    def plainness(key: int) -> tuple[bool, bool, bool, int]:
        has_suffix = is_picture(table.text(key)[0])
        return (
            has_suffix,
            key in table.named(ID_NAME),
            key not in table.named(INDEX_NAME),
            found[key],
        )

    enough = [key for key in found if 2 * found[key] >= min(len(table), pictures)]
    return max(enough, key=plainness, default=None)


class _PictureFinder:
    """Finds a picture by the end of its path, with or without its suffix."""

    def __init__(self, parts: dict[str, Nested], table_folders: tuple[str, ...]) -> None:
        self.table_folders = table_folders
        self.by_name: dict[str, list[tuple[DataFile, str | None]]] = {}
        self.count = 0
        for file in (f for nested in parts.values() for files in nested.values() for f in files):
            self.count += 1
            part = role_of(Path(file.within).name, *file.folders).part
            for name in (file.name, file.name.rpartition(".")[0]):
                self.by_name.setdefault(self._plain(name), []).append((file, part))

    @staticmethod
    def _plain(name: str) -> str:
        """Normalise a name's case, accents and leading zeros, which spreadsheets drop."""
        return str(int(name)) if name.isdecimal() else unicodedata.normalize("NFC", name).casefold()

    def candidates(self, cell: str, wanted: str | None) -> list[DataFile]:
        """Return the pictures that best fit a cell. `wanted` is the part that its row is in."""
        *folders, name = cell.replace("\\", "/").split("/")
        in_path = role_of(*folders).part
        found = [
            (file, part)
            for file, part in self.by_name.get(self._plain(name), ())
            if {in_path, part} != {"train", "test"}
        ]
        if len(found) < 2:
            return [file for file, _ in found]

        def fit(candidate: tuple[DataFile, str | None]) -> tuple[int, bool, bool]:
            file, part = candidate
            shared = shared_start([file.folders[::-1], folders[::-1]])
            # Where train/ and test/ both count from 0, a table of labels is the training part's.
            is_in_part = part == (wanted or "train")
            is_from_table = file.folders == (*self.table_folders, *(f for f in folders if f != "."))
            return len(shared), is_in_part, is_from_table

        best = max(map(fit, found))
        return [candidate[0] for candidate in found if fit(candidate) == best]
