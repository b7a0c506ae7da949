"""A user's own data, from whatever form it comes in to a Dataset."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from digitlab import wording
from digitlab.arrays import sha256
from digitlab.data import pixels, readers
from digitlab.data.classes import number_classes
from digitlab.data.dataset import DataInfo, Dataset, Part
from digitlab.data.readers.arrays import from_arrays
from digitlab.data.readers.source import DataError, Parts, Shape, Source
from digitlab.data.split import stratified_shuffle
from digitlab.errors import SettingError

TEST_SHARE, FEWEST_IMAGES = 0.15, 5


def load(
    data: Any,
    test_data: Any = None,
    class_names: Sequence[str] | None = None,
    image_size: Shape | None = None,
    preparation: str | None = None,
) -> Dataset:
    """`data` and `test_data` are each a path or a pair of arrays, (images, labels)."""
    train, test = _sources("data", data, image_size, preparation)
    if test_data is not None:
        shape = (train.pixels.shape[1], train.pixels.shape[2]) if train.preparation else image_size
        first, second = _sources("test_data", test_data, shape, train.preparation)
        test = second or first
    if test and test.labels is None and test_data is None:
        train.notes.append(f"{Path(test.name).name} has no labels, so it cannot test")
        test = None
    sources = [train, test] if test else [train]
    _check(sources)
    if image_size not in (None, train.pixels.shape[1:]):
        raise SettingError(
            "image_size",
            "differs from these images' own, {} × {}; leave it out".format(*train.pixels.shape[1:]),
        )

    labels, names = number_classes(sources, class_names or train.listed_names)
    levels = pixels.pixel_range(train)
    ranges = [levels, *(pixels.pixel_range(source, levels) for source in sources[1:])]
    parts = list(map(Part, map(pixels.as_bytes, sources, ranges), labels))
    pool, tested = parts if test else _hold_out(parts[0])

    _, height, width = train.pixels.shape
    prepared = pixels.preparation_for(
        pool.images.reshape(-1, height, width), names, train.preparation or preparation
    )
    identity = msgspec.json.encode([sha256(*pool), sha256(*tested), height, width, names, prepared])
    info = DataInfo(
        name=Path(data).resolve().name if isinstance(data, str | os.PathLike) else "arrays",
        sha256=hashlib.sha256(identity).hexdigest(),
        height=height,
        width=width,
        class_names=names,
        pool_images=len(pool.labels),
        test_images=len(tested.labels),
        bundled=False,
        pixel_range=levels,
        preparation=prepared,
        reading=_reading(sources, ranges, names, len(tested.labels)),
        warnings=(
            *(w for source in sources for w in source.warnings),
            *_warnings(pool, tested, names),
        ),
    )
    return Dataset(info, pool, tested)


def _sources(setting: str, data: Any, shape: Shape | None, preparation: str | None) -> Parts:
    if isinstance(data, str | os.PathLike):
        return readers.read(Path(data).expanduser(), shape, preparation)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise SettingError(setting, "must be a path, or a pair of arrays: (images, labels)")
    if all(isinstance(half, tuple) and len(half) == 2 for half in data):  # as Keras loads them
        return from_arrays(setting, data[0][0], data[0][1], shape), from_arrays(
            "test_data", data[1][0], data[1][1], shape
        )
    return from_arrays(setting, data[0], data[1], shape), None


def _check(sources: list[Source]) -> None:
    for source, fewest in zip(sources, (FEWEST_IMAGES, 1), strict=False):
        if source.labels is None:
            raise DataError(
                source.name, "it has pixels but no labels, so it can only be used with predict"
            )
        if len(source.pixels) < fewest or not source.pixels.size:
            raise DataError(
                source.name,
                f"it has {wording.counted(len(source.pixels), 'image')}, "
                f"and at least {fewest} with pixels are needed",
            )
        if source.pixels.shape[1:] != sources[0].pixels.shape[1:]:
            sizes = ("{} × {}".format(*each.pixels.shape[1:]) for each in (source, sources[0]))
            raise DataError(
                source.name, "its images are {}, but the training images are {}".format(*sizes)
            )


def _hold_out(whole: Part) -> tuple[Part, Part]:
    count = max(1, round(TEST_SHARE * len(whole.labels)))
    tested, rest = np.split(stratified_shuffle(whole.labels, row=1), [count])
    return whole.take(np.sort(rest)), whole.take(np.sort(tested))


def _reading(
    sources: list[Source], ranges: list[pixels.Range], names: tuple[str, ...], tested: int
) -> str:
    count, height, width = sources[0].pixels.shape
    shown = ", ".join(names[:12]) + ", …" * (len(names) > 12)
    levels = " and ".join(dict.fromkeys(f"{low:g} to {high:g}" for low, high in ranges))
    facts = [
        f"{count:,} images of {height} × {width} in {len(names):,} classes ({shown})",
        f"pixels from {levels}",
    ]
    testing = (
        f"{tested:,} more to test"
        if sources[1:]
        else f"no test part, so {tested:,} were held out, seeded and stratified"
    )
    return "; ".join([*facts, *sources[0].notes, testing]) + "."


def _warnings(pool: Part, test: Part, names: tuple[str, ...]) -> list[str]:
    found, known = [], {hash(image.tobytes()) for image in pool.images}
    if repeated := sum(hash(image.tobytes()) in known for image in test.images):
        found.append(
            f"{repeated:,} of the {len(test.images):,} test images also stand among the "
            "training images, which flatters the score."
        )
    if unseen := np.setdiff1d(test.labels, pool.labels).tolist():
        found.append(
            "Some classes have test images but none to train on: "
            f"{', '.join(names[c] for c in unseen[:12])}."
        )
    return found
