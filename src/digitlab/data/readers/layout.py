"""Works out, from a table's first lines, how it is separated and what its columns are."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from digitlab.data.readers.source import DataError, Shape, shape_of

SEPARATORS = (";", "\t", "|", ",", " ")  # a comma comes late, since it may be a decimal mark
LABEL_NAMES = {
    "label",
    "labels",
    "class",
    "classes",
    "classname",
    "target",
    "y",
    "digit",
    "category",
    "letter",
    "character",
}
ID_NAMES = {"", "id", "imageid", "index", "idx", "row", "unnamed0", "file", "filename"}
Line = tuple[int, str]  # its number, and its text


class Layout(NamedTuple):
    separator: str
    header: list[str] | None
    first_line: int  # of the data
    columns: int
    pixels: range  # the columns that are surely pixels
    shape: Shape
    label: int | None
    ends: tuple[int, ...]  # two columns, if only their values can tell which is the label
    id: int | None


def cells_of(text: str, separator: str) -> list[str]:
    return [
        cell.strip()
        for cell in next(
            csv.reader([text.strip(" \r\n")], delimiter=separator, skipinitialspace=True), []
        )
    ]


def number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return None


def find_layout(name: str, lines: list[Line], shape: Shape | None) -> Layout:
    separator, columns = _separator(name, lines)
    rows = [(at, cells_of(text.removeprefix("#"), separator)) for at, text in lines]
    while rows and _is_title(rows[0][1], columns):
        del rows[0]
    header = rows.pop(0)[1] if rows and _is_header(rows[0][1]) else None
    if not rows:
        raise DataError(name, "it has no rows of pixels")
    sample = [cells for _, cells in rows if len(cells) == columns] or [[""] * columns]
    used = [column for column in range(columns) if any(cells[column] for cells in sample)]
    if header and any(header[columns:]):
        raise DataError(
            f"{name}, line {rows[0][0]}",
            f"it has {columns:,} cells, but the header has {len(header):,}",
        )
    if header:
        missing = max(used, default=0) + 1 - len(header)
        header = (
            [""] * missing + header if missing == 1 else header + [""] * columns
        )  # R names no index
    label, id = _named_columns(name, header, used, sample)

    rest = [column for column in used if column not in (label, id)]
    if len(rest) < 4:
        raise DataError(name, f"its {len(used)} columns hold no pixels; each row must be one image")
    pixels, shape = range(rest[0], rest[-1] + 1), shape or _shape_in(header, rest[-1])
    if {label, id} & set(pixels):
        raise DataError(
            name, "the label and any ID must come before the pixels or after them, not among them"
        )
    if (
        label is None
        and id is None
        and shape_of(len(pixels) - 2, shape)
        and _counts_up([cells[rest[0]] for cells in sample])
    ):
        id, pixels = pixels[0], pixels[1:]
    ends: tuple[int, ...] = ()
    found = shape_of(len(pixels), shape)
    if found is None and label is None and (found := shape_of(len(pixels) - 1, shape)):
        ends, pixels = (pixels[0], pixels[-1]), pixels[1:-1]
    if found is None:
        fits = (
            f"{shape[0]} × {shape[1]} image"
            if shape
            else "square image; give the image size, as in 16x8"
        )
        raise DataError(name, f"its {len(pixels):,} columns of numbers make no {fits}")
    return Layout(separator, header, rows[0][0], columns, pixels, found, label, ends, id)


def _separator(name: str, lines: list[Line]) -> tuple[str, int]:
    """The first that splits most lines, and the commonest number of cells that it gives."""
    for least in (4, 2):
        for separator in SEPARATORS:
            counts = [
                count for _, text in lines if (count := len(cells_of(text, separator))) >= least
            ]
            numeric = any(
                sum(number(cell) is not None for cell in cells_of(text, separator)) >= least - 1
                for _, text in lines[-3:]
            )
            if counts and numeric:
                return separator, Counter(reversed(counts)).most_common(1)[0][0]
    raise DataError(
        name,
        "it has no rows of pixels; a table needs one image to a row, with a number for each pixel",
    )


def _is_title(cells: list[str], columns: int) -> bool:
    filled = [cell for cell in cells if cell]
    return (
        len(filled) < max(2, columns / 2)
        and sum(number(cell) is None for cell in filled) >= len(filled) / 3
    )


def _is_header(cells: list[str]) -> bool:
    """Mostly words, or the column numbers that pandas writes for want of names."""
    filled = [cell for cell in cells if cell]
    numbers = [cell for cell in filled if number(cell) is not None]
    return len(numbers) < len(filled) / 2 or (
        len(numbers) >= 8
        and (_counts_up(numbers[1:]) or _counts_up(numbers[:-1]))
        and number(numbers[1]) in (0, 1, 2)
    )


def _counts_up(cells: list[str]) -> bool:
    first = number(cells[0]) or 0
    return len(cells) > 2 and all(number(cell) == first + step for step, cell in enumerate(cells))


def _named_columns(
    name: str, header: list[str] | None, used: list[int], sample: list[list[str]]
) -> tuple[int | None, int | None]:
    """The label's column and the ID's, where the header or a column of words shows them."""
    names = (
        {column: re.sub(r"[\W_]", "", header[column].lower()) for column in used} if header else {}
    )
    labels = [column for column, text in names.items() if text in LABEL_NAMES]
    id = next((column for column, text in names.items() if text in ID_NAMES), None)
    if header and len(labels) > 1:
        raise DataError(
            name, f"both {header[labels[0]]} and {header[labels[1]]} could be the label; keep one"
        )
    ends = [column for column in used if column != id]
    for column in ends[:1] + ends[-1:]:
        wordy = all(number(cells[column]) is None for cells in sample)
        stems = Counter(re.sub(r"\d", "", text) for text in names.values())
        unlike_the_rest = (
            len(stems) <= 3 < len(ends) and stems[re.sub(r"\d", "", names.get(column, ""))] == 1
        )
        if not labels and (wordy or unlike_the_rest):
            labels.append(column)
    return next(iter(labels), None), id


def _shape_in(header: list[str] | None, last_pixel: int) -> Shape | None:
    """From names like 1x1 to 28x28."""
    match = re.fullmatch(r"(\d+)x(\d+)", header[last_pixel].lower()) if header else None
    return (
        (int(match[1]), int(match[2]))
        if match and header and "1x1" in map(str.lower, header)
        else None
    )
