"""A copy of each user's data set, so that its runs outlive the files that it was read from."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from digitlab.data import mnist
from digitlab.data.dataset import DataInfo, Dataset, Part, Withheld
from digitlab.errors import StoreError
from digitlab.store import files
from digitlab.training.record import FORMAT

RECORD, ARRAYS = "data.json", "data.npz"
NAMES = ("x_train", "y_train", "x_test", "y_test")
HASHES = "hashes"


class DataRecord(msgspec.Struct):
    format: int
    data: DataInfo
    # An upload may be the only copy, so it stays until it is deleted by name. Others go with their
    # last run. Where a record does not say which it is, it stays.
    upload: bool = True


def folder_of(root: Path, info: DataInfo) -> Path:
    return root / "data" / info.id


def contents(data: Dataset, *, upload: bool) -> dict[str, Any]:
    shape = (-1, *data.info.shape)
    arrays = (
        array
        for images, labels in (data.pool, data.test)
        for array in (images.reshape(shape), labels)
    )
    record = DataRecord(FORMAT, msgspec.structs.replace(data.info, withheld=Withheld()), upload)
    hashes = {} if data.hashes is None else {HASHES: data.hashes}
    return {RECORD: record, ARRAYS: dict(zip(NAMES, arrays, strict=True)) | hashes}


def read_record(folder: Path) -> DataRecord:
    return files.read_record(folder / RECORD, DataRecord)


def is_intact(folder: Path) -> bool:
    try:
        read_record(folder), files.read_arrays(folder / ARRAYS, *NAMES)
    except StoreError:
        return False
    return True


def load(root: Path, info: DataInfo) -> Dataset:
    if not info.bundled:
        return _load(folder_of(root, info), info)
    return mnist.load() if info.withheld == Withheld() else _mnist_as(info)


@functools.lru_cache(maxsize=2)
def _mnist_as(info: DataInfo) -> Dataset:
    return replace(mnist.load(), info=info)


@functools.lru_cache(maxsize=4)
def _load(folder: Path, info: DataInfo) -> Dataset:
    try:
        arrays = files.read_arrays(folder / ARRAYS, *NAMES)
        hashes = files.read_named_arrays(folder / ARRAYS, HASHES, if_there=True).get(HASHES)
    except StoreError as error:
        raise StoreError(
            f"the stored copy of {info.name} in {folder} is damaged; "
            "train on that data again to restore it"
        ) from error
    pool, test = (
        Part(images.reshape(len(images), -1), labels) for images, labels in (arrays[:2], arrays[2:])
    )
    return Dataset(info, pool, test, hashes)
