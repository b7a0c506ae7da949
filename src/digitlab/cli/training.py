"""The commands that train."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

import digitlab
from digitlab.cli.options import Id, Json, given, start_loading, with_options
from digitlab.settings.options import (
    BACKEND,
    DATA_SETTINGS,
    FRESH,
    JOBS,
    NAME,
    STUDY_SETTINGS,
    THREADS,
)
from digitlab.settings.spec import SETTINGS

Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="A Dask scheduler to train on.", rich_help_panel="Computing"
    ),
]


@with_options("Computing", [BACKEND, THREADS])
@with_options("Your own data", DATA_SETTINGS.values())
@with_options("Settings", SETTINGS.values())
@with_options("Options", [NAME])
def train(as_json: Json = False, **options: Any) -> None:
    """Train one network, and test it."""
    start_loading(not options.get("data"))
    _follow(digitlab.train, as_json, **options)


def _follow(verb: Callable[..., Any], as_json: bool, **options: Any) -> None:
    from digitlab.cli.following import Follower

    with closing(Follower(as_json=as_json)) as follower:
        finished = verb(on_event=follower, **given(options))
    if finished.status != "completed" or getattr(finished, "failed_measurements", None):
        raise typer.Exit(1)


@with_options("Computing", [BACKEND, JOBS, THREADS, FRESH])
@with_options("Your own data", DATA_SETTINGS.values())
@with_options("Settings", SETTINGS.values())
@with_options("Study", STUDY_SETTINGS.values())
@with_options("Options", [NAME])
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
            help="A setting, or the data, to vary. Lists take a slash: widths=256,128/512.",
            rich_help_panel="Study",
        ),
    ] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Compare configurations on matched seeds, and give a verdict."""
    options |= {"configurations": config or None, "vary": vary or None, "tune": tune or None}
    start_loading(not options.get("data"))
    _follow(digitlab.study, as_json, file=file, scheduler=scheduler, **options)


@with_options("Computing", [JOBS, THREADS])
def resume(
    id: Id = "latest",
    code: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE.py:NAME", help="Names again each piece of your own code."),
    ] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Carry on with a run or a study that was stopped."""
    _follow(digitlab.resume, as_json, id=id, code=code, scheduler=scheduler, **options)
