"""The commands that look at what is stored."""

from typing import Annotated

import typer

import digitlab
from digitlab.cli.console import note, print_json, say
from digitlab.cli.options import Checkpoint, Id, Json
from digitlab.settings import REMOVE_BRANCHES

NEWEST = 20


def runs(
    everything: Annotated[
        bool, typer.Option("--all", help=f"List more than the newest {NEWEST}.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List stored runs, newest first."""
    from digitlab.cli.run_text import print_runs
    from digitlab.store import Store

    found, problems = Store().runs()
    found.reverse()
    if as_json:
        print_json([digitlab.Run.of(run).to_dict() for run in found])
    elif not found:
        say("No runs yet. Make one with: digitlab train")
    else:
        print_runs([run.record for run in (found if everything else found[:NEWEST])])
        if len(found) > NEWEST and not everything:
            say(f"and {len(found) - NEWEST:,} older; see them with --all", "dim")
    for problem in problems:
        note(problem, "yellow")


def show(id: Id = "latest", as_json: Json = False) -> None:
    """Show a run and its history."""
    from digitlab.cli.run_text import print_history, print_summary

    run = digitlab.load(id)
    if as_json:
        print_json(run.to_dict())
        return
    print_summary(run.record)
    if run.history:
        say()
        print_history(run.record)


def evaluate(
    id: Id = "latest",
    remove_branches: Annotated[
        str, typer.Option(metavar="LIST", help=REMOVE_BRANCHES.help)
    ] = "none",
    checkpoint: Checkpoint = "selected",
    as_json: Json = False,
) -> None:
    """Score a run on its test images again, with or without some branches."""
    from digitlab.cli.run_text import print_evaluations

    run = digitlab.load(id)
    result = run.evaluate(remove_branches, checkpoint)
    if as_json:
        print_json(result)
    else:
        print_evaluations(result if isinstance(result, list) else [result], run.record)


def delete(id: Id, as_json: Json = False) -> None:
    """Delete a run."""
    gone = digitlab.delete(id)
    if as_json:
        print_json({"deleted": gone})
    else:
        say(f"Deleted {gone[0]}.")
