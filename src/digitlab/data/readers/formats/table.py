"""A table of any format, and what its header says of its columns."""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab import wording
from digitlab.data.readers.source import place_in

LABEL_NAME = re.compile(
    r"labels?|class(es|name|id|label)?|labelid|targets?|y|digit|category|letter|character"
    r"|outcome"
)
INDEX_NAME = re.compile(r"|index|idx|row|unnamed\d*|indexlevel\d*")
ID_NAME = re.compile(r".*id|.*(?<!pro)file(name|path)?|(im(a?ge?)?)?(name|path)|im(a?ge?)")
ENDS_IN_ID = re.compile(r"(?i:(^|[\W_])(ima?ge?|row|sample|file|class|label|u+)?id)$|[a-z]I[dD]$")
TRUTHS = {"true": 1.0, "false": 0.0}
GAP = re.compile(r"|\?|nan|nat|n/?a|null|<na>|#[a-z/0]+[!?]?", re.IGNORECASE)
UNITS = " \u00a0$€£¥%"  # with which a spreadsheet saves a formatted number


def number(cell: str) -> float | None:
    cell = unicodedata.normalize("NFKC", cell)  # East Asian keyboards type wider marks.
    try:
        return float(cell.strip(UNITS).replace(",", ".").replace("−", "-").replace("-$", "-"))
    except ValueError:
        return None


def counts_up(cells: Sequence[str]) -> bool:
    first = number(cells[0]) or 0
    return len(cells) > 2 and all(number(cell) == first + step for step, cell in enumerate(cells))


def _plain(name: str) -> str:
    plain = re.sub(r"[\W_]", "", name.lower())
    # A word such as "acid" is set apart, so that it does not pass for an ID.
    return plain + "_" * (plain.endswith("id") and not ENDS_IN_ID.search(name.strip(" .")))


def is_known_name(cell: str) -> bool:
    """Whether a cell can only be a column name. "y" could also be a class label."""
    name = _plain(cell)
    is_id = name in ("id", "imageid") or (ID_NAME.fullmatch(name) and not name.endswith("id"))
    return name != "y" and bool(LABEL_NAME.fullmatch(name) or is_id)


def numbered_columns(header: Sequence[str], columns: Sequence[int]) -> list[int]:
    """Return the columns that are named alike, as pixel0 and pixel1 are, if most of them are."""
    stems = {column: re.sub(r"\d", "", _plain(header[column])) for column in columns}
    stem, count = Counter(stems.values()).most_common(1)[0] if stems else ("", 0)
    alike = [c for c in columns if stems[c] == stem and header[c]]
    return alike if count >= max(4, len(columns) / 2) else []


@dataclass
class DataTable:
    """A table held as one block of adjacent numeric columns, and an array for each other column."""

    name: str
    header: list[str] | None
    block: NDArray[Any]  # (rows, columns from `first` on)
    first: int = 0
    others: dict[int, NDArray[Any]] = field(default_factory=dict)
    lines: list[int] | None = None

    @classmethod
    def of_columns(cls, name: str, header: list[str] | None, columns: Iterable[Any]) -> "DataTable":
        """Make a table from any library's columns. Non-numeric ones become text."""
        cells = dict(enumerate(map(_as_cells, columns)))
        rows = len(cells[0]) if cells else 0
        return cls(name, header, np.zeros((rows, 0), np.uint8), 0, cells)

    def __len__(self) -> int:
        return len(self.block)

    @functools.cached_property
    def columns(self) -> list[int]:
        """The numbers of the columns that have a name or hold anything."""
        named = (at for at, name in enumerate(self.header or ()) if name and at in self.others)
        filled = (column for column, cells in self.others.items() if (cells != "").any())
        return sorted({*range(self.first, self.first + self.block.shape[1]), *named, *filled})

    @functools.cached_property
    def names(self) -> dict[int, str]:
        """A unique name for each column: the header's, or else as in "column 3"."""
        names: dict[int, str] = {}
        taken = {""}
        for at in self.columns:
            name = " ".join(self.header[at].split()) if self.header else ""
            names[at] = self.title(at) if name.casefold() in taken else name
            taken.add(name.casefold())
        return names

    def place(self, row: int) -> str:
        return place_in(self.name, self.lines, row)

    def cells(self, column: int) -> NDArray[Any]:
        if column in self.others:
            return self.others[column]
        return np.asarray(self.block[:, column - self.first])

    def text(self, column: int) -> list[str]:
        return [str(cell) for cell in self.cells(column).tolist()]

    def values(self, column: int) -> NDArray[Any]:
        """Return a column as numbers, with NaN for a non-numeric cell."""
        cells = self.cells(column)
        if cells.dtype.kind != "U":
            return cells
        distinct, inverse = np.unique(cells, return_inverse=True)
        parsed = [TRUTHS.get(cell.lower(), number(cell)) for cell in distinct.tolist()]
        return np.asarray(np.array(parsed, float)[inverse])

    def numbers(self, columns: Sequence[int]) -> NDArray[Any]:
        """Return these columns' `values` as (rows, columns), and as bytes if they all are."""
        apart = {at: _narrowed(self.values(c)) for at, c in enumerate(columns) if c in self.others}
        kind = np.result_type(self.block, *(each.dtype for each in apart.values()))
        numbers = np.empty((len(self), len(columns)), kind)
        places = [at for at in range(len(columns)) if at not in apart]
        sources = [columns[at] - self.first for at in places]
        numbers[:, _as_index(places)] = self.block[:, _as_index(sources)]
        for at, values in apart.items():
            numbers[:, at] = values
        return numbers

    def title(self, column: int) -> str:
        name = self.header[column] if self.header else ""
        return f"column {column + 1}" + (f" ({name})" if name else "")

    def titles(self, columns: Sequence[int]) -> str:
        return wording.some([self.title(column) for column in columns], 3)

    def named(self, pattern: re.Pattern[str]) -> list[int]:
        header = self.header
        return [c for c in self.columns if header and pattern.fullmatch(_plain(header[c]))]

    def index(self) -> list[str] | None:
        """Return the row numbers that pandas or R wrote, if there are any."""
        return next((self.text(column) for column in self.named(INDEX_NAME)), None)


def _as_cells(column: Any) -> NDArray[Any]:
    cells = np.asarray(column)
    if cells.dtype.kind in "iuf":
        return cells
    return np.array(["" if cell is None else str(cell).strip() for cell in cells])


def _narrowed(values: NDArray[Any]) -> NDArray[Any]:
    is_byte = (values >= 0) & (values <= 255) & (values == np.round(values))
    return values.astype(np.uint8) if is_byte.all() else values


def _as_index(places: list[int]) -> slice | list[int]:
    """Return adjacent places as a slice, which NumPy copies several times as fast."""
    is_unbroken = places and places == list(range(places[0], places[-1] + 1))
    return slice(places[0], places[-1] + 1) if is_unbroken else places
