"""Pictures in a folder for each class, perhaps under train/ and test/."""

import contextlib
from pathlib import Path

import numpy as np

from digitlab import wording
from digitlab.arrays import Pixels
from digitlab.data.files import natural_order, pictures_under
from digitlab.data.readers.source import DataError, Parts, Shape, Source, check_size
from digitlab.pictures.filters import Array
from digitlab.pictures.prepare import network_input
from digitlab.pictures.strokes import NoDigit

TRAINING, TESTING = {"train", "training", "val", "valid", "validation"}, {"test", "testing"}
LARGEST_KEPT_SIDE = 128  # pictures of one size up to this are taken as they are
PREPARED_SHAPE = (28, 28)


def read_folders(folder: Path, shape: Shape | None, preparation: str | None) -> Parts:
    pictures = {file: file.relative_to(folder).parts for file in pictures_under(folder)}
    check_size(folder, len(pictures), 1)
    divided = {path[0].lower() for path in pictures.values()} <= TRAINING | TESTING
    parts: tuple[dict[Path, str], dict[Path, str]] = ({}, {})
    for file, path in sorted(pictures.items(), key=lambda item: natural_order(item[0].name)):
        if len(path) < 2 + divided:
            raise DataError(
                file,
                "it is in no class's folder; put each picture in a folder named after its class",
            )
        parts[divided and path[0].lower() in TESTING][file] = path[divided]

    sizes = {_decoded(file).shape[:2] for file in pictures}
    if len(sizes) == 1 and max(size := min(sizes)) <= LARGEST_KEPT_SIDE and preparation is None:
        shape, preparation = shape or size, None
    else:
        shape, preparation = shape or PREPARED_SHAPE, preparation or "drawing"
    check_size(folder, len(pictures), shape[0] * shape[1])
    train, *test = (_read_part(folder, files, shape, preparation) for files in parts if files)
    return train, test[0] if test else None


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
