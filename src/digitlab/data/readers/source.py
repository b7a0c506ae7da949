"""What every reader returns, and the limits and complaints that they share."""

import contextlib
import gzip
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, cast

from numpy.typing import NDArray

from digitlab.errors import InputError
from digitlab.settings import MAX_IMAGES

MAX_IMAGE_PIXELS = 512 * 512
MAX_PIXELS = 2_000_000_000  # three times EMNIST's
Shape = tuple[int, int]


class DataError(InputError):
    """A data file is broken or ambiguous."""

    def __init__(self, place: object, problem: str) -> None:
        super().__init__(f"{place}: {problem}")


@dataclass
class Source:
    """Images as one file gave them, before their range and labels are made uniform."""

    name: str
    pixels: NDArray[Any]  # (count, height, width)
    labels: NDArray[Any] | None  # numbers or text
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    ids: list[str] | None = None
    lines: list[int] | None = None  # of a table's rows
    class_names: dict[str, str] = field(default_factory=dict)  # by label, where they are known
    listed_names: list[str] | None = None  # or in the labels' order, where it lists them
    preparation: str | None = None  # if the reader prepared pictures

    def place(self, index: int) -> str:
        return (
            f"{self.name}, line {self.lines[index]}"
            if self.lines
            else f"{self.name}, image {index}"
        )


Parts = tuple[Source, Source | None]  # for training, and for testing if there is one


def check_size(place: object, count: int, pixels: int) -> None:
    for found, limit, what in (
        (count, MAX_IMAGES, "images"),
        (pixels, MAX_IMAGE_PIXELS, "pixels in an image"),
        (count * pixels, MAX_PIXELS, "pixels in all"),
    ):
        if found > limit:
            raise DataError(place, f"it has at least {found:,} {what}, and the limit is {limit:,}")


def shape_of(pixels: int, given: Shape | None) -> Shape | None:
    """The shape of flattened images: the one given if it fits, or else a square."""
    side = math.isqrt(pixels)
    height, width = given or (side, side)
    return (height, width) if height * width == pixels > 1 else None


@contextlib.contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """A file's bytes, unzipped if they are gzip's, whatever its name says."""
    try:
        with path.open("rb") as file:
            zipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            stream = cast(IO[bytes], gzip.GzipFile(fileobj=file)) if zipped else file
            start = stream.read(200).lstrip(b"\xef\xbb\xbf \r\n\t").lower()
            if start.startswith(
                (b"<!doctype", b"<html", b"<?xml", b"<head", b"version https://git-lfs")
            ):
                raise DataError(
                    path, "this is a web page or a placeholder, not the data; download it again"
                )
            stream.seek(0)
            yield stream
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise DataError(
            path, f"the gzip file is cut short or damaged ({error}); download it again"
        ) from error
    except OSError as error:
        raise DataError(path, f"it cannot be read: {error.strerror}") from error
