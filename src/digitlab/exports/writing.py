"""Puts exported content on disk without harming what is there."""

import io
import secrets
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from digitlab.errors import InputError
from digitlab.exports.models import SIGNATURE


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
                file.writelines(content)
            draft.replace(path.resolve())
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}; choose another path"
        ) from error
    return path


def write_together(folder: Path, files: Mapping[str, bytes], named: Path) -> list[Path]:
    """Only the file that the user named, and those of an earlier export, may be replaced."""
    paths = [folder / name for name in files]
    ours = any(
        p.suffix == ".py" and p.is_file() and p.read_bytes().startswith(SIGNATURE.encode())
        for p in paths
    )
    for path in paths:
        if path != named and path.exists() and not ours:
            raise InputError(
                f"{path} is in the way, and digitlab did not write it; export to another folder"
            )
    return [write(path, [content]) for path, content in zip(paths, files.values(), strict=True)]


def zipped(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()
