"""Snapshots of a network as it learns, for the lab's film and the report."""

from typing import NamedTuple

import numpy as np

from digitlab.arrays import Floats
from digitlab.data.dataset import Dataset, Part
from digitlab.data.split import split
from digitlab.engines.protocol import Engine
from digitlab.model.weights import Weights
from digitlab.settings.spec import Spec
from digitlab.training import scoring
from digitlab.training.observers import health
from digitlab.training.record import LayerHealth, Score

FRAMES, SHOWN_UNITS = 40, 32
VALIDATION_IMAGES, TRAINING_IMAGES = 1_000, 500


class Frame(NamedTuple):
    step: int
    first_weights: Floats  # (units, pixels) of the first layer's first units
    images: Part  # of validation; every frame of a run has the same
    logits: Floats  # for those
    validation: Score
    training: Score
    layers: list[LayerHealth]


def frame_steps(spec: Spec) -> tuple[int, ...]:
    """From the untrained network to the last step. Most of the learning comes early."""
    steps = np.geomspace(1, spec.epochs * spec.steps_per_epoch, FRAMES)
    return (0, *np.unique(np.rint(steps).astype(int)).tolist())


class FrameRecorder:
    def __init__(self, spec: Spec, data: Dataset, pool: Part) -> None:
        """`pool` is the data's, as the run trains on it."""
        self._network, self._pool, self._split = data.info.network(spec), pool, split(data, spec)
        self.probe = health.Probe(
            self._network, pool.take(self._split.train[: health.PROBED_IMAGES])
        )
        self._watched: list[Part] = []

    def frame(self, step: int, engine: Engine, weights: Weights) -> Frame:
        """The engine holds these weights."""
        self._watched = self._watched or [
            self._pool.take(self._split.validation[:VALIDATION_IMAGES]),
            self._pool.take(self._split.train[:TRAINING_IMAGES]),
        ]
        logits = [
            engine.logits(part.images, self._network.gains_without()) for part in self._watched
        ]
        if not all(np.isfinite(each).all() for each in logits):
            raise FloatingPointError("the loss")
        validation, training = (
            scoring.score(each, part.labels)[0]
            for each, part in zip(logits, self._watched, strict=True)
        )
        first_weights, layers = (
            weights[0].weight.T[:SHOWN_UNITS].copy(),
            self.probe.measure(weights, step),
        )
        return Frame(step, first_weights, self._watched[0], logits[0], validation, training, layers)
