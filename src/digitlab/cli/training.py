"""The commands that train."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import digitlab
from digitlab.cli.console import note, print_json
from digitlab.cli.options import Json, given, with_options
from digitlab.cli.progress import ProgressBar
from digitlab.settings.options import BACKEND, DATA_SETTINGS, FRESH, JOBS, STUDY_SETTINGS, THREADS
from digitlab.settings.spec import SETTINGS
from digitlab.wording import counted

if TYPE_CHECKING:
    from digitlab.api.verbs import StudyEvent, TrainingEvent


@with_options("Computing", [BACKEND, THREADS])
@with_options("Your own data", DATA_SETTINGS.values())
@with_options("Settings", SETTINGS.values())
def train(as_json: Json = False, **options: Any) -> None:
    """Train one network, and test it."""
    from digitlab.cli.run_text import print_reading, print_summary
    from digitlab.training.loop import Progress
    from digitlab.training.record import Epoch
    from digitlab.training.request import RunRequest

    caption = "epoch 1"

    def follow(event: "TrainingEvent") -> None:
        nonlocal caption
        if isinstance(event, RunRequest):
            print_reading(event.data)
            if event.selected.note and event.selected.backend.name == "torch":
                note(event.selected.note, "dim")
            bar.start()
        elif isinstance(event, Progress):
            bar.show(event.step / event.steps, caption)
        elif isinstance(event, Epoch):
            caption = f"epoch {event.epoch}: validation accuracy {event.validation_accuracy:.2%}"
        else:
            bar.close()
            if as_json:
                print_json(event.to_dict())
            else:
                print_summary(event.record)

    with closing(ProgressBar()) as bar:
        run = digitlab.train(on_event=follow, **given(options))
    if run.status != "completed":
        raise typer.Exit(1)


@with_options("Computing", [BACKEND, JOBS, THREADS, FRESH])
@with_options("Your own data", DATA_SETTINGS.values())
@with_options("Settings", SETTINGS.values())
@with_options("Study", STUDY_SETTINGS.values())
def study(
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A TOML file of these options.")
    ] = None,
    config: Annotated[
        list[str] | None,
        typer.Option(
            metavar='"NAME SETTING=VALUE ..."',
            help="A named configuration. Repeat it; the first is the baseline.",
            rich_help_panel="Study",
        ),
    ] = None,
    tune: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=LOW..HIGH",
            help="A setting to choose on validation for each configuration, as lr=1e-4..1.",
            rich_help_panel="Study",
        ),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B",
            help="A setting to cross with the plan. Lists take a slash: widths=256,128/512.",
            rich_help_panel="Study",
        ),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="A Dask scheduler to train on.", rich_help_panel="Computing"
        ),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Compare configurations on matched seeds, and give a verdict."""
    from digitlab.cli.run_text import print_reading
    from digitlab.cli.study_text import print_look, print_plan, print_study, print_tuning
    from digitlab.store.run import StoredRun
    from digitlab.studies.runner import Look, Runner, Update
    from digitlab.studies.tuning import Tuning

    ended = 0

    def follow(event: "StudyEvent") -> None:
        nonlocal ended
        if isinstance(event, Runner):
            print_reading(event.data)
            print_plan(event)
            bar.start()
        elif isinstance(event, Update):
            ended += isinstance(event.event, StoredRun)
            bar.show(event.fraction, f"{event.stage}: {counted(ended, 'run')} done")
        elif isinstance(event, Tuning):
            print_tuning(event)
        elif isinstance(event, Look):
            print_look(event)
        else:
            bar.close()
            if as_json:
                print_json(event.to_dict())
            else:
                print_study(event, event.measure.checkpoint)

    with closing(ProgressBar()) as bar:
        options |= {"configurations": config or None, "vary": vary or None, "tune": tune or None}
        options["scheduler"] = scheduler
        finished = digitlab.study(file, on_event=follow, **options)
    if finished.status != "completed":
        raise typer.Exit(1)
