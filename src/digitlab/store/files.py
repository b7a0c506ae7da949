"""Folders that appear whole or not at all, and the two kinds of file in them."""

import contextlib
import os
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.errors import StoreError
from digitlab.settings.options import STORED
from digitlab.store.migrations import migrate
from digitlab.training.record import FORMAT

T = TypeVar("T")
ABANDONED_AFTER_SECONDS = 24 * 3600
STAGING = ".digitlab-staging"  # No folder of a user's has this name, so it is safe to sweep.
RENAMING_PAUSES = (0.05, 0.1, 0.25, 0.5, 1, 2)  # seconds
OWNER_ONLY = 0o700


@contextlib.contextmanager
def staged(root: Path) -> Iterator[Path]:
    """A scratch folder on the store's own disk. What a killed process left there is swept up."""
    staging = root / STAGING
    root.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
    staging.mkdir(OWNER_ONLY, exist_ok=True)
    for leftover in staging.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - leftover.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                shutil.rmtree(leftover)
    with tempfile.TemporaryDirectory(dir=staging, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def publish(root: Path, folder: Path, files: Mapping[str, Any]) -> None:
    """Writes records as JSON and dictionaries of arrays as .npz, then renames them into view."""
    with staged(root) as scratch:
        draft = scratch / folder.name
        draft.mkdir(OWNER_ONLY)
        for name, content in files.items():
            _write(draft / name, content)
        folder.parent.mkdir(OWNER_ONLY, exist_ok=True)
        _rename_patiently(draft, folder)


def _rename_patiently(old: Path, new: Path) -> None:
    """Windows refuses while a virus scanner or a reader has a file open."""
    for pause in RENAMING_PAUSES:
        with contextlib.suppress(PermissionError):
            old.replace(new)
            return
        time.sleep(pause)
    old.replace(new)


def replace_record(root: Path, path: Path, record: object) -> None:
    with staged(root) as scratch:
        _write(scratch / path.name, record)
        _rename_patiently(scratch / path.name, path)


def _write(path: Path, content: Any) -> None:
    with path.open("wb") as file:
        if path.suffix == ".npz":
            # A tensor of the user's may have the name of one of savez's own arguments.
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in content.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        else:
            file.write(msgspec.json.format(msgspec.json.encode(content)))
        file.flush()
        os.fsync(file.fileno())


def withdraw(root: Path, folder: Path) -> None:
    """Renames a folder out of view before deleting it, so that none is ever seen half gone."""
    with staged(root) as scratch:
        _rename_patiently(folder, scratch / folder.name)


def damaged(path: Path, cause: object) -> StoreError:
    name = path.parent.name
    if path.parent.parent.name == "data":
        name = STORED + name
    return StoreError(
        f"{name} is damaged ({path}: {cause}); remove it with: digitlab delete {name}"
    )


def read_record(path: Path, kind: type[T]) -> T:
    try:
        document = msgspec.json.decode(path.read_bytes())
        if (version := document["format"]) > FORMAT:
            raise StoreError(
                f"{path} is in format {version}, from a newer digitlab; upgrade to open it"
            )
        return msgspec.convert(migrate(document), kind)
    except OSError as error:
        raise damaged(path, error.strerror) from error
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise damaged(path, error) from error
    except (KeyError, TypeError, AttributeError) as error:
        raise damaged(path, f"it is not laid out as a record: {error}") from error


def read_arrays(path: Path, *names: str) -> list[NDArray[Any]]:
    return list(read_named_arrays(path, *names).values())


def read_named_arrays(path: Path, *names: str, if_there: bool = False) -> dict[str, NDArray[Any]]:
    """By default all of them. The zip format's checksums catch altered bytes."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            wanted = names or archive.files
            return {name: archive[name] for name in wanted if not if_there or name in archive.files}
    except OSError as error:
        raise damaged(path, error.strerror) from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        ValueError,
        KeyError,
        EOFError,
        NotImplementedError,
    ) as error:
        raise damaged(path, error) from error


def check_archive(path: Path) -> None:
    """Notices a missing or cut-off .npz by its last bytes, quickly enough for a listing."""
    if not zipfile.is_zipfile(path):
        raise damaged(path, "missing or cut short")
