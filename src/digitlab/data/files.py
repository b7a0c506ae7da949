"""Finds files the way a person sees them."""

import re
from pathlib import Path

from digitlab.pictures.prepare import PICTURE_SUFFIXES


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def natural_order(text: object) -> list[tuple[int, str]]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]+)", str(text))
    return [
        (int(part), "") if index % 2 else (-1, part.lower()) for index, part in enumerate(parts)
    ]


def visible_files(folder: Path) -> list[Path]:
    """At any depth."""
    found = (
        path
        for path in folder.rglob("*")
        if not any(map(is_hidden, path.relative_to(folder).parts))
    )
    return sorted(filter(Path.is_file, found), key=natural_order)


def pictures_under(folder: Path) -> list[Path]:
    return [file for file in visible_files(folder) if file.suffix.lower() in PICTURE_SUFFIXES]
