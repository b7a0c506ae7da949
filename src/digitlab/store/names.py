"""The names of runs and studies, which are read and changed without the rest of their records."""

import contextlib
import unicodedata
from pathlib import Path
from typing import Any

import msgspec


class _Named(msgspec.Struct):
    name: str | None = None


def read(record: Path) -> str | None:
    with contextlib.suppress(OSError, msgspec.MsgspecError, UnicodeDecodeError):
        return msgspec.json.decode(record.read_bytes(), type=_Named).name
    return None


def renamed(record: Path, name: str | None) -> dict[str, Any]:
    """Return a record with a new name, still in the format that it was written in."""
    return msgspec.json.decode(record.read_bytes(), type=dict) | {"name": name}


def matches(name: str | None, typed: str) -> bool:
    def plain(text: str) -> list[str]:
        return unicodedata.normalize("NFC", text).casefold().split()

    return name is not None and plain(name) == plain(typed)
