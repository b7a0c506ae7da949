"""The commands that write files for other people and tools."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import digitlab
from digitlab.cli.console import note
from digitlab.cli.options import Id, given, with_options
from digitlab.settings import CHECKPOINT, FORMAT, TABLE

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Where to write; text goes to standard output without it."),
]


@with_options("Options", [FORMAT, TABLE, CHECKPOINT])
def export(id: Id = "latest", output: Output = None, **options: Any) -> None:
    """Write a run or a study for another tool."""
    from digitlab import exports

    found, options = digitlab.load(id), given(options)
    if output:
        note(f"Wrote {found.export(output, **options)}")
    else:
        format = exports.format_for(None, options.pop("format", None))
        sys.stdout.buffer.writelines(exports.render(found, format, **options))
