"""Works out from a table's first lines how it is separated, and where its data begin."""

import csv
import itertools
import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from digitlab.data.readers.formats.table import GAP, counts_up, is_known_name, number
from digitlab.data.readers.source import DataError

FEWEST_PIXELS = 4
QUOTED = re.compile(r'"[^"]*"')
Line = tuple[int, str]  # its number, and its text


class Dialect(NamedTuple):
    separator: str
    header: list[str] | None
    above: tuple[str, ...]  # the text of the titles and the header
    columns: int
    fewest_cells: int  # a row may end early where only remarks would follow
    numeric: range  # adjacent columns of numbers, which are parsed as a block
    numbers_per_row: int


def cells_of(text: str, separator: str) -> list[str]:
    text = text.replace("\t", " ") if separator == " " else text
    rows = csv.reader([text.strip(" \r\n")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def find_dialect(name: str, lines: list[Line]) -> Dialect:
    if not lines:
        raise DataError(name, "it is empty")
    texts = [text for _, text in lines]
    separator = _separator(texts[len(texts) // 2 :], texts[0])
    rows = [cells_of(text.removeprefix("#"), separator) for text in texts]
    columns = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    rows = [cells + [""] * (columns - len(cells)) for cells in rows]
    numeric = _numeric_columns(rows[len(rows) // 2 :], columns)
    first = _first_data(rows, numeric, columns)
    if first == len(rows):
        raise DataError(name, "it has no rows of data, only a header")
    filled = [column for column in range(columns) if any(cells[column] for cells in rows[first:])]
    headers = [cells for cells in rows[:first] if 2 * sum(map(bool, cells)) >= len(filled)]
    header = max(reversed(headers), key=lambda cells: any(map(is_known_name, cells)), default=None)
    if header and any(header[columns:]):
        problem = f"it has {columns:,} cells, but the header has {len(header):,}"
        raise DataError(f"{name}, line {lines[first][0]}", problem)
    if header and header[0] and not header[filled[-1]] and header[filled[-1] - 1]:
        header = ["", *header]  # R leaves the index without a name.
    block = _block(numeric)
    fewest = max(numeric, default=0) + 1 if block else 1
    above = tuple(text.rstrip() for text in texts[:first])
    return Dialect(separator, header, above, columns, fewest, block, len(numeric))


def _separator(texts: list[str], first_line: str) -> str:
    """Return the commonest separator. A comma counts for less, since it may be a decimal mark."""
    text = QUOTED.sub("0", "".join(texts))
    counts = {separator: float(text.count(separator)) for separator in ";\t|"}
    counts[","] = 0.4 * text.count(",")
    spaced_numbers = len(re.findall(r"\d +(?=[-\d])", text))
    # If the header has no spaces, they only separate numbers within a cell.
    if spaced_numbers >= (FEWEST_PIXELS - 1) * len(texts) and " " in first_line:
        counts[" "] = 0.9 * spaced_numbers
    if any(counts.values()):
        return max(counts, key=counts.__getitem__)
    # A list of labels such as "Ankle boot" has spaces too, but not as many on every line.
    words = {len(text.split()) for text in texts}
    return " " if len(words) == 1 and words != {1} else ","


def _numeric_columns(rows: list[list[str]], columns: int) -> list[int]:
    def is_numeric(column: int) -> bool:
        filled = [cells[column] for cells in rows if not GAP.fullmatch(cells[column])]
        return 2 * sum(number(cell) is not None for cell in filled) >= len(filled) > 0

    return list(filter(is_numeric, range(columns)))


def _first_data(rows: list[list[str]], numeric: list[int], columns: int) -> int:
    """Return the index of the first data row: the first that is like those below it."""
    distinct_rows, is_numeric = set(map(tuple, rows)), set(numeric)
    counts = {
        at: Counter(cells[at] for cells in distinct_rows) for at in {*range(columns)} - is_numeric
    }
    # Columns of words vote too, if their words repeat. A label list has too few columns.
    voters = [at for at in counts if columns > 2 and 2 * len(counts[at]) <= len(distinct_rows)]
    usual = np.median([sum(map(bool, cells)) for cells in rows[len(rows) // 2 :]])
    for place, cells in enumerate(rows):
        filled = {at: cell for at, cell in enumerate(cells[:columns]) if not GAP.fullmatch(cell)}
        votes = [number(filled[at]) is not None for at in is_numeric & filled.keys()] * 2
        votes += [counts[at][filled[at]] > 1 for at in voters if at in filled]
        is_like = 2 * sum(votes) >= len(votes)
        if not votes:
            is_like = not any(is_known_name(c) and counts[at][c] == 1 for at, c in filled.items())
        is_title = len(filled) < min(2, usual) or (not any(votes) and 2 * len(filled) <= usual)
        if is_like and not is_title and not _are_numbers_as_names(cells):
            return place
    return len(rows)


def _are_numbers_as_names(cells: list[str]) -> bool:
    """Whether a row is a header of numbers, such as pandas' default names or wavelengths."""
    numbers = [cell for cell in cells if number(cell) is not None]
    if (
        len(numbers) >= FEWEST_PIXELS
        and any(map(is_known_name, filter(None, cells)))
        and _rise(numbers)
    ):
        return True
    is_pandas = [cell for cell in cells if cell] == list(map(str, range(len(numbers))))
    counted = len(numbers) >= 8 and (counts_up(numbers[1:]) or counts_up(numbers[:-1]))
    return (is_pandas and len(numbers) > 3) or (counted and number(numbers[1]) in (0, 1, 2))


def _rise(cells: list[str]) -> bool:
    return all((number(a) or 0) < (number(b) or 0) for a, b in itertools.pairwise(cells))


def _block(numeric: list[int]) -> range:
    """Return the longest run of adjacent columns, less its ends, which may be an index or label."""
    runs = Counter(column - place for place, column in enumerate(numeric))
    if not runs or (longest := runs.most_common(1)[0])[1] < FEWEST_PIXELS:
        return range(0)
    run = [column for place, column in enumerate(numeric) if column - place == longest[0]]
    return range(run[2], run[-1])
