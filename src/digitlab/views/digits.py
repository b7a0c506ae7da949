"""Single images and the confusion matrix, ready for a template."""

from typing import NamedTuple

import numpy as np

from digitlab.analysis.answers import confusion, per_class_accuracy
from digitlab.arrays import Floats, Images, Indices
from digitlab.data.dataset import DataInfo
from digitlab.data.pixels import as_floats
from digitlab.store.run import StoredRun
from digitlab.views.images import input_uri

MOST_BARS = 12
LARGEST_MATRIX = 64


class Tile(NamedTuple):
    number: int
    picture: str
    label: str
    answer: str | None = None
    confidence: float | None = None

    @property
    def wrong(self) -> bool:
        return self.answer not in (None, self.label)


class Bar(NamedTuple):
    name: str
    chance: float
    other: float | None  # the baseline's
    answer: bool


class Confusion(NamedTuple):
    names: tuple[str, ...]
    counts: list[list[int]]  # a row for each label; empty if there are too many classes to draw
    accuracy: list[float | None]
    worst: list[tuple[int, int, int]]  # label, answer and count, commonest first


def ends_of(data: DataInfo) -> tuple[float, float]:
    """Return the inputs that are drawn as black and as white."""
    return data.pixel_range if data.scaling else (0, 1)


def picture(data: DataInfo, image: Images) -> str:
    return input_uri(as_floats(image).reshape(data.shape), *ends_of(data))


def tile(
    data: DataInfo, index: int, image: Images, label: int, chances: Floats | None = None
) -> Tile:
    shown = Tile(int(index), picture(data, image), data.class_names[label])
    if chances is None:
        return shown
    return shown._replace(
        answer=data.class_names[chances.argmax()], confidence=float(chances.max())
    )


def tile_at(run: StoredRun, place: int, probabilities: Floats | None = None) -> Tile:
    """Return the tile for the image at this position among a run's test images."""
    data, number = run.record.data, run.test_indices()[place]
    blank = np.full(data.size.inputs, 128, np.uint8)
    image = run.dataset.test.images[number] if run.has_data else blank
    chances = None if probabilities is None else probabilities[place]
    return tile(data, number, image, run.test_labels()[place], chances)


def bars(data: DataInfo, chances: Floats, other: Floats | None = None) -> list[Bar]:
    """Return a probability bar for every class, or for the likeliest where there are many."""
    likeliest = np.argsort(
        -(chances if other is None else np.maximum(chances, other)), kind="stable"
    )
    return [
        Bar(
            data.class_names[c],
            float(chances[c]),
            None if other is None else float(other[c]),
            c == chances.argmax(),
        )
        for c in sorted(likeliest[:MOST_BARS])
    ]


def confusion_view(data: DataInfo, labels: Indices, answers: Indices) -> Confusion:
    classes = len(data.class_names)
    counts = confusion(labels, answers, classes)
    errors = counts * (1 - np.eye(classes, dtype=int))
    commonest = np.argsort(-errors, axis=None, kind="stable")[:10].tolist()
    worst = [
        (cell // classes, cell % classes, int(errors.flat[cell]))
        for cell in commonest
        if errors.flat[cell]
    ]
    drawn = counts.tolist() if classes <= LARGEST_MATRIX else []
    return Confusion(data.class_names, drawn, per_class_accuracy(labels, answers, classes), worst)
