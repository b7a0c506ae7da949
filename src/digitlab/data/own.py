"""Loads a user's own data, in whatever form it comes, as a Dataset."""

import os
from pathlib import Path
from typing import Any, TypeGuard

import msgspec
import numpy as np

from digitlab import wording
from digitlab.data import converting, pixels
from digitlab.data.classes import NO_LABEL, can_test, labels_of, number_classes, without_unlabelled
from digitlab.data.dataset import DataInfo, Dataset, Part, identity
from digitlab.data.files import printable
from digitlab.data.fingerprints import fingerprints
from digitlab.data.given import check_usable, label_choice, parts_of, unused
from digitlab.data.names import is_minus_one_a_class, name_classes, names_file
from digitlab.data.readers.labels.joining import check_same_size, match_class_numbers
from digitlab.data.readers.roles import role_of
from digitlab.data.readers.source import (
    FEWEST_IMAGES,
    DataError,
    LabelChoice,
    Parts,
    ReadOptions,
    Shape,
    Source,
)
from digitlab.data.split import stratified_shuffle
from digitlab.errors import SettingError

TEST_SHARE = 0.15


def load(
    data: Any,
    test_data: Any = None,
    *,
    labels: str | Path | LabelChoice | None = None,
    test_labels: str | Path | LabelChoice | None = None,
    class_names: Any = None,
    image_size: Shape | None = None,
    transpose: bool | None = None,
    preparation: str | None = None,
    grey: bool | None = None,
) -> Dataset:
    """Load a user's data set. `data` and `test_data` are each a path, or (images, labels)."""
    options = ReadOptions(
        label_choice(labels, data),
        label_choice(test_labels, data if test_data is None else test_data),
        image_size,
        transpose,
        preparation,
        grey,
    )
    parts = _parts(data, test_data, options)
    train, test = _without_unlabelled(parts.train, parts.test, class_names)
    sources = [train, test] if test else [train]
    if image_size not in (None, train.pixels.shape[-2:]):
        own_size = "{} × {}".format(*train.pixels.shape[-2:])
        raise SettingError(
            "image_size", f"differs from these images' own, {own_size}; leave it out"
        )

    classes, spelt = number_classes(sources)
    names = name_classes(spelt, class_names, train.class_names)
    colours_last = train.from_pictures or train.pixels.strides[1] <= train.pixels.strides[2]
    images, conversion = converting.training_inputs(train, classes[0], grey)
    labelled = Part(images.reshape(len(images), -1), classes[0])
    pool, tested = (labelled, None) if test else _hold_out(labelled)

    height, width = images.shape[-2:]
    stack, kind = pool.images.reshape(-1, *images.shape[1:]), train.preparation or preparation
    paths = [data, test_data, options.labels.file, options.test_labels.file]
    paths += [names_file(class_names), *(file.path for file in parts.files)]
    info = DataInfo(
        name=printable(Path(data).resolve().name) if _is_path(data) else "arrays",
        sha256="",
        height=height,
        width=width,
        class_names=names,
        labels=() if names == spelt else spelt,
        pool_images=len(pool.labels),
        test_images=0,
        bundled=False,
        channels=3 if images.ndim == 4 else 1,
        colours_last=colours_last or images.ndim == 3,
        floats=images.dtype != np.uint8,
        unrounded=True,
        **conversion,
        transposed=bool(transpose),
        preparation=pixels.AS_IT_IS
        if "scaling" in conversion
        else pixels.preparation_for(stack, names, kind),
        inputs=fingerprints(Path(path).expanduser() for path in paths if _is_path(path)),
    )
    if test:
        images = converting.as_trained(test, info, slack=pixels.AS_WRITTEN)
        tested = Part(images.reshape(len(images), -1), classes[1])
    assert tested
    warnings = [warning for source in sources for warning in source.warnings]
    info = msgspec.structs.replace(
        info,
        sha256=identity(info, pool, tested),
        test_images=len(tested.labels),
        reading=_description(train, test, info, len(tested.labels)),
        warnings=(
            *warnings,
            *unused(parts, names_file(class_names), options.labels.file),
            *_test_warnings(pool, tested, names),
        ),
    )
    return Dataset(info, pool, tested)


def _is_path(given: object) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(given, str | os.PathLike)


def _parts(data: Any, test_data: Any, options: ReadOptions) -> Parts:
    """Read the training part, and a labelled test part if there is one."""
    own_options = options if test_data is None else options._replace(test_labels=LabelChoice())
    parts = parts_of("data", data, own_options)
    train = parts.train
    check_usable(train, FEWEST_IMAGES)
    if test_data is not None:
        if parts.test:
            parts.left_out.append(f"{parts.test.short_name}, whose place the test data takes")
        other = parts_of("test_data", test_data, _test_options(train, options))
        if other.test:
            parts.left_out.append(f"{other.train.short_name}, the test data's own training part")
        parts.test = other.test or other.train
        if shared := train.listed_at & parts.test.listed_at:
            problem = "it names both a training picture and a test picture"
            raise DataError(min(shared), f"{problem}; give the latter's table with --test-labels")
        parts.files += other.files
        parts.left_out += other.left_out
    elif parts.test and not can_test(parts.test):
        train.notes.append(f"{parts.test.short_name} has no labels, so it cannot test")
        parts.test = None
    if parts.test:
        check_usable(parts.test, 1, "--test-labels")
        check_same_size(parts.test, train)
        match_class_numbers(parts.test, train)
    return parts


def _without_unlabelled(
    train: Source, test: Source | None, class_names: Any
) -> tuple[Source, Source | None]:
    """Return both parts without the images labelled -1, unless that is a class to be learnt."""
    if NO_LABEL in labels_of([train]):
        labels = labels_of([train, test] if test else [train])
        if is_minus_one_a_class(labels, class_names, train.class_names):
            if labels == [NO_LABEL, "0", "1"] and class_names is None and not train.class_names:
                train.notes.append("-1 taken for a class (to leave it out, name only the others)")
            return train, test
    train = without_unlabelled(train)
    check_usable(train, FEWEST_IMAGES)
    return train, test and without_unlabelled(test)


def _test_options(train: Source, options: ReadOptions) -> ReadOptions:
    """Return options that read test data like the training data, whose table it may share."""
    table = options.labels.file
    is_shared = train.from_pictures and table and role_of(table.name).part != "train"
    shared = options.labels if is_shared else options.labels._replace(file=None)
    labels = shared if options.test_labels == LabelChoice() else options.test_labels
    height, width = train.pixels.shape[-2:]
    is_sized = train.from_pictures or height != width
    return options._replace(
        labels=labels,
        labels_option="--test-labels",
        shape=(height, width) if is_sized else options.shape,
        features=train.features,
        preparation=train.preparation,
        grey=train.pixels.ndim == 3,
    )


def _hold_out(labelled: Part) -> tuple[Part, Part]:
    count = max(1, round(TEST_SHARE * len(labelled.labels)))
    tested, rest = np.split(stratified_shuffle(labelled.labels, row=1), [count])
    return labelled.take(np.sort(rest)), labelled.take(np.sort(tested))


def _description(train: Source, test: Source | None, info: DataInfo, tested: int) -> str:
    names, kind = info.class_names, "colour images" if info.channels > 1 else "images"
    facts = [
        f"{len(train.pixels):,} {kind} of {info.height} × {info.width} "
        f"in {len(names):,} classes ({wording.some(names, 12)})",
        converting.scale_in_words(info),
        *train.notes,
    ]
    if test is None:
        verb = "was" if tested == 1 else "were"
        facts.append(f"no test part, so {tested:,} {verb} held out, seeded and stratified")
    else:
        origin = "" if test.short_name == train.short_name else f", from {test.short_name}"
        apart = [
            note
            for note in test.notes
            if note.startswith("labels from") and note not in train.notes
        ]
        facts.append(", ".join([f"{tested:,} more to test{origin}", *apart]))
    return "; ".join(facts) + "."


def _test_warnings(pool: Part, test: Part, names: tuple[str, ...]) -> list[str]:
    found, known = [], {hash(image.tobytes()) for image in pool.images}
    if repeated := sum(hash(image.tobytes()) in known for image in test.images):
        found.append(
            f"{repeated:,} of the {len(test.images):,} test images also stand among the "
            "training images, which flatters the score."
        )
    if len(test.labels) > 1 and len(set(test.labels.tolist())) == 1:
        found.append(f"Every test image has the label {names[test.labels[0]]}.")
    if unseen := [names[label] for label in np.setdiff1d(test.labels, pool.labels).tolist()]:
        found.append(f"Some classes have test images but none to train on: {wording.some(unseen)}.")
    return found
