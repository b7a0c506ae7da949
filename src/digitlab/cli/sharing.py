"""The commands that write files for other people and tools."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import digitlab
from digitlab.cli.console import note
from digitlab.cli.options import Checkpoint, Id, given, with_options
from digitlab.errors import InputError
from digitlab.settings.options import CHECKPOINT, FIGURE, FORMAT, SIZE, SWEPT, SWEPT_BY, TABLE
from digitlab.wording import listed

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Where to write; text goes to standard output without it."),
]


@with_options("Options", [FORMAT, TABLE, FIGURE, SWEPT, SWEPT_BY, SIZE, CHECKPOINT])
def export(id: Id = "latest", output: Output = None, **options: Any) -> None:
    """Write a run or a study for another tool."""
    from digitlab import exports
    from digitlab.exports import images

    found, options = digitlab.load(id), given(options)
    is_figure = options.keys() & {"figure", "x", "by", "size"}
    if output and (is_figure or output.suffix.lower() in images.SUFFIXES):
        note(f"Wrote {found.export(output, **options)}")
    elif output:
        choices = options.get("format"), options.get("checkpoint"), options.get("table")
        note(f"Wrote {listed(exports.export(found, output, *choices))}")
    elif is_figure:
        raise InputError("a figure needs a file; add -o FILE.svg, FILE.pdf or FILE.png")
    else:
        format = exports.format_for(None, options.pop("format", None))
        sys.stdout.buffer.writelines(exports.render(found, format, **options))
        sys.stdout.buffer.flush()


def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .html or .pdf file to write.")
    ],
    id: Id = "latest",
    checkpoint: Checkpoint = "selected",
    image: Annotated[
        int | None, typer.Option(help="The test image to explain; by default the first.")
    ] = None,
) -> None:
    """Explain a run, or sum up a study, in one file."""
    note(f"Wrote {digitlab.report(id, output, checkpoint=checkpoint, image=image)}")
