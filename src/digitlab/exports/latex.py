"""Tables as LaTeX: a float that shrinks to the line, or a longtable if it needs more pages."""

import math
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from digitlab.exports.latex_text import CHARACTER_MACRO, as_latex, length, packed, pieces_of
from digitlab.views.tables import Table

# LaTeX neither chooses the columns that wrap nor divides a wide table, so that is done here.
# Widths are in digits, which are half an em wide, and heights in lines.
_GAP, _LONGEST_UNWRAPPED, _TEXT_WIDTH = 2, 26, 68
_WIDEST_FLOAT, _WIDEST_LONGTABLE, _LONGEST_CAPTION = 124, 80, 800
_TALLEST_FLOAT, _TALLEST_ROW = 32, 10


class _Column(NamedTuple):
    side: str  # l or r
    header: str
    cells: Sequence[str]
    width: int

    @classmethod
    def narrowest(cls, align: str, header: str, *cells: str) -> "_Column":
        readable = min(max([length(header) // 3, *map(length, cells)]), _LONGEST_UNWRAPPED)
        longest_word = max(map(length, pieces_of(header)), default=1)
        width = max(readable, math.ceil(1.15 * longest_word))  # An n is wider than a digit.
        return cls("r" if align == ">" else "l", header, cells, width)

    @property
    def ragged(self) -> str:
        return r"\raggedright" if self.side == "l" else r"\raggedleft"

    @property
    def specifier(self) -> str:
        if all(length(cell) <= self.width for cell in self.cells):
            return self.side
        return rf">{{{self.ragged}\arraybackslash}}p{{{self.width / 2}em}}"

    @property
    def heading(self) -> str:
        text = as_latex(self.header)
        if length(self.header) <= self.width:
            return text
        return rf"\parbox[b]{{{self.width / 2}em}}{{{self.ragged}\strut {text}\strut}}"


def _parts(table: Table, room: int) -> list[list[_Column]]:
    """Divide a table's columns into parts that fit the room. Each repeats the first column."""
    columns = zip(table.align, table.headers, *table.rows, strict=True)
    first, *others = (_Column.narrowest(*each) for each in columns)
    groups = packed(others, lambda column: column.width + _GAP, room - first.width)
    return [_widened([first, *group]) for group in groups]


def _widened(columns: Sequence[_Column]) -> list[_Column]:
    """Share any spare width among the columns that would wrap."""
    lacking = [max(map(length, [each.header, *each.cells])) - each.width for each in columns]
    spare = max(0, _TEXT_WIDTH - _width(columns))
    share = min(1, spare / max(1, sum(lacking)))
    pairs = zip(columns, lacking, strict=True)
    return [each._replace(width=each.width + int(share * lack)) for each, lack in pairs]


def _width(part: Sequence[_Column]) -> int:
    return sum(column.width + _GAP for column in part) - _GAP


def _height(part: Sequence[_Column]) -> int:
    lines = [[length(text) / each.width for text in (each.header, *each.cells)] for each in part]
    return 2 + sum(math.ceil(max(1, *row)) for row in zip(*lines, strict=True))


def _head(part: Sequence[_Column]) -> list[str]:
    headings = [column.heading for column in part]
    return [r"\toprule", *([" & ".join(headings) + r" \\", r"\midrule"] if any(headings) else [])]


def _body(part: Sequence[_Column]) -> list[str]:
    """Return the rows. A page cannot end within one, so a tall row becomes several."""
    rows = []
    for cells in zip(*(column.cells for column in part), strict=True):
        portions = [
            map("".join, packed(pieces_of(cell), length, _TALLEST_ROW * column.width))
            for cell, column in zip(cells, part, strict=True)
        ]
        for row in zip_longest(*portions, fillvalue=""):
            rows.append(" & ".join(map(as_latex, row)) + r" \\")
    return [*rows, r"\bottomrule"]


def _begin(environment: str, part: Sequence[_Column]) -> str:
    return rf"\begin{{{environment}}}{{@{{}}{''.join(each.specifier for each in part)}@{{}}}}"


def _float(environment: str, caption: str, parts: Sequence[list[_Column]]) -> list[str]:
    lines = [rf"\begin{{{environment}}}", r"\centering\small\frenchspacing\tabcolsep=.5em", caption]
    for part in parts:
        lines += [r"\medskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [_begin("tabular", part), *_head(part), *_body(part), r"\end{tabular}}\par"]
    return [*lines, rf"\end{{{environment}}}"]


def _longtable(caption: str, parts: Sequence[list[_Column]]) -> list[str]:
    """Return a table that begins a page. In a document of two columns, its pages have one."""
    too_narrow = rf"\ifdim\linewidth<{max(map(_width, parts)) / 2}em"
    lines = [
        r"\clearpage\let\digitlabcolumns\relax",
        r"\csname if@twocolumn\endcsname\onecolumn\let\digitlabcolumns\twocolumn\fi",
        r"\begingroup\small\frenchspacing",
        "".join(rf"{too_narrow}\{size}\fi" for size in ("footnotesize", "scriptsize", "tiny")),
        r"\tabcolsep=.5em \LTcapwidth=\linewidth",
    ]
    for part in parts:
        lines += [_begin("longtable", part)]
        if part is parts[0]:
            lines += [rf"{caption} \\", *_head(part), r"\endfirsthead"]
        lines += [r"\caption[]{continued} \\", *_head(part), r"\endhead", *_body(part)]
        lines += [r"\end{longtable}"]
        if part is not parts[-1]:  # The parts share one number.
            lines += [r"\addtocounter{table}{-1}"]
    # A later float must not rise above the table's last rows.
    return [*lines, r"\endgroup\suppressfloats[t]\digitlabcolumns"]


def latex(tables: Sequence[Table], notes: Sequence[str], label: str = "") -> str:
    """Render tables for \\input. The first line names the packages that they need.

    A table that stands alone has a label, and fits one column of two. Others take a page's width.
    """
    lines = []
    for table in tables:
        remarks = filter(None, [table.note, *(notes if table is tables[-1] else ())])
        # What would leave a page no room for the table follows it as text.
        text, *after = map(
            " ".join, packed([f"{table.title}.", *remarks], length, _LONGEST_CAPTION)
        )
        caption = rf"\caption[{as_latex(table.title)}]{{{as_latex(text)}}}"
        caption += rf"\label{{{label}}}" if label and table is tables[0] else ""
        parts = _parts(table, _WIDEST_FLOAT)
        if length(text) / _TEXT_WIDTH + sum(map(_height, parts)) <= _TALLEST_FLOAT:
            lines += _float("table" if label else "table*", caption, parts)
        else:
            lines += _longtable(caption, _parts(table, _WIDEST_LONGTABLE))
        lines += ["", *(rf"{{\raggedright {as_latex(each)}\par}}" for each in after)]
    macro = CHARACTER_MACRO if any(r"\digitlabchar" in line for line in lines) else []
    return "\n".join([r"% Needs \usepackage{array,booktabs,graphicx,longtable}", *macro, *lines])
