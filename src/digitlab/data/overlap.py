"""Tells which images a network has trained on, so that they are never used to judge it."""

import hashlib
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.arrays import Flags, Images
from digitlab.data import numbers, pixels
from digitlab.data.dataset import DataInfo, Dataset, Withheld, once_per_dataset
from digitlab.data.split import split
from digitlab.errors import SettingError
from digitlab.settings.spec import Spec

ImageHashes = NDArray[np.uint64]
NO_IMAGES: ImageHashes = np.zeros(0, np.uint64)


def hashes_of(images: Images, data: DataInfo) -> ImageHashes:
    """Hash each image's values, by which it is known in any file and in any order.

    Returns (readings, images). Pixels that are no bytes may have been saved from bytes on another
    scale, so they are hashed under each reading that would undo that.
    """
    if data.scaling:
        readings = [numbers.unscaled(images, data.scaling)]
    elif images.dtype == np.uint8:
        readings = [images]
    else:
        scales = dict.fromkeys([(0, 1), (0, 255 / 256), (images.min(), images.max())])
        readings = [pixels.as_inputs(images, scale, slack=np.inf) for scale in scales]
    rows = (image for reading in readings for image in np.ascontiguousarray(reading))
    digests = b"".join(hashlib.sha256(image).digest()[:8] for image in rows)
    return np.frombuffer(digests, "<u8").reshape(len(readings), -1)


def trained_on(data: Dataset, spec: Spec) -> ImageHashes:
    return _of_parts(data)[0][:, split(data, spec).train].ravel()


def is_among(hashes: ImageHashes, known: ImageHashes) -> Flags:
    """Say of each image whether any of its hashes is known."""
    if not len(known):
        return np.zeros(hashes.shape[1], bool)
    ordered = np.sort(known)  # np.isin would take several times as long.
    return np.asarray((ordered[np.searchsorted(ordered, hashes) % len(ordered)] == hashes).any(0))


def withholding(
    data: Dataset, specs: Sequence[Spec], seen: ImageHashes
) -> tuple[Dataset, list[Spec]]:
    """Keep the `seen` images out of these runs' validation and test, which may shrink for it.

    If they would meet none of those images, the data and the specs come back unchanged.
    """
    if not len(seen):
        return data, list(specs)
    in_pool, in_test = (is_among(hashes, seen) for hashes in _of_parts(data))
    splits = (split(data, spec) for spec in specs)
    if not any(in_pool[each.validation].any() or in_test[each.test].any() for each in splits):
        return data, list(specs)
    to_validate, to_test = int((~in_pool).sum()), int((~in_test).sum())
    if not (to_validate and to_test):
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
    return Dataset(info, data.pool, data.test), fitted


@once_per_dataset
def _of_parts(data: Dataset) -> tuple[ImageHashes, ImageHashes]:
    return hashes_of(data.pool.images, data.info), hashes_of(data.test.images, data.info)
