"""Labelled images, in a pool for training and validation and a part for testing."""

import functools
import hashlib
import math
import re
import string
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.arrays import Flags, Images, Indices, sha256
from digitlab.model.network import Network
from digitlab.model.weights import InputScale
from digitlab.pictures.fitting import BOX
from digitlab.settings.resolving import DataSize
from digitlab.settings.spec import Spec

Function = TypeVar("Function", bound=Callable[..., Any])


class Preparation(msgspec.Struct, frozen=True):
    """How a new picture is made to look like the data: see pictures.prepare.network_input."""

    kind: str = "digit"
    box: float = BOX
    ground: str = "dark"  # the background: dark, light or mixed


class Scaling(msgspec.Struct, frozen=True):
    """How numbers become a model's inputs: (value - offset) / scale, by column or alike for all."""

    offsets: tuple[float, ...] = (0.0,)
    scales: tuple[float, ...] = (1.0,)


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """A column of the training table: the label, one that was left out, words or numbers."""

    name: str  # "column 3", if the table gave none
    is_label: bool = False
    left_out: str = ""  # why, if it is left out
    words: tuple[str, ...] = ()  # Each has an input, and its index here is its code.
    median: float | None = None  # fills missing numbers; None in runs of version 0.3
    marks_gaps: bool = False  # whether a second input is 1 where a number is missing

    @property
    def is_used(self) -> bool:
        return not (self.is_label or self.left_out)


class Coding(NamedTuple):
    """How the used columns' values become inputs, with an entry for each input.

    An input is its source column's value, with `fill` in place of NaN. Unless its code is NaN,
    the input then becomes 1 if it equals the code, and 0 if not.
    """

    names: tuple[str, ...]
    sources: tuple[int, ...]
    fills: tuple[float, ...]
    codes: tuple[float, ...]

    @classmethod
    def of(cls, columns: Iterable[Column]) -> "Coding":
        inputs: list[tuple[str, int, float, float]] = []
        for at, column in enumerate(each for each in columns if each.is_used):
            name, fill = column.name, math.nan if column.median is None else column.median
            words = [(f"{name} = {w}", at, -1, code) for code, w in enumerate(column.words)]
            inputs += words or [(name, at, fill, math.nan)]
            inputs += [(f"{name} is missing", at, math.inf, math.inf)] * column.marks_gaps
        return cls(*zip(*inputs, strict=True))


def are_named(columns: Iterable[Column]) -> bool:
    return not all(re.fullmatch(r"column \d+", each.name) for each in columns)


def feature_names(columns: Sequence[Column]) -> tuple[str, ...]:
    """Return the inputs' names, or none for the unnamed numbers of an array or a signal."""
    has_names = are_named(columns) or any(each.words for each in columns)
    return Coding.of(columns).names if has_names else ()


class Withheld(msgspec.Struct, frozen=True):
    """The images that a run's starting weights were trained on, as one bit for each image.

    The run may train on them, but not validate or test on them.
    """

    pool: bytes = b""
    test: bytes = b""

    @classmethod
    def of(cls, pool: Flags, test: Flags) -> "Withheld":
        return cls(np.packbits(pool).tobytes(), np.packbits(test).tobytes())

    def flags(self, part: str, images: int) -> Flags:
        """Flag the withheld images in the part "pool" or "test"."""
        flags = np.zeros(images, bool)
        bits = np.unpackbits(np.frombuffer(getattr(self, part), np.uint8))[:images]
        flags[: len(bits)] = bits
        return flags


class DataInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What a run records about its data."""

    name: str
    sha256: str
    height: int
    width: int
    class_names: tuple[str, ...]
    pool_images: int
    test_images: int
    bundled: bool = True  # whether this is the MNIST inside the package
    channels: int = 1  # or 3 in colour, stored as red, green and blue planes
    colours_last: bool = True  # whether the files had the channels last
    centre: float = 0.0  # what a built-in network subtracts from each colour value
    floats: bool = False  # whether the training images are float32, and not bytes
    scaling: Scaling | None = None  # for numbers; None for pixels
    standard_scores: bool = False  # Version 0.3 scaled numbers by powers of two instead.
    columns: tuple[Column, ...] = ()  # for the rows of a table or an array
    has_copies: bool = False  # whether some rows are identical, and a split keeps those together
    unrounded: bool = False  # Version 0.2 rounded all values to bytes, and so its runs still do.
    labels: tuple[str, ...] = ()  # each class's label in the files, if it was given another name
    pixel_range: tuple[float, float] = (0, 255)  # black and white, or the scaled numbers' range
    usual_peak: float = 1.0  # a typical image's brightest pixel, as a share of white
    inverted: bool = False  # whether the files had dark ink on a light background
    transposed: bool = False  # whether the user gave --transpose
    in_order: bool = False  # whether the user gave --signal
    preparation: Preparation = Preparation()
    reading: str = ""  # a summary of what was read
    warnings: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # fingerprints of its files, which no export may replace
    withheld: Withheld = Withheld()  # from this run or study, and not from the data set as stored

    @property
    def id(self) -> str:
        return self.sha256[:16]

    @property
    def reuse_key(self) -> tuple[object, ...]:
        """What must match for a run to be reused: the images, and how their files were read."""
        reading = self.pixel_range, self.inverted, self.transposed, self.features, self.has_copies
        return self.sha256, *reading, self.withheld

    @property
    def shape(self) -> tuple[int, ...]:
        """One image's shape, which in colour begins with its channels."""
        return (self.channels, self.height, self.width)[self.channels == 1 :]

    @property
    def used_columns(self) -> list[Column]:
        return [each for each in self.columns if each.is_used]

    @property
    def given_shape(self) -> tuple[int, ...]:
        """The shape in which one image is given to the model. A row has a value for each column."""
        return (1, len(self.used_columns)) if self.columns else self.shape

    @property
    def needs_float64(self) -> bool:
        """Whether float32 would blur some numbers, such as timestamps, before they are centred."""
        offsets, scales, *_ = self.input_scale
        return bool((np.abs(offsets) > 1024 * np.array(scales)).any())

    @property
    def features(self) -> tuple[str, ...]:
        return feature_names(self.columns)

    @property
    def is_signal(self) -> bool:
        """Whether each image is one line of values."""
        return min(self.height, self.width) == 1

    @property
    def input_scale(self) -> InputScale:
        """How a built-in network's first layer gets these images."""
        offsets, scales = msgspec.structs.astuple(self.scaling or Scaling((self.centre,)))
        return InputScale(offsets, scales, self.scaling is None, self.features)

    @property
    def item(self) -> str:
        """The word for one example."""
        return "row" if self.is_signal else "image"

    @property
    def noun(self) -> str:
        """The word for one of an image's inputs."""
        return "value" if self.scaling or self.channels > 1 else "pixel"

    @property
    def rounds(self) -> bool:
        """Whether new values are rounded to bytes, as the training images were."""
        return not (self.bundled or self.unrounded)

    @property
    def has_old_conversion(self) -> bool:
        """Whether an earlier version converted its files differently from this one."""
        return self.rounds or (self.scaling is not None and not self.standard_scores)

    @property
    def has_digits(self) -> bool:
        """Whether the data is digits in MNIST's form, so that its runs can read numbers."""
        return self.preparation.kind == "digit" and set(self.class_names) <= set(string.digits)

    @property
    def cautions(self) -> list[str]:
        """The warnings from reading the data, and one for any images that were withheld."""
        if self.withheld == Withheld():
            return list(self.warnings)
        in_pool = self.withheld.flags("pool", self.pool_images).sum()
        in_test = self.withheld.flags("test", self.test_images).sum()
        return [
            *self.warnings,
            f"The starting weights were trained on {in_pool:,} of the {self.pool_images:,} images "
            f"for training and validation, and on {in_test:,} of the {self.test_images:,} test "
            "images. Validation and test use only the others.",
        ]

    @property
    def has_order(self) -> bool:
        """Whether neighbouring values belong together, as in a picture or a signal."""
        return self.in_order or (not self.features and self.given_shape == self.shape)

    @property
    def size(self) -> DataSize:
        return DataSize(
            math.prod(self.shape),
            self.class_names,
            self.pool_images,
            self.test_images,
            self.bundled,
            network_of=self.network,
            has_order=self.has_order,
            is_signal=self.is_signal,
            has_pixels=self.scaling is None,
        )

    def network(self, spec: Spec) -> Network:
        return Network(
            image_shape=(self.height, self.width),
            widths=spec.widths,
            classes=len(self.class_names),
            residual=spec.residual,
            activation=spec.activation,
            deskew=spec.deskew,
            channels=self.channels,
            centre=self.centre,
            convolutions=spec.convolutions,
            norm=spec.norm,
        )


class Part(NamedTuple):
    images: Images  # (count, channels * height * width)
    labels: Indices  # (count,), int32

    def take(self, indices: Indices | slice) -> "Part":
        return Part(self.images[indices], self.labels[indices])


@dataclass(frozen=True, eq=False)
class Dataset:
    info: DataInfo
    pool: Part
    test: Part
    # Hashes of the rows before scaling, for the pool and then the test part.
    hashes: NDArray[np.uint64] | None = None
    derived: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dataset, (self.info, self.pool, self.test, self.hashes)


def once_per_dataset(function: Function) -> Function:
    """Cache a function's results on its first argument, a Dataset, so they are freed with it."""

    @functools.wraps(function)
    def cached(data: Dataset, *arguments: Hashable) -> Any:
        if (key := (function.__name__, *arguments)) not in data.derived:
            data.derived[key] = function(data, *arguments)
        return data.derived[key]

    return cached  # type: ignore[return-value]


def identity(info: DataInfo, pool: Part, test: Part) -> str:
    """Return the SHA-256 that identifies a user's data set."""
    facts = [sha256(*pool), sha256(*test), info.height, info.width, info.class_names]
    more: list[object] = [info.scaling] if info.scaling else []
    more += [each for each in info.columns if each != Column(each.name)]
    more += ["signal"] * info.in_order
    return hashlib.sha256(msgspec.json.encode([*facts, info.preparation, *more])).hexdigest()
