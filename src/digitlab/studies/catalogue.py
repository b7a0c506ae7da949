"""Finds and deletes runs and studies, which share one space of IDs."""

from pathlib import Path

from digitlab.errors import InputError, StoreError
from digitlab.store import Listing, Store, datasets
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns, list_studies, read_study


def locate(store: Store, name: object, *, runs_only: bool = False) -> Path:
    """The folder of a run or a study, of its ID, of a unique prefix of that, or of `latest`."""
    name = str(getattr(name, "id", name))
    if name.strip().lower() != "latest":
        return store.locate(name)
    runs, studies = store.runs(), Listing([], {}) if runs_only else list_studies(store)
    dated = [(run.record.created.timestamp(), run.folder) for run in runs.found]
    dated += [
        (study.created.timestamp(), store.root / "studies" / study.id) for study in studies.found
    ]
    # If the latest is damaged, the one before it must not be shown, or deleted, in its place.
    dated += [(folder.stat().st_mtime, folder) for folder in runs.unreadable | studies.unreadable]
    if not dated:
        raise InputError(f"there are no runs in {store.root} yet; make one with: digitlab train")
    return max(dated)[1]


def find(store: Store, name: object) -> StoredRun | StudyRuns:
    folder = locate(store, name)
    return (
        StudyRuns.read(store, read_study(folder)) if _is_study(folder) else StoredRun.read(folder)
    )


def find_run(store: Store, name: object) -> StoredRun:
    """Here `latest` is the latest run, even if a study is later."""
    folder = locate(store, name, runs_only=True)
    if _is_study(folder):
        raise InputError(
            f"{folder.name} is a study; name one of its runs, "
            f"which `digitlab show {folder.name}` lists"
        )
    return StoredRun.read(folder)


def studies_using(store: Store, run: str) -> list[str]:
    return [
        study.id
        for study in list_studies(store).found
        if any(slot.run == run for slot in study.slots)
    ]


def delete(store: Store, name: object) -> list[str]:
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
    data_before = _data_in_use(store)
    for each in doomed:
        store.remove(each)
    for data in data_before - _data_in_use(store):
        if data.exists():
            store.remove(data)
    return [each.name for each in doomed]


def _data_in_use(store: Store) -> set[Path]:
    """The stored data sets that runs need. An unreadable run may need any."""
    if not (stored := store.datasets()):
        return set()
    runs = store.runs()
    needed = stored if runs.unreadable else [run.record.data for run in runs.found]
    return {datasets.folder_of(store.root, info) for info in needed}


def _is_study(folder: Path) -> bool:
    return folder.parent.name == "studies"
