"""Detects whether a table's column holds numbers, words or neither, and reads it."""

import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab import wording
from digitlab.data.dataset import Column
from digitlab.data.files import plain_text
from digitlab.data.readers.formats.table import GAP, TRUTHS, DataTable, number
from digitlab.data.readers.source import DataError, Source

MOST_WORDS = 50
IDS, FILLED = "IDs or names", "cells that hold no number take their column's median"
MOST_STRAYS = 0.05  # the largest share of text cells in a numeric column
DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[a-z]{3})\1\d{1,4}([ t].*)?")
# An accountant's negative number, or one with unresolved separators of thousands.
ODD_NUMBER = re.compile(r"\(\W?\d[\d.,]*\)|\d[\d.,]*-|-?\d{1,3}([.,])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
SEVERAL_NUMBERS = re.compile(r"\[? ?([-\d.e]+,? ){3}.*")


def _word(cell: object) -> str:
    """Spell a cell so that letter case, spaces and a full stop do not matter. A gap is empty."""
    text = plain_text(unicodedata.normalize("NFKC", str(cell))).casefold().removesuffix(".")
    if GAP.fullmatch(text):
        return ""
    return text if (value := number(text)) is None else f"{value:.15g}"


def words_in(table: DataTable, column: int) -> tuple[list[str], NDArray[Any]]:
    """Return a column's distinct cells as words, and each row's index into them."""
    distinct, inverse = np.unique(table.cells(column), return_inverse=True)
    return list(map(_word, distinct.tolist())), inverse


def _counted(table: DataTable, column: int) -> Counter[str]:
    words, inverse = words_in(table, column)
    counts = Counter[str]()
    for word, count in zip(words, np.bincount(inverse).tolist(), strict=True):
        counts[word] += count * bool(word)
    return +counts


def _are_few(counts: Counter[str]) -> bool:
    """Whether a column has few different values, which repeat."""
    return len(counts) <= min(MOST_WORDS, counts.total() / 2)


def could_be_label(table: DataTable, column: int) -> bool:
    """Whether a column holds a few different words or whole numbers, which repeat."""
    if (table.values(column) % 1 > 0).any():
        return False
    counts = _counted(table, column)
    return len(counts) > 1 and _are_few(counts)


def typed(table: DataTable, column: int, is_called_id: bool) -> Column:
    """Describe a column as one of numbers or of words, or say why it is left out."""
    name, values = table.names[column], table.values(column)
    if not (is_called_id or np.isnan(values).any()):
        return Column(name)
    counts = _counted(table, column)
    words = [word for word in counts if number(word) is None and word not in TRUTHS]
    strays = sum(counts[word] for word in words)
    if not counts or (is_called_id and not _are_few(counts)):
        return Column(name, left_out=IDS if counts else "empty")
    if words and all(map(ODD_NUMBER.fullmatch, words)):
        problem = f"{words[0]!r} in {table.title(column)} is not a plain number"
        raise DataError(table.name, f"{problem}; write it as -1234.5, or use --ignore")
    # One word among several numbers, such as "unknown", marks their gaps.
    is_gap = len(words) == 1 < len(counts) - 1 and not re.search(r"\d", words[0])
    if is_gap or strays <= MOST_STRAYS * counts.total():
        return Column(name)
    if all(map(DATE.fullmatch, words)):
        return Column(name, left_out="dates")
    if _are_few(counts):
        return Column(name, words=tuple(sorted(counts)))
    if all(map(SEVERAL_NUMBERS.fullmatch, words)):
        problem = f"each cell of {table.title(column)} holds several numbers"
        raise DataError(table.name, f"{problem}; give each number a column, or use --ignore")
    kind = "words" if len(words) == len(counts) else "numbers and words"
    return Column(name, left_out=f"{len(counts):,} different {kind}, as in names or free text")


def read_columns(table: DataTable, places: Sequence[int], columns: tuple[Column, ...]) -> Source:
    """Read the used columns, at these indices. A missing number is NaN, and a new word -1."""
    values, used = table.numbers(places).astype(float), [c for c in columns if c.is_used]
    gaps, new_words = [], []
    for at, (place, column) in enumerate(zip(places, used, strict=True)):
        if column.words:
            words, inverse = words_in(table, place)
            codes = {word: code for code, word in enumerate(column.words)}
            values[:, at] = np.array([codes.get(word, -1) for word in words])[inverse]
            if new := [word for word in words if word and word not in codes]:
                if values[:, at].max() < 0 and None not in map(number, new):
                    problem = f"{table.title(place)} holds numbers, and it was trained on words"
                    raise DataError(table.name, f"{problem} such as {column.words[0]!r}")
                new_words.append(f"{column.name} ({wording.some(new, 3)})")
        elif count := int(np.isnan(values[:, at]).sum()):
            if count == len(table) and (words := list(_counted(table, place))):
                problem = f"{table.title(place)} holds words such as {words[0]!r}, and no number"
                raise DataError(table.name, f"{problem}, unlike the training data's")
            gaps.append(f"{column.name} ({count:,})")
    source = Source(table.name, values[:, None], columns=columns)
    if gaps:
        source.warnings.append(f"In {source.short_name}, {FILLED}: {wording.some(gaps, 30)}.")
    if new_words:
        unknown = "words that the training data lacks count as none"
        source.warnings.append(f"In {source.short_name}, {unknown}: {wording.some(new_words, 30)}.")
    return source


def warn_of_doubts(source: Source) -> None:
    """Issue Python warnings for new words and odd units, but not for missing values."""
    for warning in source.warnings if source.columns else ():
        if FILLED not in warning:
            warnings.warn(warning, stacklevel=4)
