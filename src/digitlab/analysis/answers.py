"""Counts a model's right and wrong answers."""

from collections.abc import Sequence

import numpy as np

from digitlab.arrays import Flags, Indices

UNEVEN = 1.15  # times a class's share among equal ones


def confusion(labels: Indices, answers: Indices, classes: int) -> Indices:
    """Count how many images of each class got each answer, indexed by (label, answer)."""
    cells = labels.astype(np.int64) * classes + answers
    return np.bincount(cells, minlength=classes * classes).reshape(classes, classes)


def per_class_accuracy(labels: Indices, answers: Indices, classes: int) -> list[float | None]:
    """Return each class's accuracy, or None for a class with no images."""
    right = np.bincount(labels[labels == answers], minlength=classes).tolist()
    total = np.bincount(labels, minlength=classes).tolist()
    return [hits / count if count else None for hits, count in zip(right, total, strict=True)]


def beside_commonest(labels: Indices, names: Sequence[str]) -> str:
    """Say what always naming the commonest class would score, if the classes are uneven."""
    counts = np.bincount(labels)
    if (share := counts.max() / counts.sum()) < UNEVEN / len(names):
        return ""
    commonest = names[int(counts.argmax())]
    return f"Always naming the commonest class, {commonest}, would score {share:.2%}."


def changes(labels: Indices, answers: Indices, baseline: Indices) -> tuple[Flags, Flags]:
    """Flag the images that are newly wrong, and those repaired, against the baseline's answers."""
    right, was_right = answers == labels, baseline == labels
    return was_right & ~right, right & ~was_right
