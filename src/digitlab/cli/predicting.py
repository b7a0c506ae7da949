"""The command that reads pictures."""

from pathlib import Path
from typing import Annotated

import typer

from digitlab import wording
from digitlab.cli.console import complain, note, print_json, print_table
from digitlab.cli.options import Checkpoint, Json
from digitlab.errors import InputError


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
    unreadable = [prediction for prediction in predictions if prediction.unreadable]
    if output and not unreadable:
        note(
            f"Wrote {wording.counted(len(predictions), 'label')} to "
            f"{write(output, [submission(predictions)])}"
        )
    if as_json:
        print_json(predictions)
    elif not output and (
        rows := [
            (
                f"{p.file}, row {p.row}" if p.row else p.file or "",
                p.label or p.problem or "",
                f"{max(p.probabilities):.1%}" if p.probabilities else "",
            )
            for p in predictions
            if not p.unreadable
        ]
    ):
        print_table(("File", "Label", "Confidence"), rows, "<<>")
    for prediction in unreadable:
        complain(f"{prediction.file}: {prediction.problem}")
    if unreadable:
        raise typer.Exit(2)
