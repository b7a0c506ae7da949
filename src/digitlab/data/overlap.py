"""Finds the images that a network has trained on, so that it is never scored on them."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.arrays import Flags, Images
from digitlab.data import numbers, pixels
from digitlab.data.dataset import Column, Dataset, Withheld, once_per_dataset
from digitlab.data.split import split
from digitlab.errors import SettingError
from digitlab.settings.spec import Spec

ImageHashes = NDArray[np.uint64]
NO_IMAGES: ImageHashes = np.zeros(0, np.uint64)


def hashes_of(images: Images) -> ImageHashes:
    """Hash each image's pixels, to recognise it in any file and in any order.

    The result's shape is (scales, images). Floats may be rescaled bytes, so they are converted
    back from each likely scale and hashed once for each.
    """
    if images.dtype == np.uint8:
        return _digests(images)[None]
    scales = dict.fromkeys([(0, 1), (0, 255 / 256), (images.min(), images.max())])
    return np.array([_digests(pixels.as_inputs(images, each, slack=np.inf)) for each in scales])


def hashes_of_numbers(values: Images, columns: Sequence[Column]) -> ImageHashes:
    """Hash each row of numbers as it was given, with its words in place of their codes."""
    rows = np.array(values, np.float32).reshape(len(values), -1)
    for at, column in enumerate(each for each in columns if each.is_used):
        if column.words:
            checksums = np.array([*(zlib.crc32(word.encode()) for word in column.words), 0])
            rows[:, at] = checksums[rows[:, at].astype(int)]
    return _digests(rows)


def _digests(rows: Images) -> ImageHashes:
    digests = (hashlib.sha256(row).digest()[:8] for row in np.ascontiguousarray(rows))
    return np.frombuffer(b"".join(digests), "<u8")


def trained_on(data: Dataset, spec: Spec) -> ImageHashes:
    return _of_parts(data)[0][:, split(data, spec).train].ravel()


def is_among(hashes: ImageHashes, known: ImageHashes) -> Flags:
    """Flag each image that has a known hash."""
    if not len(known):
        return np.zeros(hashes.shape[1], bool)
    ordered = np.sort(known)  # np.isin would take several times as long.
    return np.asarray((ordered[np.searchsorted(ordered, hashes) % len(ordered)] == hashes).any(0))


def withholding(
    data: Dataset, specs: Sequence[Spec], seen: ImageHashes
) -> tuple[Dataset, list[Spec]]:
    """Keep the `seen` images out of these runs' validation and test sets, which may shrink.

    If those sets hold no such image, return the data and the specs unchanged.
    """
    if not len(seen):
        return data, list(specs)
    in_pool, in_test = (is_among(hashes, seen) for hashes in _of_parts(data))
    splits = (split(data, spec) for spec in specs)
    if not any(in_pool[each.validation].any() or in_test[each.test].any() for each in splits):
        return data, list(specs)
    to_validate, to_test = int((~in_pool).sum()), int((~in_test).sum())
    if not (to_test and (to_validate or not any(spec.validation_images for spec in specs))):
        purpose, remedy = "test", "name other images as test_data"
        if to_test:
            purpose, remedy = "validate", "add some that it has not seen"
        problem = f"was trained on every image that could {purpose} this run"
        raise SettingError("start_from", f"{problem}, so any score would mislead; {remedy}")
    info = msgspec.structs.replace(data.info, withheld=Withheld.of(in_pool, in_test))
    fitted = [
        spec.changed(
            validation_images=min(spec.validation_images, to_validate),
            test_images=min(spec.test_images, to_test),
        )
        for spec in specs
    ]
    return replace(data, info=info), fitted


@once_per_dataset
def _of_parts(data: Dataset) -> tuple[ImageHashes, ImageHashes]:
    if not (scaling := data.info.scaling):
        return hashes_of(data.pool.images), hashes_of(data.test.images)
    hashes = data.hashes
    if hashes is None:  # Version 0.3 stored no hashes, but its scaling can be undone exactly.
        hashes = _digests(numbers.unscaled(np.vstack([data.pool[0], data.test[0]]), scaling))
    return hashes[None, : data.info.pool_images], hashes[None, data.info.pool_images :]
