"""Joins labels to their images, and several files' images into one part."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from digitlab.data.readers.source import (
    DataError,
    DataFile,
    Labels,
    Parts,
    Source,
    check_size,
    place_in,
)


def assembled(sources: dict[str, Source], files: list[DataFile], left_out: list[str]) -> Parts:
    """Validation is drawn anew for each run, so images set aside for it join the training part."""
    train, validation = sources["train"], sources.get("validation")
    if validation and validation.labels is None and train.labels is not None:
        left_out.append(f"{Path(validation.name).name} (it has no labels)")
    elif validation:
        train = joined([train, validation])
        train.notes.append(f"{len(validation.pixels):,} validation images joined the training part")
    return Parts(train, sources.get("test"), list(dict.fromkeys(files)), left_out)


def attach(source: Source, labels: Labels) -> None:
    rows = _rows_by_id(source, labels) if source.ids and labels.keys else _rows(source, labels)
    source.labels = labels.values[rows]
    source.label_place = lambda index: place_in(labels.name, labels.lines, rows[index])
    source.notes = [note for note in source.notes if not note.startswith("labels from")]
    if labels.name != source.name:
        source.notes.append(", ".join([f"labels from {Path(labels.name).name}", *labels.notes]))


def _rows(source: Source, labels: Labels) -> list[int]:
    count, values = len(source.pixels), labels.values
    if len(values) == count + 1 and labels.lines:
        # Above one column, pandas writes the header 0, and other headers look like labels too.
        has_header = bool(source.lines and source.lines[0] > 1)
        is_word = not str(values[0]).isdecimal() and (values == values[0]).sum() == 1
        if is_word or (has_header and values[0] == "0"):
            return list(range(1, count + 1))
    if len(values) != count:
        has = "" if labels.name == source.name else f"{Path(labels.name).name} has "
        raise DataError(source.name, f"it has {count:,} images but {has}{len(values):,} labels")
    return list(range(count))


def _rows_by_id(source: Source, labels: Labels) -> list[int]:
    assert source.ids
    assert labels.keys
    check_keys_differ(labels)
    rows = {key: row for row, key in enumerate(labels.keys)}
    for index, id in enumerate(source.ids):
        if id not in rows:
            problem = f"its ID, {id}, has no label in {Path(labels.name).name}"
            raise DataError(source.place(index), problem)
    return [rows[id] for id in source.ids]


def check_keys_differ(labels: Labels) -> None:
    keys = labels.keys or []
    if twice := [key for key, count in Counter(keys).items() if count > 1]:
        second = keys.index(twice[0], keys.index(twice[0]) + 1)
        problem = f"{twice[0]} is labelled a second time; give each image one row"
        raise DataError(place_in(labels.name, labels.lines, second), problem)


def joined(sources: list[Source]) -> Source:
    first = sources[0]
    if len(sources) == 1:
        return first
    for source in sources[1:]:
        check_same_size(source, first)
        if (source.labels is None) != (first.labels is None):
            raise DataError(source.name, f"only one of it and {first.name} has labels")
    counts = [len(source.pixels) for source in sources]
    check_size(first.name, sum(counts), first.pixels[:1].size)
    labels = [np.asarray(source.labels) for source in sources]
    if len({values.dtype.kind in "biuf" for values in labels}) > 1:
        labels = [values.astype(str) for values in labels]
    return replace(
        first,
        pixels=np.concatenate([source.pixels for source in sources]),
        labels=None if first.labels is None else np.concatenate(labels),
        notes=list(dict.fromkeys(note for source in sources for note in source.notes)),
        warnings=[warning for source in sources for warning in source.warnings],
        ids=None,
        lines=None,
        pixel_place=functools.partial(_place_among, sources, Source.place),
        label_place=functools.partial(_place_among, sources, Source.place_of_label),
    )


def _place_among(sources: list[Source], place: Callable[[Source, int], str], index: int) -> str:
    for source in sources:
        if index < len(source.pixels):
            break
        index -= len(source.pixels)
    return place(source, index)


def check_same_size(source: Source, training: Source) -> None:
    if source.pixels.shape[1:] != training.pixels.shape[1:]:
        ours, theirs = ("{} × {}".format(*each.pixels.shape[1:]) for each in (source, training))
        raise DataError(source.name, f"its images are {ours}, but the training images are {theirs}")
