"""Decides whether a table's rows are pictures, folds them, and finds their labels beside them."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data import colour, numbers
from digitlab.data.files import natural_order
from digitlab.data.readers.formats.table import (
    ID_NAME,
    INDEX_NAME,
    LABEL_NAME,
    TRUTHS,
    DataTable,
    counts_up,
    numbered_columns,
)
from digitlab.data.readers.labels import summaries
from digitlab.data.readers.labels.columns import (
    column_called,
    label_column,
    label_columns_among,
    label_needed,
    labels_from,
    one_hot,
    split_column,
)
from digitlab.data.readers.source import DataError, ReadOptions, Shape, Source, shape_of

PIXEL_NAME = re.compile(r"pix|px", re.IGNORECASE)
NOT_PIXELS = LABEL_NAME, INDEX_NAME, ID_NAME
SMALLEST_SIDE = 7  # Smaller pictures look just like rows of features.
MOST_ONE_HOT_COLUMNS = 200


def pictures_in(
    table: DataTable, columns: list[int], label: str | None, options: ReadOptions
) -> Source | None:
    """Read these columns as pictures with their labels, or return None.

    They are pictures if a size is given, the header says so, or they fold into smooth squares.
    """
    header, shape = table.header, options.stored_shape or _shape_in(table.header)
    unlike_pixels = {at for name in NOT_PIXELS for at in table.named(name)}
    unlike_pixels |= set() if label is None else {column_called(table, label, "--labels")}
    pixels = [at for at in columns if at not in unlike_pixels and not _holds_words(table, at)]
    numbered = numbered_columns(header, pixels) if header else []
    pixels = numbered or pixels
    is_declared = bool(shape or (header and numbered and PIXEL_NAME.match(header[numbered[0]])))
    if options.prepare and shape and 1 not in shape:
        _check_fits_the_model(table, pixels, shape, options)
    if not pixels or (header and (shape[0] == 1 if shape else not numbered)):
        return None
    ways = _ways_to_fold(table, pixels, shape)
    if not (is_declared or any(_are_pictures(table.numbers(each)) for each in ways)):
        return None
    if not ways:
        size = "{} × {} image".format(*shape) if shape else "square image"
        remedy = f"--ignore any others, or give --image-size, as 16x8 or 1x{len(pixels)}"
        raise DataError(
            table.name, f"its {len(pixels):,} columns of pixels make no {size}; {remedy}"
        )
    pixels, labelling = _pixels_and_labels(table, columns, pixels, ways, label)
    ordered = _in_order(header, pixels)
    values = table.numbers(ordered)
    _check_are_numbers(table, ordered, values)
    summaries.check_no_summary_values(table, values, labelling)
    source = Source(table.name, _folded(table.name, values, shape, options.colours_last))
    if labelling:
        source.labels, origin = labels_from(table, labelling)
        source.notes.append(f"labels from {origin}")
    if spare := sorted(
        {*table.columns} - {*pixels, *labelling, *table.named(ID_NAME)[:1], split_column(table)}
    ):
        source.notes.append(f"not used: {table.titles(spare)}")
    if ordered != pixels:
        source.notes.append("pixels put in the order of their names")
    return source


def _check_fits_the_model(
    table: DataTable, pixels: list[int], shape: Shape, options: ReadOptions
) -> None:
    """Refuse a new table whose rows are not the images that a trained model needs."""
    if not (pixels and _ways_to_fold(table, pixels, shape)):
        problem = "its columns make no {} × {} image, which the model needs".format(*shape)
        remedy = "; name a run that was trained on such a table with --run"
        raise DataError(table.name, problem if options.needs_labels else problem + remedy)


def folded(name: str, rows: NDArray[Any], options: ReadOptions) -> colour.Stack | None:
    """Fold rows that hold nothing but pictures, or else return None."""
    shape = options.stored_shape
    if _shape_for(rows.shape[1], shape) and (shape or options.transpose or _are_pictures(rows)):
        return _folded(name, rows, shape, options.colours_last)
    return None


def _shape_for(values: int, given: Shape | None) -> Shape | None:
    """Return the given shape, or by default a square, if these values fill it in grey or colour."""
    return shape_of(values, given) or (None if values % 3 else shape_of(values // 3, given))


def _folded(
    name: str, rows: NDArray[Any], given: Shape | None, colours_last: bool | None
) -> colour.Stack:
    width, shape = rows.shape[1], _shape_for(rows.shape[1], given)
    assert shape
    if shape[0] * shape[1] == width:
        return rows.reshape(-1, *shape)
    if (images := colour.unfolded(rows, shape, colours_last)) is None:
        problem = f"its rows of {width:,} may be colour images, with channels first or last"
        remedy = f"reshape it to (count, {shape[0]}, {shape[1]}, 3), or give --image-size 1x{width}"
        raise DataError(name, f"{problem}; {remedy}")
    return images


def _are_pictures(rows: NDArray[Any]) -> bool:
    """Whether rows that can be folded into squares are pictures, and not lines of values.

    A pixel is more like the one below it than the one half a row away. That can hold for a
    periodic signal too, but a signal is also continuous from one row into the next.
    """
    side, _ = _shape_for(rows.shape[1], None) or (0, 0)
    if side < SMALLEST_SIDE:
        return False
    some = np.nan_to_num(colour.sample_of(rows, max(50, 200_000 // rows.shape[1]), np.float64))
    if side * side < rows.shape[1]:
        some = np.asarray(colour.unfolded(some, (side, side), True))
    usual = numbers.without_outliers(some)
    usual = (usual - usual.mean(axis=0)).reshape(-1, side * side)
    below, along = (np.square(usual[:, lag:] - usual[:, :-lag]).mean() for lag in (side, side // 2))
    likeness = (usual[:, 1:] * usual[:, :-1]).mean(axis=0)
    runs_on = 0 < 0.9 * likeness.mean() < likeness[side - 1 :: side].mean()
    return bool(below < 0.97 * along and not runs_on)


def _ways_to_fold(table: DataTable, columns: list[int], shape: Shape | None) -> list[list[int]]:
    """List the runs of columns that make a picture once labels and row numbers are removed."""
    if _shape_for(len(columns), shape):
        return [columns]
    first = table.text(columns[0])
    is_index = len(set(first)) == len(first) and _shape_for(len(columns) - 2, shape)
    if columns[1:] and (is_index or (len(first) > 20 and counts_up(first))):
        return _ways_to_fold(table, columns[1:], shape)
    if _shape_for(len(columns) - 1, shape):
        return [columns[1:], columns[:-1]]
    for count in range(2, min(MOST_ONE_HOT_COLUMNS, len(columns) // 2)):
        ends = (columns[:-count], columns[-count:]), (columns[count:], columns[:count])
        for pixels, others in ends if shape_of(len(columns) - count, shape) else ():
            if one_hot(table, others) is not None:
                return [pixels]
    return []


def _pixels_and_labels(
    table: DataTable,
    columns: list[int],
    numeric: list[int],
    ways: list[list[int]],
    label: str | None,
) -> tuple[list[int], list[int]]:
    """Choose one of the ways to fold the numeric columns, and the columns that hold the labels."""
    known = {*numeric, *table.named(ID_NAME), *table.named(INDEX_NAME)}
    others = [at for at in columns if at not in known]
    named = label_column(table, label)
    if named is not None or others:
        labelling = label_columns_among(table, others) if named is None else [named]
        if ways[1:] and len(set(table.text(ways[1][0]))) < len(table):
            problem = "one end of its pixels has a column too many; name that with --ignore"
            raise DataError(table.name, problem)
        return ways[0], labelling
    if ways[1:]:
        ends = {ways[1][0]: ways[0], ways[0][-1]: ways[1]}
        likely = [end for end, pixels in ends.items() if _is_unlike_a_corner(table, end, pixels)]
        if len(likely) != 1:
            problem = "" if likely else "both ends look like pixels, so there is one class or none"
            raise label_needed(table, list(ends), problem)
        return ends[likely[0]], likely
    beside = [at for at in numeric if at > ways[0][-1]] or numeric[: numeric.index(ways[0][0])]
    return ways[0], next(
        (each for each in (beside, beside[1:]) if one_hot(table, each) is not None), []
    )


def _is_unlike_a_corner(table: DataTable, column: int, pixels: list[int]) -> bool:
    """Whether an end column holds varied integers, uncorrelated with the pixel beside it."""
    values = np.nan_to_num(table.values(column).astype(float))
    commonest = np.unique(values, return_counts=True)[1].max()
    if (values % 1).any() or commonest > 0.87 * len(values):
        return False
    beside = table.values(pixels[0] if column < pixels[0] else pixels[-1])
    return len(values) <= 30 or not np.ptp(beside) or bool(np.corrcoef(values, beside)[0, 1] < 0.5)


def _holds_words(table: DataTable, column: int) -> bool:
    if column not in table.others or (cells := table.cells(column)).dtype.kind != "U":
        return False
    return bool(np.isnan(table.values(column)).mean() > 0.05 or cells[0].lower() in TRUTHS)


def _check_are_numbers(table: DataTable, columns: list[int], values: NDArray[Any]) -> None:
    if values.dtype.kind == "f" and len(gaps := np.argwhere(np.isnan(values))):
        row, column = gaps[0, 0], columns[gaps[0, 1]]
        cell = str(table.cells(column)[row])
        found = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
        place = f"{table.place(row)}, column {column + 1}"
        raise DataError(place, f"{found}, but it should be a pixel")


def _in_order(header: list[str] | None, pixels: list[int]) -> list[int]:
    """Order pixel columns by the numbers in their names, undoing any alphabetical sort."""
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
