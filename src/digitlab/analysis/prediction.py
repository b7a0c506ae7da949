"""A model's answers for pictures and arrays from outside its data."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from digitlab.analysis.model import Model
from digitlab.arrays import Pixels
from digitlab.data import mnist
from digitlab.data.dataset import DataInfo
from digitlab.data.files import visible_files
from digitlab.errors import InputError
from digitlab.pictures.filters import Array
from digitlab.pictures.prepare import only_resize, prepare
from digitlab.pictures.strokes import NoDigit
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.training import scoring

PICTURE_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jfif",
    ".gif",
    ".bmp",
    ".tif",
    ".tiff",
    ".webp",
    ".pgm",
    ".ppm",
    ".pbm",
    ".avif",
    ".heic",
    ".heif",
)


class Prediction(msgspec.Struct, frozen=True, kw_only=True):
    file: str | None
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

    runs = [
        run
        for run in store.runs().found
        if run.record.test and run.record.data.sha256 == mnist.INFO.sha256
    ]
    if not runs:
        raise InputError(
            "there is no MNIST model yet; train one with: digitlab train --preset elastic"
        )
    return max(reversed(runs), key=assured_accuracy)


def network_input(picture: Array, data: DataInfo, *, prepared: bool = True) -> Pixels:
    """What the network gets for a picture, as (height, width). May raise NoDigit."""
    return (prepare if prepared else only_resize)(picture, data.height, data.width)


def predict(model: Model, source: Any) -> Iterator[Prediction]:
    """For a path, a picture as an array, a stack of them, or a list of any of these."""
    if isinstance(source, str | Path):
        for path in _pictures_in(Path(source).expanduser()):
            yield _read_file(model, path)
    elif isinstance(source, Iterable) and not hasattr(source, "__array__"):
        for each in source:
            yield from predict(model, each)
    else:
        for picture in _pictures_of(source, model.record.data):
            yield _read(model, picture, None)


def _pictures_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [file for file in visible_files(path) if file.suffix.lower() in PICTURE_SUFFIXES] or [
        path
    ]


def _pictures_of(source: Any, data: DataInfo) -> Iterable[Array]:
    array = np.asarray(source.convert("RGBA") if hasattr(source, "getbands") else source)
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
        return _read(model, decode(path), str(path))
    except UnreadablePicture as error:
        return Prediction(file=str(path), problem=str(error), unreadable=True, run=model.record.id)


def _read(model: Model, picture: Array, file: str | None) -> Prediction:
    record = model.record
    try:
        image = network_input(picture, record.data)
    except NoDigit as error:
        return Prediction(file=file, problem=str(error), run=record.id)
    chances = scoring.probabilities(model.logits(image.reshape(1, -1)))[0]
    return Prediction(
        file=file,
        label=record.data.class_names[chances.argmax()],
        probabilities=chances.tolist(),
        run=record.id,
    )
