"""The types that every reader takes and returns, and the limits and errors that they share."""

import bz2
import contextlib
import gzip
import lzma
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from numpy.typing import NDArray

from digitlab.data.dataset import Column
from digitlab.data.files import printable
from digitlab.errors import InputError
from digitlab.settings.kinds import MAX_IMAGE_PIXELS
from digitlab.settings.spec import MAX_IMAGES

MAX_PIXELS = 2_000_000_000  # three times EMNIST's
MAX_BYTES = 8_000_000_000  # of one array, or of all that archives unpack to
FEWEST_IMAGES = 5
DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zX": lzma.open,
}
FORMATS = "IDX, CSV, .npy, .npz, Parquet, a folder of pictures, or a zip or tar archive of those"
WEB_PAGES = (b"<!doctype", b"<html", b"<?xml", b"<head", b"version https://git-lfs")
Shape = tuple[int, int]


class DataError(InputError):
    """A data file is broken or ambiguous."""

    def __init__(self, place: object, problem: str, script: str = "") -> None:
        super().__init__(f"{place}: {problem}", script)
        self.args = (str(place), problem, script)  # Unpickling rebuilds it from these.


class LabelNeeded(DataError):
    """A table does not show which column is its label. The lab offers the `candidates`."""

    candidates: Sequence[str] = ()


class DataFile(NamedTuple):
    """A file that the user named, or one in a folder or an archive that they named."""

    path: str  # where its bytes are, which for an archive's member is a scratch file
    within: str  # that folder or archive, as the user knows it
    folders: tuple[str, ...]  # that lead from there to the file
    name: str

    @classmethod
    def at(cls, path: Path) -> "DataFile":
        return cls(str(path), str(path.parent), (), printable(path.name))

    @property
    def relative(self) -> str:
        return "/".join([*self.folders, self.name])

    def __str__(self) -> str:
        return str(Path(self.within, self.relative))

    @contextlib.contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        """Open the file's bytes, decompressed if they need it, whatever its name says."""
        try:
            with Path(self.path).open("rb") as stream:
                start = stream.peek(4)
                for signature, decompress in DECOMPRESSORS.items():
                    if start.startswith(signature):
                        with decompress(stream) as decompressed:
                            yield decompressed
                        return
                yield stream
        except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
            if cause := getattr(error, "strerror", None):
                raise DataError(self, f"it cannot be read: {cause}") from error
            raise self.damaged(error) from error

    def damaged(self, cause: Exception) -> DataError:
        return DataError(self, f"it is cut short or damaged ({cause}); download it again")

    def start(self) -> bytes:
        """Return enough of the file's first bytes to detect its format."""
        with self.opened() as stream:
            start = stream.read(1024)
        if start.lstrip(b"\xef\xbb\xbf \r\n\t").lower().startswith(WEB_PAGES):
            problem = "this is a web page or a placeholder, not the data; download it again"
            raise DataError(self, problem)
        return start


class LabelChoice(NamedTuple):
    """What --labels said: a file, a column, or a column of a file."""

    file: Path | None = None
    column: str | None = None


class ReadOptions(NamedTuple):
    """How the user wants the data read."""

    labels: LabelChoice = LabelChoice()
    test_labels: LabelChoice = LabelChoice()
    shape: Shape | None = None  # of an upright image
    transpose: bool | None = None  # by default, only for EMNIST
    preparation: str | None = None
    grey: bool | None = None  # by default, only for ink and colourless images
    colours_last: bool | None = None  # for rows whose channel order is unclear
    ignore: tuple[str, ...] = ()  # columns, by name or number
    columns: tuple[Column, ...] = ()  # the training table's, by which later tables are read
    needs_labels: bool = True
    labels_come_apart: bool = False  # If so, a label column is found only by its name.
    labels_option: str = "--labels"  # that a message should name
    # For a trained run, this turns a picture into its input.
    prepare: Callable[[NDArray[Any]], NDArray[Any]] | None = None

    @property
    def stored_shape(self) -> Shape | None:
        return (self.shape[1], self.shape[0]) if self.shape and self.transpose else self.shape

    def like(self, train: "Source") -> "ReadOptions":
        """Return options that read more data in the way that was decided for the training part."""
        height, width = train.pixels.shape[-2:]
        return self._replace(shape=(height, width), columns=train.columns)


@dataclass
class Labels:
    """Labels that were stored separately from their images."""

    name: str
    values: NDArray[Any]  # numbers or text
    keys: list[str] | None = None  # the ID or file name of each one's image
    lines: list[int] | None = None
    notes: list[str] = field(default_factory=list)
    index: list[str] | None = None  # the table's own row numbers
    parts: list[str | None] | None = None  # each label's part, if the table says


@dataclass
class Source:
    """Images as one file gave them, before their scale and labels are made uniform."""

    name: str
    pixels: NDArray[Any]  # (count, height, width), or in colour (count, 3, height, width)
    labels: NDArray[Any] | None = None  # numbers or text
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    ids: list[str] | None = None
    lines: list[int] | None = None  # of a table's rows
    index: list[str] | None = None  # the table's own row numbers
    parts: list[str | None] | None = None  # each image's part, if a table says
    listed_at: frozenset[str] = frozenset()  # the rows of tables that labelled these pictures
    class_names: dict[str, str] = field(default_factory=dict)  # by label, where they are known
    preparation: str | None = None  # if the reader prepared pictures
    from_pictures: bool = False
    columns: tuple[Column, ...] = ()  # If it has any, `pixels` has the used ones as (count, 1, -1).
    pixel_place: Callable[[int], str] | None = None  # if the images came from several files
    label_place: Callable[[int], str] | None = None  # if the labels came from another file

    @property
    def short_name(self) -> str:
        return printable(Path(self.name).name)

    def transpose(self, note: str = "images transposed") -> None:
        self.pixels = self.pixels.swapaxes(-2, -1)
        self.notes.append(note)

    def check_size(self, wanted: tuple[int, ...]) -> None:
        if self.pixels.shape[-2:] != wanted:
            ours, theirs = ("{} × {}".format(*each) for each in (self.pixels.shape[-2:], wanted))
            raise DataError(
                self.name, f"its images are {ours}, but the training images are {theirs}"
            )

    def take(self, rows: list[int]) -> "Source":
        return replace(
            self,
            pixels=self.pixels[rows],
            labels=None if self.labels is None else self.labels[rows],
            notes=list(self.notes),
            warnings=list(self.warnings),
            ids=self.ids and [self.ids[row] for row in rows],
            parts=self.parts and [self.parts[row] for row in rows],
            pixel_place=lambda index: self.place(rows[index]),
            label_place=lambda index: self.place_of_label(rows[index]),
        )

    def place(self, index: int) -> str:
        if self.pixel_place:
            return self.pixel_place(index)
        return place_in(self.name, self.lines, index)

    def place_of_label(self, index: int) -> str:
        return (self.label_place or self.place)(index)


def place_in(name: str, lines: list[int] | None, index: int) -> str:
    return f"{name}, line {lines[index]}" if lines else f"{name}, image {index}"


@dataclass
class Parts:
    """The training and test images of a file or a folder, with what was read and left out."""

    train: Source
    test: Source | None = None
    files: list[DataFile] = field(default_factory=list)  # that were read, apart from pictures
    left_out: list[str] = field(default_factory=list)


def check_size(place: object, count: int, pixels: int, item_bytes: int = 1) -> None:
    for found, limit, what in (
        (count, MAX_IMAGES, "images"),
        (pixels, MAX_IMAGE_PIXELS, "pixels in an image"),
        (count * pixels, MAX_PIXELS, "pixels in all"),
        (count * pixels * item_bytes, MAX_BYTES, "bytes"),
    ):
        if found > limit:
            raise DataError(place, f"it has at least {found:,} {what}, and the limit is {limit:,}")


def shape_of(pixels: int, given: Shape | None) -> Shape | None:
    """Return the given shape, or by default a square, if it has this many pixels."""
    side = math.isqrt(max(0, pixels))
    height, width = given or (side, side)
    return (height, width) if height * width == pixels > 1 else None
