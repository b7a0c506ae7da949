"""A model's answers for pictures and arrays from outside its data."""

import io
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from digitlab.analysis.model import Model
from digitlab.arrays import Floats, Images
from digitlab.data import mnist
from digitlab.data.dataset import DataInfo
from digitlab.data.files import pictures_under, printable
from digitlab.data.new_images import (
    answer_for,
    array_source,
    as_array,
    as_input,
    exact_inputs,
    rows_in,
)
from digitlab.data.readers import pictures_in_archive
from digitlab.data.readers.entries import is_data
from digitlab.data.readers.formats.archives import SUFFIXES
from digitlab.data.readers.formats.pictures import is_deep
from digitlab.data.readers.source import DataError, DataFile, Source
from digitlab.errors import InputError
from digitlab.parallel import in_parallel
from digitlab.pictures.filters import Array
from digitlab.pictures.finding.locating import Box
from digitlab.pictures.reading import BUILT_IN_CLASSIFIER
from digitlab.settings.kinds import BUILT_IN

T = TypeVar("T")


class Digit(msgspec.Struct, frozen=True, gc=False):
    """One mark of a picture's text."""

    label: str  # a class's name, a sign, or ? for any other mark
    probability: float
    box: Box  # left, top, right and bottom, in the upright picture's pixels


class Prediction(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    file: str | None = None
    row: str | None = None  # of a table: its ID, or its number counted from 1
    label: str | None = None  # for several marks their text, with a newline between rows
    confidence: float | None = None  # that the whole label is right
    probabilities: list[float] | None = None  # of a single digit, in the order of the run's classes
    digits: list[Digit] = []  # in reading order
    prepared: bool = False  # whether it was treated as a picture, and not as the model's input
    note: str | None = None  # what was converted in the table or the array that it came in
    problem: str | None = None  # why there is no label
    unreadable: bool = False
    run: str  # its ID, or "built-in"


@dataclass(frozen=True)
class Predictor:
    """Reads images. It prepares pictures, but not a table's rows or arrays of the model's size.

    `prepare` overrides that. `transpose` is for rows and arrays, and by default is as in training.
    """

    model: Model | None = None  # by default, the built-in reader
    prepare: bool | None = None
    transpose: bool | None = None

    @property
    def data(self) -> DataInfo:
        return self.model.record.data if self.model else mnist.INFO

    def probabilities(self, images: Images) -> Floats:
        return (self.model or BUILT_IN_CLASSIFIER).probabilities(images)

    def predict(self, given: Any) -> Iterator[Prediction]:
        """Read a path, a picture, an array or a stack of them, or a list of any of these."""
        is_one = _is_path(given) or _is_picture(given) or _is_array(given)
        if is_one or isinstance(given, bytes | io.IOBase) or not isinstance(given, Iterable):
            given = [given]
        for are_paths, items in itertools.groupby(given, _is_path):
            if are_paths:
                paths = [Path(each).expanduser() for each in items]
                files = [
                    f for path in paths for f in (path.is_dir() and pictures_under(path)) or [path]
                ]
                yield from self._shared(self._read_files, files)
            else:
                for each in items:
                    yield from self._read_object(each)

    def _shared(
        self, read: Callable[[Sequence[T]], list[Prediction]], items: Sequence[T]
    ) -> Iterable[Prediction]:
        """Read the items on every core, or in this process if the model cannot leave it."""
        is_portable = self.model is None or self.model.is_portable
        return in_parallel(read, items) if is_portable else read(items)

    def _read_object(self, given: Any) -> Iterable[Prediction]:
        if _is_picture(given):
            return self._read_pictures([np.asarray(given.convert("RGBA"))])
        if isinstance(given, bytes | io.IOBase):
            raise InputError(
                "predict takes no bytes or open file; give its path, or Image.open(it)"
            )
        if isinstance(given, Iterable) and not _is_array(given):
            return self.predict(given)
        if self.data.columns and (table := array_source(given, self.data)):
            return self._read_rows(table, self._blank(), [None] * len(table.pixels))
        return self._read_array(as_array(given))

    def _read_files(self, paths: Sequence[Path]) -> list[Prediction]:
        return [each for path in paths for each in self._read_file(path)]

    def _read_pictures(self, pictures: Sequence[Array]) -> list[Prediction]:
        return [self._read_picture(picture, self._blank()) for picture in pictures]

    def _blank(self, file: Path | None = None) -> Prediction:
        return Prediction(
            file=printable(str(file)) if file else None,
            run=self.model.record.id if self.model else BUILT_IN,
        )

    def _read_file(self, path: Path, shown: Path | None = None) -> list[Prediction]:
        """Predict the images in a file. `shown` names it if it is an archive's member."""
        from digitlab.pictures.decode import UnreadablePicture, decode

        blank, is_archive = self._blank(shown or path), path.name.lower().endswith(SUFFIXES)
        try:
            if is_archive and (answers := self._read_archive(path)):
                return answers
            if shown or not (is_archive or path.is_dir() or is_data(DataFile.at(path))):
                picture, scale = decode(path)
                if self._takes_as_values(picture):
                    return self._read_rows(Source(str(path), picture[None]), blank, [None])
                return [self._read_picture(picture, blank, scale)]
            source = rows_in(path, self.data, self.transpose)
            rows = source.ids or [str(row + 1) for row in range(len(source.pixels))]
            return self._read_rows(source, blank, rows)
        except (UnreadablePicture, DataError) as error:
            problem = str(error).removeprefix(str(path)).lstrip(",: ")
            return [msgspec.structs.replace(blank, problem=problem, unreadable=True)]

    def _takes_as_values(self, picture: Array) -> bool:
        """Whether a picture has the size and the depth of those that the run trained on."""
        data = self.data
        is_alike = picture.shape == data.shape and (data.scaling or data.pixel_range[1] > 255)
        return bool(is_alike and is_deep(picture) and not self.prepare)

    def _read_archive(self, path: Path) -> list[Prediction]:
        """Read an archive's pictures, if it has any."""
        with pictures_in_archive(path) as files:
            members = [(Path(file.path), Path(str(file))) for file in files]
            return list(
                self._shared(lambda some: [self._read_file(*each)[0] for each in some], members)
            )

    def _read_array(self, array: Array) -> Iterable[Prediction]:
        if not np.isfinite(array).all():
            raise InputError("predict takes paths, pictures, or arrays of finite numbers")
        if (source := array_source(array, self.data, self.transpose)) is None:
            if self.data.scaling:
                exact_inputs(array, self.data)  # It says which shapes would do.
            return self._shared(self._read_pictures, _pictures_of(array))
        return self._read_rows(source, self._blank(), [None] * len(source.pixels))

    def _read_rows(
        self, source: Source, blank: Prediction, rows: Sequence[str | None]
    ) -> list[Prediction]:
        images = as_input(source, self.data, exactly=self.prepare is not None)
        note = " ".join(source.warnings) or None
        if self.prepare:
            pictures = np.moveaxis(images, 1, 3) if images.ndim == 4 else images
            blanks = [msgspec.structs.replace(blank, row=row, note=note) for row in rows]
            return list(map(self._read_picture, pictures, blanks))
        chances, names = self.probabilities(images), self.data.class_names
        full_box, file, run = (0, 0, images.shape[-1], images.shape[-2]), blank.file, blank.run
        return [
            Prediction(
                file=file,
                row=row,
                label=names[answer],
                confidence=each[answer],
                probabilities=each,
                digits=[Digit(names[answer], each[answer], full_box)],
                note=note,
                run=run,
            )
            for row, answer, each in zip(
                rows, chances.argmax(axis=1).tolist(), chances.tolist(), strict=True
            )
        ]

    def _read_picture(self, picture: Array, blank: Prediction, scale: float = 1.0) -> Prediction:
        blank = msgspec.structs.replace(blank, prepared=self.prepare is not False)
        answer = answer_for(picture, self.data, self.probabilities, prepare=blank.prepared)
        if answer.problem:
            return msgspec.structs.replace(blank, problem=answer.problem)
        first, *others = answer.symbols
        return msgspec.structs.replace(
            blank,
            label=answer.text,
            confidence=float(answer.confidence),
            probabilities=None if others else first.probabilities.tolist(),
            digits=[
                Digit(each.label, float(each.probability), each.box_at(scale))
                for each in answer.symbols
            ],
        )


def _is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def _is_picture(given: Any) -> bool:
    """Whether this is a Pillow image."""
    return hasattr(given, "getbands")


def _is_array(given: Any) -> bool:
    """Whether this is an array of any library's, or nested lists of numbers."""
    while isinstance(given, list | tuple) and given and not hasattr(given[0], "__array__"):
        given = given[0]
    return hasattr(given, "__array__") or isinstance(given, Number)


def _pictures_of(array: Array) -> list[Array]:
    if array.ndim == 4 and array.shape[1] in (1, 3) and array.shape[3] > 4:  # PyTorch's order
        array = np.moveaxis(array, 1, 3)
    single = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not single and not (array.ndim == 3 or (array.ndim == 4 and array.shape[3] <= 4)):
        raise InputError(
            f"an array of shape {array.shape} is no picture; use (height, width), with colours last"
        )
    if array.min() < 0:
        raise InputError("a picture's grey levels must run from 0 to 1, or from 0 to 255")
    return [array] if single else list(array)
