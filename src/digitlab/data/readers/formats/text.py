"""Reads tables from text: CSV and the like, which NumPy parses, and JSON Lines."""

import csv
import functools
import io
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data.files import printable
from digitlab.data.readers.formats.dialect import (
    Dialect,
    Line,
    cells_of,
    find_dialect,
)
from digitlab.data.readers.formats.table import LABEL_NAME, DataTable, number
from digitlab.data.readers.formats.thousands import Thousands
from digitlab.data.readers.source import FORMATS, DataError, DataFile, check_size
from digitlab.settings.kinds import MAX_IMAGE_PIXELS

SAMPLED_LINES, SAMPLED_CHARACTERS, CELLS_PER_CHUNK = 30, 20_000, 2_000_000
LONGEST_LINE = 32 * MAX_IMAGE_PIXELS
FILLED = re.compile(r'[^\s,;|"]')
OPEN_QUOTE = re.compile(r'(^|[,;|\t])"[^"]*$')
MOST_LINES_IN_A_CELL = 20
WIDE = 256  # columns
DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
SPREADSHEET_NAME = re.compile(r"\.(csv|tsv|txt)\b", re.IGNORECASE)
Cells = tuple[NDArray[Any], NDArray[Any]]  # the stretch of numbers, and the other columns' text
Strays = dict[int, dict[int, str]]  # the gaps and words in that stretch, by column and line


@contextmanager
def _opened_as_text(file: DataFile) -> Iterator[IO[str]]:
    with file.opened() as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
        try:
            yield text
        except UnicodeDecodeError as error:
            remedy = f"text must be saved as UTF-8, and data must be {FORMATS}"
            if SPREADSHEET_NAME.search(file.name):
                remedy = 'in a spreadsheet, save it as "CSV UTF-8"'
            raise DataError(file, f"it is not UTF-8 text; {remedy}") from error


@contextmanager
def _filled_lines(file: DataFile) -> Iterator[Iterator[Line]]:
    with _opened_as_text(file) as text:
        try:
            yield _lines(file, text)
        except csv.Error as error:
            raise DataError(file, f"it is not a table ({error})") from error


def _numbered_lines(file: DataFile, text: IO[str]) -> Iterator[Line]:
    for at, line in enumerate(iter(functools.partial(text.readline, LONGEST_LINE), ""), 1):
        if len(line) == LONGEST_LINE:
            problem = f"it is longer than the limit of {LONGEST_LINE:,} characters"
            raise DataError(f"{file}, line {at}", problem)
        yield at, line


def _lines(file: DataFile, text: IO[str]) -> Iterator[Line]:
    """Yield the lines that are not empty, with a quoted cell's line breaks as spaces."""
    lines = _numbered_lines(file, text)
    for at, line in lines:
        if '"' in line and line.count('"') % 2 and OPEN_QUOTE.search(line):
            for _, more in itertools.islice(lines, MOST_LINES_IN_A_CELL):
                line = f"{line.rstrip()} {more}"
                if line.count('"') % 2 == 0:
                    break
            else:
                raise DataError(f"{file}, line {at}", "a quote is opened and never closed")
        if FILLED.search(line):
            yield at, line


def read_json_lines(file: DataFile) -> DataTable:
    """Read one JSON object from each line, as a table with a column for each key."""
    records = {}
    with _opened_as_text(file) as text:
        for at, line in _numbered_lines(file, text):
            if line.strip():
                records[at] = _record(f"{file}, line {at}", line)
                check_size(file, len(records), 1)
    if not records:
        raise DataError(file, "it is empty")
    header = list(dict.fromkeys(key for record in records.values() for key in record))
    check_size(file, len(records), len(header))
    columns = ([record.get(key, "") for record in records.values()] for key in header)
    return replace(DataTable.of_columns(str(file), header, columns), lines=list(records))


def _record(place: str, line: str) -> dict[str, str]:
    """Return a JSON object's single values as text, without its nulls, lists and objects."""
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        example = '{"file_name": "1.png", "label": "cat"}'
        raise DataError(place, f"it is not a JSON object; each line must be one, such as {example}")
    cells = {}
    for key, value in record.items():
        if isinstance(value, str | int | float):
            cells[printable(key.strip())] = printable(str(value).strip())
        elif value is not None and LABEL_NAME.fullmatch(key.lower()):
            raise DataError(place, f"its {key} holds several values; give each image one class")
    return cells


def dialect_of(file: DataFile) -> Dialect:
    with _filled_lines(file) as lines:
        first = list(itertools.islice(lines, SAMPLED_LINES))
        more = SAMPLED_CHARACTERS // len(first[-1][1]) if first else 0
        return find_dialect(str(file), [*first, *itertools.islice(lines, more)])


def read_table(file: DataFile, dialect: Dialect) -> DataTable:
    name, line_numbers, blocks, texts = str(file), [], [], []
    thousands, strays = Thousands(name, dialect.separator), Strays()
    with _filled_lines(file) as lines:
        # Files that were joined repeat their titles and headers.
        rows = ((at, text) for at, text in lines if text.rstrip() not in dialect.above)
        while chunk := list(itertools.islice(rows, 1 + CELLS_PER_CHUNK // dialect.columns)):
            line_numbers += [at for at, _ in chunk]
            check_size(name, len(line_numbers), len(dialect.numeric))
            # A narrower table lists labels, which may be "1,000". Most wide ones hold pixels, so
            # their first lines decide whether all are searched.
            first = chunk[:SAMPLED_LINES]
            is_wide = dialect.columns >= WIDE
            if dialect.columns > 2 and not (is_wide and thousands.removed(first) == first):
                chunk = thousands.removed(chunk)
            block, text = _parse_quickly(chunk, dialect) or _parse_by_cell(
                name, chunk, dialect, strays
            )
            blocks.append(block)
            texts.append(text)
    others = [column for column in range(dialect.columns) if column not in dialect.numeric]
    cells = dict(zip(others, np.strings.strip(np.concatenate(texts).astype(str)).T, strict=True))
    block = np.concatenate(blocks)
    for column, by_line in strays.items():
        numbers = block[:, column - dialect.numeric.start].astype(str).tolist()
        cells[column] = np.array(list(map(by_line.get, line_numbers, numbers)))
    return DataTable(name, dialect.header, block, dialect.numeric.start, cells, line_numbers)


def _parse_quickly(chunk: list[Line], dialect: Dialect) -> Cells | None:
    """Parse lines with NumPy's reader, or return None if it cannot."""
    texts, numeric = [text for _, text in chunk], dialect.numeric
    separator = dialect.separator.strip(" ") or None
    for kind in (np.uint8, np.float64) if numeric else ():
        row = [
            ("before", object, (numeric.start,)),
            ("numbers", kind, (len(numeric),)),
            ("after", object, (dialect.columns - numeric.stop,)),
        ]
        try:
            table = np.loadtxt(texts, row, None, separator, quotechar='"', ndmin=1)
        except ValueError:
            if separator != ",":
                texts = [DECIMAL_COMMA.sub(".", text) if "," in text else text for text in texts]
            continue
        if len(table) == len(chunk):  # Otherwise a stray quote has swallowed lines.
            return table["numbers"].copy(), np.hstack([table["before"], table["after"]])
    return None


def _parse_by_cell(name: str, chunk: list[Line], dialect: Dialect, strays: Strays) -> Cells:
    """Parse lines cell by cell, which accepts more forms and can locate an error."""
    start, stop, block, texts = dialect.numeric.start, dialect.numeric.stop, [], []
    for at, text in chunk:
        cells = cells_of(text, dialect.separator)
        if dialect.separator == "\t" and sum(map(bool, cells)) == dialect.columns:
            cells = list(filter(None, cells))  # Whoever types tabs may double one to align it.
        if len(cells) < dialect.fewest_cells or any(cells[dialect.columns :]):
            problem = f"it has {len(cells):,} cells where the other rows have {dialect.columns:,}"
            raise DataError(f"{name}, line {at}", problem)
        cells += [""] * (dialect.columns - len(cells))
        values = list(map(number, cells[start:stop]))
        for column, value in enumerate(values, start):
            if value is None:
                strays.setdefault(column, {})[at] = cells[column]
        block.append(values)
        texts.append(cells[:start] + cells[stop : dialect.columns])
    return np.array(block, np.float64), np.array(texts, object)
