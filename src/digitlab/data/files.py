"""Lists and orders files as a file manager would, and makes their names printable."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from digitlab.pictures.prepare import PICTURE_SUFFIXES

SYSTEM_FILES = ("__MACOSX", "Thumbs.db", "desktop.ini")
DIGITS = re.compile(r"([0-9]+)")
UNDECODED_BYTE = re.compile("[\ud800-\udfff]")  # Python keeps such a byte as a lone surrogate.
ESCAPED_BYTE = re.compile(r"\\x[0-9a-f]{2}")


def printable(name: str) -> str:
    """Return a name that can be shown and saved, with bytes that were not UTF-8 as escapes."""
    return UNDECODED_BYTE.sub(lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", name)


def plain_text(text: str) -> str:
    """Normalise accents and spaces, so that texts which look alike are equal."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_FILES


def is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def natural_order(text: object) -> list[int | str]:
    """Return a sort key that puts 2 before 10."""
    parts: list[int | str] = list(DIGITS.split(str(text).lower()))
    parts[1::2] = map(int, parts[1::2])
    return parts


def shared_start(sequences: Sequence[Sequence[str]]) -> list[str]:
    places = zip(*sequences, strict=False)
    return [items[0] for items in itertools.takewhile(lambda items: len(set(items)) == 1, places)]


def walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each visible folder at any depth, with its visible files. Links are followed once."""
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted((name for name in folders if not is_hidden(name)), key=natural_order)
        yield parent, [name for name in names if not is_hidden(name)]


def pictures_under(folder: Path) -> list[Path]:
    found = (
        Path(parent, name) for parent, names in walk(folder) for name in names if is_picture(name)
    )
    return sorted(found, key=natural_order)
