"""IDX, the format of MNIST, Fashion-MNIST and EMNIST: images in one file and labels in another."""

import math
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from digitlab.data.files import visible_files
from digitlab.data.readers.source import DataError, Parts, Source, check_size, opened

TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
NAME = re.compile(
    r"(?P<set>.*?)(?P<part>train|test|t10k)?[-._]?(?P<kind>images|labels)"
    r"[-._]idx\d[-._][a-z]+( ?\(\d+\))?(\.gz)?"
)


class Role(NamedTuple):
    """What a file's name says that it holds."""

    set: Path  # its folder and prefix
    test: bool
    kind: str


def role_of(path: Path) -> Role | None:
    match = NAME.fullmatch(path.name.lower())
    if match is None:
        return None
    # Some unzippers put each file in a folder of its own name.
    folder = path.parent.parent if NAME.fullmatch(path.parent.name.lower()) else path.parent
    return Role(folder / f"{match['set']}*", match["part"] in ("test", "t10k"), match["kind"])


def read_idx(path: Path) -> Parts:
    """From a folder that holds one set, or from any file of a set."""
    named = None if path.is_dir() else role_of(path)
    if not path.is_dir() and named is None:
        raise DataError(path, "an IDX file's name must say its part, like train-images-idx3-ubyte")
    folder = named.set.parent if named else path
    nearby = [*folder.glob("*"), *folder.glob("*idx*/*")] if named else visible_files(folder)
    zipped_first = sorted(
        filter(Path.is_file, nearby), key=lambda file: (file == path, file.suffix != ".gz")
    )
    files = {role: file for file in zipped_first if (role := role_of(file))}
    sets = [named.set] if named else sorted({role.set for role in files})
    if len(sets) > 1:
        example = next(
            file for role, file in files.items() if role.kind == "images" and not role.test
        )
        raise DataError(
            path,
            f"it holds {len(sets)} data sets; name one set's training images, such as {example}",
        )
    parts = [test for test in (False, True) if any(role[:2] == (sets[0], test) for role in files)]
    if named and named.test:
        parts = [True]
    train, *test = (_read_pair(files, Role(sets[0], part, "images")) for part in parts)
    return train, test[0] if test else None


def _read_pair(files: dict[Role, Path], role: Role) -> Source:
    images_file, labels_file = files.get(role), files.get(role._replace(kind="labels"))
    if images_file is None or labels_file is None:
        lacking = "labels" if images_file else "images"
        raise DataError(images_file or labels_file, f"the file of its {lacking} is not beside it")
    images, labels = _read_array(images_file, 3), _read_array(labels_file, 1)
    if len(images) != len(labels):
        raise DataError(
            images_file,
            f"it has {len(images):,} images, but {labels_file.name} has {len(labels):,} labels",
        )
    return Source(str(images_file), images, labels)


def _read_array(path: Path, dimensions: int) -> NDArray[Any]:
    with opened(path) as file:
        header = file.read(4 + 4 * dimensions)
        if len(header) < 4 + 4 * dimensions or header[:2] != b"\0\0" or header[2] not in TYPES:
            raise DataError(path, "it does not begin with an IDX header")
        if header[3] != dimensions:
            raise DataError(
                path,
                f"its name calls for {dimensions} dimensions, but its header gives {header[3]}",
            )
        shape, dtype = struct.unpack(f">{dimensions}I", header[4:]), np.dtype(TYPES[header[2]])
        check_size(path, shape[0], math.prod(shape[1:]))
        size = math.prod(shape) * dtype.itemsize
        content = file.read(size)
        if len(content) < size:
            raise DataError(
                path,
                f"it is cut short after {len(content):,} of the {size:,} bytes that its "
                "header promises",
            )
        if file.read(1):
            raise DataError(path, f"it goes on past the {shape[0]:,} items that its header counts")
    return np.frombuffer(content, dtype).reshape(shape)
