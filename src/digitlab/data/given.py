"""Reads a path or a pair of arrays into a training part and a test part."""

import os
from pathlib import Path
from typing import Any

from digitlab import wording
from digitlab.data import readers
from digitlab.data.classes import is_labelled
from digitlab.data.readers.entries import DATA_NAME
from digitlab.data.readers.labels.contents import as_images, as_labels
from digitlab.data.readers.labels.joining import attach
from digitlab.data.readers.source import DataError, LabelChoice, Parts, ReadOptions, Source
from digitlab.errors import SettingError


def label_choice(
    given: str | Path | LabelChoice | None, data: object, here: Path = Path()
) -> LabelChoice:
    """Parse --labels as FILE, COLUMN or FILE:COLUMN. A file may be in the data's own folder."""
    if given is None or isinstance(given, LabelChoice):
        return given or LabelChoice()
    if hasattr(data, "columns"):
        return LabelChoice(None, str(given))
    if not isinstance(data, str | os.PathLike):
        raise SettingError("labels", "is for data in files; give arrays as (images, labels)")
    text, folder = str(given), Path(data).expanduser()
    before, _, after = text.rpartition(":")
    for name, column in ((text, None), (before, after)):
        for path in (here / Path(name).expanduser(), folder / name, folder.parent / name):
            if name and len(name) < 4096 and os.path.isfile(path):  # noqa: PTH113
                return LabelChoice(path, column)
    if isinstance(given, Path) or DATA_NAME.fullmatch(before or text):
        return LabelChoice(here / (before or text), after if before else None)
    return LabelChoice(None, text)


def parts_of(setting: str, data: Any, options: ReadOptions) -> Parts:
    if isinstance(data, str | os.PathLike):
        return readers.read(Path(data).expanduser(), options)
    if hasattr(data, "columns"):
        return Parts(as_images(setting, data, options))
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise SettingError(
            setting, "must be a path, a DataFrame, or a pair of arrays: (images, labels)"
        )
    if all(isinstance(half, tuple) and len(half) == 2 for half in data):  # Keras loads them so.
        train = _source(setting, data[0], options)
        return Parts(train, _source("test_data", data[1], options.like(train)))
    return Parts(_source(setting, data, options))


def _source(name: str, pair: Any, options: ReadOptions) -> Source:
    source = as_images(name, pair[0], options._replace(labels_come_apart=True))
    if source.labels is not None and not source.columns:
        problem = "its rows have one value more than an image, perhaps a label"
        raise DataError(name, f"{problem}; remove that column, or give the image size")
    attach(source, as_labels(name, pair[1]))
    if options.transpose:
        source.transpose()
    return source


def check_usable(source: Source, fewest: int, option: str = "--labels") -> None:
    if not is_labelled(source):
        remedy = f"name their file with {option}, or use it with predict"
        raise DataError(source.name, f"it has no labels; {remedy}")
    if len(source.pixels) < fewest or not source.pixels.size:
        found = wording.counted(len(source.pixels), "row" if source.columns else "image")
        raise DataError(source.name, f"it has {found}, and needs {fewest} that are not empty")


def unused(parts: Parts, *read_apart: Path | None) -> list[str]:
    """Return a warning that names whatever was left out, if anything was."""
    used = {path.name for path in read_apart if path}
    names = [name for name in parts.left_out if name not in used]
    return [f"Not used: {wording.some(names, 10, '; ')}."] if names else []
