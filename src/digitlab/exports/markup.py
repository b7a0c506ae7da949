"""Tables as Markdown and as LaTeX. Whatever is in a cell stays text."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from digitlab.views.tables import Table


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_<>|&~$]|(?<=\])[(\[])", r"\\\1", " ".join(text.split()))


def markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    blocks = []
    for table in tables:
        rule = "|" + "".join("---:|" if side == ">" else "---|" for side in table.align)
        body = "\n".join([line(table.headers), rule, *map(line, table.rows)])
        blocks += [f"### {_markdown_text(table.title)}", body, _markdown_text(table.note)]
    return "\n\n".join(filter(None, [*blocks, *map(_markdown_text, notes)])) + "\n"


# A file that is \input cannot load longtable or graphicx, so tables are wrapped and divided here.
# Widths are in ems, and heights in lines.
_PAGE_WIDTH, _COLUMN_WIDTH, _PAGE_HEIGHT = 40.0, 33.0, 36
_GAP, _LONGEST_WORD, _TALLEST_ROW, _TALLEST_CAPTION = 0.9, 8.0, 10, 16
_PENDING_FLOATS = 16  # LaTeX fails when too many wait for a page.

_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ",
        """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho
        varsigma sigma tau upsilon varphi chi psi omega
        Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega""".split(),  # noqa: SIM905
        strict=True,
    )
)
_SIGNS = {"×": "times", "±": "pm", "·": "cdot", "≤": "leq", "≥": "geq", "≈": "approx", "→": "to"}
_LETTERS = dict(zip("ßæÆœŒøØłŁı", "ss ae AE oe OE o O l L i".split(), strict=True))  # noqa: SIM905
# TeX's accents, by the combining mark that each stands for.
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_SPELLINGS = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # these would extend a preceding \\
    **{character: rf"$\{name}$" for character, name in (_GREEK | _SIGNS).items()},
    **{character: rf"\{name}{{}}" for character, name in _LETTERS.items()},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True)),  # noqa: RUF001
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",  # The text font of pdflatex has only curly ones.
    "\N{MICRO SIGN}": r"$\mu$",
    "\N{MINUS SIGN}": "$-$",
    "\N{NO-BREAK SPACE}": "~",
    "°": r"$^\circ$",
    "…": r"\dots{}",
    # A box keeps each of these from forming a ligature with its neighbour.
    "<": r"\mbox{\textless}",
    ">": r"\mbox{\textgreater}",
    "–": r"\mbox{\textendash}",
    "—": r"\mbox{\textemdash}",
    "\N{LEFT SINGLE QUOTATION MARK}": r"\mbox{`}",
    "’": r"\mbox{'}",
    "“": r"\mbox{``}",
    "”": r"\mbox{''}",
}
_CHARACTER_MACRO = [
    r"% \digitlabchar prints a character if the font has it, and otherwise its code point.",
    r"\providecommand{\digitlabchar}[2]"
    r"{\ifdefined\Umathchar\iffontchar\font`#1 #1\else#2\fi\else#2\fi}",
]
# At least as wide as in Computer Modern, which is wider than most text fonts.
_WIDTHS = {
    character: width
    for characters, width in (
        ("ijl.,:;![]|", 0.31),
        (" \N{NO-BREAK SPACE}-", 0.35),
        ("frstI()", 0.41),
        ("0123456789acegoz/*_–", 0.51),
        ("bdhknpquvxy", 0.56),
        ("+\N{MINUS SIGN}", 0.79),
        ("MW—…→ÆŒ", 1.05),
    )
    for character in characters
}
_USUAL_WIDTH, _CODE_POINT_WIDTH = 0.85, 5.2


def _spelling(character: str) -> str | None:
    """How to write a character for every TeX engine, if the standard fonts have it."""
    if character in _SPELLINGS:
        return _SPELLINGS[character]
    if " " <= character <= "~":
        return character
    decomposed = unicodedata.normalize("NFD", character)
    letter, mark = decomposed[0], decomposed[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return rf"\{_ACCENTS[mark]}{{{letter}}}"
    return None


def _latex_character(character: str) -> str:
    if spelling := _spelling(character):
        return spelling
    code_point = f"{{[U+{ord(character):04X}]}}"
    return rf"\digitlabchar{{{character}}}{code_point}" if character.isprintable() else code_point


def _width(text: str) -> float:
    return sum(
        _WIDTHS.get(character, _USUAL_WIDTH) if _spelling(character) else _CODE_POINT_WIDTH
        for character in text
    )


def _pieces(text: str) -> list[str]:
    """Cuts text wherever a line may break. A piece that ends a word keeps the space after it."""
    text = unicodedata.normalize("NFC", " ".join(text.split()))
    text = re.sub(r"(?<![\w.-])-(?=\d)", "\N{MINUS SIGN}", text)
    text = re.sub(r"(\[\S+,) (?=\S+\])", "\\1\N{NO-BREAK SPACE}", text)  # An interval stays whole.
    pieces = []
    for word in re.findall("[^ ]+ ?", text):
        if _width(word) <= _LONGEST_WORD:
            pieces.append(word)
            continue
        for part in re.findall(r".+?(?:[-_/=,]+ ?|$)", word):
            limit = _LONGEST_WORD if _width(part) <= _LONGEST_WORD else _LONGEST_WORD / 2
            pieces += map("".join, _lines(part, limit))
    return pieces


def _lines(pieces: Sequence[str], width: float) -> list[list[str]]:
    """Fills lines of that width with the pieces."""
    lines: list[list[str]] = []
    for piece in pieces:
        if lines and _line_width([*lines[-1], piece]) <= width:
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return lines


def _line_width(pieces: Sequence[str]) -> float:
    return _width("".join(pieces).rstrip(" "))


def _latex_text(pieces: Sequence[str]) -> str:
    text = ""
    for piece in pieces:
        if text and not text.endswith(" "):
            text += r"\hspace{0pt}"
        text += "".join(map(_latex_character, piece))
    # Two hyphens would become a dash, and two commas a quotation mark.
    return re.sub(r"([-,])(?=\1)|(?<=-)-", r"\\mbox{\g<0>\\kern.05em}", text.rstrip(" "))


class _Column(NamedTuple):
    side: str  # l or r
    cells: list[list[str]]  # the pieces of each, beginning with the header
    narrowest: float

    @classmethod
    def of(cls, side: str, texts: Sequence[str]) -> "_Column":
        """It is no narrower than its longest piece, nor so narrow that long text makes a tower."""
        cells = list(map(_pieces, texts))
        longest = max((_line_width([piece]) for cell in cells for piece in cell), default=0)
        readable = min(max(map(_line_width, cells)) / 3, 11)
        return cls("r" if side == ">" else "l", cells, max(longest, readable))

    def width(self, limit: float) -> float:
        """How wide it is once its cells wrap at that limit, as far as they can."""
        lines = (line for cell in self.cells for line in _lines(cell, max(limit, self.narrowest)))
        return max(map(_line_width, lines), default=0)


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
    """One row of a table; or several, if it is so tall that a page may have to end within it."""
    cells = [_lines(each.cells[index], width) for each, width in zip(columns, widths, strict=True)]
    for top in range(0, max(1, *map(len, cells)), _TALLEST_ROW):
        parts, texts = [lines[top : top + _TALLEST_ROW] for lines in cells], []
        for column, width, lines in zip(columns, widths, parts, strict=True):
            text = _latex_text([piece for line in lines for piece in line])
            if len(lines) > 1:
                ragged = r"\raggedright" if column.side == "l" else r"\raggedleft"
                box = rf"\parbox[{'t' if index else 'b'}]{{{width + 0.1:.1f}em}}"
                text = rf"{box}{{{ragged}\strut {text}\strut}}"
            texts.append(text)
        yield _Row("    " + " & ".join(texts) + r" \\", max(1, *map(len, parts)))


def _tabular(
    columns: Sequence[_Column], width: float, header: Sequence[_Row], rows: Sequence[_Row]
) -> list[str]:
    """Its type gets smaller where the document's lines are shorter than its width."""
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
    """The table's tabulars, divided among floats that each fit a page."""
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
    """Tables for \\input in a document that loads booktabs.

    A table that stands alone has a label, and fits one column of two. Others take a page's width.
    """
    environment, room = ("table", _COLUMN_WIDTH) if label else ("table*", _PAGE_WIDTH)

    def height(texts: Sequence[str]) -> int:
        return len(_lines(_pieces(" ".join(texts)), room - _LONGEST_WORD))

    lines, floats = [], count(1)
    for table in tables:
        caption = [f"{table.title}."]
        # What would leave a page no room for the table follows it as text.
        remarks = list(filter(None, [table.note, *(notes if table is tables[-1] else ())]))
        while remarks and height([*caption, remarks[0]]) <= _TALLEST_CAPTION:
            caption.append(remarks.pop(0))
        short, whole = (_latex_text(_pieces(each)) for each in (table.title, " ".join(caption)))
        heading = [rf"  \caption[{short}]{{{whole}}}"]
        heading += [rf"  \label{{{label}}}"] if label else []
        for page in _pages(table, room, height(caption)):
            lines += [rf"\begin{{{environment}}}", r"  \centering\small\frenchspacing"]
            lines += [*heading, *page, rf"\end{{{environment}}}"]
            lines += [r"\clearpage", ""] if next(floats) % _PENDING_FLOATS == 0 else [""]
            heading = [r"  \tablename~\thetable, continued\par"]
        for remark in remarks:
            lines += [rf"{{\raggedright {_latex_text(_pieces(remark))}\par}}", ""]
    macro = _CHARACTER_MACRO if any(r"\digitlabchar" in line for line in lines) else []
    return "\n".join([r"% Needs \usepackage{booktabs}", *macro, *lines])
