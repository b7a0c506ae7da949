"""Loads a user's own data, in whatever form it comes, as a Dataset."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeGuard

import msgspec
import numpy as np

from digitlab import wording
from digitlab.arrays import Indices
from digitlab.data import colour, converting, overlap, pixels
from digitlab.data.classes import NO_LABEL, can_test, labels_of, number_classes, without_unlabelled
from digitlab.data.dataset import DataInfo, Dataset, Part, Scaling, identity
from digitlab.data.files import printable
from digitlab.data.fingerprints import fingerprints
from digitlab.data.given import check_usable, label_choice, parts_of, unused
from digitlab.data.names import is_minus_one_a_class, name_classes, names_file
from digitlab.data.readers.labels.joining import match_class_numbers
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
from digitlab.data.split import first_copies, first_with_their_copies, stratified_shuffle
from digitlab.errors import SettingError

TEST_SHARE = 0.15
FEW_VALUES = 10  # If no column has more distinct values, rows can be identical by chance.


def load(
    data: Any,
    test_data: Any = None,
    *,
    labels: str | Path | LabelChoice | None = None,
    test_labels: str | Path | LabelChoice | None = None,
    ignore: Sequence[str] = (),
    class_names: Any = None,
    image_size: Shape | None = None,
    signal: bool = False,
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
        ignore=tuple(ignore),
    )
    parts = _parts(data, test_data, options)
    train, test = _without_unlabelled(parts.train, parts.test, class_names)
    sources = [train, test] if test else [train]
    _check_options_suit(train, options)
    if signal:
        _check_is_a_signal(train)
    classes, spelt = number_classes(sources)
    names = name_classes(spelt, class_names, train.class_names)
    colours_last = train.from_pictures or train.pixels.strides[1] <= train.pixels.strides[2]
    copies = _copies_in(train)
    kept, held = _hold_out(classes[0], copies, 0 if test else TEST_SHARE)
    if converting.are_pixels(train):
        images, fields = converting.pixel_inputs(train, classes[0], grey)
        kind = train.preparation or preparation
        fields["preparation"] = pixels.preparation_for(images[kept], names, kind)
    else:
        train.pixels = colour.as_grey(train.pixels) if grey else train.pixels
        images, fields = converting.number_inputs(train, kept, share_a_scale=signal)
        fields["preparation"] = pixels.AS_IT_IS
    labelled = Part(images.reshape(len(images), -1), classes[0])
    pool, tested = labelled.take(kept), labelled.take(held)
    paths = [data, test_data, options.labels.file, options.test_labels.file]
    paths += [names_file(class_names), *(file.path for file in parts.files)]
    info = DataInfo(
        name=printable(Path(data).resolve().name) if _is_path(data) else "arrays",
        sha256="",
        height=images.shape[-2],
        width=images.shape[-1],
        class_names=names,
        labels=() if names == spelt else spelt,
        pool_images=len(pool.labels),
        test_images=len(classes[1] if test else held),
        bundled=False,
        channels=3 if images.ndim == 4 else 1,
        colours_last=colours_last or images.ndim == 3,
        floats=images.dtype != np.uint8,
        unrounded=True,
        standard_scores=True,
        has_copies=copies is not None and len(set(copies[kept].tolist())) < len(pool.labels),
        transposed=bool(transpose),
        in_order=signal,
        inputs=fingerprints(Path(path).expanduser() for path in paths if _is_path(path)),
        **fields,
    )
    if test:
        images = converting.as_trained(test, info, slack=pixels.AS_WRITTEN)
        tested = Part(images.reshape(len(images), -1), classes[1])
    warnings = [warning for source in sources for warning in source.warnings]
    warnings += unused(parts, names_file(class_names), options.labels.file)
    warnings += _test_warnings(pool, tested, info, may_repeat=bool(test) and copies is not None)
    info = msgspec.structs.replace(
        info,
        sha256=identity(info, pool, tested),
        reading=_description(train, test, info),
        warnings=tuple(warnings),
    )
    if not info.scaling:
        return Dataset(info, pool, tested)
    given = np.concatenate([train.pixels[kept], test.pixels if test else train.pixels[held]])
    return Dataset(info, pool, tested, overlap.hashes_of_numbers(given, info.columns))


def _check_options_suit(train: Source, options: ReadOptions) -> None:
    if options.shape not in (None, train.pixels.shape[-2:]):
        own_size = "{} × {}".format(*train.pixels.shape[-2:])
        problem = f"differs from these images' own, {own_size}; leave it out"
        raise SettingError("image_size", problem)
    if train.columns and options.transpose:
        raise SettingError("transpose", "is for pictures; give --image-size to fold these rows")


def _check_is_a_signal(train: Source) -> None:
    if 1 not in train.pixels.shape[-2:]:
        size = "{} × {}".format(*train.pixels.shape[-2:])
        remedy = "a signal has one channel, and --image-size 1xN keeps a table's rows flat"
        raise SettingError("signal", f"is for rows, and these are pictures of {size}; {remedy}")
    if worded := [each.name for each in train.columns if each.words]:
        raise SettingError("signal", f"takes only numbers; --ignore {wording.some(worded)}")
    if (gaps := np.isnan(train.pixels).any(axis=(1, 2))).any():
        place = train.place(int(gaps.argmax()))
        raise DataError(place, "a signal's value is missing; fill it in, or remove the row")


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
            parts.left_out.append(f"{parts.test.short_name}, which the test data replaces")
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
        train.notes.append(f"{parts.test.short_name} has no labels, so it is not used")
        parts.test = None
    if parts.test:
        check_usable(parts.test, 1, "--test-labels")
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
    return options.like(train)._replace(
        labels=labels,
        labels_option="--test-labels",
        preparation=train.preparation,
        grey=train.pixels.ndim == 3,
    )


def _copies_in(source: Source) -> Indices | None:
    """Return the index of each row's first copy, or None if rows can be equal by chance."""
    columns = source.pixels[:, 0].T if source.columns else ()
    if source.columns and all(
        column.words or len(np.unique(values)) <= FEW_VALUES
        for column, values in zip((c for c in source.columns if c.is_used), columns, strict=True)
    ):
        return None
    return first_copies(source.pixels)


def _hold_out(labels: Indices, copies: Indices | None, share: float) -> tuple[Any, Indices]:
    """Return the rows that stay, and those that are held out to test."""
    if not share:
        return slice(None), np.zeros(0, int)
    order, count = stratified_shuffle(labels, row=1), max(1, round(share * len(labels)))
    held = order[:count]
    if copies is not None and len(set(copies.tolist())) < len(copies):
        held = first_with_their_copies(order, copies, labels, count)
        held = held if len(held) else np.flatnonzero(copies == copies[order[0]])
    return np.setdiff1d(order, held), np.sort(held)


def _description(train: Source, test: Source | None, info: DataInfo) -> str:
    names, (low, high), tested = info.class_names, info.pixel_range, info.test_images
    size = f"{'colour images' if info.channels > 1 else 'images'} of {info.height} × {info.width}"
    if info.is_signal:
        rows = "signals" if info.in_order else "rows"
        size = f"{rows} of {wording.counted(math.prod(info.given_shape), 'value')}"
    scale = f"pixels from {low:g} to {high:g}" + (", kept unrounded" if info.floats else "")
    if info.scaling:
        scale = "numbers " + ("as they are" if info.scaling == Scaling() else "centred and scaled")
    facts = [
        f"{len(train.pixels):,} {size} in {len(names):,} classes ({wording.some(names, 12)})",
        scale,
        *train.notes,
    ]
    if worded := [each.name for each in info.columns if each.words]:
        facts.append(f"an input for each word in {wording.some(worded, 12)}")
    if test is None:
        verb = "was" if tested == 1 else "were"
        how = f", with identical {info.item}s on one side" if info.has_copies else " and stratified"
        facts.append(f"no test part, so {tested:,} {verb} held out, seeded{how}")
    else:
        origin = "" if test.short_name == train.short_name else f", from {test.short_name}"
        apart = [n for n in test.notes if n.startswith("labels from") and n not in train.notes]
        facts.append(", ".join([f"{tested:,} more to test{origin}", *apart]))
    return "; ".join(facts) + "."


def _test_warnings(pool: Part, test: Part, info: DataInfo, *, may_repeat: bool) -> list[str]:
    found, names, item = [], info.class_names, info.item
    known = {hash(image.tobytes()) for image in pool.images} if may_repeat else set()
    if repeated := sum(hash(image.tobytes()) in known for image in test.images):
        found.append(
            f"{repeated:,} of the {len(test.images):,} test {item}s are also among the "
            f"training {item}s, which inflates the score."
        )
    if len(test.labels) > 1 and len(set(test.labels.tolist())) == 1:
        found.append(f"Every test {item} has the label {names[test.labels[0]]}.")
    if unseen := [names[label] for label in np.setdiff1d(test.labels, pool.labels).tolist()]:
        found.append(f"Some classes are tested but never trained on: {wording.some(unseen)}.")
    return found
