"""Finds the columns of a table that hold its labels, or that say which part a row is in."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data.files import shared_start
from digitlab.data.readers.formats.table import LABEL_NAME, DataTable, number
from digitlab.data.readers.roles import role_of
from digitlab.data.readers.source import DataError

PLAINEST_LABEL_NAME = re.compile(r"labels?")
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


def label_column(table: DataTable, wanted: str | None) -> int | None:
    """Return the label column that the user chose, or else the one that the header names."""
    if wanted is None:
        found = table.named(PLAINEST_LABEL_NAME) or table.named(LABEL_NAME)
        if len(found) > 1:
            raise several_labels(table, found)
        return next(iter(found), None)
    names = [name.casefold() for name in table.header or ()]
    is_number = wanted.isdecimal() and int(wanted) - 1 in table.columns
    # Where pandas has numbered the columns, its numbers are their names.
    if wanted.casefold() in names:
        return names.index(wanted.casefold())
    if is_number:
        return int(wanted) - 1
    raise DataError(
        table.name,
        f"--labels {wanted} is neither a file nor one of its columns, which are "
        f"{table.titles(table.columns)}",
    )


def several_labels(table: DataTable, columns: Sequence[int]) -> DataError:
    problem = f"each of {table.titles(columns)} could be the label"
    return DataError(table.name, f"{problem}; name the right one with --labels")


def one_hot(table: DataTable, columns: Sequence[int]) -> NDArray[Any] | None:
    """Decode these columns as labels, if they have a single 1 in each row and zeros beside it."""
    if len(columns) < 2:
        return None
    values = np.column_stack([table.values(column) for column in columns])
    if not (np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
        return None
    names = [table.header[column] for column in columns] if table.header else []
    # For want of names, pandas numbers these columns on from the pixels.
    if not names or (columns[0] > 2 and (number(names[0]) or 0) >= columns[0] - 2):
        return np.asarray(values.argmax(axis=1))
    return np.asarray(np.take(without_shared_words(names), values.argmax(axis=1)))


def without_shared_words(names: Sequence[str]) -> list[str]:
    """Strip the words that all names begin or end with, so that label_cat becomes cat."""
    before = re.sub(r"[^\W_]*$", "", "".join(shared_start(names)))
    after = re.sub(r"[^\W_]*$", "", "".join(shared_start([name[::-1] for name in names])))[::-1]
    short = [name.removeprefix(before).removesuffix(after) for name in names]
    return short if all(short) else list(names)
