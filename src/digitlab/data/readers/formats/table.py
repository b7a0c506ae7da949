"""A table of any format, and what its header says of its columns."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab import wording
from digitlab.data.readers.source import DataError, place_in

LABEL_NAME = re.compile(
    r"labels?|class(es|name|id|label)?|labelid|targets?|y|digit|category|letter|character"
    r"|outcome"
)
INDEX_NAME = re.compile(r"|index|idx|row|unnamed\d*|indexlevel\d*")
ID_NAME = re.compile(r".*id|.*(?<!pro)file(name|path)?|(im(a?ge?)?)?(name|path)|im(a?ge?)")
ENDS_IN_ID = re.compile(r"(?i:(^|[\W_])(ima?ge?|row|sample|file|class|label|u+)?id)$|[a-z]I[dD]$")
TRUTHS = {"true": 1.0, "false": 0.0}


def number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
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
    """Whether a cell could only stand in a header. A y could also be a letter's label."""
    name = _plain(cell)
    is_id = name in ("id", "imageid") or (ID_NAME.fullmatch(name) and not name.endswith("id"))
    return name != "y" and bool(LABEL_NAME.fullmatch(name) or is_id)


def value_columns(header: Sequence[str], columns: Sequence[int]) -> list[int]:
    """Return the columns that are not named as labels, IDs or row numbers are."""
    known = LABEL_NAME, INDEX_NAME, ID_NAME
    return [c for c in columns if not any(each.fullmatch(_plain(header[c])) for each in known)]


def numbered_columns(header: Sequence[str], columns: Sequence[int]) -> list[int]:
    """Return the columns that are named alike, as pixel0 and pixel1 are, if most of them are."""
    stems = {column: re.sub(r"\d", "", _plain(header[column])) for column in columns}
    stem, count = Counter(stems.values()).most_common(1)[0] if stems else ("", 0)
    return [c for c in columns if stems[c] == stem] if count >= max(4, len(columns) / 2) else []


def pixel_columns(header: Sequence[str], columns: Sequence[int]) -> list[int]:
    return value_columns(header, numbered_columns(header, columns) or columns)


@dataclass
class DataTable:
    """A table held as one block of adjacent numeric columns, and an array for each other column."""

    name: str
    header: list[str] | None
    block: NDArray[Any]  # (rows, columns from `first` on)
    first: int = 0
    others: dict[int, NDArray[Any]] = field(default_factory=dict)
    lines: list[int] | None = None

    def __len__(self) -> int:
        return len(self.block)

    @property
    def columns(self) -> list[int]:
        """The numbers of the columns that hold anything."""
        filled = (column for column, cells in self.others.items() if (cells != "").any())
        return sorted([*range(self.first, self.first + self.block.shape[1]), *filled])

    def place(self, row: int) -> str:
        return place_in(self.name, self.lines, row)

    def cells(self, column: int) -> NDArray[Any]:
        if column in self.others:
            return self.others[column]
        return np.asarray(self.block[:, column - self.first])

    def text(self, column: int) -> list[str]:
        return [str(cell) for cell in self.cells(column).tolist()]

    def values(self, column: int) -> NDArray[Any]:
        """Return a column as numbers, with NaN for a cell that is no number."""
        cells = self.cells(column)
        if cells.dtype.kind in "biuf":
            return cells
        distinct, inverse = np.unique(cells, return_inverse=True)
        parsed = [TRUTHS.get(cell.lower(), number(cell)) for cell in distinct.tolist()]
        return np.asarray(np.array(parsed, float)[inverse])

    def pixels(self, columns: Sequence[int]) -> NDArray[Any]:
        """Return these columns as an array of (rows, columns), in the order given."""
        apart = {at: self._pixel(c) for at, c in enumerate(columns) if c in self.others}
        pixels = np.empty((len(self), len(columns)), np.result_type(self.block, *apart.values()))
        places = [at for at in range(len(columns)) if at not in apart]
        sources = [columns[at] - self.first for at in places]
        pixels[:, _as_index(places)] = self.block[:, _as_index(sources)]
        for at, values in apart.items():
            pixels[:, at] = values
        return pixels

    def _pixel(self, column: int) -> NDArray[Any]:
        values = self.values(column)
        if np.isnan(values).any():
            row = int(np.isnan(values).argmax())
            raise self.no_pixel(self.place(row), column, str(self.cells(column)[row]))
        is_byte = (values >= 0) & (values <= 255) & (values == values.round())
        return values.astype(np.uint8) if is_byte.all() else values

    @staticmethod
    def no_pixel(row: str, column: int, cell: str) -> DataError:
        found = f"{cell[:40]!r} is no number" if cell else "the cell is empty"
        return DataError(
            f"{row}, column {column + 1}", f"{found}, but it should be a pixel or a value"
        )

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


def _as_index(places: list[int]) -> slice | list[int]:
    """Return adjacent places as a slice, which NumPy copies several times as fast."""
    is_unbroken = places and places == list(range(places[0], places[-1] + 1))
    return slice(places[0], places[-1] + 1) if is_unbroken else places
