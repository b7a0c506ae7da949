"""A run's folder: run.json, and for a completed run selected.npz, final.npz and test.npz.

A stopped run has resume.npz instead, if it got anywhere. One that began from trained weights also
has inherited.npz, with the hashes of the images that those had trained on.
"""

import contextlib
import functools
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from digitlab import wording
from digitlab.arrays import Flags, Floats, Indices
from digitlab.data import overlap, split
from digitlab.data.dataset import Dataset, Part
from digitlab.data.overlap import NO_IMAGES, ImageHashes
from digitlab.errors import InputError, StoreError
from digitlab.model.weights import Origin, Weights, copied, weights_sha256
from digitlab.settings.kinds import NONE
from digitlab.settings.options import CHECKPOINT
from digitlab.store import datasets, files
from digitlab.training.code import Code
from digitlab.training.record import CHECKPOINTS, Checkpoints, Record, Result

RECORD = "run.json"
INHERITED = "inherited.npz"
OTHER_WEIGHTS = "+weights"  # ends the ID of a run that was given other weights
ARRAYS = ("selected.npz", "final.npz", "test.npz")
# In test.npz: from format 2 on the answers, as (checkpoints, images); and in a run that was
# imported without its data, which images those are, and their labels.
ANSWERS, INDICES, LABELS = "answers", "indices", "labels"


def _answers_in(*probabilities: Floats) -> Indices:
    smallest = np.min_scalar_type(probabilities[0].shape[1])
    return np.array([each.argmax(axis=1) for each in probabilities], smallest)


def contents(result: Result) -> dict[str, Any]:
    record, weights, probabilities = result
    found: dict[str, Any] = {RECORD: record}
    if weights and probabilities:
        found |= {f"{name}.npz": weights[name] for name in CHECKPOINTS}
        # The answers are a 40th of the bytes, and are all that opening a study needs.
        found["test.npz"] = {name: probabilities[name] for name in CHECKPOINTS}
        found["test.npz"][ANSWERS] = _answers_in(*found["test.npz"].values())
    return found


class StoredRun:
    def __init__(self, folder: Path, record: Record, unstored: Result | None = None) -> None:
        """`unstored` has weights and answers that stand in for those in the folder."""
        self.folder, self.record, self.unstored = folder, record, unstored
        self.model_code: Code | None = None  # of the user's own model, once they have named it
        self._losses: dict[str, Floats] = {}

    @classmethod
    def read(cls, folder: Path) -> "StoredRun":
        record = files.read_record(folder / RECORD, Record)
        if record.id != folder.name:
            raise files.damaged(folder / RECORD, f"it belongs to run {record.id}")
        for name in ARRAYS if record.test else ():
            files.check_archive(folder / name)
        return cls(folder, record)

    def with_record(self, record: Record) -> "StoredRun":
        return StoredRun(self.folder, record, self.unstored)

    @property
    def has_data(self) -> bool:
        """Whether its images are at hand. An imported run may have come without them."""
        data = self.record.data
        is_here = data.bundled or datasets.folder_of(self.folder.parents[1], data).exists()
        return is_here or not self.record.imported

    @property
    def dataset(self) -> Dataset:
        if not self.has_data:
            raise InputError(
                f"run {self.record.id} came without its images, and this needs them; "
                "ask its sender to export it with --with-data (evaluate also takes --data)"
            )
        return datasets.load(self.folder.parents[1], self.record.data)

    def test_indices(self) -> Indices:
        """Return the numbers of its test images, in the order of its probabilities."""
        if not self.has_data:
            return self._tested_on[0]
        return split.test_indices(self.dataset, self.record.spec.test_images)

    def test_labels(self) -> Indices:
        if not self.has_data:
            return self._tested_on[1]
        return split.test_labels(self.dataset, self.record.spec.test_images)

    @functools.cached_property
    def _tested_on(self) -> list[Indices]:
        return files.read_arrays(self.folder / "test.npz", INDICES, LABELS)

    def test_part(self) -> Part:
        return self.dataset.test.take(self.test_indices())

    @property
    def origin(self) -> Origin:
        """What its weights carry with them when they are handed to the user."""
        record = self.record
        is_plain = record.data.bundled and record.spec.start_from == NONE
        is_traced = self.is_traced() and not (self.unstored and record.id.endswith(OTHER_WEIGHTS))
        trained_on = None if is_plain else self.trained_on()
        return Origin(record.spec, trained_on, is_traced, record.data.input_scale)

    def is_traced(self, at_hand: Dataset | None = None) -> bool:
        """Whether `trained_on` knows all of its images."""
        record, start = self.record, self._start()
        has_own = self.has_data or bool(at_hand and at_hand.info.sha256 == record.data.sha256)
        if record.spec.start_from == NONE:
            return has_own
        if (self.folder / INHERITED).exists():
            return has_own and record.start_is_traced
        return has_own and start is not None and start.is_traced(at_hand)

    def _start(self) -> "StoredRun | None":
        """Find the earlier run that it started from, by its ID or by the hash of its weights."""
        record, digest = self.record, self.record.spec.start_from.partition("weights:")[2]
        for folder in self.folder.parent.glob("*" if digest else record.start_id or NONE):
            with contextlib.suppress(StoreError):
                other = StoredRun.read(folder)
                hashes = other.record.weights_sha256, other.record.selected_weights_sha256
                is_alike = any(str(each).startswith(digest) for each in hashes)
                if is_alike and other.record.created < record.created:
                    return other
        return None

    def trained_on(self, at_hand: Dataset | None = None) -> ImageHashes:
        """Hash the images that it trained on, and that the runs which it started from did.

        An imported run's own images are known only if its data is in the store, or is `at_hand`.
        """
        record, inherited = self.record, NO_IMAGES
        if (self.folder / INHERITED).exists():
            (inherited,) = files.read_arrays(self.folder / INHERITED)
        elif start := self._start():
            inherited = start.trained_on(at_hand)
        if at_hand and at_hand.info.sha256 == record.data.sha256:
            is_alike = at_hand.info.withheld == record.data.withheld
            data = at_hand if is_alike else replace(at_hand, info=record.data)
        elif self.has_data:
            data = self.dataset
        else:
            return inherited
        return np.concatenate([inherited, overlap.trained_on(data, record.spec)])

    def named_weights(self, checkpoint: str = "selected") -> Weights:
        path = self.folder / f"{self._completed(checkpoint)}.npz"
        if self.unstored and self.unstored.weights:
            return copied(self.unstored.weights[path.stem])
        weights = files.read_named_arrays(path)
        recorded = Checkpoints(self.record.selected_weights_sha256, self.record.weights_sha256)
        if weights_sha256(weights) != recorded[path.stem]:
            raise files.damaged(path, "these are not the weights that the run recorded")
        return weights

    def probabilities(self, checkpoint: str = "selected") -> Floats:
        """Return the probabilities of its test images, as (images, classes)."""
        if self.unstored and self.unstored.probabilities:
            return self.unstored.probabilities[self._completed(checkpoint)].copy()
        return files.read_arrays(self.folder / "test.npz", self._completed(checkpoint))[0]

    def answers(self, checkpoint: str = "selected") -> Indices:
        """Return the most probable class of each test image."""
        return np.asarray(self._answers[CHECKPOINTS.index(self._completed(checkpoint))])

    @functools.cached_property
    def _answers(self) -> Indices:
        path = self.folder / "test.npz"
        stored = {} if self.unstored else files.read_named_arrays(path, ANSWERS, if_there=True)
        return stored[ANSWERS] if stored else _answers_in(*map(self.probabilities, CHECKPOINTS))

    def losses(self, checkpoint: str = "selected") -> Floats:
        """Return each test image's loss. Any with a probability of 0 share what is missing."""
        if checkpoint not in self._losses:
            labels, chances = self.test_labels(), self.probabilities(checkpoint)
            assert self.record.test
            right = chances[np.arange(len(labels)), labels]
            losses = -np.log(np.where(right > 0, right, 1))
            if lost := np.count_nonzero(right == 0):
                total = self.record.test[checkpoint].loss * len(labels)
                losses[right == 0] = (total - losses.sum()) / lost
            self._losses[checkpoint] = losses
        return self._losses[checkpoint]

    @property
    def lacks_code(self) -> bool:
        """Whether it has the user's own model, and they have not named its code."""
        return self.record.spec.has_own_model and not self.model_code

    @property
    def is_self_contained(self) -> bool:
        """Whether this version can run it without being given any code."""
        return not (self.record.unknown_settings or self.record.spec.has_own_model)

    def check_runnable(self) -> None:
        if unknown := self.record.unknown_settings:
            problem = f"this version of digitlab lacks {wording.listed(unknown)}"
            raise InputError(f"run {self.record.id} cannot be run, as {problem}; upgrade it")

    def is_intact(self) -> bool:
        """Whether every array can be read, and so passes its checksum."""
        try:
            for checkpoint in CHECKPOINTS if self.record.test else ():
                self.named_weights(checkpoint), self.probabilities(checkpoint)
        except StoreError:
            return False
        return True

    def _completed(self, checkpoint: str) -> str:
        if self.record.status != "completed":
            id, status = self.record.id, self.record.status
            if status == "training":
                raise InputError(f"run {id} is still training, so it has no model yet")
            remedy = "choose a completed run"
            if status == "stopped" and not self.record.imported:
                remedy = f"finish it with: digitlab resume {id}"
            raise InputError(f"run {id} {status}, so it has no model; {remedy}")
        return str(CHECKPOINT.parse(checkpoint))


class StoredAnswers(NamedTuple):
    """A checkpoint's answers for the test images. Each array is read only if a measure asks."""

    run: StoredRun
    checkpoint: str

    @property
    def labels(self) -> Indices:
        return self.run.test_labels()

    @property
    def probabilities(self) -> Floats:
        return self.run.probabilities(self.checkpoint)

    @property
    def is_right(self) -> Flags:
        return np.asarray(self.run.answers(self.checkpoint) == self.labels)

    @property
    def losses(self) -> Floats:
        return self.run.losses(self.checkpoint)
