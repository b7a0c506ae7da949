"""The command that reads pictures."""

from pathlib import Path
from typing import Annotated

import typer

from digitlab import wording
from digitlab.cli.console import complain, note, print_json, print_table
from digitlab.cli.options import Checkpoint, Json


def predict(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Pictures, or folders of them.", readable=False),
    ],
    run: Annotated[
        str | None, typer.Option(metavar="ID", help="By default, the best-validated MNIST run.")
    ] = None,
    checkpoint: Checkpoint = "selected",
    as_json: Json = False,
) -> None:
    """Read your own handwriting."""
    from digitlab.api.verbs import predictor

    model = predictor(run)
    predictions = model.predict(files, checkpoint)
    assert model.test
    accuracy = model.test[checkpoint.lower()].accuracy
    note(
        f"Run {model.id} answered: {wording.described(model.spec)} on {model.data.name}, "
        f"{checkpoint} checkpoint, test accuracy {accuracy:.2%}",
        "dim",
    )
    if as_json:
        print_json(predictions)
    elif rows := [
        (
            p.file or "",
            p.label or p.problem or "",
            f"{max(p.probabilities):.1%}" if p.probabilities else "",
        )
        for p in predictions
        if not p.unreadable
    ]:
        print_table(("File", "Label", "Confidence"), rows, "<<>")
    unreadable = [prediction for prediction in predictions if prediction.unreadable]
    for prediction in unreadable:
        complain(f"{prediction.file}: {prediction.problem}")
    if unreadable:
        raise typer.Exit(2)
