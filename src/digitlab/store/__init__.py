"""Runs and studies on disk: a folder each, of versioned JSON and .npz, never a pickle."""

import contextlib
import os
import re
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from digitlab import wording
from digitlab.data.dataset import DataInfo, Dataset
from digitlab.data.files import is_hidden
from digitlab.data.overlap import NO_IMAGES, ImageHashes
from digitlab.errors import InputError, SettingError, StoreError
from digitlab.settings.options import STORED
from digitlab.store import datasets, files, locks, names, resume_file, run
from digitlab.store.run import StoredRun, contents
from digitlab.training.record import Result
from digitlab.training.resuming import ResumePoint

T = TypeVar("T")
# The store may be in a folder that has other things in it. These say which are digitlab's.
ID = re.compile(r"[0-9a-f]{10}|[0-9a-f]{16}")
OWN_FILES = {
    "runs": (run.RECORD, *run.ARRAYS, run.INHERITED, resume_file.NAME),
    "studies": ("study.json", "measured.npz"),
    "handins": ("handin.json",),
    "data": (datasets.RECORD, datasets.ARRAYS),
}


class Listing(NamedTuple, Generic[T]):
    found: list[T]
    unreadable: dict[Path, str]  # each such folder, and why

    @property
    def problems(self) -> list[str]:
        return list(self.unreadable.values())


class Store:
    def __init__(self, root: Path | None = None) -> None:
        self.root = root or _default_root()

    def check_writable(self) -> None:
        """Refuse a store in which nothing can be saved, before any training is wasted."""
        try:
            with files.staged(self.root) as scratch:
                (scratch / "probe").write_bytes(b"probe")
            for kind in OWN_FILES:
                self._close_to_others(self.root / kind)
        except OSError as error:
            raise self._unwritable("nothing can be saved", error) from error

    def _close_to_others(self, folder: Path) -> None:
        """Makes a folder its owner's alone, if it holds only what digitlab wrote."""
        with contextlib.suppress(OSError):
            is_open = folder.stat().st_mode & 0o077
            if is_open and all(map(self._is_own, folder.glob("[!.]*"))):
                folder.chmod(files.OWNER_ONLY)

    def save_data(self, data: Dataset, *, repair: bool = False, upload: bool = False) -> None:
        """Keeps one copy of a user's data set. `repair` also checks a copy that is there."""
        if data.info.bundled:
            return
        folder = datasets.folder_of(self.root, data.info)
        if repair and folder.exists() and not datasets.is_intact(folder):
            self.remove([folder])
        contents = datasets.contents(data, upload=upload)
        try:
            if not folder.exists():
                files.publish(self.root, folder, contents)
            elif upload:
                files.publish(self.root, folder, {datasets.RECORD: contents[datasets.RECORD]})
        except OSError as error:
            if upload or not folder.exists():  # Otherwise another process has just saved the same.
                raise self._unwritable("the data could not be saved", error) from error

    def data_records(self) -> list[datasets.DataRecord]:
        return self.listing("data", datasets.read_record).found

    def datasets(self) -> list[DataInfo]:
        return [record.data for record in self.data_records()]

    def dataset(self, name: str) -> Dataset:
        known = {STORED + info.id: info for info in self.datasets()}
        if name not in known:
            raise SettingError(
                "data",
                f"{name} is not in the store, which holds {', '.join(known) or 'no data set'}",
            )
        return datasets.load(self.root, known[name])

    def save_run(
        self, result: Result, data: Dataset, inherited: ImageHashes = NO_IMAGES
    ) -> StoredRun:
        """Save a run over any earlier state of it. A finished one is kept even if that fails."""
        self.save_data(data)
        record, folder = result.record, self.root / "runs" / result.record.id
        content = contents(result)
        if len(inherited):
            content[run.INHERITED] = {"images": inherited}
        try:
            self._save(folder, content, keep_on_failure=bool(record.test))
        except OSError as error:
            if record.test:
                raise self._save_elsewhere(result, error) from error
            raise self._unwritable("the run could not be saved", error) from error
        if record.status in ("completed", "diverged"):
            with contextlib.suppress(OSError):
                (folder / resume_file.NAME).unlink()
        return StoredRun(folder, record)

    def save_resume_point(self, point: ResumePoint) -> None:
        """Save a point to resume from, and ignore a failure, since training can go on."""
        content = {run.RECORD: point.record, resume_file.NAME: resume_file.as_arrays(point)}
        with contextlib.suppress(OSError):
            self._save(self.root / "runs" / point.record.id, content)

    def save_study(self, id: str, content: dict[str, Any]) -> None:
        """Save a study's files over any earlier state of them."""
        try:
            self._save(self.root / "studies" / id, content)
        except OSError as error:
            raise self._unwritable(
                "the study's runs are kept, but it could not be saved", error
            ) from error

    def save_hand_in(self, id: str, record: object) -> None:
        folder = self.root / "handins" / id
        try:
            files.publish(self.root, folder, {record_in(folder).name: record})
        except OSError as error:
            raise self._unwritable("the hand-in could not be saved", error) from error

    def _save(
        self, folder: Path, content: dict[str, Any], *, keep_on_failure: bool = False
    ) -> None:
        path = record_in(folder)
        with files.staged(self.root) as scratch, contextlib.ExitStack() as held:
            if path.exists():  # It may have been renamed meanwhile.
                held.enter_context(locks.exclusive(self.root))
                content[path.name].name = names.read(path)
            draft = files.write_draft(scratch / folder.name, content)
            try:
                files.move_in(draft, folder)
            except OSError as error:
                if not keep_on_failure:
                    raise
                (scratch / files.KEPT).touch()
                raise StoreError(
                    f"run {folder.name} could not be moved into {folder.parent}: {error.strerror}; "
                    f"it is kept in {draft}, and the next command will try again"
                ) from error

    def _save_elsewhere(self, result: Result, error: OSError) -> StoreError:
        """Save a run in the temporary folder, often another disk, and return the error to raise."""
        record = result.record
        assert record.test
        problem = f"the run (test accuracy {record.test.selected.accuracy:.2%}) could not be saved"
        try:
            elsewhere = Path(tempfile.mkdtemp(prefix="digitlab-"), record.id)
            files.write_draft(elsewhere, contents(result))
        except OSError:
            return self._unwritable(problem, error)
        remedy = f"it is kept in {elsewhere}, so make room and move its files to"
        folder = self.root / "runs" / record.id
        return StoreError(f"{problem} in {self.root}: {error.strerror}; {remedy} {folder}")

    def _move_in_kept_runs(self) -> None:
        for mark in (self.root / files.STAGING).glob(f"*/{files.KEPT}"):
            with contextlib.suppress(OSError):
                for draft in filter(Path.is_dir, mark.parent.iterdir()):
                    files.move_in(draft, self.root / "runs" / draft.name, pauses=())
                mark.unlink()

    def rename(self, folder: Path, name: str | None) -> None:
        path = record_in(folder)
        try:
            with locks.exclusive(self.root):
                files.publish(self.root, folder, {path.name: names.renamed(path, name)})
        except OSError as error:
            raise self._unwritable("the name could not be saved", error) from error

    def in_training(self) -> set[str]:
        """Return the IDs of the studies, and of the runs outside one, that are being trained."""
        return locks.in_training(self.root)

    def runs(self) -> Listing[StoredRun]:
        listing = self.listing("runs", StoredRun.read)
        listing.found.sort(key=lambda stored: stored.record.imported or stored.record.created)
        return listing

    def begun_by(self, prefix: str) -> list[Path]:
        folders = self._folders("runs") + self._folders("studies")
        return [folder for folder in folders if folder.name.startswith(prefix.lower())]

    def locate(self, name: str) -> Path:
        """Return the folder of the one run or study that has this name or this start of an ID."""
        typed, folders = name.strip(), self.begun_by("")
        begun = [folder for folder in folders if typed and folder.name.startswith(typed.lower())]
        if exact := [folder for folder in begun if folder.name == typed.lower()]:
            return exact[0]
        named = [each for each in folders if names.matches(names.read(record_in(each)), typed)]
        if len(matches := named or begun) > 1:
            some = wording.some([folder.name for folder in matches], 4)
            if named:
                raise InputError(f"{typed!r} is the name of {some}; use an ID, or rename one")
            raise InputError(f"{typed!r} begins the IDs {some}; type more of it")
        if not matches and typed.lower().endswith(".digitlab"):
            raise InputError(f"{typed} is a file; take it in first, with: digitlab import FILE")
        if not matches:
            problem = f"no ID begins with {typed!r}, and nothing has that name"
            raise InputError(f"{problem}; list them with: digitlab runs")
        return matches[0]

    def locate_data(self, name: str) -> Path:
        folder = self.root / "data" / name.removeprefix(STORED)
        if folder not in self._folders("data"):
            raise InputError(f"{name} is not in the store; list what is with: digitlab runs")
        return folder

    def remove(self, folders: Sequence[Path]) -> None:
        """Delete all these folders, or none if any holds a file of the user's."""
        for folder in folders:
            own = OWN_FILES[folder.parent.name]
            foreign = [p for p in folder.glob("*") if p.name not in own and not is_hidden(p.name)]
            if foreign:
                problem = f"{foreign[0]} is not digitlab's, and would be deleted too"
                raise InputError(f"{problem}; move it out of {folder.name} first")
        for folder in folders:
            try:
                files.delete_folder(self.root, folder)
            except OSError as error:
                raise StoreError(f"{folder} could not be deleted: {error.strerror}") from error

    def holds(self, path: Path) -> bool:
        """Whether a path is one of a stored run's, study's or data set's own files."""
        path = path.resolve()
        kind = path.parent.parent
        is_stored = kind.parent == self.root.resolve() and kind.name in OWN_FILES
        return is_stored and path.name in OWN_FILES[kind.name] and self._is_own(path.parent)

    def _is_own(self, folder: Path) -> bool:
        names = OWN_FILES[folder.parent.name]
        return bool(ID.fullmatch(folder.name)) and any((folder / name).exists() for name in names)

    def _folders(self, kind: str) -> list[Path]:
        self._move_in_kept_runs()
        return sorted(filter(self._is_own, (self.root / kind).glob("*")))

    def listing(self, kind: str, read: Callable[[Path], T]) -> Listing[T]:
        listing = Listing[T]([], {})
        for folder in self._folders(kind):
            try:
                listing.found.append(read(folder))
            except StoreError as error:
                if folder.exists():  # otherwise another process has just deleted it
                    listing.unreadable[folder] = str(error)
        return listing

    def _unwritable(self, consequence: str, error: OSError) -> StoreError:
        remedy = "make room there, or set DIGITLAB_HOME to another folder"
        return StoreError(f"{consequence} in {self.root}: {error.strerror or error}; {remedy}")


def record_in(folder: Path) -> Path:
    return folder / OWN_FILES[folder.parent.name][0]


def _default_root() -> Path:
    if home := os.environ.get("DIGITLAB_HOME"):
        return Path(home).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("digitlab", appauthor=False)
