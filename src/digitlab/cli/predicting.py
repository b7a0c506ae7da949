"""The command that classifies pictures and the rows of tables."""

from itertools import cycle, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import digitlab
from digitlab import wording
from digitlab.cli.console import complain, note, print_json, print_table
from digitlab.cli.options import Checkpoint, Json, OwnModel
from digitlab.errors import InputError
from digitlab.settings.kinds import BUILT_IN

if TYPE_CHECKING:
    from digitlab.analysis.prediction import Prediction


def predict(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE",
            help="Pictures, folders of them, or tables of pixels or of named columns.",
            readable=False,
        ),
    ],
    run: Annotated[
        str | None,
        typer.Option(
            metavar="ID", help="The run that predicts. By default, the best reader of digits."
        ),
    ] = None,
    own_model: OwnModel = None,
    checkpoint: Checkpoint = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the labels as CSV: ImageId,Label.")
    ] = None,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="With -o, add each answer's confidence.")
    ] = False,
    prepare: Annotated[
        bool | None,
        typer.Option(help="By default, pictures are prepared and a table's rows are not."),
    ] = None,
    transpose: Annotated[
        bool | None, typer.Option(help="For a table's rows. By default, as in training.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Read your own handwriting: a digit, a number with its signs, or a sheet of them.

    With --run, classify whatever that run was trained on, such as the rows of a table.
    """
    from digitlab.api.verbs import reading_run
    from digitlab.exports.writing import check_not_input
    from digitlab.studies.record import StudyRuns

    if output and output.suffix.lower() == ".json":
        raise InputError(f"-o writes CSV; for JSON, use --json > {output}")
    if run is None and not any(file.expanduser().exists() for file in files):
        raise InputError(f"{files[0]}: it cannot be read: there is no such file")
    chosen, checkpoint = reading_run(run, own_model), checkpoint or "selected"
    if output:
        check_not_input(output, StudyRuns.of_run(chosen) if chosen else None, files)
    if chosen is None:
        predictions = digitlab.predict(
            files, BUILT_IN, checkpoint, prepare=prepare, transpose=transpose
        )
        if not all(each.unreadable for each in predictions):
            note("The built-in reader answered.", "dim")
    else:
        predictions = chosen.predict(files, checkpoint, prepare=prepare, transpose=transpose)
        answering, own = chosen.at_checkpoint(checkpoint)
        assert answering.test
        accuracy = answering.test[own].accuracy
        note(
            f"Run {chosen.id} answered: {chosen.record.name or chosen.record.description}, "
            f"{checkpoint} checkpoint, test accuracy {accuracy:.2%}",
            "dim",
        )
    for text in dict.fromkeys(each.note for each in predictions if each.note):
        note(text, "yellow")
    read = [each for each in predictions if not each.unreadable]
    if output and read:
        _write_labels(read, output, confidence)
    if as_json:
        print_json(predictions)
    elif read and not output:
        rows = [row for lines in map(_rows, read, _places(read)) for row in lines]
        print_table(("File", "Label", "Confidence"), rows, "<<>")
    for each in predictions:
        if each.unreadable:
            problem, _, script = str(each.problem).partition(":\n\n")
            complain(f"{each.file}: {problem}", script)
    if len(read) < len(predictions):
        raise typer.Exit(2)


def _write_labels(predictions: list["Prediction"], output: Path, confidence: bool) -> None:
    from digitlab.exports.documents import submission
    from digitlab.exports.writing import write

    write(output, [submission(predictions, confidence=confidence)])
    placed = zip(predictions, _places(predictions), strict=True)
    blank = [f"{place} ({each.problem})" for each, place in placed if each.label is None]
    note(f"Wrote {wording.counted(len(predictions) - len(blank), 'label')} to {output}")
    if blank:
        note(f"Left {wording.counted(len(blank), 'row')} blank: {wording.some(blank)}", "yellow")


def _places(predictions: list["Prediction"]) -> list[str]:
    """Name each prediction's file and row. Rows that do not count up from 1 are named by IDs."""
    places = []
    for file, group in groupby(predictions, lambda each: each.file):
        rows = [each.row for each in group]
        # The numbers start again if the same file was given twice.
        numbers = cycle(map(str, range(1, len(set(rows)) + 1)))
        noun = "row" if rows == list(islice(numbers, len(rows))) else "ID"
        places += [f"{file}, {noun} {row}" if row else str(file) for row in rows]
    return places


def _rows(prediction: "Prediction", place: str) -> list[tuple[str, str, str]]:
    """Return a line for each row of the writing. The first shows the overall confidence."""
    if prediction.label is None:
        return [(place, str(prediction.problem), "")]
    first, *others = prediction.label.split("\n")
    confidence = f"{min(prediction.confidence or 0, 0.999):.1%}"
    return [(place, first, confidence), *(("", text, "") for text in others)]
