"""Takes a data set that the lab's page uploads into the store."""

import itertools
import os
import re
import shutil
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
from python_multipart.multipart import Field, File, FormParser, parse_options_header

from digitlab import wording
from digitlab.data import own
from digitlab.data.dataset import Dataset
from digitlab.data.names import split_names
from digitlab.data.readers.entries import DATA_NAME
from digitlab.data.readers.source import LabelChoice
from digitlab.errors import InputError, SettingError
from digitlab.settings.description import flag
from digitlab.settings.options import DATA_SETTINGS, STORED
from digitlab.store import Store
from digitlab.web.lab.form import without_flags

MAX_BYTES, MAX_FILES = 4_000_000_000, 100_000
LONGEST_NAME = 80


class Upload:
    """An upload that saves and closes each file as it arrives, since few may be open at once."""

    def __init__(self, scratch: Path, content_type: str) -> None:
        self.scratch = scratch
        self.texts: dict[str, str] = {}
        self.files: dict[str, list[Path]] = {}
        boundary = parse_options_header(content_type)[1].get(b"boundary")
        if not boundary:
            raise InputError("an upload must be a multipart form")
        self._parser = FormParser(
            "multipart/form-data", self._take_text, self._take_file, boundary=boundary
        )

    def write(self, chunk: bytes) -> None:
        try:
            self._parser.write(chunk)
        except InputError:
            raise
        except ValueError as error:
            raise InputError(f"the upload is garbled ({error}); try again") from error

    def _take_text(self, field: Field) -> None:
        if text := _text(field.value).strip():
            self.texts[_text(field.field_name)] = text

    def _take_file(self, file: File) -> None:
        setting, name = _text(file.field_name), _text(file.file_name)
        try:
            if sum(map(len, self.files.values())) == MAX_FILES:
                raise InputError(f"the limit is {MAX_FILES:,} files; pack them in a zip file")
            relative = PurePosixPath(name)
            path = self.scratch.joinpath(setting, *relative.parts)
            is_inside = path.resolve().is_relative_to((self.scratch / setting).resolve())
            if setting not in DATA_SETTINGS or not (relative.parts and is_inside):
                raise ValueError("it leads outside the upload")
            path.parent.mkdir(parents=True, exist_ok=True)
            file.file_object.seek(0)
            with path.open("xb") as saved:
                shutil.copyfileobj(file.file_object, saved)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(f"the file {name!r} cannot be taken: {cause}") from error
        finally:
            file.close()
        self.files.setdefault(setting, []).append(path)

    def store_in(self, store: Store) -> dict[str, Any]:
        """Read the upload into the store. Return its name in the form, and any notices."""
        if "data" not in self.files:
            raise InputError("choose the files or the folder to read")
        try:
            data = own.load(**self._options())
        except InputError as error:
            if candidates := getattr(error, "candidates", None):
                return {"error": self._in_the_pages_words(error), "candidates": candidates}
            raise InputError(self._in_the_pages_words(error)) from error
        name, notice = self._name(store, data), ""
        stored = next((each.name for each in store.datasets() if each.id == data.info.id), name)
        # Only reading the same files again with a typed name asks for a new one.
        if stored != name and not self.texts.keys() >= {"again", "name"}:
            name, notice = stored, f"The store has this data already, under the name {stored}."
        info = msgspec.structs.replace(data.info, name=name)
        store.save_data(replace(data, info=info), repair=True, upload=True)
        return {"data": STORED + info.id, "notice": notice}

    def _options(self) -> dict[str, Any]:
        """Return the arguments for `own.load`. Typed text is never taken for a path here."""
        options: dict[str, Any] = {
            name: DATA_SETTINGS[name].parse(self.texts[name])
            for name in ("ignore", "image_size", "signal", "transpose", "preparation", "grey")
            if name in self.texts
        }
        if names := self.texts.get("class_names"):
            options["class_names"] = split_names(names)
        for name, paths in self.files.items():
            options[name] = Path(os.path.commonpath(paths))
        for name in ("labels", "test_labels"):
            typed, file = self.texts.get(name), options.get(name)
            if file is None and typed and DATA_NAME.fullmatch(typed) and ".." not in typed:
                # It names a file that came with the data, perhaps in a folder or an archive.
                inside = typed.removeprefix(f"{options['data'].name}/")
                file, typed = options["data"].joinpath(*re.findall(r"[^/\\:]+", inside)), None
            options[name] = LabelChoice(file, typed)
        return options

    def _in_the_pages_words(self, error: InputError) -> str:
        message = error.message
        if isinstance(error, SettingError):
            message = f"{flag(error.setting)} {error.problem}"
        message = without_flags(message)
        scratch = re.compile(rf"{re.escape(str(self.scratch))}[/\\](\w+[/\\]|(?=\w+:))")
        return scratch.sub("", str(InputError(message, error.script)))

    def _name(self, store: Store, data: Dataset) -> str:
        """Name the data as typed, or else after its files, with a number if that name is taken."""
        paths = self.files["data"]
        is_loose = Path(os.path.commonpath(paths)) == self.scratch / "data"
        of_files = wording.some(sorted(path.name for path in paths), 2)
        name = self.texts.get("name", of_files if is_loose else data.info.name)[:LONGEST_NAME]
        taken = {other.name for other in store.datasets() if other.id != data.info.id}
        numbered = (f"{name} ({count})" for count in itertools.count(2))
        return next(each for each in itertools.chain([name], numbered) if each not in taken)


def _text(content: bytes | None) -> str:
    return (content or b"").decode(errors="replace")
