"""Runs and studies on disk: a folder each, of versioned JSON and .npz, never a pickle."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from digitlab.data.dataset import DataInfo, Dataset
from digitlab.data.files import is_hidden
from digitlab.errors import InputError, SettingError, StoreError
from digitlab.settings.options import STORED
from digitlab.store import datasets, files, locks, run
from digitlab.store.run import StoredRun, contents
from digitlab.training.record import Result

T = TypeVar("T")
# The store may be in a folder that has other things in it. These say which are digitlab's.
ID = re.compile(r"[0-9a-f]{10}|[0-9a-f]{16}")
OWN_FILES = {
    "runs": (run.RECORD, *run.ARRAYS),
    "studies": ("study.json",),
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
        """Finds out before training, not after, that nothing can be saved."""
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
                files.replace_record(self.root, folder / datasets.RECORD, contents[datasets.RECORD])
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

    def save_run(self, result: Result, data: Dataset) -> StoredRun:
        self.save_data(data)
        record = result.record
        folder = self.root / "runs" / record.id
        try:
            files.publish(self.root, folder, contents(result))
        except OSError as error:
            score = f" (test accuracy {record.test.selected.accuracy:.2%})" if record.test else ""
            raise self._unwritable(f"the run{score} could not be saved", error) from error
        return StoredRun(folder, record)

    def save_study(self, id: str, record: object) -> None:
        """Replaces any earlier state of it."""
        folder, (name,) = self.root / "studies" / id, OWN_FILES["studies"]
        try:
            if folder.exists():
                files.replace_record(self.root, folder / name, record)
            else:
                files.publish(self.root, folder, {name: record})
        except OSError as error:
            raise self._unwritable(
                "the study's runs are kept, but it could not be saved", error
            ) from error

    def studies_in_training(self) -> set[str]:
        """The IDs of those that any process is training now."""
        return locks.studies_in_training(self.root)

    def runs(self) -> Listing[StoredRun]:
        listing = self.listing("runs", StoredRun.read)
        listing.found.sort(key=lambda stored: stored.record.created)
        return listing

    def locate(self, name: str) -> Path:
        """The folder of the one run or study whose ID begins with this."""
        name, folders = name.strip().lower(), self._folders("runs") + self._folders("studies")
        matches = [folder for folder in folders if name and folder.name.lower().startswith(name)]
        matches = [folder for folder in matches if folder.name.lower() == name] or matches
        if len(matches) > 1:
            some = ", ".join(folder.name for folder in matches[:4])
            raise InputError(
                f"{name!r} begins {len(matches)} IDs, among them {some}; type more of it"
            )
        if not matches:
            raise InputError(f"no ID begins with {name!r}; list them with: digitlab runs")
        return matches[0]

    def locate_data(self, name: str) -> Path:
        folder = self.root / "data" / name.removeprefix(STORED)
        if folder not in self._folders("data"):
            raise InputError(f"{name} is not in the store; list what is with: digitlab runs")
        return folder

    def remove(self, folders: Sequence[Path]) -> None:
        """Removes all of them, or none if any holds a file of the user's."""
        for folder in folders:
            own = OWN_FILES[folder.parent.name]
            foreign = [p for p in folder.glob("*") if p.name not in own and not is_hidden(p.name)]
            if foreign:
                problem = f"{foreign[0]} is not digitlab's, and would be deleted too"
                raise InputError(f"{problem}; move it out of {folder.name} first")
        for folder in folders:
            try:
                files.withdraw(self.root, folder)
            except OSError as error:
                raise StoreError(f"{folder} could not be deleted: {error.strerror}") from error

    def holds(self, path: Path) -> bool:
        """Whether this is one of a stored run's, study's or data set's own files."""
        path = path.resolve()
        kind = path.parent.parent
        is_stored = kind.parent == self.root.resolve() and kind.name in OWN_FILES
        return is_stored and path.name in OWN_FILES[kind.name] and self._is_own(path.parent)

    def _is_own(self, folder: Path) -> bool:
        names = OWN_FILES[folder.parent.name]
        return bool(ID.fullmatch(folder.name)) and any((folder / name).exists() for name in names)

    def _folders(self, kind: str) -> list[Path]:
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


def _default_root() -> Path:
    if home := os.environ.get("DIGITLAB_HOME"):
        return Path(home).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("digitlab", appauthor=False)
