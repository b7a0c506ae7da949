"""Joins labels to their images, and several files' images into one part."""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from digitlab.data.colour import as_colour
from digitlab.data.readers.source import (
    DataError,
    DataFile,
    Labels,
    Parts,
    Source,
    check_size,
    place_in,
)


def as_parts(sources: dict[str, Source], files: list[DataFile], left_out: list[str]) -> Parts:
    """Gather sources into a training part and a test part.

    Validation is drawn anew for each run, so images set aside for it join the training part.
    """
    train, validation, test = sources["train"], sources.get("validation"), sources.get("test")
    is_test = np.array([part == "test" for part in train.parts or ()])
    if test is None and is_test.any() and not is_test.all():
        both = train
        train, test = (both.take(np.flatnonzero(rows).tolist()) for rows in (~is_test, is_test))
        test.warnings = []
    if validation and validation.labels is None and train.labels is not None:
        left_out.append(f"{Path(validation.name).name} (it has no labels)")
    elif validation:
        train = joined([train, validation])
        train.notes.append(f"{len(validation.pixels):,} validation images joined the training part")
    return Parts(train, test, list(dict.fromkeys(files)), left_out)


def attach(source: Source, labels: Labels) -> None:
    rows = _rows_by_id(source, labels) if source.ids and labels.keys else _rows(source, labels)
    source.labels = labels.values[rows]
    source.parts = source.parts or (labels.parts and [labels.parts[row] for row in rows])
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
    _check_order(source, labels)
    return list(range(count))


def _check_order(source: Source, labels: Labels) -> None:
    """Refuse row numbers in a different order, since the pairing would be ambiguous."""
    count, numbers = len(source.pixels), labels.keys or labels.index
    countings = [list(map(str, range(first, first + count))) for first in (0, 1)]
    own = source.ids or source.index
    for expected in [own] if own else countings if labels.keys else []:
        if numbers and numbers != expected and sorted(numbers) == sorted(expected):
            problem = f"its rows are numbered in another order than those of {source.short_name}"
            remedy = "give both a column called id, or remove the numbers if the rows go in order"
            raise DataError(labels.name, f"{problem}; {remedy}")


def _rows_by_id(source: Source, labels: Labels) -> list[int]:
    assert source.ids
    assert labels.keys
    _check_keys_differ(labels)
    rows = {key: row for row, key in enumerate(labels.keys)}
    for index, id in enumerate(source.ids):
        if id not in rows:
            problem = f"its ID, {id}, has no label in {Path(labels.name).name}"
            raise DataError(source.place(index), problem)
    return [rows[id] for id in source.ids]


def _check_keys_differ(labels: Labels) -> None:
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
        source.check_size(first.pixels.shape[-2:])
        match_class_numbers(source, first)
        if (source.labels is None) != (first.labels is None):
            raise DataError(source.name, f"only one of it and {first.name} has labels")
    stacks = [source.pixels for source in sources]
    counts, has_colour = list(map(len, stacks)), any(each.ndim == 4 for each in stacks)
    check_size(first.name, sum(counts), first.pixels[:1].size)
    labels = [np.asarray(source.labels) for source in sources]
    if len({values.dtype.kind in "biuf" for values in labels}) > 1:
        labels = [values.astype(str) for values in labels]
    return replace(
        first,
        pixels=np.concatenate(list(map(as_colour, stacks)) if has_colour else stacks),
        labels=None if first.labels is None else np.concatenate(labels),
        notes=list(dict.fromkeys(note for source in sources for note in source.notes)),
        warnings=[warning for source in sources for warning in source.warnings],
        ids=None,
        parts=[part for each in sources for part in each.parts or [None] * len(each.pixels)],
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


def match_class_numbers(source: Source, training: Source) -> None:
    """Renumber a source's labels to the training part's, where both name their classes."""
    ours, theirs = source.class_names, training.class_names
    if source.labels is None or not (ours and theirs) or ours.items() <= theirs.items():
        return
    labels = {name: label for label, name in theirs.items()}
    if unknown := [name for name in ours.values() if name not in labels]:
        raise DataError(
            source.name, f"it has a class {unknown[0]}, which {training.short_name} lacks"
        )
    given = source.labels.astype(str).tolist()
    source.labels = np.array([labels[ours[each]] if each in ours else each for each in given])
    source.class_names = theirs
