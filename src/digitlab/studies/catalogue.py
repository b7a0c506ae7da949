"""Finds and deletes runs and studies, which share one space of IDs."""

from pathlib import Path

from digitlab.errors import InputError, StoreError
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns, list_studies, read_study


def locate(store: Store, name: str) -> Path:
    """The folder of an ID, of a unique prefix of one, or of `latest`."""
    if name.strip().lower() != "latest":
        return store.locate(name)
    dated = [(run.record.created, run.folder) for run in store.runs().found[-1:]]
    dated += [
        (study.created, store.root / "studies" / study.id) for study in list_studies(store).found
    ]
    if not dated:
        raise InputError(f"there are no runs in {store.root} yet; make one with: digitlab train")
    return max(dated)[1]


def find(store: Store, name: str) -> StoredRun | StudyRuns:
    folder = locate(store, name)
    return (
        StudyRuns.read(store, read_study(folder)) if _is_study(folder) else StoredRun.read(folder)
    )


def find_run(store: Store, name: str) -> StoredRun:
    """Here `latest` is the latest run, even if a study is later."""
    if name.strip().lower() == "latest" and (runs := store.runs().found):
        return runs[-1]
    found = find(store, name)
    if isinstance(found, StudyRuns):
        id = found.record.id
        raise InputError(f"{id} is a study; name one of its runs, which `digitlab show {id}` lists")
    return found


def delete(store: Store, name: str) -> list[str]:
    """A study takes with it the runs that studies trained and that no other study uses."""
    folder = locate(store, name)
    try:
        runs = StudyRuns.read(store, read_study(folder)).slots if _is_study(folder) else []
    except StoreError:
        runs = []
    others, unreadable = list_studies(store)
    used = {slot.run for study in others if study.id != folder.name for slot in study.slots}
    spare = [run.folder for run in runs if run and run.record.study and run.record.id not in used]
    doomed = [folder] if unreadable else [folder, *spare]
    for each in doomed:
        store.remove(each)
    return [each.name for each in doomed]


def _is_study(folder: Path) -> bool:
    return folder.parent.name == "studies"
