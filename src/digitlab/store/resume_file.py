"""A run's ResumePoint as resume.npz. It has its own copy of the record, so the two always agree."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.errors import StoreError
from digitlab.model.weights import named
from digitlab.store import files
from digitlab.training.record import Record
from digitlab.training.resuming import ResumePoint

NAME = "resume.npz"
OUTLINE = "outline"  # MessagePack, in which each array is stood for by its name in the file


def as_arrays(point: ResumePoint) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}

    def set_apart(array: NDArray[Any]) -> msgspec.msgpack.Ext:
        arrays[name := str(len(arrays))] = array
        return msgspec.msgpack.Ext(0, name.encode())

    parts = [msgspec.json.encode(point.record), *point[1:]]
    outline = msgspec.msgpack.encode(parts, enc_hook=set_apart)
    return arrays | {OUTLINE: np.frombuffer(outline, np.uint8)}


def read(folder: Path) -> ResumePoint | None:
    """Read a run's resume point, or return None if it is missing or damaged.

    The run then starts over, which gives the same result.
    """
    try:
        arrays = files.read_named_arrays(folder / NAME)
        record, *rest = msgspec.msgpack.decode(
            arrays[OUTLINE].tobytes(), ext_hook=lambda _, name: arrays[bytes(name).decode()]
        )
        return _migrated(ResumePoint(files.parse_record(record, Record, folder / NAME), *rest))
    except StoreError:
        return None


def _migrated(point: ResumePoint) -> ResumePoint:
    """Earlier versions listed a built-in network's layers, and the earliest kept no objectives."""

    def by_name(weights: Any) -> Any:
        return named(weights) if isinstance(weights, list) else weights

    engine, losses = point.engine, point.losses
    if not point.record.spec.code:
        weights, moments, counts = engine
        engine = by_name(weights), list(map(by_name, moments)), counts
    if losses.ndim == 1:
        losses = np.column_stack([losses, np.full_like(losses, np.nan)])
    return point._replace(engine=engine, selected=by_name(point.selected), losses=losses)
