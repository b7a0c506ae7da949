"""The command that reads pictures."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from digitlab import wording
from digitlab.cli.console import complain, note, print_json, print_table
from digitlab.cli.options import Checkpoint, Json
from digitlab.errors import InputError

if TYPE_CHECKING:
    from digitlab.analysis.prediction import Prediction


def predict(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Pictures, folders of them, or CSV tables.", readable=False
        ),
    ],
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="By default, the best-validated MNIST run.")
    ] = None,
    checkpoint: Checkpoint = "selected",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the labels as CSV: ImageId,Label.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Read your own handwriting."""
    from digitlab.api.verbs import predictor
    from digitlab.exports.documents import submission
    from digitlab.exports.writing import write

    if output and output.resolve() in [file.resolve() for file in files]:
        raise InputError(f"{output} is also an input; write the labels to another file")
    model = predictor(run)
    predictions = model.predict(files, checkpoint)
    assert model.test
    accuracy = model.test[checkpoint.lower()].accuracy
    note(
        f"Run {model.id} answered: {model.record.description}, "
        f"{checkpoint} checkpoint, test accuracy {accuracy:.2%}",
        "dim",
    )
    read = [each for each in predictions if not each.unreadable]
    if output and read:
        write(output, [submission(read)])
        note(f"Wrote {wording.counted(len(read), 'label')} to {output}")
    if as_json:
        print_json(predictions)
    elif read and not output:
        print_table(("File", "Label", "Confidence"), map(_row, read), "<<>")
    for each in predictions:
        if each.unreadable:
            complain(f"{each.file}: {each.problem}")
    if len(read) < len(predictions):
        raise typer.Exit(2)


def _row(prediction: "Prediction") -> tuple[str, str, str]:
    place = f"{prediction.file}, row {prediction.row}" if prediction.row else str(prediction.file)
    if prediction.label is None or prediction.probabilities is None:
        return place, str(prediction.problem), ""
    return place, prediction.label, f"{max(prediction.probabilities):.1%}"
