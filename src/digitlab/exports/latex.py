"""Tables as LaTeX that fits the page, and needs only booktabs."""

import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from digitlab.exports.latex_text import (
    CHARACTER_MACRO,
    LONGEST_WORD,
    as_latex,
    line_width,
    lines_of,
    pieces_of,
)
from digitlab.views.tables import Table

# A file that is \input cannot load longtable or graphicx, so tables are wrapped and divided here.
# Widths are in ems, and heights in lines.
_PAGE_WIDTH, _COLUMN_WIDTH, _PAGE_HEIGHT = 40.0, 33.0, 36
_GAP, _TALLEST_ROW, _TALLEST_CAPTION = 0.9, 10, 16
_PENDING_FLOATS = 16  # LaTeX fails when too many wait for a page.


class _Column(NamedTuple):
    side: str  # l or r
    cells: list[list[str]]  # the pieces of each, beginning with the header
    narrowest: float

    @classmethod
    def of(cls, side: str, texts: Sequence[str]) -> "_Column":
        """Make a column wide enough for its longest word, and for long text to be readable."""
        cells = list(map(pieces_of, texts))
        longest = max((line_width([piece]) for cell in cells for piece in cell), default=0)
        readable = min(max(map(line_width, cells)) / 3, 11)
        return cls("r" if side == ">" else "l", cells, max(longest, readable))

    def width(self, limit: float) -> float:
        """Return the column's width once its cells wrap at that limit, as far as they can."""
        lines = (line for cell in self.cells for line in lines_of(cell, max(limit, self.narrowest)))
        return max(map(line_width, lines), default=0)


class _Row(NamedTuple):
    source: str
    height: int


def _groups(columns: Sequence[_Column], room: float) -> list[list[_Column]]:
    """Divides columns into the fewest even groups that fit the room. Each has the first column."""
    first, *others = columns
    for number in range(1, len(others) + 1):
        size = math.ceil(len(others) / number)
        groups = [[first, *others[at : at + size]] for at in range(0, len(others), size)]
        if size == 1 or all(_total([c.narrowest for c in each]) <= room for each in groups):
            return groups
    return [[first]]


def _total(widths: Sequence[float]) -> float:
    return sum(widths) + _GAP * (len(widths) - 1)


def _widths(columns: Sequence[_Column], room: float) -> list[float]:
    """Wraps the widest columns just enough for all to fit the room."""
    for limit in range(int(room), -1, -1):
        widths = [column.width(limit) for column in columns]
        if _total(widths) <= room:
            break
    return widths


def _rows(columns: Sequence[_Column], widths: Sequence[float], index: int) -> Iterator[_Row]:
    """Yield a table's row, in several parts if it is so tall that a page may end within it."""
    cells = [
        lines_of(each.cells[index], width) for each, width in zip(columns, widths, strict=True)
    ]
    for top in range(0, max(1, *map(len, cells)), _TALLEST_ROW):
        parts, texts = [lines[top : top + _TALLEST_ROW] for lines in cells], []
        for column, width, lines in zip(columns, widths, parts, strict=True):
            text = as_latex([piece for line in lines for piece in line])
            if len(lines) > 1:
                ragged = r"\raggedright" if column.side == "l" else r"\raggedleft"
                box = rf"\parbox[{'t' if index else 'b'}]{{{width + 0.1:.1f}em}}"
                text = rf"{box}{{{ragged}\strut {text}\strut}}"
            texts.append(text)
        yield _Row("    " + " & ".join(texts) + r" \\", max(1, *map(len, parts)))


def _tabular(
    columns: Sequence[_Column], width: float, header: Sequence[_Row], rows: Sequence[_Row]
) -> list[str]:
    """Return one tabular, whose type shrinks where the document's lines are too short for it."""
    sizes = ("footnotesize", "scriptsize", "tiny")
    return [
        "  " + "".join(rf"\ifdim\linewidth<{width:.1f}em\{size}\fi" for size in sizes),
        rf"  \setlength{{\tabcolsep}}{{{_GAP / 2}em}}",
        rf"  \begin{{tabular}}{{@{{}}{''.join(column.side for column in columns)}@{{}}}}",
        r"    \toprule",
        *(row.source for row in header),
        *([r"    \midrule"] if header else []),
        *(row.source for row in rows),
        r"    \bottomrule",
        r"  \end{tabular}\par",
    ]


def _pages(table: Table, room: float, caption_height: int) -> list[list[str]]:
    """Return the table's tabulars, divided among floats that each fit a page."""
    texts = zip(table.headers, *table.rows, strict=True)
    columns = [_Column.of(*each) for each in zip(table.align, texts, strict=True)]
    groups = [(group, _widths(group, room)) for group in _groups(columns, room)]
    width = max(_total(widths) for _, widths in groups)
    pages: list[list[str]] = [[]]
    left = _PAGE_HEIGHT - caption_height
    for group, widths in groups:
        header = list(_rows(group, widths, 0)) if any(table.headers) else []
        frame = 2 + sum(row.height for row in header)
        rows = [row for at in range(len(table.rows)) for row in _rows(group, widths, at + 1)]
        while rows:
            if pages[-1] and frame + sum(row.height for row in rows) > left:
                pages.append([])
                left = _PAGE_HEIGHT - 1
            taken = [rows.pop(0)]
            left -= frame + taken[0].height
            while rows and rows[0].height <= left:
                left -= rows[0].height
                taken.append(rows.pop(0))
            pages[-1] += [r"  \medskip", *_tabular(group, width, header, taken)]
    return pages


def latex(tables: Sequence[Table], notes: Sequence[str], label: str = "") -> str:
    """Render tables for \\input in a document that loads booktabs.

    A table that stands alone has a label, and fits one column of two. Others take a page's width.
    """
    environment, room = ("table", _COLUMN_WIDTH) if label else ("table*", _PAGE_WIDTH)

    def height(texts: Sequence[str]) -> int:
        return len(lines_of(pieces_of(" ".join(texts)), room - LONGEST_WORD))

    lines, floats = [], count(1)
    for table in tables:
        caption = [f"{table.title}."]
        # What would leave a page no room for the table follows it as text.
        remarks = list(filter(None, [table.note, *(notes if table is tables[-1] else ())]))
        while remarks and height([*caption, remarks[0]]) <= _TALLEST_CAPTION:
            caption.append(remarks.pop(0))
        short, long = (as_latex(pieces_of(each)) for each in (table.title, " ".join(caption)))
        heading = [rf"  \caption[{short}]{{{long}}}"]
        heading += [rf"  \label{{{label}}}"] if label and table is tables[0] else []
        for page in _pages(table, room, height(caption)):
            lines += [rf"\begin{{{environment}}}", r"  \centering\small\frenchspacing"]
            lines += [*heading, *page, rf"\end{{{environment}}}"]
            lines += [r"\clearpage", ""] if next(floats) % _PENDING_FLOATS == 0 else [""]
            heading = [r"  \tablename~\thetable, continued\par"]
        for remark in remarks:
            lines += [rf"{{\raggedright {as_latex(pieces_of(remark))}\par}}", ""]
    macro = CHARACTER_MACRO if any(r"\digitlabchar" in line for line in lines) else []
    return "\n".join([r"% Needs \usepackage{booktabs}", *macro, *lines])
