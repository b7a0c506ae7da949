"""Splits images into training, validation and test sets, whatever the run's seed."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Images, Indices
from digitlab.data.dataset import Dataset, once_per_dataset
from digitlab.errors import SettingError
from digitlab.model.draws import Purpose, Stream
from digitlab.settings.kinds import shares_by_class
from digitlab.settings.spec import Spec


class Split(NamedTuple):
    train: Indices  # into the pool
    validation: Indices  # into the pool
    test: Indices  # into the test part


def split(data: Dataset, spec: Spec) -> Split:
    """Split the data for a run.

    Validation is the end of a fixed shuffle. Training takes from the rest, class by class.
    """
    train, validation = _pool_orders(data, spec.validation_images)
    kept = _thinned(data, train[: spec.train_images], spec.keep)
    return Split(kept, validation, test_indices(data, spec.test_images))


def _thinned(data: Dataset, train: Indices, keep: str) -> Indices:
    """Keep the first of each class's images. A share above zero keeps at least one."""
    if not (named := shares_by_class(keep)):
        return train
    labels = data.pool.labels[train]
    shares = np.array([named.get(name, 1.0) for name in data.info.class_names])
    counts = np.maximum(np.rint(shares * np.bincount(labels, minlength=len(shares))), shares > 0)
    return np.asarray(train[_rank_in_class(labels) < counts[labels]])


def with_kept_images(data: Dataset, spec: Spec) -> Spec:
    """Return the spec with the count of the training images that `keep` leaves."""
    if not shares_by_class(spec.keep):
        return spec
    if not (count := len(split(data, spec).train)):
        raise SettingError("keep", "leaves no image to train on")
    return spec.changed(kept_images=count)


@once_per_dataset
def test_indices(data: Dataset, count: int) -> Indices:
    """Return the indices of the first test images of each class, in their own order."""
    order = balanced_order(data.test.labels)
    is_withheld = data.info.withheld.flags("test", len(order))
    return np.sort(order[~is_withheld[order]][:count])


@once_per_dataset
def test_labels(data: Dataset, count: int) -> Indices:
    labels = data.test.labels[test_indices(data, count)]
    labels.flags.writeable = False
    return labels


def balanced_order(labels: Indices) -> Indices:
    """Return indices that take the first image of each class, then the second, and so on."""
    return np.argsort(_rank_in_class(labels), kind="stable").astype(np.int32)


def stratified_shuffle(labels: Indices, row: int = 0) -> Indices:
    """Return a fixed shuffle in which every stretch holds the classes in their proportions."""
    shuffled = Stream(0, Purpose.SPLIT).permutation(row, len(labels))
    labels = labels[shuffled]
    position = (_rank_in_class(labels) + 0.5) / np.bincount(labels)[labels]
    return shuffled[np.argsort(position, kind="stable")]


def first_copies(images: Images) -> Indices:
    """Return for each image the index of the first one that is identical to it."""
    firsts: dict[int, int] = {}
    return np.array([firsts.setdefault(hash(row.tobytes()), at) for at, row in enumerate(images)])


def first_with_their_copies(
    order: Indices, firsts: Indices, labels: Indices, count: int
) -> Indices:
    """Take images from the start of an order, each with all its copies or none.

    No class gets more images than it has in `order[:count]`.
    """
    room, chosen = Counter(labels[order[:count]].tolist()), []
    groups = defaultdict[int, Counter[int]](Counter)
    for first, label in zip(firsts.tolist(), labels.tolist(), strict=True):
        groups[first][label] += 1
    for image in order.tolist():
        if (group := groups.get(image)) and all(room[each] >= n for each, n in group.items()):
            chosen.append(image)
            room.subtract(group)
    return order[np.isin(firsts[order], chosen)]


@once_per_dataset
def _pool_orders(data: Dataset, validation_images: int) -> tuple[Indices, Indices]:
    order = stratified_shuffle(data.pool.labels)
    is_withheld = data.info.withheld.flags("pool", len(order))
    last_first = order[~is_withheld[order]][::-1]
    if data.info.has_copies:
        whole = first_with_their_copies(
            last_first, first_copies(data.pool.images), data.pool.labels, validation_images
        )
        last_first = np.concatenate([whole, last_first[~np.isin(last_first, whole)]])
    validation = last_first[:validation_images][::-1]
    rest = order[~np.isin(order, validation)]
    return rest[balanced_order(data.pool.labels[rest])], validation


def _rank_in_class(labels: Indices) -> Indices:
    counts = np.bincount(labels)
    ranks = np.empty(len(labels), np.int64)
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    ranks[np.argsort(labels, kind="stable")] = np.arange(len(labels)) - starts
    return ranks
