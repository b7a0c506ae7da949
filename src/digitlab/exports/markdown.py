"""Tables as Markdown. Whatever is in a cell stays text."""

import re
from collections.abc import Sequence

from digitlab.views.methods import TO_REPEAT
from digitlab.views.tables import Table


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_<>|&~$]|(?<=\])[(\[])", r"\\\1", " ".join(text.split()))


def markdown(tables: Sequence[Table], notes: Sequence[str], methods: str = "") -> str:
    def line(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_markdown_text, cells))} |"

    blocks = []
    for table in tables:
        rule = "|" + "".join("---:|" if side == ">" else "---|" for side in table.align)
        body = "\n".join([line(table.headers), rule, *map(line, table.rows)])
        blocks += [f"### {_markdown_text(table.title)}", body, _markdown_text(table.note)]
    blocks += map(_markdown_text, notes)
    if methods:
        prose, _, command = methods.partition(TO_REPEAT)
        blocks += ["### Methods", _markdown_text(prose), command and f"    {command}"]
    return "\n\n".join(filter(None, blocks)) + "\n"
