"""Writing to the terminal. Results go to standard output, and all else to standard error."""

import io
import sys
from collections.abc import Iterable, Sequence

import msgspec
from rich.console import Console
from rich.table import Table
from rich.text import Text

MOST_WRAPPED_ROWS = 500  # Rich takes seconds to lay out thousands


def console(*, stderr: bool = False) -> Console:
    """Return a console that never reads text as markup, and never wraps it for a pipe."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else 10_000
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def printable(text: str) -> str:
    """Escape the control characters in a name or a path, which could drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(text: str = "", style: str = "", *, wrap: bool = True) -> None:
    console().print(Text(printable(text), style), soft_wrap=not wrap)


def note(text: str, style: str = "") -> None:
    console(stderr=True).print(Text(printable(text), style), soft_wrap=True)


def complain(message: str, script: str = "") -> None:
    note(f"digitlab: {message}{':' if script else ''}", "red")
    for line in ["", *script.splitlines()] if script else ():
        note(line)


class JsonOnly(io.TextIOBase):
    """Stands in for standard output, so that the user's own prints cannot spoil a document."""

    def __init__(self) -> None:
        self.buffer = sys.stdout.buffer

    def write(self, text: str) -> int:
        return sys.stderr.write(text)


def print_json(document: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(document)) + b"\n")


def print_table(headers: Sequence[str] | None, rows: Iterable[Sequence[str]], align: str) -> None:
    """Print rows as a table. `align` has a < or > for each column."""
    cells = [list(map(printable, row)) for row in ([headers, *rows] if headers else rows)]
    if not sys.stdout.isatty() or len(cells) > MOST_WRAPPED_ROWS:
        from digitlab.views.tables import lines_of

        print(*lines_of(None, cells, align), sep="\n")
        return
    table = Table(box=None, pad_edge=False, show_header=False)
    for side in align:
        table.add_column(justify="right" if side == ">" else "left", overflow="fold")
    for index, row in enumerate(cells):
        table.add_row(*row, style="dim" if headers and not index else "")
    console().print(table)
