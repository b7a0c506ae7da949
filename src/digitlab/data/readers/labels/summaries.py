"""Refuses a table's rows of totals, means and the like, which would pass for images."""

import functools
import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data.readers.formats.table import DataTable
from digitlab.data.readers.source import FEWEST_IMAGES, DataError

SUMMARY_WORD = re.compile(
    r"(.* )?(sub-?)?totals?( .*)?|(sum|mean|average|avg|median|count|variance)s?"
    r"|(min|max)(imum)?|std\.? ?(dev)?|stdev|standard deviation",
    re.IGNORECASE,
)
COMPARED_COLUMNS = 32  # These are enough to identify a row, and quick to compare.
LAST_ROWS = 8  # searched for maxima, medians and the like
STATISTICS: dict[str, Callable[..., Any]] = {
    "maxima": np.max,
    "minima": np.min,
    "medians": np.median,
    "standard deviations": functools.partial(np.std, ddof=1),
}


def check_no_summary_word(table: DataTable, label: int | None) -> None:
    """Refuse a row that has a word such as Total in place of an ID or a label."""
    for column, cells in table.others.items():
        if cells.dtype.kind != "U":
            continue
        counts = Counter(cells.tolist())
        words = [cell for cell in counts if SUMMARY_WORD.fullmatch(cell.rstrip(":."))]
        if not words or not (others := counts.keys() - set(words)):
            continue
        is_numbered = all(re.search(r"\d", cell) for cell in others)
        has_classes = label in (None, column) and np.median([counts[c] for c in others]) > 2
        for word in words:
            # A word that repeats may be a class, as sum is among mathematical symbols.
            is_lone = counts[word] == 1 or word.lower().startswith("sub")
            if is_lone and (is_numbered or has_classes):
                problem = f"{word!r} marks it as a summary of other rows; remove it"
                raise DataError(table.place(int((cells == word).argmax())), problem)


def check_no_summary_values(table: DataTable, pixels: NDArray[Any], labelling: list[int]) -> None:
    """Refuse a row whose pixels are the totals, the means or the like of the other rows."""
    if len(pixels) < FEWEST_IMAGES:
        return
    with np.errstate(all="ignore"):  # Values that are not finite are refused later.
        spread = np.ptp(pixels[:50].astype(np.float32), axis=0)
        values = pixels[:, np.argsort(spread)[-COMPARED_COLUMNS:]].astype(np.float32)
        found = {"totals": _row_of_totals(values), "means": _row_of_means(values)}
        if labelling and len(pixels) > 3 * LAST_ROWS:
            values = np.column_stack([values, *map(table.values, labelling)])
            found |= {kind: _row_of(each, values, pixels) for kind, each in STATISTICS.items()}
    for kind, row in found.items():
        if row is not None:
            problem = f"it holds the {kind} of the other rows, not an image; remove it"
            raise DataError(table.place(row), problem)


def check_no_totals(table: DataTable, values: NDArray[Any]) -> None:
    """Refuse a row that holds each column's total. A row of means fails the label check."""
    numbers = values[:, np.isfinite(values).all(axis=0) & (values.min(axis=0) >= 0)]
    is_total = np.isclose(2 * numbers, numbers.sum(axis=0), rtol=0.01) & (numbers > 0)
    found = is_total.sum(axis=1) >= max(2, numbers.shape[1] / 2)
    if len(values) > 3 * LAST_ROWS and found.any():
        problem = "it holds the totals of the other rows; remove it"
        raise DataError(table.place(int(found.argmax())), problem)


def _row_of(
    statistic: Callable[..., Any], values: NDArray[Any], pixels: NDArray[Any]
) -> int | None:
    """Find a unique row near the end that, label included, is this statistic of those above.

    `values` has the labels and a few columns of the pixels, which rule out most rows quickly.
    """

    def is_summary(table: NDArray[Any], row: int) -> bool:
        wanted = statistic(table[:row], axis=0)
        is_rounded = (table[row] == table[row].round()).all() and table[row].max() > 32
        rounding = 0.5 if is_rounded else 0.005
        is_close = np.abs(table[row] - wanted).max() <= rounding
        return bool(is_close and (table == table[row]).all(axis=1).sum() == 1)

    last = range(len(values) - LAST_ROWS, len(values))
    return next((row for row in last if is_summary(values, row) and is_summary(pixels, row)), None)


def _row_of_totals(values: NDArray[Any]) -> int | None:
    sizes = np.linalg.norm(values, axis=1)
    runner_up, row = np.argsort(sizes)[-2:]
    totals = values.sum(axis=0, dtype=float) - values[row]
    # The slack allows for rounding, and for a row of means that the totals do not include.
    is_close = np.linalg.norm(values[row] - totals) < 0.1 * sizes[row]
    return int(row) if is_close and sizes[row] > 1.5 * sizes[runner_up] else None


def _row_of_means(values: NDArray[Any]) -> int | None:
    means = values.mean(axis=0, dtype=float).astype(np.float32)
    distances = np.linalg.norm(values - means, axis=1)
    row, runner_up = np.argsort(distances)[:2]
    rounding = 0.5 if (values[row] == values[row].round()).all() else 0.01 * np.ptp(values)
    is_close = np.abs(values[row] - means).max() <= rounding
    # Where images crowd around their mean, one of them may meet it by chance.
    is_alone = distances[runner_up] > max(5 * distances[row], np.median(distances) / 4)
    return int(row) if is_close and is_alone and np.ptp(values[row]) > 0 else None
