"""A model's answers for pictures and arrays from outside its data."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from digitlab.analysis.model import Model
from digitlab.arrays import Floats
from digitlab.data.files import pictures_under
from digitlab.data.new_images import array_source, as_input, input_for, rows_in
from digitlab.data.readers import pictures_in_archive
from digitlab.data.readers.archives import SUFFIXES
from digitlab.data.readers.entries import is_data
from digitlab.data.readers.source import DataError, DataFile, Source
from digitlab.errors import InputError
from digitlab.pictures.filters import Array
from digitlab.pictures.strokes import NoDigit
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.training import scoring


class Prediction(msgspec.Struct, frozen=True, kw_only=True):
    file: str | None = None
    row: str | None = None  # of a table: its ID, or its number counted from 1
    label: str | None = None
    probabilities: list[float] | None = None  # in the order of the run's classes
    prepared: bool = False  # whether it was treated as a picture, and not as the model's input
    note: str | None = None  # what was converted in the table or the array that it came in
    problem: str | None = None  # why there is no label
    unreadable: bool = False
    run: str


def best_validated(store: Store) -> StoredRun:
    """Ranks by the low end of validation accuracy's interval, so a few lucky images win nothing."""

    def assured_accuracy(run: StoredRun) -> float:
        accuracy = run.record.selected.validation_accuracy
        count = run.record.spec.validation_images
        adjusted = (accuracy * count + 2) / (count + 4)  # Agresti and Coull's interval
        return adjusted - 2 * math.sqrt(adjusted * (1 - adjusted) / (count + 4))

    runs = [
        run
        for run in store.runs().found
        if run.record.test
        and run.record.data.bundled
        and run.is_self_contained
        and not run.record.imported
    ]
    if not runs:
        raise InputError(
            "there is no MNIST model yet; train one with: digitlab train --preset elastic"
        )
    return max(reversed(runs), key=assured_accuracy)


@dataclass(frozen=True)
class Predictor:
    """Pictures are prepared, and a table's rows and arrays of the model's own size are not.

    `prepare` overrides that. `transpose` is for rows and arrays, and by default is as in training.
    """

    model: Model
    prepare: bool | None = None
    transpose: bool | None = None

    def predict(self, given: Any) -> Iterator[Prediction]:
        """For a path, a picture, an array or a stack of them, or a list of any of these."""
        if isinstance(given, str | os.PathLike):
            path = Path(given).expanduser()
            for file in (path.is_dir() and pictures_under(path)) or [path]:
                yield from self._read_file(file)
        elif hasattr(given, "getbands"):  # It is one of Pillow's images.
            yield self._read_picture(np.asarray(given.convert("RGBA")), self._blank())
        elif isinstance(given, Iterable) and not _is_array(given):
            for each in given:
                yield from self.predict(each)
        else:
            yield from self._read_array(np.asarray(given))

    def _blank(self, file: Path | None = None) -> Prediction:
        return Prediction(file=str(file) if file else None, run=self.model.record.id)

    def _read_file(self, path: Path, shown: Path | None = None) -> list[Prediction]:
        """`shown` is the name of an archive's member."""
        from digitlab.pictures.decode import UnreadablePicture, decode

        blank, is_archive = self._blank(shown or path), path.name.lower().endswith(SUFFIXES)
        try:
            if is_archive and (answers := self._read_archive(path)):
                return answers
            if shown or not (is_archive or path.is_dir() or is_data(DataFile.at(path))):
                return [self._read_picture(decode(path), blank)]
            source = rows_in(path, self.model.record.data, self.transpose)
            rows = source.ids or [str(row + 1) for row in range(len(source.pixels))]
            return self._read_rows(source, blank, rows)
        except (UnreadablePicture, DataError) as error:
            problem = str(error).removeprefix(str(path)).lstrip(",: ")
            return [msgspec.structs.replace(blank, problem=problem, unreadable=True)]

    def _read_archive(self, path: Path) -> list[Prediction]:
        """Of its pictures, if it has any."""
        with pictures_in_archive(path) as files:
            return [self._read_file(Path(file.path), Path(str(file)))[0] for file in files]

    def _read_array(self, array: Array) -> list[Prediction]:
        if array.dtype.kind not in "biuf" or not array.size or not np.isfinite(array).all():
            raise InputError("predict takes paths, pictures, or arrays of finite grey levels")
        if (source := array_source(array, self.model.record.data, self.transpose)) is None:
            return [self._read_picture(picture, self._blank()) for picture in _pictures_of(array)]
        return self._read_rows(source, self._blank(), [None] * len(source.pixels))

    def _read_rows(
        self, source: Source, blank: Prediction, rows: Sequence[str | None]
    ) -> list[Prediction]:
        images = as_input(source, self.model.record.data, exactly=self.prepare is not None)
        note = " ".join(source.warnings) or None
        blanks = [msgspec.structs.replace(blank, row=row, note=note) for row in rows]
        if self.prepare:
            return list(map(self._read_picture, images, blanks))
        chances = scoring.probabilities(self.model.logits(images.reshape(len(images), -1)))
        return list(map(self._answer, chances, blanks))

    def _read_picture(self, picture: Array, blank: Prediction) -> Prediction:
        blank = msgspec.structs.replace(blank, prepared=self.prepare is not False)
        try:
            image = input_for(picture, self.model.record.data, prepare=blank.prepared)
        except NoDigit as error:
            return msgspec.structs.replace(blank, problem=str(error))
        chances = scoring.probabilities(self.model.logits(image.reshape(1, -1)))
        return self._answer(chances[0], blank)

    def _answer(self, chances: Floats, blank: Prediction) -> Prediction:
        label = self.model.record.data.class_names[chances.argmax()]
        return msgspec.structs.replace(blank, label=label, probabilities=chances.tolist())


def _is_array(given: Any) -> bool:
    """An array of any library's, or nested lists of numbers."""
    while isinstance(given, list | tuple) and given and not hasattr(given[0], "__array__"):
        given = given[0]
    return hasattr(given, "__array__") or isinstance(given, Number)


def _pictures_of(array: Array) -> Iterable[Array]:
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:  # PyTorch's order
        array = np.moveaxis(array, 1, 3)
    single = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not single and not (array.ndim == 3 or (array.ndim == 4 and array.shape[3] <= 4)):
        raise InputError(
            f"an array of shape {array.shape} is no picture; use (height, width), with colours last"
        )
    if array.min() < 0:
        raise InputError("a picture's grey levels must run from 0 to 1, or from 0 to 255")
    return [array] if single else array
