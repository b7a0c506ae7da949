"""Pairs images with their labels, whatever the formats.

The label list that the user named comes first, then a label column in the images' own table, then
the list whose name matches the images'. A list is joined by ID if both sides have IDs, or else
in order. If there is no list, each file of images is one class.
"""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from digitlab import wording
from digitlab.data.files import natural_order
from digitlab.data.readers.entries import Entry, entries_of
from digitlab.data.readers.formats.dialect import FEWEST_PIXELS
from digitlab.data.readers.labels.columns import without_shared_words
from digitlab.data.readers.labels.contents import read_images, read_labels
from digitlab.data.readers.labels.joining import as_parts, attach, joined
from digitlab.data.readers.labels.published import name_published_classes
from digitlab.data.readers.roles import SHARD, role_of
from digitlab.data.readers.source import (
    DataError,
    DataFile,
    LabelChoice,
    Parts,
    ReadOptions,
    Source,
)

NAMES_KEYS = ("class_names", "classes", "label_names", "target_names")


def holds_images(entry: Entry, entries: Sequence[Entry]) -> bool:
    """Whether an entry holds images or features, rather than their labels."""
    if entry.role.kind == "labels":
        has_images = any(
            each.role.set == entry.role.set and each.role.kind != "labels" and each.width > 1
            for each in entries
            if each.width != entry.width
        )
        return entry.width >= FEWEST_PIXELS and not has_images and entry.format != "idx"
    # A narrow table beside a far wider one holds its labels, and not features.
    widths = {each: max(each.width, each.columns) for each in entries if each.role.kind != "labels"}
    return entry.width >= FEWEST_PIXELS or 2 * widths[entry] > max(2, *widths.values())


def pair(origin: str, entries: Sequence[Entry], options: ReadOptions) -> Parts:
    images = [entry for entry in entries if holds_images(entry, entries)]
    lists = [entry for entry in entries if entry not in images]
    if not images:
        raise _no_images(origin, entries)
    per_class = _is_one_per_class(images, lists, options)
    chosen = _parts_by_class(images) if per_class else _parts(origin, images)
    used = [entry for part in chosen.values() for entry in part]
    has_list = options.labels.file or any(entry.role.kind == "labels" for entry in lists)
    options = options._replace(labels_come_apart=bool(has_list) or per_class)

    sources = {}
    for part, files in chosen.items():
        read = []
        for entry in files:
            read.append(_upright(entry, options))
            options = _like_the_first(read[0], options) if part == "train" else options
        if per_class:
            _label_by_file_name(read, files)
        source = sources[part] = joined(read)
        choice = options.test_labels if part == "test" else options.labels
        if part == "validation" or not choice.file:
            choice = LabelChoice(None, choice.column or options.labels.column)
        if labels := _labels_for(files[0], source, lists, choice):
            used.append(labels)
            is_array_name = (choice.column or "").casefold() == labels.key.casefold()
            attach(source, read_labels(labels, None if is_array_name else choice.column))
        name_published_classes(source, files[0].file.name)
    for entry in lists:
        if entry.key.lower() in NAMES_KEYS and entry not in used and (names := _names_in(entry)):
            used.append(entry)
            _name_classes(sources["train"], names)
    left_out = [entry.relative for entry in entries if entry not in used]
    return as_parts(sources, [entry.file for entry in used], left_out)


def _like_the_first(first: Source, options: ReadOptions) -> ReadOptions:
    like = options.like(first)
    # Arrays and tables are transposed only once they have all been read.
    return like if first.from_pictures else like._replace(shape=like.stored_shape)


def _upright(entry: Entry, options: ReadOptions) -> Source:
    source = read_images(entry, options)
    is_emnist = entry.file.name.lower().startswith("emnist") and entry.format in ("idx", "table")
    if options.transpose is None and is_emnist and source.pixels.shape[1:] == (28, 28):
        source.transpose("EMNIST's images turned upright")
    return source


def _no_images(origin: str, entries: Sequence[Entry]) -> DataError:
    if entries and all(entry.format == "jsonl" for entry in entries):
        problem = "JSON Lines is read only as a list of labels, and no images were found with it"
        return DataError(entries[0].name, f"{problem}; name the images, or the folder of both")
    names = wording.some([entry.relative for entry in entries])
    return DataError(origin, f"it holds no images or features, only {names or 'other things'}")


def _parts(origin: str, images: list[Entry]) -> dict[str, list[Entry]]:
    """Choose the one file, or the shards of one, for each part."""
    groups: dict[str | None, dict[str, list[Entry]]] = {}
    for entry in sorted(images, key=lambda entry: natural_order(entry.relative)):
        unsharded = "/".join([*entry.file.folders, SHARD.sub("", entry.file.name), entry.key])
        groups.setdefault(entry.role.part, {}).setdefault(unsharded, []).append(entry)
    first = next(part for part in ("train", None, "test", "validation") if part in groups)
    train, *others = _prefer_named_images(list(groups.pop(first).values()))
    if others:
        count = len(others) + 1
        if train[0].key and train[0].file == others[0][0].file:
            names = wording.some([files[0].key for files in (train, *others)])
            remedy = "save them as x_train, y_train, x_test and y_test"
            raise DataError(origin, f"each of {names} could be the training images; {remedy}")
        raise DataError(origin, f"it holds {count} data sets; name one, such as {train[0].file}")
    chosen = {"train": train}
    for part in ("validation", "test"):
        candidates = list(groups.get(part, {}).values())
        alike = [files for files in candidates if files[0].role.set == train[0].role.set]
        if len(found := alike or candidates) > 1:
            names = wording.some([files[0].relative for files in found])
            remedy = "name the training file, and the test file with --test-data"
            raise DataError(origin, f"each of {names} could be the {part} part; {remedy}")
        if found:
            chosen[part] = found[0]
    return chosen


def _prefer_named_images(candidates: list[list[Entry]]) -> list[list[Entry]]:
    """Prefer, among one file's arrays, those named like images: x rather than mean."""
    called_so = [files for files in candidates if role_of(files[0].key).kind == "images"]
    in_one_file = len({files[0].file for files in candidates}) == 1
    return called_so if called_so and in_one_file else candidates


def _is_one_per_class(images: list[Entry], lists: list[Entry], options: ReadOptions) -> bool:
    """Whether each .npy file holds one class, as Quick, Draw!'s do."""
    has_list = options.labels.file or any(entry.format == "npy" for entry in lists)
    is_plain = all(entry.format == "npy" and not entry.key for entry in images)
    return is_plain and not has_list and len(_parts_by_class(images)["train"]) > 1


def _parts_by_class(images: list[Entry]) -> dict[str, list[Entry]]:
    # Among other classes, a file called train.npy holds pictures of trains.
    is_divided = all(entry.role.part for entry in images)
    parts: dict[str, list[Entry]] = {"train": []}
    for entry in sorted(images, key=lambda entry: natural_order(entry.relative)):
        parts.setdefault((is_divided and entry.role.part) or "train", []).append(entry)
    return parts


def _label_by_file_name(sources: list[Source], entries: list[Entry]) -> None:
    names = without_shared_words([entry.file.name.rpartition(".npy")[0] for entry in entries])
    if all(role_of(name).part for name in names):  # They have names like train0 and test0.
        names = [re.sub(r"^[a-zA-Z]+(?=\d+$)", "", name) for name in names]
    if len(set(names)) < len(names):  # The files share a name, each in its class's folder.
        names = ["".join(entry.file.folders[-1:]) for entry in entries]
    for source, name in zip(sources, names, strict=True):
        source.labels = np.full(len(source.pixels), name)
        source.notes.append("classes from file names")


def _labels_for(
    images: Entry, source: Source, lists: list[Entry], choice: LabelChoice
) -> Entry | None:
    if choice.file:
        return chosen_list(choice, lists)
    role = images.role
    named = [entry for entry in lists if choice.column and entry.key == choice.column]
    if named and role.part == named[0].role.part:
        return named[0]
    if source.labels is not None:
        return None
    same_part = [
        entry
        for entry in lists
        if entry.role.part == role.part and entry.key.lower() not in NAMES_KEYS
    ]
    alike = [entry for entry in same_part if entry.role.set == role.set]
    called_labels = [entry for entry in alike if entry.role.kind == "labels"]
    # A bare labels.csv may go with digits.csv, but y_predicted.npy does not go with x.npy.
    plainer = [
        entry for entry in same_part if entry.role.kind == "labels" and entry.role.set < role.set
    ]
    found = (
        called_labels
        or [entry for entry in alike if entry.format not in ("table", "jsonl")]
        or plainer
    )
    if len(found) > 1:
        names = wording.some([entry.key or entry.relative for entry in found])
        problem = f"each of {names} could hold its labels; name the right one with --labels"
        raise DataError(images.name, problem)
    return next(iter(found), None)


def chosen_list(choice: LabelChoice, found_in_data: Sequence[Entry]) -> Entry:
    """Return the labels that the user named, which may lie in the data's folder or archive."""
    assert choice.file
    places = {str(choice.file), str(choice.file.resolve())}
    entries = [
        entry
        for entry in found_in_data
        if places & {entry.file.relative, str(entry.file), str(Path(entry.file.path).resolve())}
    ] or entries_of(DataFile.at(choice.file))
    named = [entry for entry in entries if choice.column and entry.key == choice.column]
    labels = [entry for entry in entries if entry.role.kind == "labels"]
    if len(found := named or labels or entries) != 1:
        keys = wording.some([entry.key for entry in found])
        problem = f"it holds the arrays {keys}; name one, as in --labels {choice.file}:NAME"
        raise DataError(choice.file, problem)
    return found[0]


def _names_in(entry: Entry) -> list[str]:
    """Return the names in an array, or none if it holds only the number of classes."""
    content = entry.content()
    return (
        content.astype(str).tolist()
        if isinstance(content, np.ndarray) and content.ndim == 1
        else []
    )


def _name_classes(source: Source, names: list[str]) -> None:
    """Give a source a file's class names: in the labels' order, or by label if some are absent."""
    labels = [] if source.labels is None else np.unique(source.labels).tolist()
    if not all(isinstance(label, int | float) for label in labels):
        return
    keys = labels if len(labels) == len(names) else range(len(names))
    source.class_names = {f"{key:g}": name for key, name in zip(keys, names, strict=True)}
