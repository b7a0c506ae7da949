"""The commands that ask questions of what is stored, and train nothing."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import digitlab
from digitlab.cli.console import note, print_json, say
from digitlab.cli.options import (
    Checkpoint,
    Id,
    Json,
    Output,
    OwnModels,
    given,
    start_loading,
    with_options,
)
from digitlab.settings.options import (
    CHECKPOINT,
    DATA_SETTINGS,
    FIGURE,
    FIGURE_SETTINGS,
    QUESTION,
    REMOVE_BRANCHES,
)

if TYPE_CHECKING:
    from digitlab.api.run import Run
    from digitlab.api.sheets import Results
    from digitlab.api.study import Study

ASKING_AGAIN = [setting for setting in QUESTION.values() if setting is not CHECKPOINT]
DRAWING = [FIGURE, *(each for name, each in FIGURE_SETTINGS.items() if name not in ("x", "by"))]


def loaded(id: str, models: list[str] | None, options: dict[str, Any]) -> "Run | Study":
    """Load a run or a study, and ask it the question that is among these options, removing it."""
    from digitlab.views.verdicts import as_flag

    question = {each.name: options.pop(each.name, None) for each in ASKING_AGAIN}
    found = digitlab.load(id, model=models or None, **question)
    found.naming = as_flag
    return found


@with_options("Asking a study again", ASKING_AGAIN)
def show(
    id: Id = "latest",
    checkpoint: Checkpoint = None,
    model: OwnModels = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Show a run and its history, or a study in full, perhaps judged by another question."""
    start_loading(bool(options["under"]))
    from digitlab.cli.run_text import print_summary, print_view
    from digitlab.cli.study_text import print_study
    from digitlab.views.tables import history

    found, own = loaded(id, model, options).at_checkpoint(checkpoint)
    if as_json:
        print_json(found.to_dict())
    elif isinstance(found, digitlab.Study):
        print_study(found, own, in_full=True)
    else:
        print_summary(found)
        if found.history and not found.unstored:
            say()
            print_view(history(found.record, in_brief=True))


@with_options("With -o, a figure", DRAWING)
def evaluate(
    id: Id = "latest",
    under: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B", help=f"{QUESTION['under'].help} A list gives a table and a curve."
        ),
    ] = None,
    measure: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Another measure, or your own as FILE.py:NAME."),
    ] = None,
    remove_branches: Annotated[
        str | None, typer.Option(metavar="LIST", help=REMOVE_BRANCHES.help)
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="New labelled data to score instead.")
    ] = None,
    labels: Annotated[
        str | None, typer.Option(metavar="FILE|COLUMN", help=DATA_SETTINGS["labels"].help)
    ] = None,
    transpose: Annotated[
        bool | None, typer.Option(help="For the new data. By default, as in training.")
    ] = None,
    prepare: Annotated[
        bool | None,
        typer.Option(help="Whether new images are made to look like the training images."),
    ] = None,
    model: OwnModels = None,
    checkpoint: Checkpoint = None,
    output: Output = None,
    as_json: Json = False,
    **drawing: Any,
) -> None:
    """Score a run, or each run of a study, under other conditions or on new data."""
    start_loading()
    from digitlab.cli.run_text import print_evaluations
    from digitlab.exports.writing import check_not_input

    if output:
        code = [Path(each.rpartition(":")[0]) for each in [*(measure or ()), *(model or ())]]
        check_not_input(output, None, filter(None, [data, *code]))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="digitlab")  # They are shown beside the score.
        found = digitlab.evaluate(
            id,
            remove_branches or (),
            checkpoint,
            under=under or ["none"],
            measure=measure or None,
            model=model or None,
            data=data,
            labels=labels,
            transpose=transpose,
            prepare=prepare,
        )
    _write(found, output, drawing)
    if as_json:
        print_json(list(found) if found[1:] else found[0])
    else:
        print_evaluations(found)


@with_options("With -o, a figure", DRAWING)
def compare(
    subjects: Annotated[
        list[str], typer.Argument(metavar="ID|FILE...", help="Runs, studies or .digitlab files.")
    ],
    checkpoint: Annotated[
        str | None, typer.Option(metavar="selected|final", help=CHECKPOINT.help)
    ] = None,
    output: Output = None,
    as_json: Json = False,
    **drawing: Any,
) -> None:
    """Set runs and studies side by side, or list the lessons in students' hand-ins."""
    from digitlab.cli.run_text import print_view

    comparison = digitlab.compare(*subjects, checkpoint=checkpoint or "selected")
    _write(comparison, output, drawing)
    if as_json:
        print_json(comparison.records())
        return
    print_view(comparison.sheet.table)
    for text in comparison.sheet.notes:
        say(text, "yellow")


def _write(results: "Results", output: Path | None, drawing: dict[str, Any]) -> None:
    if output:
        note(f"Wrote {results.export(output, **given(drawing))}")
    elif given(drawing):
        raise digitlab.InputError("a figure needs a file; add -o FILE.svg, FILE.pdf or FILE.png")
