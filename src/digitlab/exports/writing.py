"""Writes exports, predictions and sites, and holds every guard against overwriting a user's file.

digitlab replaces only the exact file that the user named, or what it wrote itself and nobody has
changed since. It never replaces a run's data or code, a command's input, or a part of the store.
"""

import contextlib
import hashlib
import io
import os
import secrets
import shutil
import zipfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from digitlab.data.files import is_picture
from digitlab.data.fingerprints import fingerprints
from digitlab.errors import InputError
from digitlab.store import Store
from digitlab.studies.record import StudyRuns
from digitlab.training.record import Record

LEDGER = ".digitlab-exports"  # in the store: the hash of each model file that was exported


def check_not_input(path: Path, study: StudyRuns | None, inputs: Iterable[Path] = ()) -> None:
    """Refuse to replace this command's inputs, the study's code, or any stored run's data."""
    if not path.is_file():
        return
    # A picture may have been named only by one of the folders that it is in.
    places = [path.resolve(), *(path.resolve().parents if is_picture(path.name) else ())]
    if any(each.expanduser().resolve() in places for each in inputs):
        raise InputError(f"{path} is also an input; write to another file")
    store = Store()
    if store.holds(path):
        raise InputError(f"{path} is a part of the store; write to another file")
    found = set(fingerprints(places))
    for data in [*(study.record.datasets if study else []), *store.datasets()]:
        # Data that was recorded without fingerprints can be recognised only by its file name.
        has_its_name = not (data.inputs or data.bundled) and path.name == data.name
        if has_its_name or found.intersection(data.inputs):
            raise InputError(f"{path} is data that a run was trained on; write to another file")
    records = study.run_records() if study and path.suffix == ".py" else []
    if any(_is_code_of(record, path) for record in records):
        raise InputError(f"{path} is the code that this run was trained by; name another file")


def _is_code_of(record: Record, path: Path) -> bool:
    files = [Path(reference.rpartition(":")[0]) for reference in record.spec.all_code.values()]
    text = path.read_text("utf-8-sig", "replace")
    has_its_source = any(source in text for source in record.sources.values())
    return has_its_source or path.resolve() in [file.expanduser().resolve() for file in files]


def write(path: Path, content: Iterable[bytes]) -> Path:
    """Write a file, and replace an earlier one only once the new one is complete."""
    draft = path.parent / f".digitlab-{secrets.token_hex(4)}"
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
            with path.open("wb") as stream:
                stream.writelines(content)
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                if path.exists():
                    shutil.copymode(path, draft)
                file.writelines(content)
            draft.replace(path.resolve())
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}; choose another path"
        ) from error
    return path


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_unchanged(path: Path, written: Collection[str]) -> bool:
    """Whether a file has one of the digests that digitlab recorded when it wrote."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() in written


def _write_together(
    folder: Path,
    files: Mapping[str, bytes],
    written: Collection[str],
    remedy: str,
    named: Path | None = None,
) -> list[Path]:
    """Write all the files, or none if any but the named one would replace a file of the user's."""
    paths = {folder / name: content for name, content in files.items()}
    for path, content in paths.items():
        is_there = os.path.lexists(path)
        if is_there and path != named and not _is_unchanged(path, {*written, digest(content)}):
            raise InputError(f"{path} is in the way, and is not as digitlab wrote it; {remedy}")
    return [write(path, [content]) for path, content in paths.items()]


def replace_files(
    folder: Path, files: Mapping[str, bytes], earlier: Mapping[str, str], remedy: str
) -> None:
    """Write files in place of an earlier set, which is given as each file's digest by its name.

    Earlier files that are no longer needed are deleted, unless they have been changed.
    `remedy` ends the message that refuses a file in the way.
    """
    _write_together(folder, files, earlier.values(), remedy)
    for name in earlier.keys() - files.keys():
        stale = folder / name
        is_inside = stale.resolve().is_relative_to(folder.resolve())
        if is_inside and _is_unchanged(stale, [earlier[name]]):
            stale.unlink()
            with contextlib.suppress(OSError):  # It removes only folders that are empty.
                os.removedirs(stale.parent)


def write_model(folder: Path, files: Mapping[str, bytes], named: Path | None = None) -> list[Path]:
    """Write a model's files, and record their digests so that a later export may replace them."""
    ledger = Store().root / LEDGER
    written = set(ledger.read_text("ascii", "replace").split()) if ledger.is_file() else set()
    paths = _write_together(folder, files, written, "move it, or write to another folder", named)
    # If the ledger cannot be written, a later export only refuses to replace these files.
    with contextlib.suppress(OSError), ledger.open("a") as file:
        file.writelines(f"{new}\n" for new in set(map(digest, files.values())) - written)
    return paths


def zipped(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()
