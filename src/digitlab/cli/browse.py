"""The commands that look at what is stored."""

from typing import Annotated

import typer

import digitlab
from digitlab.cli.console import note, print_json, say
from digitlab.cli.options import Checkpoint, Id, Json
from digitlab.settings import CHECKPOINT, REMOVE_BRANCHES
from digitlab.wording import counted

NEWEST = 20


def runs(
    everything: Annotated[
        bool, typer.Option("--all", help=f"List more than the newest {NEWEST}.")
    ] = False,
    only_studies: Annotated[bool, typer.Option("--studies", help="List only studies.")] = False,
    as_json: Json = False,
) -> None:
    """List stored studies and runs, newest first."""
    from digitlab.cli.run_text import print_runs
    from digitlab.cli.study_text import print_studies
    from digitlab.exports.documents import run_document
    from digitlab.store import Listing, Store
    from digitlab.studies.record import list_studies

    store = Store()
    studies, stored = list_studies(store), Listing([], {}) if only_studies else store.runs()
    records, shown = [run.record for run in reversed(stored.found)], None if everything else NEWEST
    if as_json:
        print_json(studies.found[::-1] if only_studies else list(map(run_document, records)))
    elif not records and not studies.found:
        say(
            "No studies yet. Make one with: digitlab study"
            if only_studies
            else "No runs yet. Make one with: digitlab train"
        )
    else:
        if studies.found:
            print_studies(studies.found[::-1][:shown])
        if studies.found and records:
            say()
        if records:
            print_runs(records[:shown])
        if shown and (older := len(records[shown:]) + len(studies.found[shown:])):
            say(f"and {older:,} older; see them with --all", "dim")
    for problem in studies.problems + stored.problems:
        note(problem, "yellow")


def show(id: Id = "latest", checkpoint: Checkpoint = "selected", as_json: Json = False) -> None:
    """Show a run and its history, or a study in full."""
    from digitlab.cli.run_text import print_summary, print_view
    from digitlab.cli.study_text import print_study
    from digitlab.views.tables import history

    checkpoint, found = CHECKPOINT.parse(checkpoint), digitlab.load(id)
    if as_json:
        print_json(found.to_dict())
    elif isinstance(found, digitlab.Study):
        print_study(found, checkpoint, in_full=True)
    else:
        print_summary(found.record)
        if found.history:
            say()
            print_view(history(found.record))


def evaluate(
    id: Id = "latest",
    remove_branches: Annotated[
        str, typer.Option(metavar="LIST", help=REMOVE_BRANCHES.help)
    ] = "none",
    checkpoint: Checkpoint = "selected",
    as_json: Json = False,
) -> None:
    """Score a run on its test images again, with or without some branches."""
    from digitlab.api.verbs import load_run
    from digitlab.cli.run_text import print_evaluations

    run = load_run(id)
    result = run.evaluate(remove_branches, checkpoint)
    if as_json:
        print_json(result)
    else:
        print_evaluations(result if isinstance(result, list) else [result], run.record)


def delete(id: Id, as_json: Json = False) -> None:
    """Delete a run, or a study with the runs that only it uses."""
    from digitlab.store import Store
    from digitlab.studies.catalogue import studies_using

    gone = digitlab.delete(id)
    if as_json:
        print_json({"deleted": gone})
    else:
        say(f"Deleted {gone[0]}" + (f" and {counted(len(gone) - 1, 'run')}." if gone[1:] else "."))
    for study in studies_using(Store(), gone[0]):
        note(f"Study {study} now lacks that run; its command would train it again.", "yellow")
