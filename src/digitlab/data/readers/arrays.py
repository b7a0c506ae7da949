"""Arrays from Python, and .npz files such as Keras's. Nothing is unpickled."""

import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from digitlab.data.readers.source import DataError, Parts, Shape, Source, check_size, shape_of
from digitlab.pictures.ink import LUMA

TRAINING_KEYS = [
    ("x_train", "y_train"),
    ("train_x", "train_y"),
    ("train_images", "train_labels"),
    ("x", "y"),
    ("images", "labels"),
    ("data", "target"),
    ("data", "labels"),
    ("arr_0", "arr_1"),
]
LONGEST_ITEM = 1024  # bytes; a label of 256 characters
BROKEN = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    ValueError,
    NotImplementedError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
)


def from_arrays(name: str, images: Any, labels: Any, shape: Shape | None) -> Source:
    try:
        pixels, labels = np.asarray(images), np.asarray(labels)
    except ValueError as error:
        raise DataError(name, "the images must all have one size") from error
    if pixels.dtype.kind not in "biuf":
        raise DataError(name, f"pixels must be numbers, not {pixels.dtype}")
    check_size(name, len(np.atleast_1d(pixels)), math.prod(pixels.shape[1:]))
    source = Source(name, pixels, _one_per_image(name, labels))
    source.pixels = _grey_images(source, shape)
    if len(labels) != len(pixels):
        raise DataError(name, f"there are {len(pixels):,} images but {len(labels):,} labels")
    return source


def _grey_images(source: Source, shape: Shape | None) -> NDArray[Any]:
    pixels = source.pixels
    if pixels.ndim == 2 and (shape := shape_of(pixels.shape[1], shape)):
        return pixels.reshape(-1, *shape)
    if pixels.ndim == 4 and pixels.shape[3] not in (1, 3):
        pixels = np.moveaxis(pixels, 1, 3)
    if pixels.ndim == 4 and pixels.shape[3] == 3:
        source.notes.append("colour turned to grey")
        grey = pixels @ np.array(LUMA, np.float32)
        return np.asarray(
            grey.round() if pixels.dtype.kind in "iu" else grey.clip(pixels.min(), pixels.max())
        )
    if pixels.ndim == 3 or (pixels.ndim == 4 and pixels.shape[3] == 1):
        return pixels.reshape(pixels.shape[:3])
    remedy = "use (count, height, width), or give the image size"
    raise DataError(
        source.name, f"an array of shape {source.pixels.shape} is no stack of images; {remedy}"
    )


def _one_per_image(name: str, labels: NDArray[Any]) -> NDArray[Any]:
    if labels.ndim == 1 or labels.shape[1:] == (1,):
        return labels.ravel()
    if labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        return np.asarray(labels.argmax(axis=1))
    raise DataError(name, f"labels of shape {labels.shape} are neither one to an image nor one-hot")


def read_npz(path: Path, shape: Shape | None) -> Parts:
    try:
        with zipfile.ZipFile(path) as archive:
            return _read_archive(path, archive, shape)
    except DataError:
        raise
    except BROKEN as error:
        raise DataError(path, f"it is not a whole .npz file ({error})") from error


def _read_archive(path: Path, archive: zipfile.ZipFile, shape: Shape | None) -> Parts:
    members = {
        name.lower().removesuffix(".npy"): name
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    if not members:
        raise DataError(
            path, "it is a zip file with no arrays in it; unzip it, and name the folder"
        )
    unread = set(members)

    def array(key: str) -> NDArray[Any]:
        if key not in members:
            raise DataError(path, f"it has no array {key}, only {', '.join(members)}")
        unread.discard(key)
        with archive.open(members[key]) as file:
            read_header = (
                npy.read_array_header_1_0
                if npy.read_magic(file) == (1, 0)
                else npy.read_array_header_2_0
            )
            size, _, dtype = read_header(file)
            if dtype.hasobject or dtype.itemsize > LONGEST_ITEM:
                raise DataError(
                    path,
                    f"{key} holds Python objects, which are never loaded; "
                    "save plain numbers or text",
                )
            check_size(f"{path}, {key}", math.prod(size[:1]), math.prod(size[1:]))
            file.seek(0)
            return npy.read_array(file, allow_pickle=False)

    def part(images: str, labels: str) -> Source:
        return from_arrays(f"{path}, {images}", array(images), array(labels), shape)

    keys = next((pair for pair in TRAINING_KEYS if members.keys() >= set(pair)), TRAINING_KEYS[0])
    train, test_keys = part(*keys), [key.replace("train", "test") for key in keys]
    test = part(*test_keys) if unread >= set(test_keys) else None
    if "class_names" in members:
        train.listed_names = array("class_names").ravel().astype(str).tolist()
    if unread:
        train.warnings.append(
            f"These arrays of {path.name} were not used: {', '.join(sorted(unread))}."
        )
    return train, test
