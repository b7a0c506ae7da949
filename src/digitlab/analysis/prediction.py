"""A model's answers for pictures and arrays from outside its data."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from digitlab.analysis.model import Model
from digitlab.arrays import Floats, Pixels
from digitlab.data import pixels, readers
from digitlab.data.dataset import DataInfo
from digitlab.data.files import pictures_under
from digitlab.data.readers import idx
from digitlab.data.readers.source import DataError
from digitlab.errors import InputError
from digitlab.pictures.filters import Array
from digitlab.pictures.prepare import network_input
from digitlab.pictures.strokes import NoDigit
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.training import scoring


class Prediction(msgspec.Struct, frozen=True, kw_only=True):
    file: str | None
    row: str | None = None  # of a table: its ID, or its number counted from 1
    label: str | None = None
    probabilities: list[float] | None = None  # in the order of the run's classes
    problem: str | None = None  # why there is no label
    unreadable: bool = False
    run: str


def best_validated(store: Store) -> StoredRun:
    """Ranks by the low end of validation accuracy's interval, so a few lucky images win nothing."""

    def assured_accuracy(run: StoredRun) -> float:
        accuracy = run.record.history[(run.record.selected_epoch or 0) - 1].validation_accuracy
        count = run.record.spec.validation_images
        adjusted = (accuracy * count + 2) / (count + 4)  # Agresti and Coull's interval
        return adjusted - 2 * math.sqrt(adjusted * (1 - adjusted) / (count + 4))

    runs = [run for run in store.runs().found if run.record.test and run.record.data.bundled]
    if not runs:
        raise InputError(
            "there is no MNIST model yet; train one with: digitlab train --preset elastic"
        )
    return max(reversed(runs), key=assured_accuracy)


def input_for(picture: Array, data: DataInfo, *, prepared: bool = True) -> Pixels:
    """What the network gets for a picture, as (height, width). May raise NoDigit."""
    preparation = msgspec.structs.asdict(data.preparation) if prepared else {"kind": "resize"}
    return network_input(picture, data.height, data.width, **preparation)


def predict(model: Model, source: Any) -> Iterator[Prediction]:
    """For a path, a picture as an array, a stack of them, or a list of any of these."""
    if isinstance(source, str | Path):
        for path in _pictures_in(Path(source).expanduser()):
            is_table = readers.TABLE_NAME.fullmatch(path.name)
            yield from _read_table(model, path) if is_table else [_read_file(model, path)]
    elif isinstance(source, Iterable) and not hasattr(source, "__array__"):
        for each in source:
            yield from predict(model, each)
    else:
        for picture in _pictures_of(source, model.record.data):
            yield _read(model, picture, None)


def _pictures_in(path: Path) -> list[Path]:
    return (path.is_dir() and pictures_under(path)) or [path]


def _read_table(model: Model, path: Path) -> list[Prediction]:
    """A table's rows are images already, so they are not prepared."""
    record, data = model.record, model.record.data
    try:
        table, _ = readers.read(path, (data.height, data.width))
        images = pixels.as_bytes(table, pixels.pixel_range(table, data.pixel_range))
    except DataError as error:
        problem = str(error).removeprefix(str(path)).lstrip(",: ")
        return [Prediction(file=str(path), problem=problem, unreadable=True, run=record.id)]
    rows = table.ids or map(str, range(1, len(images) + 1))
    return [
        _answer(model, chances, str(path), row)
        for row, chances in zip(rows, scoring.probabilities(model.logits(images)), strict=True)
    ]


def _pictures_of(source: Any, data: DataInfo) -> Iterable[Array]:
    array = np.asarray(source.convert("RGBA") if hasattr(source, "getbands") else source)
    black, white = data.pixel_range
    if black < 0 and array.dtype.kind in "if" and array.size and array.min() < 0:  # as its data was
        array = np.clip((array - black) / (white - black), 0, 1)
    if (
        array.dtype.kind not in "biuf"
        or not array.size
        or not np.isfinite(array).all()
        or array.min() < 0
    ):
        raise InputError(
            "predict takes paths, or NumPy arrays of grey levels from 0 to 1 or from 0 to 255"
        )
    if (
        array.ndim in (1, 2)
        and array.shape[-1] == data.size.inputs
        and array.shape != (data.height, data.width)
    ):
        return array.reshape(-1, data.height, data.width)
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:  # as PyTorch keeps them
        array = np.moveaxis(array, 1, 3)
    single = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not single and not (array.ndim == 3 or (array.ndim == 4 and array.shape[3] <= 4)):
        raise InputError(
            f"an array of shape {array.shape} is no picture; use (height, width), with colours last"
        )
    return [array] if single else array


def _read_file(model: Model, path: Path) -> Prediction:
    from digitlab.pictures.decode import UnreadablePicture, decode

    try:
        if path.is_dir():
            raise UnreadablePicture("it holds no pictures")
        if path.suffix.lower() == ".npz" or idx.role_of(path):
            raise UnreadablePicture(
                "predict reads pictures and CSV tables; in Python it takes arrays too"
            )
        return _read(model, decode(path), str(path))
    except UnreadablePicture as error:
        return Prediction(file=str(path), problem=str(error), unreadable=True, run=model.record.id)


def _read(model: Model, picture: Array, file: str | None) -> Prediction:
    record = model.record
    try:
        image = input_for(picture, record.data)
    except NoDigit as error:
        return Prediction(file=file, problem=str(error), run=record.id)
    return _answer(model, scoring.probabilities(model.logits(image.reshape(1, -1)))[0], file)


def _answer(model: Model, chances: Floats, file: str | None, row: str | None = None) -> Prediction:
    label = model.record.data.class_names[chances.argmax()]
    return Prediction(
        file=file, row=row, label=label, probabilities=chances.tolist(), run=model.record.id
    )
