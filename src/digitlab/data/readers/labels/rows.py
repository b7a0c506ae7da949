"""Reads a table's rows as images with their labels, or as labels for images elsewhere."""

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data import colour
from digitlab.data.files import natural_order
from digitlab.data.numbers import FEWEST_IN_A_LINE, are_pixels, are_shades, were_pictures
from digitlab.data.readers.formats.dialect import FEWEST_PIXELS
from digitlab.data.readers.formats.table import (
    ID_NAME,
    INDEX_NAME,
    TRUTHS,
    DataTable,
    counts_up,
    numbered_columns,
    pixel_columns,
    value_columns,
)
from digitlab.data.readers.labels import summaries
from digitlab.data.readers.labels.columns import (
    label_column,
    one_hot,
    parts_of_rows,
    several_labels,
    split_column,
)
from digitlab.data.readers.source import (
    DataError,
    Labels,
    ReadOptions,
    Shape,
    Source,
    check_size,
    places_of,
    shape_of,
)

MOST_ONE_HOT_COLUMNS = 200
FEWEST_IN_A_PICTURE, SMALLEST_COLOUR_SIDE = 16, 5
LIKELY_LABEL, FEW_CLASSES = 0.4, 20
# An accountant's negative number, or one with both marks that the table did not explain.
ODD_NUMBER = re.compile(r"\(\d[\d.,]*\)|\d[\d.,]*-|-?\d{1,3}([.,])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
ONE_LINE = "the rows make no square picture, so each is one line (--image-size can fold them)"


def images_in(table: DataTable, label: str | None, options: ReadOptions) -> Source:
    """Read each row as an image. `label` is the label column that the user chose, if any."""
    columns = table.columns
    _check_no_slipped_row(table, columns[-1])
    labelling = [] if (named := label_column(table, label)) is None else [named]
    summaries.check_no_summary_word(table, named)
    ids = [column for column in table.named(ID_NAME) if column not in labelling]
    rest = [column for column in columns if column not in labelling]
    numeric = [c for c in rest if c not in table.others or not _holds_words(table, c)]
    pixels = pixel_columns(table.header, numeric) if table.header else numeric
    shape = options.stored_shape or _shape_in(table.header)
    is_by_name = bool(table.header and options.features)
    if table.header and options.features:
        pixels = features = places_of(options.features, table.header, table.name)
    elif features := _named_features(table, rest, pixels, shape):
        pixels = features
        _check_no_numbers_left_out(table, sorted({*rest} - {*features, *ids}))
    if len(pixels) < FEWEST_PIXELS - bool(features):
        problem = f"its {len(columns)} columns hold no pixels; each row must be one image"
        raise DataError(table.name, problem)
    unexplained = sorted(set(rest) - {*pixels, *ids, *table.named(INDEX_NAME), split_column(table)})
    if not labelling and unexplained and (options.needs_labels or not is_by_name):
        labelling = _label_columns_among(table, unexplained)
        if features and not is_by_name and labelling[-1] < features[-1]:
            _check_last_is_no_label(table, labelling[0], features)

    # Pixels that make no square have a stray column among them, but features come in any number.
    is_one_line = shape is None and bool(features or holds_features(table.pixels(pixels[1:-1])))
    may_have_more = is_one_line or not makes_an_image(len(pixels), shape)
    if may_have_more and _is_index(table, pixels, bool(labelling), shape, is_one_line):
        pixels = pixels[1:]
    if not labelling and is_one_line:
        labelling = [] if options.labels_come_apart else _label_beside_features(table, pixels)
    elif not labelling and not makes_an_image(len(pixels), shape):
        labelling = _label_columns_at_an_end(table, pixels, shape)
    pixels = [column for column in pixels if column not in labelling]
    if not (is_one_line or makes_an_image(len(pixels), shape)):
        raise _no_image(table, pixels, shape)
    check_size(table.name, len(table), len(pixels))
    ordered = _in_order(table.header, pixels)
    values, folding = table.pixels(ordered), options._replace(shape=shape, transpose=None)
    images = None if features and is_one_line else folded(table.name, values, folding)
    source = Source(table.name, values[:, None] if images is None else images, lines=table.lines)
    source.notes += [ONE_LINE] if images is None and not features else []
    if features and table.header and source.pixels.shape[-2] == 1:
        names = tuple(table.header[column] for column in ordered)
        source.features = names if len({*map(str.casefold, names)}) == len(names) else ()
        source.notes += [f"IDs from {table.title(ids[0])}"] if ids else []
    source.ids = table.text(ids[0]) if ids else None
    source.index, source.parts = table.index(), parts_of_rows(table)
    if labelling:
        source.labels, origin = _labels_from(table, labelling)
        source.notes.append(f"labels from {origin}")
    summaries.check_no_summary_values(table, values, labelling)
    if spare := sorted(set(columns) - {*pixels, *labelling, *ids[:1], split_column(table)}):
        source.notes.append(f"not used: {table.titles(spare)}")
    if ordered != pixels:
        source.notes.append("pixels put in the order of their names")
    return source


def _named_features(
    table: DataTable, columns: list[int], pixels: list[int], shape: Shape | None
) -> list[int]:
    """Return the columns of numbers and of true or false, if the header names them as features."""
    is_square = len(pixels) >= FEWEST_IN_A_LINE and makes_an_image(len(pixels), None)
    if not table.header or (shape[0] > 1 if shape else is_square and _may_be_pixels(table, pixels)):
        return []
    found = [
        column
        for column in value_columns(table.header, columns)
        if column not in table.others or np.isnan(table.values(column)).mean() <= 0.05
    ]
    # Numbered columns are pixels, unless they are features as V1 to V28 may be, beside others.
    is_numbered = numbered_columns(table.header, found)
    return [] if is_numbered and not holds_features(table.pixels(pixels[1:-1])) else found


def _check_no_numbers_left_out(table: DataTable, columns: list[int]) -> None:
    """Refuse a column that passes for words only because of how its numbers are written."""
    for column in (each for each in columns if each in table.others):
        cells = table.text(column)
        odd = [row for row, cell in enumerate(cells) if ODD_NUMBER.fullmatch(cell)]
        if len(odd) > len(cells) / 20:
            problem = f"{cells[odd[0]]!r} in {table.title(column)} is no plain number"
            raise DataError(table.place(odd[0]), f"{problem}; write it as -1234.5, or remove it")


def _check_last_is_no_label(table: DataTable, guessed: int, features: list[int]) -> None:
    """Refuse to take a column of words for the labels, if the last feature could be them too."""
    last, before = map(table.values, (features[-1], features[-2]))
    if len(np.unique(last)) <= FEW_CLASSES and _label_likeness(last, before) >= LIKELY_LABEL:
        raise several_labels(table, [guessed, features[-1]])


def _may_be_pixels(table: DataTable, columns: list[int]) -> bool:
    """Whether columns that could make a square are named alike, or hold shades."""
    assert table.header
    is_numbered = bool(numbered_columns(table.header, columns))
    return is_numbered or are_pixels(table.pixels(columns)[:, None])


def makes_an_image(values: int, shape: Shape | None) -> bool:
    return bool(shape_of(values, shape) or _colour_shape(values, shape))


def folded(name: str, rows: NDArray[Any], options: ReadOptions) -> colour.Stack | None:
    """Fold rows into grey or colour images, of the given shape or else square, if they make any."""
    width, shape = rows.shape[1], options.stored_shape
    if found := shape_of(width, shape):
        grey = rows.reshape(-1, *found)
        return grey if shape or options.transpose or were_pictures(grey) else None
    if (found := _colour_shape(width, shape)) is None:
        return None
    images = colour.unfolded(rows, found, options.colours_last)
    if images is None and (shape or are_pixels(rows[:, None])):
        problem = (
            f"its rows of {width:,} may be colour images, whose channels may lie either way; "
            f"reshape it to (count, {found[0]}, {found[1]}, 3), or give --image-size 1x{width}"
        )
        raise DataError(name, problem)
    return images if images is None or shape or were_pictures(images) else None


def holds_features(columns: NDArray[Any]) -> bool:
    """Whether these inner columns of a table are plainly no image's pixels."""
    if not columns.size:
        return False
    sample = colour.sample_of(columns)
    is_unit = np.mean((sample >= 0) & (sample <= 1)) > 0.99 and sample.min() < 0.1
    has_ground = np.mean(sample == sample.min()) > 0.4
    is_few = columns.shape[1] < FEWEST_IN_A_PICTURE - 2
    return is_few or not (are_shades(sample[:, None]) or is_unit or has_ground)


def _label_beside_features(table: DataTable, columns: list[int]) -> list[int]:
    """Return the one-hot columns or the column of classes at an end, if there are any."""
    ends = [(columns[0], columns[1]), (columns[-1], columns[-2])]
    if max(_label_likeness(*map(table.values, pair)) for pair in ends) < LIKELY_LABEL:
        return []
    return _label_columns_at_an_end(table, columns, None) or [_likelier_end(table, columns)]


def labels_in(table: DataTable, label: str | None, key: int | None = None) -> Labels:
    """Read a table as labels. `key` is the column of images' names, by default from the header."""
    named = label_column(table, label)
    if key is None:
        key = next((column for column in table.named(ID_NAME) if column != named), None)
    rest = [column for column in table.columns if column not in (key, split_column(table))]
    if len(table) == 1 and len(rest) >= FEWEST_PIXELS and key is None:  # They are in one row.
        return Labels(table.name, np.array([table.text(column)[0] for column in rest]))
    indexes = table.named(INDEX_NAME) if len(rest) > 1 else []
    candidates = [column for column in rest if column not in indexes]
    if not candidates:
        raise DataError(table.name, "it has no column of labels")
    labelling = _label_columns_among(table, candidates) if named is None else [named]
    values, origin = _labels_from(table, labelling)
    notes = [origin] if len(table.columns) > 1 else []
    if spare := [column for column in rest if column not in labelling]:
        notes.append(f"not used: {table.titles(spare)}")
    keys = None if key is None else table.text(key)
    return Labels(table.name, values, keys, table.lines, notes, table.index(), parts_of_rows(table))


def _labels_from(table: DataTable, columns: list[int]) -> tuple[NDArray[Any], str]:
    if (decoded := one_hot(table, columns)) is not None:
        return decoded, f"the one-hot columns {columns[0] + 1} to {columns[-1] + 1}"
    return table.cells(columns[0]), table.title(columns[0])


def _check_no_slipped_row(table: DataTable, last: int) -> None:
    """Refuse a row that has slipped into a last column which is nameless and mostly empty."""
    if last in table.others and not (table.header and table.header[last]):
        filled = np.flatnonzero(table.cells(last) != "")
        if len(filled) < len(table) / 2:
            problem = f"it has a value in column {last + 1}, which is empty in most rows"
            raise DataError(table.place(filled[0]), problem)


def _holds_words(table: DataTable, column: int) -> bool:
    cells = table.cells(column)
    if cells.dtype.kind in "biuf":
        return False
    return bool(np.isnan(table.values(column)).mean() > 0.05 or cells[0].lower() in TRUTHS)


def _label_columns_among(table: DataTable, columns: list[int]) -> list[int]:
    """Return the one column that can hold classes, or all of them if they are one-hot."""
    if len(columns) == 1 or one_hot(table, columns) is not None:
        return columns

    def could_be_classes(column: int) -> bool:
        distinct = {cell.lower() for cell in table.text(column)}
        return 1 < len(distinct) < len(table) and not distinct <= TRUTHS.keys()

    likely = list(filter(could_be_classes, columns))
    if len(likely) != 1:
        raise several_labels(table, likely or columns)
    return likely


def _is_index(
    table: DataTable, pixels: list[int], labelled: bool, shape: Shape | None, has_features: bool
) -> bool:
    """Whether a first column without a telling name numbers the rows."""
    cells = table.text(pixels[0])
    if not has_features and makes_an_image(len(pixels) - (1 if labelled else 2), shape):
        return len(set(cells)) == len(cells)
    return len(cells) > 20 and counts_up(cells)


def _label_columns_at_an_end(
    table: DataTable, columns: list[int], shape: Shape | None
) -> list[int]:
    """Return the label column or one-hot columns at whichever end leaves an image beside them."""
    if makes_an_image(len(columns) - 1, shape):
        return [_likelier_end(table, columns)]
    return next((end for end in _ends(columns, shape) if one_hot(table, end) is not None), [])


def _ends(columns: list[int], shape: Shape | None) -> Iterator[list[int]]:
    for count in range(2, min(MOST_ONE_HOT_COLUMNS, len(columns) // 2)):
        if shape_of(len(columns) - count, shape):
            yield columns[-count:]
            yield columns[:count]


def _likelier_end(table: DataTable, columns: list[int]) -> int:
    first = _label_likeness(table.values(columns[0]), table.values(columns[1]))
    last = _label_likeness(table.values(columns[-1]), table.values(columns[-2]))
    if max(first, last) < LIKELY_LABEL:
        problem = "look like pixels, so there is one class or none"
    elif abs(first - last) < 0.15:
        problem = "each could be the label"
    else:
        return columns[0] if first > last else columns[-1]
    remedy = f"say which with --labels {columns[0] + 1} or --labels {columns[-1] + 1}"
    raise DataError(table.name, f"the first and the last column {problem}; {remedy}")


def _label_likeness(values: NDArray[Any], neighbour: NDArray[Any]) -> float:
    """Score from 0 to 1 how much a column looks like labels.

    Labels are whole, spread over a few values, and unlike the pixel next to them.
    """
    values = np.nan_to_num(values.astype(float))
    _, counts = np.unique(values, return_counts=True)
    if (values != values.round()).any() or len(counts) == 1:
        return 0.0
    spread, repeats = 1 - counts.max() / len(values), 1 - (len(counts) - 1) / 256
    with np.errstate(all="ignore"):
        alike = np.nan_to_num(np.corrcoef(values, neighbour)[0, 1]) if len(values) > 30 else 0
    return float(min(1, 3 * spread) * max(0.3, repeats) * (1 - max(0, alike)))


def _colour_shape(count: int, shape: Shape | None) -> Shape | None:
    is_large = shape or count >= 3 * SMALLEST_COLOUR_SIDE**2
    return shape_of(count // 3, shape) if is_large and not count % 3 else None


def _no_image(table: DataTable, pixels: list[int], shape: Shape | None) -> DataError:
    if shape:
        problem = f"make no {shape[0]} × {shape[1]} image; remove any other columns"
    else:
        side = math.isqrt(len(pixels))
        problem = (
            f"make no square image, as {side * side:,} would; remove any other columns, "
            f"or give the size, as in --image-size 16x8, or 1x{len(pixels)} for one line"
        )
    return DataError(table.name, f"its {len(pixels):,} columns of pixels {problem}")


def _in_order(header: list[str] | None, pixels: list[int]) -> list[int]:
    """Order pixel columns by the numbers in their names, which a sort as text has mixed up."""
    if not header or len({re.sub(r"\d+", "0", header[column]) for column in pixels}) > 1:
        return pixels
    numbers = [[int(digits) for digits in re.findall(r"\d+", header[column])] for column in pixels]
    if numbers == sorted(numbers, key=lambda each: each[::-1]):  # as x0y0, x1y0 and so on
        return pixels
    return sorted(pixels, key=lambda column: natural_order(header[column]))


def _shape_in(header: list[str] | None) -> Shape | None:
    """Return the image shape that column names like 1x1 to 28x28 imply."""
    matches = (re.fullmatch(r"(\d+)[xX](\d+)", name) for name in header or ())
    found = [(int(match[1]), int(match[2])) for match in matches if match]
    return max(found) if (1, 1) in found and (0, 0) not in found else None
