"""Draws the next images by how hard they still are, for `--focus`."""

import hashlib
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.model.draws import Purpose, Stream
from digitlab.settings.spec import Spec

ROUNDS_PER_EPOCH = 5
MEMORY = 0.8  # the share of an image's running mean that outlasts a round in which it was drawn
HARDEST = 2.0  # nats; an image that is harder still may be mislabelled
LEAST_WEIGHT = 0.01  # so that an image that once was easy comes up again


class FocusState(NamedTuple):
    means: Floats  # each training image's running mean loss, as the round began
    latest: Floats  # its loss in this round, or NaN if it has not been drawn
    round_start: int
    digest: bytes  # of all the rounds' images so far


class Focus:
    def __init__(self, spec: Spec, train: Indices, state: FocusState | None = None) -> None:
        self._spec, self._train = spec, train
        unknown = np.full(len(train), np.nan, np.float32)
        state = state or FocusState(unknown, unknown, 0, b"")
        self._means, latest, self._round_start, self.digest = state
        self._latest = latest.copy()
        self._places = np.zeros(train.max() + 1, np.int32)
        self._places[train] = np.arange(len(train))

    def state(self) -> FocusState:
        return FocusState(self._means, self._latest.copy(), self._round_start, self.digest)

    def round_at(self, step: int) -> range:
        """Return the steps of the round that this step, from the second epoch on, belongs to."""
        per_epoch = self._spec.steps_per_epoch
        length, in_epoch = -(-per_epoch // ROUNDS_PER_EPOCH), step % per_epoch
        start = step - in_epoch % length
        return range(start, min(start + length, step - in_epoch + per_epoch))

    def learn(self, images: Indices, losses: Floats) -> None:
        """Note each image's loss. Of an image that was drawn twice, the later one counts."""
        self._latest[self._places[images]] = losses

    def order(self, steps: range) -> Indices:
        """Draw a round's images by systematic sampling, and shuffle them."""
        spec, is_new = self._spec, steps.start != self._round_start
        if is_new:
            mixed = MEMORY * self._means + (1 - MEMORY) * self._latest
            self._means = np.where(np.isnan(mixed), np.fmax(self._means, self._latest), mixed)
            self._latest.fill(np.nan)
        hardness = self._means.clip(0, HARDEST)
        # A square root is rounded alike on every machine, which a power of 1.5 is not.
        ends = np.cumsum(hardness * np.sqrt(hardness) + LEAST_WEIGHT, dtype=np.float64)
        count = spec.images_before(steps.stop) - spec.images_before(steps.start)
        offset = Stream(spec.seed, Purpose.FOCUS, 1).words(steps.start, 1)[0, 0] / 2**32
        drawn = np.searchsorted(ends, (offset + np.arange(count)) * (ends[-1] / count))
        shuffle = Stream(spec.seed, Purpose.FOCUS).permutation(steps.start, count)
        order: Indices = self._train[drawn.clip(max=len(ends) - 1)[shuffle]]
        if is_new:
            self._round_start = steps.start
            self.digest = hashlib.sha256(self.digest + order.tobytes()).digest()
        return order
