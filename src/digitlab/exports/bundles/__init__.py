"""A run, a study or a hand-in as one .digitlab file: its store folders, and a manifest."""

import re
from typing import Annotated

import msgspec

MANIFEST = "digitlab.json"
MOST_BYTES, MOST_FILES = 20_000_000_000, 100_000  # once unpacked
MEMBER = re.compile(
    r"runs/[0-9a-f]{10}/(run\.json|selected\.npz|final\.npz|test\.npz)"
    r"|studies/[0-9a-f]{10}/(study\.json|measured\.npz)"
    r"|handins/[0-9a-f]{10}/handin\.json"
    r"|data/[0-9a-f]{16}/data\.(json|npz)"
)


class Manifest(msgspec.Struct):
    format: int
    id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{10}\Z")]  # of what it holds
    files: dict[str, str]  # each one's SHA-256
