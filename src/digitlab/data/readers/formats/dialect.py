"""Works out from a table's first lines how it is separated, and where its data begin."""

import csv
import itertools
import re
from collections import Counter
from typing import NamedTuple

from digitlab.data.readers.formats.table import counts_up, is_known_name, number, pixel_columns
from digitlab.data.readers.source import DataError

FEWEST_PIXELS, MOST_TITLES = 4, 10
QUOTED = re.compile(r'"[^"]*"')
Line = tuple[int, str]  # its number, and its text


class Dialect(NamedTuple):
    separator: str
    header: list[str] | None
    above: tuple[str, ...]  # the text of the titles and the header
    columns: int
    fewest_cells: int  # a row may end early where only remarks would follow
    numeric: range  # the columns that are surely pixels
    numbers_per_row: int


def cells_of(text: str, separator: str) -> list[str]:
    rows = csv.reader([text.strip(" \r\n")], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(rows, [])]


def find_dialect(name: str, lines: list[Line]) -> Dialect:
    if not lines:
        raise DataError(name, "it is empty")
    texts = [text for _, text in lines]
    separator = _separator(texts[len(texts) // 2 :])
    rows = [cells_of(text.removeprefix("#"), separator) for text in texts]
    columns = Counter(map(len, rows[len(rows) // 2 :])).most_common(1)[0][0]
    rows = [cells + [""] * (columns - len(cells)) for cells in rows]
    numeric = _numeric_columns(rows[len(rows) // 2 :], columns)
    first = _first_data(rows, numeric)
    if first == len(rows):
        raise DataError(name, "it has no rows of pixels, only a header")
    filled = [column for column in range(columns) if any(cells[column] for cells in rows[first:])]
    headers = [cells for cells in rows[:first] if 2 * sum(map(bool, cells)) >= len(filled)]
    header = max(reversed(headers), key=lambda cells: any(map(is_known_name, cells)), default=None)
    if header and any(header[columns:]):
        problem = f"it has {columns:,} cells, but the header has {len(header):,}"
        raise DataError(f"{name}, line {lines[first][0]}", problem)
    if header and header[0] and not header[filled[-1]] and header[filled[-1] - 1]:
        header = ["", *header]  # R leaves the index without a name.
    block = _pixel_block(pixel_columns(header, numeric) if header else numeric)
    fewest = max(numeric, default=0) + 1 if block else 1
    above = tuple(text.rstrip() for text in texts[:first])
    return Dialect(separator, header, above, columns, fewest, block, len(numeric))


def _separator(texts: list[str]) -> str:
    """Return the commonest separator. A comma counts for less, since it may be a decimal mark."""
    text = QUOTED.sub("0", "".join(texts))
    counts = {separator: float(text.count(separator)) for separator in ";\t|"}
    counts[","] = 0.4 * text.count(",")
    spaced_numbers = len(re.findall(r"\d +(?=[-\d])", text))
    if spaced_numbers >= (FEWEST_PIXELS - 1) * len(texts):
        counts[" "] = 0.9 * spaced_numbers
    if any(counts.values()):
        return max(counts, key=counts.__getitem__)
    # A list of labels such as "Ankle boot" has spaces too, but not as many on every line.
    words = {len(text.split()) for text in texts}
    return " " if len(words) == 1 and words != {1} else ","


def _numeric_columns(rows: list[list[str]], columns: int) -> list[int]:
    def is_numeric(column: int) -> bool:
        return 2 * sum(number(cells[column]) is not None for cells in rows) >= len(rows)

    return list(filter(is_numeric, range(columns)))


def _first_data(rows: list[list[str]], numeric: list[int]) -> int:
    """Return how many titles and headers stand above the data."""
    if len(numeric) >= FEWEST_PIXELS:
        return next((at for at, cells in enumerate(rows) if _has_pixels(cells, numeric)), len(rows))
    # A list of labels may be all words, so a header is best told by a name that nothing repeats.
    counts = Counter(cell for cells in rows for cell in cells)
    for at, cells in reversed(list(enumerate(rows[:MOST_TITLES]))):
        if any(is_known_name(cell) and counts[cell] == 1 for cell in cells):
            return at + 1
    usual = min(2, sum(map(bool, rows[-1])))
    for at, cells in enumerate(rows):
        is_full = sum(map(bool, cells)) >= usual and (cells[0] or not rows[-1][0])
        if is_full and all(not cells[c] or number(cells[c]) is not None for c in numeric):
            return at
    return len(rows)


def _has_pixels(cells: list[str], numeric: list[int]) -> bool:
    filled = [cell for cell in cells if cell]
    numbers = [cell for cell in filled if number(cell) is not None]
    # For want of names, pandas numbers the columns.
    numbered = len(numbers) >= 8 and (counts_up(numbers[1:]) or counts_up(numbers[:-1]))
    if numbered and number(numbers[1]) in (0, 1, 2):
        return False
    if numbers and any(map(is_known_name, filled)) and _rise(numbers):  # as wavelengths do
        return False
    is_short = 2 * len(filled) < len(numeric)
    return len(numbers) > len(filled) * (2 / 3 if is_short else 1 / 2)


def _rise(cells: list[str]) -> bool:
    return all((number(a) or 0) < (number(b) or 0) for a, b in itertools.pairwise(cells))


def _pixel_block(numeric: list[int]) -> range:
    """Return the longest run of adjacent columns, less its ends, which may be an index or label."""
    runs = Counter(column - place for place, column in enumerate(numeric))
    if not runs or (longest := runs.most_common(1)[0])[1] < FEWEST_PIXELS:
        return range(0)
    run = [column for place, column in enumerate(numeric) if column - place == longest[0]]
    return range(run[2], run[-1])
