"""Puts exported content on disk without harming what is there.

digitlab replaces only the exact file that the user named, or what it wrote itself and nobody has
changed since. It never replaces a run's own input.
"""

import contextlib
import hashlib
import io
import secrets
import shutil
import zipfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from digitlab.data import fingerprints
from digitlab.data.dataset import DataInfo
from digitlab.errors import InputError
from digitlab.store import Store

LEDGER = ".digitlab-exports"  # in the store: the hash of each model file that was exported


def check_not_input(path: Path, data: DataInfo) -> None:
    """`data` is that of the run at hand. Any other stored run's input is safe too."""
    if not path.is_file():
        return
    store = Store()
    if store.holds(path):
        raise InputError(f"{path} is a part of the store; write to another file")
    for each in [data, *store.datasets()]:
        # Where no fingerprints were recorded, the name is all that there is to go by.
        has_its_name = not (each.inputs or each.bundled) and path.name == each.name
        if has_its_name or fingerprints.is_among(path, each.inputs):
            raise InputError(f"{path} is data that a run was trained on; write to another file")


def write(path: Path, content: Iterable[bytes]) -> Path:
    """Replaces a file only once its successor is whole."""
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


def is_unchanged(path: Path, written: Collection[str]) -> bool:
    """Whether a file has one of the digests that digitlab recorded when it wrote."""
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() in written


def write_together(
    folder: Path, files: Mapping[str, bytes], written: Collection[str], named: Path | None = None
) -> list[Path]:
    """Writes all of them, or none if any would replace a file of the user's but the named one."""
    paths = {folder / name: content for name, content in files.items()}
    for path, content in paths.items():
        is_there = path.exists() or path.is_symlink()
        if is_there and path != named and not is_unchanged(path, {*written, digest(content)}):
            raise InputError(
                f"{path} is in the way, and is not as digitlab wrote it; "
                "move it, or write to another folder"
            )
    return [write(path, [content]) for path, content in paths.items()]


def write_model(folder: Path, files: Mapping[str, bytes], named: Path | None = None) -> list[Path]:
    ledger = Store().root / LEDGER
    written = set(ledger.read_text("ascii", "replace").split()) if ledger.is_file() else set()
    paths = write_together(folder, files, written, named)
    # Without its entry a later export is refused, which loses nothing.
    with contextlib.suppress(OSError), ledger.open("a") as file:
        file.writelines(f"{new}\n" for new in set(map(digest, files.values())) - written)
    return paths


def zipped(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()
