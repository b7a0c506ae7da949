"""Runs and studies on disk: a folder each, of versioned JSON and .npz, never a pickle."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from digitlab.data.dataset import DataInfo, Dataset
from digitlab.errors import InputError, SettingError, StoreError
from digitlab.settings import STORED
from digitlab.store import datasets, files
from digitlab.store.run import StoredRun, contents
from digitlab.training.record import Result

T = TypeVar("T")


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
        except OSError as error:
            raise self._unwritable("nothing can be saved", error) from error

    def save_data(self, data: Dataset, *, repair: bool = False) -> None:
        """Keeps one copy of a user's data set. `repair` also checks a copy that is there."""
        folder = datasets.folder_of(self.root, data.info)
        if repair and folder.exists() and not datasets.is_intact(folder):
            self.remove(folder)
        try:
            if not data.info.bundled and not folder.exists():
                files.publish(self.root, folder, datasets.contents(data))
        except OSError as error:
            if not folder.exists():  # otherwise another process has just saved the same
                raise self._unwritable("the data could not be saved", error) from error

    def datasets(self) -> list[DataInfo]:
        return self.listing("data", datasets.read_info).found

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

    def save_study(self, id: str, content: Mapping[str, object]) -> None:
        try:
            files.publish(self.root, self.root / "studies" / id, content)
        except OSError as error:
            raise self._unwritable(
                "the study's runs are kept, but it could not be saved", error
            ) from error

    def runs(self) -> Listing[StoredRun]:
        listing = self.listing("runs", StoredRun.read)
        listing.found.sort(key=lambda run: run.record.created)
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

    def remove(self, folder: Path) -> None:
        try:
            files.withdraw(self.root, folder)
        except OSError as error:
            raise StoreError(f"{folder} could not be deleted: {error.strerror}") from error

    def _folders(self, kind: str) -> list[Path]:
        return sorted(path for path in (self.root / kind).glob("[!.]*") if path.is_dir())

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
