"""Snapshots of a network as it learns, for the lab's film and the report."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.data.dataset import Dataset, Part
from digitlab.data.split import split
from digitlab.model.weights import Weights
from digitlab.settings.spec import Spec
from digitlab.training import scoring
from digitlab.training.observers import LiveRun, Observer
from digitlab.training.observers.health import PROBED_IMAGES, Probe
from digitlab.training.record import LayerHealth, Score

FRAMES, SHOWN_UNITS = 40, 32
VALIDATION_IMAGES, TRAINING_IMAGES = 1_000, 500


class Frame(NamedTuple):
    step: int
    first_weights: Floats  # of the first layer's first units, one for each row
    images: Part  # of validation; every frame of a run has the same
    logits: Floats  # for those
    validation: Score
    training: Score
    layers: list[LayerHealth]


def frame_steps(spec: Spec) -> tuple[int, ...]:
    """Return the steps to film. They are densest early, where most of the learning comes."""
    steps = np.geomspace(1, spec.total_steps, FRAMES)
    return (0, *np.unique(np.rint(steps).astype(int)).tolist())


def watched_images(spec: Spec, data: Dataset) -> tuple[Indices, Indices]:
    """Return the validation images and the training images that every frame scores."""
    train, validation, _ = split(data, spec)
    validation = validation if len(validation) else train  # The film then shows what it trains on.
    return validation[:VALIDATION_IMAGES], train[:TRAINING_IMAGES]


class FrameRecorder:
    """Makes frames of one run, always from the same images of the pool that it trains on."""

    def __init__(self, spec: Spec, data: Dataset, pool: Part) -> None:
        validation, train = watched_images(spec, data)
        self._probe = Probe(data.info.network(spec), pool.take(train[:PROBED_IMAGES]))
        self._watched = pool.take(validation), pool.take(train)

    def frame(self, step: int, logits_of: Callable[[Images], Floats], weights: Weights) -> Frame:
        logits = [logits_of(part.images) for part in self._watched]
        if not all(np.isfinite(each).all() for each in logits):
            raise FloatingPointError("the loss")
        validation, training = (
            scoring.score(each, part.labels)[0]
            for each, part in zip(logits, self._watched, strict=True)
        )
        first_weights, layers = (
            np.moveaxis(weights["layer0.weight"], -1, 0)[:SHOWN_UNITS].copy(),
            self._probe.measure(weights, step),
        )
        return Frame(step, first_weights, self._watched[0], logits[0], validation, training, layers)


class Filming(Observer):
    """Yields a frame after each step that the request asks for."""

    def __init__(self, run: LiveRun) -> None:
        super().__init__(run)
        self.steps = run.request.frame_steps
        if self.steps:
            self._recorder = FrameRecorder(run.spec, run.request.data, run.pool)

    def after_step(self) -> Iterator[Frame]:
        engine, gains = self.run.engine, self.run.network.gains_without()
        weights = engine.weights()
        yield self._recorder.frame(
            self.run.progress.step, lambda images: engine.logits(images, gains), weights
        )
