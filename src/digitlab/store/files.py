"""Writes and reads the store's JSON and .npz files. A folder appears whole or not at all."""

import contextlib
import os
import re
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab._version import VERSION
from digitlab.errors import DamagedError, StoreError
from digitlab.settings.options import STORED
from digitlab.store.migrations import migrate
from digitlab.training.record import FORMAT

T = TypeVar("T")
ABANDONED_AFTER_SECONDS = 24 * 3600
STAGING = ".digitlab-staging"  # No folder of a user's has this name, so it is safe to sweep.
KEPT = "kept"  # marks a scratch folder whose draft is whole, and could not be moved in
RENAMING_PAUSES = (0.05, 0.1, 0.25, 0.5, 1, 2)  # seconds
OWNER_ONLY = 0o700


@contextlib.contextmanager
def staged(root: Path) -> Iterator[Path]:
    """Make a scratch folder on the store's own disk, and remove any that a killed process left."""
    staging = root / STAGING
    root.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
    staging.mkdir(OWNER_ONLY, exist_ok=True)
    for leftover in staging.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - leftover.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                _discard(leftover)
    scratch = Path(tempfile.mkdtemp(dir=staging))
    try:
        yield scratch
    finally:
        _discard(scratch)


def _discard(scratch: Path) -> None:
    if not (scratch / KEPT).exists():
        shutil.rmtree(scratch, ignore_errors=True)


def publish(root: Path, folder: Path, files: Mapping[str, Any]) -> None:
    with staged(root) as scratch:
        move_in(write_draft(scratch / folder.name, files), folder)


def write_draft(draft: Path, files: Mapping[str, Any]) -> Path:
    """Writes records as JSON, and dictionaries of arrays as .npz."""
    draft.mkdir(OWNER_ONLY, parents=True)
    for name, content in files.items():
        with (draft / name).open("wb") as file:
            write(file, name, content)
            file.flush()
            os.fsync(file.fileno())
    return draft


def move_in(draft: Path, folder: Path, pauses: Sequence[float] = RENAMING_PAUSES) -> None:
    """Move a draft into the store: a new folder at once, and otherwise its record last."""
    folder.parent.mkdir(OWNER_ONLY, exist_ok=True)
    if not folder.exists():
        _rename_with_retries(draft, folder, pauses)
        return
    for path in sorted(draft.iterdir(), key=lambda each: each.suffix == ".json"):
        _rename_with_retries(path, folder / path.name, pauses)
    draft.rmdir()


def _rename_with_retries(old: Path, new: Path, pauses: Sequence[float] = RENAMING_PAUSES) -> None:
    """Rename, and retry while Windows refuses because a scanner or a reader has the file open."""
    for pause in pauses:
        with contextlib.suppress(PermissionError):
            old.replace(new)
            return
        time.sleep(pause)
    old.replace(new)


def write(file: IO[bytes], name: str, content: Any) -> None:
    if not name.endswith(".npz"):
        file.write(msgspec.json.format(msgspec.json.encode(content)))
        return
    # A tensor of the user's may have the name of one of savez's own arguments.
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in content.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def delete_folder(root: Path, folder: Path) -> None:
    """Renames a folder out of view before deleting it, so that none is ever seen half gone."""
    with staged(root) as scratch:
        _rename_with_retries(folder, scratch / folder.name)


def damaged(path: Path, cause: object) -> StoreError:
    name = path.parent.name
    if path.parent.parent.name == "data":
        name = STORED + name
    problem = f"{name} is damaged ({path}: {cause}); remove it with: digitlab delete {name}"
    return DamagedError(problem, f"{path.name}: {cause}")


def read_record(path: Path, kind: type[T]) -> T:
    try:
        content = path.read_bytes()
    except FileNotFoundError as error:
        raise damaged(path, error.strerror) from error
    except OSError as error:  # It may be whole, and only out of reach for now.
        raise StoreError(f"{path} cannot be read: {error.strerror}") from error
    return parse_record(content, kind, path)


def parse_record(content: bytes, kind: type[T], path: Path) -> T:
    document = {}
    try:
        document = msgspec.json.decode(content, type=dict)
        if (version := document["format"]) > FORMAT:
            raise _newer_version_error(path, f"is in format {version}")
        return msgspec.convert(migrate(document), kind)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        cause = str(error)
    except (KeyError, TypeError, AttributeError, ValueError, ZeroDivisionError) as error:
        cause = f"it is not laid out as a record: {error}"
    if _is_by_a_later_version(document):
        raise _newer_version_error(path, "holds what this version cannot read")
    raise damaged(path, cause)


def _newer_version_error(path: Path, problem: str) -> StoreError:
    return StoreError(f"{path.parent.name} {problem}, from a newer digitlab; upgrade to open it")


def _is_by_a_later_version(document: dict[str, Any]) -> bool:
    def numbers(version: object) -> list[int]:
        return list(map(int, re.findall(r"\d{1,9}", str(version))))

    versions = document.get("versions")
    return isinstance(versions, dict) and numbers(versions.get("digitlab")) > numbers(VERSION)


def read_arrays(path: Path, *names: str) -> list[NDArray[Any]]:
    return list(read_named_arrays(path, *names).values())


def read_named_arrays(path: Path, *names: str, if_there: bool = False) -> dict[str, NDArray[Any]]:
    """Read arrays of an .npz file, by default all. The zip's checksums catch altered bytes."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            wanted = names or archive.files
            return {name: archive[name] for name in wanted if not if_there or name in archive.files}
    except PermissionError as error:
        raise StoreError(f"{path} cannot be read: {error.strerror}") from error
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
