"""The commands that write files for other people and tools."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from digitlab.cli.asking import ASKING_AGAIN, loaded
from digitlab.cli.console import complain, note, print_json, say
from digitlab.cli.options import Checkpoint, Id, Json, OwnModels, given, start_loading, with_options
from digitlab.errors import InputError
from digitlab.settings.options import FIGURE, FIGURE_SETTINGS, FORMAT, TABLE, WITH_CODE, WITH_DATA
from digitlab.wording import listed

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="Where to write; text goes to standard output without it."),
]


@with_options("Asking a study again", ASKING_AGAIN)
@with_options("A figure", [FIGURE, *FIGURE_SETTINGS.values()])
@with_options("Options", [FORMAT, TABLE, WITH_DATA, WITH_CODE])
def export(
    id: Id = "latest",
    output: Output = None,
    checkpoint: Checkpoint = None,
    model: OwnModels = None,
    **options: Any,
) -> None:
    """Write a run or a study for another tool, or as a .digitlab file for another person."""
    from digitlab import exports
    from digitlab.exports import images
    from digitlab.studies.record import as_study
    from digitlab.studies.resuming import code_needed
    from digitlab.views.tables import in_full

    found, own = loaded(id, model, options).at_checkpoint(checkpoint)
    study = as_study(found)
    options = given(options | {"checkpoint": checkpoint and own})
    is_figure = options.keys() & {"figure", *FIGURE_SETTINGS}
    if output and (is_figure or output.suffix.lower() in images.SUFFIXES):
        note(f"Wrote {found.export(output, **options)} from {in_full(study)}")
    elif output:
        choices = map(options.get, ("format", "checkpoint", "table", "with_data", "with_code"))
        note(f"Wrote {listed(exports.export(study, output, *choices))} from {in_full(study)}")
        is_bundle = exports.format_for(output, options.get("format")) == "digitlab"
        if is_bundle and not (
            all(d.bundled for d in found.record.datasets) or options.get("with_data")
        ):
            note("It holds none of your images; --with-data adds them.", "dim")
        if is_bundle and code_needed(study) and not options.get("with_code"):
            note("It holds none of your code; --with-code adds its text.", "dim")
        if is_bundle and found.status in ("stopped", "training"):
            note("It is not finished, and can be resumed only here.", "yellow")
    elif is_figure:
        raise InputError("a figure needs a file; add -o FILE.svg, FILE.pdf or FILE.png")
    elif "with_data" in options:
        raise InputError("the data needs a file; add -o FILE.digitlab")
    else:
        format = exports.format_for(None, options.pop("format", None))
        sys.stdout.buffer.writelines(exports.render(study, format, **options))
        sys.stdout.buffer.flush()
        note(f"From {in_full(study)}", "dim")


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help=".digitlab files.", readable=False)
    ],
    as_json: Json = False,
) -> None:
    """Take in runs and studies that were exported elsewhere."""
    start_loading()
    from digitlab.exports.bundles.importing import import_path
    from digitlab.store import Store

    results = []
    for file in files:
        try:
            results.append(import_path(Store(), file))
        except InputError as error:
            complain(str(error))
    if as_json:
        print_json(results)
    else:
        for result in results:
            say(result.sentence)
    if len(results) < len(files):
        raise typer.Exit(2)


@with_options("Asking a study again", ASKING_AGAIN)
def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The .html or .pdf file to write.")
    ],
    id: Id = "latest",
    checkpoint: Checkpoint = None,
    model: OwnModels = None,
    image: Annotated[
        int | None, typer.Option(help="The test image to explain; by default the first.")
    ] = None,
    with_code: Annotated[bool, typer.Option("--with-code", help=WITH_CODE.help)] = False,
    **options: Any,
) -> None:
    """Explain a run, or sum up a study, in one file."""
    start_loading()
    from digitlab.studies.record import as_study
    from digitlab.views.tables import in_full

    found = loaded(id, model, options)
    written = found.report(output, checkpoint=checkpoint, image=image, with_code=with_code)
    note(f"Wrote {written} from {in_full(as_study(found))}")
