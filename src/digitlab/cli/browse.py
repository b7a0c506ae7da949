"""The commands that look at what is stored."""

import contextlib
from typing import Annotated

import typer

import digitlab
from digitlab.cli.console import note, print_json, say
from digitlab.cli.options import Id, Json
from digitlab.errors import InputError, StoreError
from digitlab.settings.options import STORED
from digitlab.wording import copy_deleted, counted

NEWEST = 20


def runs(
    everything: Annotated[
        bool, typer.Option("--all", help=f"List more than the newest {NEWEST}.")
    ] = False,
    only_studies: Annotated[bool, typer.Option("--studies", help="List only studies.")] = False,
    as_json: Json = False,
) -> None:
    """List stored studies and runs, newest first."""
    from digitlab.cli.run_text import print_datasets, print_runs
    from digitlab.cli.study_text import print_studies
    from digitlab.exports.documents import run_document
    from digitlab.exports.privacy import run_for_others, study_for_others
    from digitlab.store import Listing, Store
    from digitlab.studies.catalogue import live_run, live_study
    from digitlab.studies.record import list_studies

    store = Store()
    studies, stored = list_studies(store), Listing([], {}) if only_studies else store.runs()
    records = [live_run(run.record, store) for run in reversed(stored.found)]
    studied = [live_study(study, store) for study in reversed(studies.found)]
    shown = None if everything else NEWEST
    if as_json and only_studies:
        print_json([study_for_others(study) for study in studied])
    elif as_json:
        print_json([run_document(run_for_others(record)) for record in records])
    elif not records and not studies.found:
        say(
            "No studies yet. Make one with: digitlab study"
            if only_studies
            else "No runs yet. Make one with: digitlab train"
        )
    else:
        if studies.found:
            print_studies(studied[:shown])
        if studies.found and records:
            say()
        if records:
            print_runs(records[:shown])
        if shown and (older := len(records[shown:]) + len(studies.found[shown:])):
            say(f"and {older:,} older; see them with --all", "dim")
    if not (as_json or only_studies) and (datasets := store.datasets()):
        say()
        print_datasets(datasets)
    for problem in studies.problems + stored.problems:
        note(problem, "yellow")


def rename(
    id: Id, name: Annotated[str, typer.Argument(metavar="NAME", help='The name, or "" for none.')]
) -> None:
    """Name a run or a study."""
    record = digitlab.rename(id, name).record
    say(f"{record.id} is now {record.name or 'without a name'}.")


def delete(id: Id, as_json: Json = False) -> None:
    """Delete a run, a study with the runs that only it uses, or a data set (stored:ID)."""
    from digitlab.store import Store
    from digitlab.studies.catalogue import find, studies_using
    from digitlab.studies.coursework import list_hand_ins
    from digitlab.views.tables import in_a_list

    data_names = {STORED + data.id: data.name for data in Store().datasets()}
    about, hand_ins = "", {each.id for each in list_hand_ins(Store()).found}
    if not id.startswith(STORED):
        with contextlib.suppress(StoreError, InputError):  # It may be damaged, or a hand-in.
            about = f" ({in_a_list(find(Store(), id).stored_record)})"
    first, *others = gone = digitlab.delete(id)
    runs = [each for each in others if each not in data_names and each not in hand_ins]
    if as_json:
        print_json({"deleted": gone})
    else:
        say(f"Deleted {first}{about}" + (f" and {counted(len(runs), 'run')}." if runs else "."))
    for name in data_names.keys() & others:
        note(copy_deleted(data_names[name]))
    for study in studies_using(Store(), first):
        is_imported = digitlab.load(study).record.imported
        remedy = "importing it again restores" if is_imported else "resuming it retrains"
        note(f"Study {study} now lacks that run; {remedy} the run.", "yellow")
