"""Tables that label pictures by their file names."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from digitlab.data.readers.columns import Table, shared_start
from digitlab.data.readers.entries import Entry
from digitlab.data.readers.joining import check_keys_differ
from digitlab.data.readers.pairing import chosen_list
from digitlab.data.readers.rows import labels_in
from digitlab.data.readers.source import DataError, DataFile, Reading

ANSWER_SHEETS = {"submission", "submissions", "prediction", "predictions", "pred"}
Nested = dict[tuple[str, ...], list[DataFile]]  # pictures, by the folders that they are in
Classes = dict[DataFile, str]


class Listing(NamedTuple):
    """What a table says of the pictures that it names."""

    entry: Entry
    classes: Classes
    note: str
    absent: list[str]


def listings_of(
    parts: dict[str, Nested], entries: Sequence[Entry], reading: Reading
) -> list[Listing]:
    chosen = {"train": reading.labels, "test": reading.test_labels}
    listings = []
    for part, choice in chosen.items():
        if choice.file:
            entry = chosen_list(choice, entries)
            within = parts if part == "train" else {"test": parts.get("test", {})}
            if not (listing := _listing(entry, within, choice.column)):
                problem = "none of its columns holds the pictures' file names"
                raise DataError(entry.name, f"{problem}; add one, since order alone is not safe")
            listings.append(listing)
    given = list(listings)
    for entry in entries:
        role = entry.role
        if entry.format in ("table", "parquet") and not role.set & ANSWER_SHEETS:
            within = {role.part: parts[role.part]} if role.part and role.part in parts else parts
            listing = _listing(entry, within, reading.labels.column)
            if listing and not any(listing.classes.keys() & g.classes.keys() for g in given):
                listings.append(listing)
    for first, second in itertools.combinations(listings[len(given) :], 2):
        if first.classes.keys() & second.classes.keys():
            problem = f"{second.entry.relative} labels the same pictures"
            raise DataError(first.entry.name, f"{problem}; name the right one with --labels")
    return listings


def _listing(entry: Entry, parts: dict[str, Nested], column: str | None) -> Listing | None:
    """None for a table that gives no labels to these pictures."""
    table = entry.content()
    if not isinstance(table, Table) or len(table.columns) < 2:
        return None
    finder = _Finder(parts)
    matches = {c: list(map(finder.candidates, table.text(c))) for c in table.others}
    found = {c: len({files[0] for files in cells if files}) for c, cells in matches.items()}
    key = max(found, key=found.__getitem__, default=None)
    if key is None or 2 * found[key] < min(len(table), finder.count):
        return None
    labels = labels_in(table, column, key)
    check_keys_differ(labels)
    classes, absent = {}, []
    for row, (name, files) in enumerate(zip(table.text(key), matches[key], strict=True)):
        if len(files) > 1:
            problem = f"{name} could be {files[0].relative} or {files[1].relative}; give its folder"
            raise DataError(table.place(row), problem)
        if not files:
            absent.append(name)
        elif label := str(labels.values[row]):
            classes[files[0]] = label
    note = ", ".join([f"labels from {entry.file.name}", *labels.notes])
    return Listing(entry, classes, note, absent) if classes else None


class _Finder:
    """Finds a picture by the end of its path, with or without its suffix."""

    def __init__(self, parts: dict[str, Nested]) -> None:
        self.by_name: dict[str, list[tuple[DataFile, str]]] = {}
        self.count = 0
        for part, nested in parts.items():
            for file in itertools.chain.from_iterable(nested.values()):
                self.count += 1
                for name in (file.name, file.name.rpartition(".")[0]):
                    self.by_name.setdefault(self._plain(name), []).append((file, part))

    @staticmethod
    def _plain(name: str) -> str:
        """A spreadsheet drops the zeros from 007."""
        return str(int(name)) if name.isdecimal() else name.casefold()

    def candidates(self, cell: str) -> list[DataFile]:
        *folders, name = cell.replace("\\", "/").split("/")
        found = self.by_name.get(self._plain(name), [])
        if len(found) < 2:
            return [file for file, _ in found]

        def fit(candidate: tuple[DataFile, str]) -> tuple[int, bool]:
            file, part = candidate
            shared = shared_start([file.folders[::-1], folders[::-1]])
            # Where train/ and test/ both count from 0, a table of labels is the training part's.
            return len(shared), part == "train"

        best = max(map(fit, found))
        return [candidate[0] for candidate in found if fit(candidate) == best]
