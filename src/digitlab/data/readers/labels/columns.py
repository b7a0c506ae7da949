"""Finds the columns of a table that hold its labels, or that say which part a row is in."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab import wording
from digitlab.data.files import shared_start
from digitlab.data.readers.formats.column_types import MOST_WORDS, could_be_label
from digitlab.data.readers.formats.dialect import FEWEST_PIXELS
from digitlab.data.readers.formats.table import (
    ID_NAME,
    INDEX_NAME,
    LABEL_NAME,
    TRUTHS,
    DataTable,
    number,
)
from digitlab.data.readers.roles import role_of
from digitlab.data.readers.source import DataError, LabelNeeded, Labels
from digitlab.errors import suggestion

PLAINEST_LABEL_NAME = re.compile(r"labels?")
LABEL_OR_TARGET = re.compile(r"labels?|targets?")
SPLIT_NAME = re.compile(r"split|(sub|data)?set|part(ition)?|usage|phase|mode")


def split_column(table: DataTable) -> int | None:
    """Return the column that says which part each row is in, if there is one."""
    for column in table.named(SPLIT_NAME):
        if all(role_of(cell).part for cell in set(table.text(column))):
            return column
    return None


def parts_of_rows(table: DataTable) -> list[str | None] | None:
    column = split_column(table)
    return None if column is None else [role_of(cell).part for cell in table.text(column)]


def column_called(table: DataTable, wanted: str, option: str) -> int:
    """Return the column that the user gave by its name, or by its number from 1."""
    by_name = {name.casefold(): at for at, name in table.names.items()}
    by_number = {str(at + 1): at for at in table.columns}
    # Where pandas has numbered the columns, its numbers are their names.
    if (found := (by_number | by_name).get(" ".join(wanted.split()).casefold())) is None:
        hint, known = suggestion(wanted, by_name), wording.some([*table.names.values()], 30)
        raise DataError(table.name, f"it has no column {wanted} for {option}{hint}, only {known}")
    return found


def label_column(table: DataTable, wanted: str | None) -> int | None:
    """Return the label column that the user chose, or else the one that the header names."""
    if wanted is not None:
        return column_called(table, wanted, "--labels")
    found = table.named(PLAINEST_LABEL_NAME) or table.named(LABEL_NAME)
    if len(found) > 1:
        raise label_needed(table, found)
    return next(iter(found), None)


def label_among_features(table: DataTable, columns: list[int]) -> int:
    """Return the label of a table of features if that is certain, and otherwise ask for it."""
    called = [at for at in table.named(LABEL_OR_TARGET) if at in columns]
    at_an_end = [at for at in table.named(LABEL_NAME) if at in (columns[0], columns[-1])]
    if len(named := [at for at in called or at_an_end if could_be_label(table, at)]) == 1:
        return named[0]
    candidates = [at for at in columns if could_be_label(table, at)]
    is_last, is_first = candidates == columns[-1:], candidates == columns[:1] and not table.header
    if (is_last or is_first) and not called:
        return candidates[0]
    if len(called) == 1:
        values = np.unique(table.values(called[0]))
        if len(values) <= MOST_WORDS and not (values % 1 > 0).any():
            return called[0]
        problem = f"{table.title(called[0])} looks like a quantity, with {len(values):,} values"
        raise label_needed(table, candidates, f"{problem}, and digitlab learns only classes")
    raise label_needed(table, candidates)


def label_needed(table: DataTable, candidates: Sequence[int], problem: str = "") -> LabelNeeded:
    titles = wording.some(list(map(table.title, candidates)), 30)
    if not candidates:
        problem = problem or f"no column has up to {MOST_WORDS} words or whole numbers that repeat"
    problem = problem or f"{'each of ' * (len(candidates) > 1)}{titles} could be the label"
    error = LabelNeeded(table.name, f"{problem}; name the label's column with --labels")
    error.candidates = [table.names[at] for at in candidates]
    return error


def one_hot(table: DataTable, columns: Sequence[int]) -> NDArray[Any] | None:
    """Decode these columns as labels, if they have a single 1 in each row and zeros beside it."""
    if len(columns) < 2:
        return None
    values = np.column_stack([table.values(column) for column in columns])
    if not (np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
        return None
    names = [table.header[column] for column in columns] if table.header else []
    # Without names, pandas continues the pixels' numbering in these columns.
    if not names or (columns[0] > 2 and (number(names[0]) or 0) >= columns[0] - 2):
        return np.asarray(values.argmax(axis=1))
    return np.asarray(np.take(without_shared_words(names), values.argmax(axis=1)))


def without_shared_words(names: Sequence[str]) -> list[str]:
    """Strip the words that all names begin or end with, so that label_cat becomes cat."""
    before = re.sub(r"[^\W_]*$", "", "".join(shared_start(names)))
    after = re.sub(r"[^\W_]*$", "", "".join(shared_start([name[::-1] for name in names])))[::-1]
    short = [name.removeprefix(before).removesuffix(after) for name in names]
    return short if all(short) else list(names)


def labels_in(table: DataTable, label: str | None, key: int | None = None) -> Labels:
    """Read a table as labels. `key` is the column of images' names, by default from the header."""
    named = label_column(table, label)
    if key is None:
        key = next((column for column in table.named(ID_NAME) if column != named), None)
    rest = sorted({*table.columns} - {key, split_column(table)})
    if len(table) == 1 and len(rest) >= FEWEST_PIXELS and key is None:  # They are in one row.
        return Labels(table.name, np.array([table.text(column)[0] for column in rest]))
    indexes = table.named(INDEX_NAME) if len(rest) > 1 else []
    candidates = [column for column in rest if column not in indexes]
    if not candidates:
        raise DataError(table.name, "it has no column of labels")
    labelling = label_columns_among(table, candidates) if named is None else [named]
    values, origin = labels_from(table, labelling)
    notes = [origin] if len(table.columns) > 1 else []
    if spare := [column for column in rest if column not in labelling]:
        notes.append(f"not used: {table.titles(spare)}")
    keys = None if key is None else table.text(key)
    return Labels(table.name, values, keys, table.lines, notes, table.index(), parts_of_rows(table))


def labels_from(table: DataTable, columns: list[int]) -> tuple[NDArray[Any], str]:
    if (decoded := one_hot(table, columns)) is not None:
        return decoded, f"the one-hot columns {columns[0] + 1} to {columns[-1] + 1}"
    return table.cells(columns[0]), table.title(columns[0])


def label_columns_among(table: DataTable, columns: list[int]) -> list[int]:
    """Return the one column that can hold classes, or all of them if they are one-hot."""
    if len(columns) == 1 or one_hot(table, columns) is not None:
        return columns

    def could_be_classes(column: int) -> bool:
        distinct = {cell.lower() for cell in table.text(column)}
        return 1 < len(distinct) < len(table) and not distinct <= TRUTHS.keys()

    likely = list(filter(could_be_classes, columns))
    if len(likely) != 1:
        raise label_needed(table, likely or columns)
    return likely
