"""The command that trains one network."""

from typing import TYPE_CHECKING, Any

import typer

import digitlab
from digitlab.cli.console import print_json
from digitlab.cli.options import Json, given, with_options
from digitlab.cli.progress import progress_bar
from digitlab.settings import BACKEND, SETTINGS, THREADS

if TYPE_CHECKING:
    from digitlab.api.verbs import TrainingEvent


@with_options("Computing", [BACKEND, THREADS])
@with_options("Settings", SETTINGS.values())
def train(as_json: Json = False, **options: Any) -> None:
    """Train one network, and test it."""
    from digitlab.cli.run_text import print_summary
    from digitlab.training.loop import Progress
    from digitlab.training.record import Epoch

    ended: list[digitlab.Run] = []
    caption = "epoch 1"

    def follow(event: "TrainingEvent") -> None:
        nonlocal caption
        if isinstance(event, Progress):
            advance(event.step / event.steps, caption)
        elif isinstance(event, Epoch):
            caption = f"epoch {event.epoch}: validation accuracy {event.validation_accuracy:.2%}"
        elif isinstance(event, digitlab.Run):
            ended.append(event)

    try:
        with progress_bar() as advance:
            run = digitlab.train(on_event=follow, **given(options))
    finally:
        for stored in ended:  # after Ctrl-C too
            if as_json:
                print_json(stored.to_dict())
            else:
                print_summary(stored.record)
    if run.status != "completed":
        raise typer.Exit(1)
