"""Scores a run after each epoch, and tests it once at its end."""

from collections.abc import Generator
from time import perf_counter
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.data.dataset import Part
from digitlab.data.split import Split
from digitlab.measures import RECORDED
from digitlab.model.loss import best_temperature
from digitlab.model.weights import Weights, weights_sha256, with_temperature
from digitlab.training import scoring
from digitlab.training.observers import LiveRun, Observer, Observing, Progress
from digitlab.training.record import Checkpoints, Measured, Result, Score

UNMEASURED = Measured()  # It gives NaN for every measure.
FEWEST_WATCHED, MOST_WATCHED = 1_000, 4_000


def watched_images(training_images: int) -> int:
    """Count the training images that are scored. All of them would cost a third of an epoch."""
    return min(training_images, max(FEWEST_WATCHED, min(MOST_WATCHED, training_images // 4)))


def watched_indices(split: Split, *, is_trial: bool = False) -> dict[str, Indices]:
    """Return the images that a row of the history scores, by the start of their columns' names."""
    count = 1 if is_trial else watched_images(len(split.train))
    return {"train": split.train[:count], "validation": split.validation}


class _Gathered(NamedTuple):
    """Images to score, in the order that suits the engine. The labels keep the given order."""

    images: Images
    labels: Indices
    places: Indices  # of each label's image

    @classmethod
    def of(cls, run: LiveRun, part: Part, indices: Indices) -> "_Gathered":
        labels, order = part.labels[indices], np.arange(len(indices))
        if run.request.selected.backend.skips_zeros:  # Images of one class share more of theirs.
            order = np.argsort(labels, kind="stable")
        return cls(part.images[indices[order]], labels, np.argsort(order))


class Validation(Observer):
    """Takes every recorded measure on the validation images, and on some training images."""

    def at_start(self, weights: Weights) -> None:
        run = self.run
        watched = watched_indices(run.split, is_trial=run.request.is_trial)
        self._parts = {name: _Gathered.of(run, run.pool, each) for name, each in watched.items()}

    def after_epoch(self, weights: Weights) -> Observing:
        columns = dict[str, float]()
        for name, part in self._parts.items():
            score = (yield from _score(self.run, part))[0] if len(part.labels) else UNMEASURED
            columns |= {f"{name}_{measure}": score[measure] for measure in RECORDED}
        return columns


class _Tested(NamedTuple):
    weights: Weights
    temperature: float
    score: Score
    probabilities: Floats


def test(
    run: LiveRun, selected: Weights | None, final: Weights
) -> Generator[Progress, None, Result]:
    """Test both checkpoints, and complete the record. The engine holds the final weights."""
    images = _Gathered.of(run, run.request.data.test, run.split.test)
    at_final = at_selected = yield from _test_loaded(run, final, images)
    record = run.record
    if selected and record.selected is not record.history[-1]:
        run.engine.set_weights(selected)
        at_selected = yield from _test_loaded(run, selected, images)
    record.test = Checkpoints(at_selected.score, at_final.score)
    if run.spec.calibrate:
        record.temperatures = Checkpoints(at_selected.temperature, at_final.temperature)
    record.weights_sha256 = weights_sha256(at_final.weights)
    record.selected_weights_sha256 = weights_sha256(at_selected.weights)
    return Result(
        record,
        Checkpoints(at_selected.weights, at_final.weights),
        Checkpoints(at_selected.probabilities, at_final.probabilities),
    )


def _test_loaded(
    run: LiveRun, weights: Weights, images: _Gathered
) -> Generator[Progress, None, _Tested]:
    """Test the weights that the engine holds. Nothing else in training reads a test image."""
    temperature = unfolded = 1.0
    if run.spec.calibrate:
        validation = _Gathered.of(run, run.pool, run.split.validation)
        temperature = best_temperature((yield from _logits(run, validation)), validation.labels)
        if run.spec.has_own_model:
            unfolded = temperature
        else:
            run.engine.set_weights(weights := with_temperature(weights, temperature))
    score, probabilities = yield from _score(run, images, unfolded)
    return _Tested(weights, temperature, score, probabilities)


def _logits(run: LiveRun, part: _Gathered) -> Generator[Progress, None, Floats]:
    pieces, started, gains = [], perf_counter(), run.network.gains_without()
    for piece in scoring.logits_in_pieces(run.engine, run.network, part.images, gains):
        if not np.isfinite(piece).all():
            raise FloatingPointError("the loss")
        pieces.append(piece)
        run.record.evaluation_seconds += perf_counter() - started
        yield run.progress._replace(gains=run.progress.gains[:0])
        started = perf_counter()
    return np.concatenate(pieces).take(part.places, axis=0)


def _score(
    run: LiveRun, part: _Gathered, temperature: float = 1.0
) -> Generator[Progress, None, tuple[Score, Floats]]:
    logits = yield from _logits(run, part)
    started = perf_counter()
    scored = scoring.score(logits / np.float32(temperature), part.labels)
    run.record.evaluation_seconds += perf_counter() - started
    return scored
