"""Finds, renames and deletes runs and studies, which share one space of IDs."""

from pathlib import Path

import msgspec

from digitlab import wording
from digitlab.errors import InputError, SettingError
from digitlab.running.finding import Rank, latest_of, means_latest, rank_of
from digitlab.settings.options import NAME, STORED
from digitlab.store import Listing, Store, locks, names, record_in
from digitlab.store.run import StoredRun
from digitlab.studies.coursework import list_hand_ins
from digitlab.studies.record import StudyRecord, StudyRuns, list_studies, read_run, read_study
from digitlab.training.record import Record, start_id

SHORTEST_TO_DELETE = 4  # characters of an ID, so that a stray key deletes nothing


def locate(store: Store, name: object) -> Path:
    """Find the folder of a run or a study by its name, its ID, a prefix of that, or `latest`."""
    name = str(getattr(name, "id", name))
    return _latest(store)[1] if means_latest(name) else store.locate(name)


def _latest(store: Store) -> tuple[Rank, Path]:
    runs, studies = store.runs(), list_studies(store)
    # A killed study's record is older than its last run, so each run ranks for its study.
    folders: dict[str | None, Path] = {
        each.id: store.root / "studies" / each.id for each in studies.found
    }
    ranked = [
        (rank_of(run.record), folders.get(run.record.study, run.folder)) for run in runs.found
    ]
    ranked += [(rank_of(study), folders[study.id]) for study in studies.found]
    return latest_of(store, ranked, [*runs.unreadable, *studies.unreadable])


def live_run(record: Record, store: Store) -> Record:
    """Return a run's record, with the status "training" if a process is training it now."""
    if record.status == "stopped" and (record.study or record.id) in store.in_training():
        return msgspec.structs.replace(record, status="training", message=None)
    return record


def live_study(record: StudyRecord, store: Store) -> StudyRecord:
    """Return a study's record, with the status "training" if a process is training it now."""
    if record.status == "stopped" and record.id in store.in_training():
        return msgspec.structs.replace(record, status="training")
    return record


def find(store: Store, name: object) -> StudyRuns:
    """Find a study, or a run as a study of one."""
    folder = locate(store, name)
    if _is_study(folder):
        return StudyRuns.read(store, read_study(folder))
    return StudyRuns.of_run(StoredRun.read(folder))


def rename(store: Store, old: object, new: str | None) -> str:
    """Rename a run or a study, and return its ID. A blank name removes the old one."""
    try:
        name = NAME.parse(new) if str(new or "").strip() else None
    except SettingError as error:
        raise InputError(f"a name {error.problem}") from None
    id = find(store, old).record.id
    store.rename(store.locate(id), name)
    return id


def name_of(store: Store, id: str) -> str | None:
    return names.read(record_in(store.locate(id)))


def studies_using(store: Store, run: str) -> list[str]:
    return [study.id for study in list_studies(store).found if run in study.run_ids]


def delete(store: Store, name: object) -> list[str]:
    """Delete a run, a study, a hand-in or a data set, and return the IDs that are gone.

    Deleting a study also deletes its runs, except those that were trained on their own, have a
    name, or belong to another study too.
    """
    with locks.exclusive(store.root):
        store.remove(folders := to_delete(store, name))
    return [STORED * (each.parent.name == "data") + each.name for each in folders]


def to_delete(store: Store, name: object) -> list[Path]:
    """Return the folders that `delete` would remove, or refuse as it would."""
    text = str(getattr(name, "id", name)).strip()
    ids, studies = store.in_training(), list_studies(store)
    training = [study for study in studies.found if study.id in ids]
    if text.startswith(STORED):
        return [_unused_data(store, text, training)]
    hand_ins = [each for each in list_hand_ins(store).found if each.imported]
    if author := next((each.author for each in hand_ins if each.id == text), None):
        # An earlier file of the same student would otherwise take its place.
        return [store.root / "handins" / each.id for each in hand_ins if each.author == author]
    return _with_what_only_it_needs(store, text, studies, training)


def _check_not_in_use(store: Store, name: str, training: list[StudyRecord]) -> None:
    if name in store.in_training():
        raise InputError(
            f"{name_of(store, name) or name} is training; stop it first, where it runs"
        )
    run = read_run(store, name) if training else None
    for study in training:
        if name in (*(STORED + each.id for each in study.datasets), *study.run_ids) or (
            run and run.record.study == study.id
        ):
            raise InputError(f"study {study.id} is training, and needs that; stop it first")


def _with_what_only_it_needs(
    store: Store, text: str, studies: Listing[StudyRecord], training: list[StudyRecord]
) -> list[Path]:
    folder = locate(store, text)
    if means_latest(text) and not _latest(store)[0][0]:
        problem = "latest is your own newest work, and there is none"
        raise InputError(f"{problem}; to delete {folder.name}, type its ID")
    if len(text) < SHORTEST_TO_DELETE and not names.matches(name_of(store, folder.name), text):
        problem = f"{text!r} is too little of an ID to delete by"
        raise InputError(f"{problem}; if you mean {folder.name}, type {SHORTEST_TO_DELETE} or more")
    if len(text) >= SHORTEST_TO_DELETE and (others := set(store.begun_by(text)) - {folder}):
        problem = f"{text!r} is the name of {folder.name}, and begins the ID {min(others).name}"
        raise InputError(f"{problem}; use a whole ID")
    _check_not_in_use(store, folder.name, training)
    starts = _starts_in_use(store, studies.found, apart_from=folder.name)
    if waiting := starts.get(folder.name):
        problem = f"{waiting} is not finished, and starts from run {folder.name}"
        raise InputError(f"{problem}; resume it or delete it first")
    own_runs = _runs_only_in(store, folder, studies) if _is_study(folder) else []
    folders = [folder, *(run for run in own_runs if run.name not in starts)]
    return folders + _data_only_in(store, folders, studies.found, training)


def _starts_in_use(
    store: Store, studies: list[StudyRecord], apart_from: str
) -> dict[str | None, str]:
    """Map each run that unfinished work starts from to that work, which needs it to resume."""
    alone = [StudyRuns.of_run(run) for run in store.runs().found if not run.record.study]
    waiting = [("run", each.record) for each in alone] + [("study", each) for each in studies]
    return {
        start_id(configuration.spec): f"{kind} {record.id}"
        for kind, record in waiting
        if record.status in ("stopped", "failed")
        and not record.imported
        and record.id != apart_from
        for configuration in record.layout.configurations
    }


def _runs_only_in(store: Store, study: Path, studies: Listing[StudyRecord]) -> list[Path]:
    if studies.unreadable:  # An unreadable study may use any run.
        return []
    used = {id for other in studies.found if other.id != study.name for id in other.run_ids}
    # A study that was stopped while it tuned has trials that its record does not list.
    listed = {id for each in studies.found if each.id == study.name for id in each.run_ids}
    runs = [
        run
        for run in store.runs().found
        if run.record.id in listed or run.record.study == study.name
    ]
    used |= {run.record.id for run in runs if run.record.name}
    return [run.folder for run in runs if run.record.study and run.record.id not in used]


def _data_only_in(
    store: Store, folders: list[Path], studies: list[StudyRecord], training: list[StudyRecord]
) -> list[Path]:
    """List the copies of data, other than uploads, that only these runs need."""
    copies = {record.data.id for record in store.data_records() if not record.upload}
    if not copies:
        return []
    runs = store.runs()
    if runs.unreadable.keys() - set(folders):  # An unreadable run may need any data set.
        return []
    freed = {run.record.data.id for run in runs.found if run.folder in folders}
    needed = {run.record.data.id for run in runs.found if run.folder not in folders}
    freed |= {d.id for study in studies if study.id == folders[0].name for d in study.datasets}
    needed |= {each.id for study in training for each in study.datasets}
    return [store.root / "data" / id for id in sorted(copies & freed - needed)]


def _unused_data(store: Store, name: str, training: list[StudyRecord]) -> Path:
    folder = store.locate_data(name)
    _check_not_in_use(store, STORED + folder.name, training)
    users = [run.record.id for run in store.runs().found if run.record.data.id == folder.name]
    if users:
        found = f"{wording.counted(len(users), 'run')} ({wording.some(users, 3)})"
        raise InputError(
            f"that data is needed by {found}; delete those runs or their studies first"
        )
    return folder


def _is_study(folder: Path) -> bool:
    return folder.parent.name == "studies"
