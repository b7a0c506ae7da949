"""Finds a stored run by its name, its ID, a prefix of that, or `latest`."""

from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

import msgspec

from digitlab.errors import InputError
from digitlab.store import Store, files
from digitlab.store.run import StoredRun

Rank = tuple[bool, float]  # whether it is the user's own work, and when it was made


class DatedRecord(Protocol):
    """The record of a run or a study."""

    name: str | None
    created: datetime
    imported: datetime | None


class _Study(msgspec.Struct):
    """The part of a study's record that says where its runs are."""

    layout: dict[str, Any]
    slots: list[list[dict[str, Any]]]


def rank_of(record: DatedRecord) -> Rank:
    return not record.imported, (record.imported or record.created).timestamp()


def means_latest(name: str) -> bool:
    return name.strip().lower() == "latest"


def latest_of(
    store: Store, ranked: list[tuple[Rank, Path]], damaged: list[Path]
) -> tuple[Rank, Path]:
    """Return the user's own newest work, or the newest import if there is none."""
    # If the latest is damaged, the one before it must not be shown, or deleted, in its place.
    ranked = ranked + [((True, folder.stat().st_mtime), folder) for folder in damaged]
    if not ranked:
        raise InputError(f"there are no runs in {store.root} yet; make one with: digitlab train")
    return max(ranked)


def runs_by_seed(folder: Path) -> dict[str, dict[int, str]]:
    """Return the IDs of a study's runs, by their configuration's label and their seed."""
    study = files.read_record(folder / "study.json", _Study)
    return {
        configuration["label"]: {
            seed: slot["run"]
            for seed, slot in zip(study.layout["seeds"], slots, strict=True)
            if slot.get("run")
        }
        for configuration, slots in zip(study.layout["configurations"], study.slots, strict=True)
    }


def find_run(store: Store, name: object) -> StoredRun:
    """Find a run. `latest` is the latest run, even if a study is later."""
    name = str(getattr(name, "id", name))
    if means_latest(name):
        runs = store.runs()
        ranked = [(rank_of(run.record), run.folder) for run in runs.found]
        return StoredRun.read(latest_of(store, ranked, list(runs.unreadable))[1])
    folder = store.locate(name)
    if folder.parent.name != "studies":
        return StoredRun.read(folder)
    # Version 0.2's lab stored a single run as a study, under the ID and the name that it showed.
    match files.read_record(folder / "study.json", _Study).slots:
        case [[{"run": str(id)}]]:
            return StoredRun.read(store.locate(id))
    raise InputError(
        f"{folder.name} is a study; name one of its runs, which `digitlab show {folder.name}` lists"
    )
