"""Works out, from a table's first lines, how it is separated and what its columns are."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from digitlab.data.files import natural_order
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
INDEX_NAME = re.compile(r"|index|idx|row|unnamed[\d]*")
ID_NAME = re.compile(r".*id|.*file(name)?|(im(a?ge?)?)?(name|path)")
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
    spare: list[int]  # filled, but of no use: an index, remarks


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
        unnamed_index = max(used, default=0) == len(header)  # as R writes it
        header = ["", *header] if unnamed_index else header + [""] * columns
    label, id, spare = _by_header(name, header, used) if header else (None, None, [])
    rest = [column for column in used if column not in (label, id, *spare)]
    wordy = [column for column in rest if all(number(cells[column]) is None for cells in sample)]
    if len(rest) - len(wordy) < 4:
        raise DataError(name, f"its {len(used)} columns hold no pixels; each row must be one image")
    if (
        label is None
        and (worded_end := next((end for end in (rest[-1], rest[0]) if end in wordy), None))
        is not None
    ):
        rest.remove(label := worded_end)

    pixels, shape = range(rest[0], rest[-1] + 1), shape or _shape_in(header)
    if {label, id, *spare} & set(pixels):
        raise DataError(
            name, "the label and any other columns must come before the pixels or after them"
        )
    if not shape_of(len(pixels), shape) and _is_index(
        [cells[rest[0]] for cells in sample], len(pixels) - (label is None), shape
    ):
        spare, pixels = [*spare, pixels[0]], pixels[1:]
    ends: tuple[int, ...] = ()
    found = shape_of(len(pixels), shape)
    if found is None and label is None and (found := shape_of(len(pixels) - 1, shape)):
        ends, pixels = (pixels[0], pixels[-1]), pixels[1:-1]
    if found is None:
        image = f"{shape[0]} × {shape[1]} image" if shape else "square image"
        remedy = "remove any other columns" + (
            ", or give the image size, as in 16x8" if shape is None else ""
        )
        raise DataError(name, f"its {len(pixels):,} columns of pixels make no {image}; {remedy}")
    return Layout(separator, header, rows[0][0], columns, pixels, found, label, ends, id, spare)


def _is_index(first_cells: list[str], others: int, shape: Shape | None) -> bool:
    """Whether an unnamed first column numbers the rows. `others` counts all but the label."""
    if shape_of(others - 1, shape):  # one column too many, even with a label
        return len(set(first_cells)) == len(first_cells)
    return len(first_cells) > 20 and _counts_up(first_cells)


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


def _by_header(
    name: str, header: list[str], used: list[int]
) -> tuple[int | None, int | None, list[int]]:
    """The label's column, the ID's, and those that are no pixels either."""
    names = {column: re.sub(r"[\W_]", "", header[column].lower()) for column in used}
    stems = {column: re.sub(r"\d", "", text) for column, text in names.items()}
    stem, count = Counter(stems.values()).most_common(1)[0] if stems else ("", 0)
    labels = [column for column, text in names.items() if text in LABEL_NAMES]
    indexes = [column for column, text in names.items() if INDEX_NAME.fullmatch(text)]
    ids = [column for column, text in names.items() if ID_NAME.fullmatch(text)]
    # Pixels have names like pixel0 and pixel1, so whatever is named otherwise is something else.
    patterned = count >= max(4, len(used) / 2)
    others = [
        c for c in used if patterned and stems[c] != stem and c not in (*labels, *indexes, *ids)
    ]
    if len(labels or others) > 1:
        first, second, *_ = (header[column] for column in labels or others)
        raise DataError(
            name, f"both {first} and {second} could be the label; call only the right one label"
        )
    label, id = next(iter(labels or others), None), next(iter(ids), None)
    return label, id, [column for column in (*indexes, *ids, *others) if column not in (label, id)]


def pixel_order(layout: Layout) -> list[int] | None:
    """Where each pixel is, if the header numbers them out of order, as sorting by name does."""
    names = layout.header[layout.pixels.start : layout.pixels.stop] if layout.header else []
    if layout.ends or not all(re.fullmatch(r"\D*\d+|\d+[xX]\d+", name) for name in names):
        return None
    order = sorted(range(len(names)), key=lambda place: natural_order(names[place]))
    return None if order == list(range(len(names))) else order


def _shape_in(header: list[str] | None) -> Shape | None:
    """From names like 1x1 to 28x28."""
    found = [
        (int(m[1]), int(m[2]))
        for name in header or ()
        if (m := re.fullmatch(r"(\d+)[xX](\d+)", name))
    ]
    return max(found) if (1, 1) in found and (0, 0) not in found else None
