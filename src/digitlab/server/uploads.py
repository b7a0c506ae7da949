"""Takes a data set that the lab's page uploads into the store."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from starlette.datastructures import UploadFile

from digitlab.data import own
from digitlab.errors import InputError
from digitlab.settings import DATA_SETTINGS, STORED
from digitlab.store import Store

MAX_BYTES, MAX_FILES = 4_000_000_000, 100_000


def take_upload(store: Store, files: Sequence[UploadFile], class_names: str) -> str:
    """Returns the name by which the form chooses it."""
    names = (
        DATA_SETTINGS["class_names"].parse(class_names.split(",")) if class_names.strip() else None
    )
    with tempfile.TemporaryDirectory() as scratch:
        paths = [_save(file, Path(scratch, "upload")) for file in files]
        if not paths:
            raise InputError("choose at least one file")
        try:
            data = own.load(Path(os.path.commonpath(paths)), class_names=names)
        except InputError as error:
            raise InputError(str(error).replace(f"{scratch}{os.sep}", "")) from error
    store.save_data(data)
    return STORED + data.info.id


def _save(file: UploadFile, folder: Path) -> Path:
    name = PurePosixPath(file.filename or "")
    path = folder.joinpath(*name.parts)
    try:
        if (
            not name.parts
            or not path.resolve().is_relative_to(folder.resolve())
            or ".." in name.parts
        ):
            raise ValueError("it leads outside the upload")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as saved:
            shutil.copyfileobj(file.file, saved)
    except (OSError, ValueError) as error:
        raise InputError(
            f"the file {file.filename!r} cannot be taken: {getattr(error, 'strerror', error)}"
        ) from error
    return path
