"""Turns the labels in a file into class numbers."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from digitlab import wording
from digitlab.arrays import Indices
from digitlab.data.files import ESCAPED_BYTE, natural_order, plain_text, printable
from digitlab.data.readers.formats.table import number
from digitlab.data.readers.source import DataError, Source

MAX_CLASSES = 5_000
MISSING = re.compile(r"|nan|NaN|NA|N/A|n/a|NULL|null|<NA>|#[A-Z/0]+[!?]?")
NO_LABEL = "-1"  # Hugging Face and scikit-learn use it for unlabelled images.


def is_labelled(source: Source) -> bool:
    """Whether the images have real labels, and not a column of blanks or of -1."""
    if source.labels is None or not len(source.labels):
        return source.labels is not None
    first = source.labels[0]
    is_placeholder = MISSING.fullmatch(str(first)) or str(first) in ("?", "-1", "-1.0")
    return not (is_placeholder and len(set(map(str, source.labels.tolist()))) == 1)


def can_test(source: Source) -> bool:
    """Whether a test part has real labels, and not one repeated placeholder."""
    labels = source.labels
    is_one_label = labels is not None and len(labels) > 10 and bool((labels == labels[0]).all())
    return is_labelled(source) and not is_one_label


def without_unlabelled(source: Source) -> Source:
    """Leave out the images whose label is -1, and count them in a warning."""
    labels, inverse = distinct_labels(source)
    is_kept = np.array([label != NO_LABEL for label in labels])[inverse]
    if is_kept.all():
        return source
    rest = source.take(np.flatnonzero(is_kept).tolist())
    count = wording.counted(len(source.pixels) - len(rest.pixels), "image")
    rest.warnings.append(
        f"Left out {count} of {source.short_name} with the label -1, which means unlabelled "
        "unless the class names include one for it."
    )
    return rest


def labels_of(sources: Sequence[Source]) -> list[str]:
    """Return every label that occurs, in the order of the classes."""
    return sorted({label for each in sources for label in distinct_labels(each)[0]}, key=_order)


def number_classes(sources: Sequence[Source]) -> tuple[list[Indices], tuple[str, ...]]:
    """Return each source's labels as class numbers, and each class's label."""
    spelt = [distinct_labels(source) for source in sources]
    for own, _ in spelt[1:]:  # Some test files, such as UCI's Adult, end each line in a full stop.
        own[:] = [each if each in spelt[0][0] else each.removesuffix(".") for each in own]
    labels = sorted({label for own, _ in spelt for label in own}, key=_order)
    first = sources[0]
    if len(set(spelt[0][0])) < 2:
        raise DataError(
            first.name,
            f"every image has the label {spelt[0][0][0]}; training needs two classes or more",
        )
    if len(first.pixels) > 20 and len(spelt[0][0]) > 0.9 * len(first.pixels):
        raise DataError(
            first.name,
            "nearly every image has a different label, so these are IDs and not classes",
        )
    _check_spellings(first, labels)
    if len(sources) > 1 and not set(spelt[0][0]) & set(spelt[1][0]):
        raise DataError(
            sources[1].name,
            f"its labels, such as {spelt[1][0][0]}, are not in the training data",
        )
    if len(sources) > 1:
        _check_not_shifted(sources[1], spelt[1][0], spelt[0][0])
    places = {label: place for place, label in enumerate(labels)}
    numbered: list[Indices] = [
        np.array([places[label] for label in distinct], np.int32)[inverse]
        for distinct, inverse in spelt
    ]
    return numbered, tuple(labels)


def _check_not_shifted(test: Source, its: list[str], trained: list[str]) -> None:
    from_zero, from_one = ({str(n + first) for n in range(len(its))} for first in (0, 1))
    if (set(its), set(trained)) in ((from_zero, from_one), (from_one, from_zero)):
        problem = "the test and training labels start at different numbers, 0 and 1"
        raise DataError(test.name, f"{problem}; renumber one set")


def _check_spellings(source: Source, labels: list[str]) -> None:
    """Refuse a label that is spelt in two ways. Single characters, as a and A, may differ."""
    seen: dict[str, str] = {}
    for label in (label for label in labels if len(label) > 1 and label[0].isalpha()):
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".,;")
        if seen.setdefault(plain, label) != label:
            problem = f"one label is spelt in two ways, {seen[plain]} and {label}; use one"
            raise DataError(source.name, problem)


def _order(label: str) -> tuple[object, ...]:
    return (
        int(label) if label.removeprefix("-").isdecimal() else np.inf,
        natural_order(label),
        label,
    )


def distinct_labels(source: Source) -> tuple[list[str], Indices]:
    """Return the labels that occur, and each image's index in them. 5, 05 and 5.0 are all 5."""
    assert source.labels is not None
    labels = source.labels
    if labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8", "backslashreplace")
    elif labels.dtype.kind not in "iuf":
        labels = np.where(labels == None, "", labels.astype(str))  # noqa: E711
    distinct, firsts, inverse, counts = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    if len(distinct) > MAX_CLASSES:
        raise DataError(
            source.name,
            f"it has {len(distinct):,} different labels, and the limit is {MAX_CLASSES:,}",
        )
    texts = [plain_text(printable(str(label))) for label in distinct.tolist()]
    worded = np.array([number(text) is None or "_" in text for text in texts])
    stray_words = counts[worded].sum() <= 1 + len(labels) // 200 and counts[~worded].sum() >= 10
    for text, is_word, index in zip(texts, worded, firsts.tolist(), strict=True):
        if MISSING.fullmatch(text):
            raise DataError(source.place_of_label(index), "its label is missing")
        if ESCAPED_BYTE.search(text):
            problem = f"the name of its class, {text}, is not UTF-8"
            remedy = "rename it, or unpack the archive on the system that made it"
            raise DataError(source.place_of_label(index), f"{problem}; {remedy}")
        if is_word and stray_words:
            raise DataError(
                source.place_of_label(index),
                f"the label {text[:40]!r} is not a number, unlike the rest",
            )
        if not worded.any() and not (number(text) or 0.0).is_integer():
            raise DataError(
                source.place_of_label(index),
                f"the label {text} is a quantity, not a class; use whole numbers or names",
            )
    return texts if worded.any() else [str(int(number(text) or 0)) for text in texts], inverse
