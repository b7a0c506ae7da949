"""From labels as files give them to numbered, named classes."""

import re
from collections.abc import Sequence

import numpy as np

from digitlab.arrays import Indices
from digitlab.data.files import natural_order
from digitlab.data.readers.layout import number
from digitlab.data.readers.source import DataError, Source
from digitlab.errors import SettingError

MAX_CLASSES = 5_000
MISSING = re.compile(r"|nan|NaN|NA|N/A|n/a|NULL|null|<NA>|#[A-Z/0]+[!?]?")


def number_classes(
    sources: Sequence[Source], given: Sequence[str] | None
) -> tuple[list[Indices], tuple[str, ...]]:
    """Each source's labels as class numbers, and the classes' names."""
    spelt = [_distinct(source) for source in sources]
    labels = sorted({label for distinct, _ in spelt for label in distinct}, key=_order)
    first = sources[0]
    if len(set(spelt[0][0])) < 2:
        raise DataError(
            first.name,
            f"every image has the label {spelt[0][0][0]}; training needs two classes or more",
        )
    if len(first.pixels) > 20 and len(spelt[0][0]) > 0.9 * len(first.pixels):
        raise DataError(
            first.name,
            "nearly every image has a label of its own, so these are IDs and not classes",
        )
    words = [label.lower() for label in labels if len(label) > 1]
    if twice := next((word for word in set(words) if words.count(word) > 1), None):
        raise DataError(first.name, f"the label {twice} is spelt in two letter cases; use one")
    if len(sources) > 1 and not set(spelt[0][0]) & set(spelt[1][0]):
        raise DataError(
            sources[1].name,
            f"its labels, such as {spelt[1][0][0]}, are none of the training images'",
        )
    places = {label: place for place, label in enumerate(labels)}
    numbered: list[Indices] = [
        np.array([places[label] for label in distinct], np.int32)[inverse]
        for distinct, inverse in spelt
    ]
    return numbered, _names(labels, given, first.class_names)


def _order(label: str) -> tuple[object, ...]:
    return (
        int(label) if label.removeprefix("-").isdecimal() else np.inf,
        natural_order(label),
        label,
    )


def _distinct(source: Source) -> tuple[list[str], Indices]:
    """The labels that occur, with 5, 05 and 5.0 all as 5, and which of them each image has."""
    assert source.labels is not None
    labels = source.labels
    if labels.dtype.kind not in "iuf":
        labels = np.where(labels == None, "", labels.astype(str))  # noqa: E711
    distinct, firsts, inverse, counts = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    if len(distinct) > MAX_CLASSES:
        raise DataError(
            source.name,
            f"it has {len(distinct):,} different labels, and the limit is {MAX_CLASSES:,}",
        )
    texts = [str(label).strip() for label in distinct.tolist()]
    worded = np.array([number(text) is None or "_" in text for text in texts])
    stray_words = counts[worded].sum() <= 1 + len(labels) // 200 and counts[~worded].sum() >= 10
    for text, is_word, index in zip(texts, worded, firsts.tolist(), strict=True):
        if MISSING.fullmatch(text):
            raise DataError(source.place(index), "its label is missing")
        if is_word and stray_words:
            raise DataError(
                source.place(index), f"the label {text[:40]!r} is no number, unlike the rest"
            )
        if not worded.any() and not (number(text) or 0.0).is_integer():
            raise DataError(
                source.place(index), f"the label {text} is no class; use whole numbers or names"
            )
    return texts if worded.any() else [str(int(number(text) or 0)) for text in texts], inverse


def _names(
    labels: list[str], given: Sequence[str] | None, implied: dict[str, str]
) -> tuple[str, ...]:
    if given is None:
        known = implied.keys() >= set(labels) and len(set(implied.values())) == len(implied)
        return tuple(implied[label] for label in labels) if known else tuple(labels)
    if len(given) == len(labels):
        return tuple(given)
    if (
        all(label.isdecimal() and int(label) < len(given) for label in labels) and labels[0] == "0"
    ):  # some classes are absent
        return tuple(given[int(label)] for label in labels)
    raise SettingError(
        "class_names",
        f"gives {len(given)} names for {len(labels)} classes, "
        f"whose labels run from {labels[0]} to {labels[-1]}",
    )
