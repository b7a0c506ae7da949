"""Pictures in a folder for each class, perhaps under train/ and test/."""

import contextlib
import re
from collections import Counter
from pathlib import Path

import numpy as np

from digitlab import wording
from digitlab.arrays import Pixels
from digitlab.data.files import natural_order, pictures_under
from digitlab.data.readers.source import DataError, Parts, Shape, Source, check_size
from digitlab.pictures.filters import Array
from digitlab.pictures.prepare import network_input
from digitlab.pictures.strokes import NoDigit

PART = re.compile(r"(train|test|val|dev)(ing|id|idation)?[-_ ]?(set|data|images)?", re.IGNORECASE)
LARGEST_KEPT_SIDE = 128  # pictures of one size up to this are taken as they are
PREPARED_SHAPE = (28, 28)


Nested = dict[Path, tuple[str, ...]]  # each picture, and the folders that it is in


def read_folders(folder: Path, shape: Shape | None, preparation: str | None) -> Parts:
    pictures = sorted(pictures_under(folder), key=lambda file: natural_order(file.name))
    check_size(folder, len(pictures), 1)
    parts, notes = _parts(
        _unwrapped({file: file.relative_to(folder).parts[:-1] for file in pictures})
    )
    sizes = {file: _decoded(file).shape[:2] for files in parts for file in files}
    usual, count = Counter(sizes.values()).most_common(1)[0]
    as_they_are = (
        preparation is None and max(usual) <= LARGEST_KEPT_SIDE and count >= 0.9 * len(sizes)
    )
    shape = shape or (usual if as_they_are else PREPARED_SHAPE)
    preparation = None if as_they_are else preparation or "drawing"
    check_size(folder, len(sizes), shape[0] * shape[1])
    train, *test = (_read_part(folder, files, shape, preparation) for files in parts if files)
    train.notes += notes
    if as_they_are and (odd := [file for file, size in sizes.items() if size != usual]):
        train.warnings.append(
            f"Resized {wording.counted(len(odd), 'picture')} of another size, "
            f"such as {odd[0].relative_to(folder)}."
        )
    return train, test[0] if test else None


def _unwrapped(nested: Nested) -> Nested:
    """Without the folders that hold everything, as unzipping leaves them."""
    while len({path[:1] for path in nested.values()}) == 1 and min(map(len, nested.values())) > 1:
        nested = {file: path[1:] for file, path in nested.items()}
    return nested


def _parts(nested: Nested) -> tuple[list[dict[Path, str]], list[str]]:
    """The class of each training picture and of each test picture, and notes on the folders."""
    tops: dict[str, Nested] = {}
    for file, path in nested.items():
        tops.setdefault("".join(path[:1]), {})[file] = path[1:]
    divided = all(map(PART.fullmatch, tops)) and any(
        any(inside.values()) for inside in tops.values()
    )
    if not divided:
        return [_classes(nested)], []
    parts: list[dict[Path, str]] = [{}, {}]
    notes = []
    for name, inside in sorted(tops.items()):
        is_test = name.lower().startswith("test")
        if is_test and len({path[-1:] for path in inside.values()}) == 1:
            notes.append(f"{name}/ has no class folders, so it cannot test")
            continue
        parts[is_test] |= _classes(_unwrapped(inside))
        if name.lower().startswith(("val", "dev")):
            notes.append(f"{name}/ joined the training images")
    if not any(parts):
        raise DataError(next(iter(nested)).parent, "these pictures are in no classes' folders")
    return parts, notes


def _classes(nested: Nested) -> dict[Path, str]:
    owners: dict[str, str] = {}
    for file, path in nested.items():
        if not path:
            raise DataError(
                file,
                "it is in no class's folder; put each picture in a folder named after its class",
            )
        if path[1:] and (other := owners.setdefault(path[1], path[0])) != path[0]:
            remedy = "name the folder that holds the classes, or call the parts train and test"
            raise DataError(
                file,
                f"both {other} and {path[0]} hold a folder {path[1]}, "
                f"so either level could be the class; {remedy}",
            )
    return {file: path[0] for file, path in nested.items()}


def _decoded(file: Path) -> Array:
    from digitlab.pictures.decode import UnreadablePicture, decode

    try:
        return decode(file)
    except UnreadablePicture as error:
        raise DataError(file, f"{error}; mend it or remove it") from error


def _read_part(
    folder: Path, files: dict[Path, str], shape: Shape, preparation: str | None
) -> Source:
    images: dict[Path, Pixels] = {}
    for file in files:
        with contextlib.suppress(NoDigit):
            images[file] = network_input(_decoded(file), *shape, preparation or "resize")
    blank = [str(file.relative_to(folder)) for file in files if file not in images]
    if len(blank) > len(files) / 2:
        raise DataError(
            folder,
            f"most pictures, such as {blank[0]}, show no drawing; set the preparation to resize",
        )
    source = Source(
        str(folder),
        np.array(list(images.values())),
        np.array([files[file] for file in images]),
        preparation=preparation,
    )
    source.notes.append(
        "classes from folder names"
        + (f", pictures prepared as {preparation}" if preparation else "")
    )
    if blank:
        source.warnings.append(
            f"Left out {wording.counted(len(blank), 'picture')} with no {preparation} found: "
            f"{', '.join(blank[:5])}."
        )
    return source
