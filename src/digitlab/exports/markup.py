"""Tables as Markdown and as LaTeX. Whatever is in a cell stays text."""

import re
from collections.abc import Sequence

from digitlab.views.tables import Table

_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # these would extend a preceding \\
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "–": "--",
}
_WRAPPED_FROM = 60  # characters


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_<>|&~$]|(?<=\])[(\[])", r"\\\1", " ".join(text.split()))


def _latex_text(text: str) -> str:
    escaped = " ".join(text.split()).translate(str.maketrans(_LATEX))
    return re.sub(r"(?<![\w.-])-(?=\d)", "$-$", escaped)


def markdown(tables: Sequence[Table], notes: Sequence[str]) -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    blocks = []
    for table in tables:
        rule = "|" + "".join("---:|" if side == ">" else "---|" for side in table.align)
        body = "\n".join([line(table.headers), rule, *map(line, table.rows)])
        blocks += [f"### {_markdown_text(table.title)}", body, _markdown_text(table.note)]
    return "\n\n".join(filter(None, [*blocks, *map(_markdown_text, notes)])) + "\n"


def latex(tables: Sequence[Table], notes: Sequence[str], label: str = "") -> str:
    """For \\input in a document that loads booktabs. A table that stands alone has a label."""

    def line(cells: Sequence[str]) -> str:
        return "    " + " & ".join(map(_latex_text, cells)) + r" \\"

    def column(table: Table, index: int) -> str:
        if max(len(row[index]) for row in table.rows) > _WRAPPED_FROM:
            return r"p{0.55\linewidth}"
        return "r" if table.align[index] == ">" else "l"

    lines = [r"% Needs \usepackage{booktabs}"]
    for table in tables:
        columns = "".join(column(table, index) for index in range(len(table.align)))
        caption = " ".join([f"{table.title}.", table.note, *(notes if table is tables[-1] else ())])
        lines += [
            r"\begin{table}",
            r"  \centering\small",
            rf"  \caption{{{_latex_text(caption)}}}",
            *([rf"  \label{{{label}}}"] if label else []),
            rf"  \begin{{tabular}}{{{columns}}}",
            r"    \toprule",
            *([line(table.headers), r"    \midrule"] if any(table.headers) else []),
            *map(line, table.rows),
            r"    \bottomrule",
            r"  \end{tabular}",
            r"\end{table}",
            "",
        ]
    return "\n".join(lines)
