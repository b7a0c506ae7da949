"""The epoch loop, as a generator of events. The progress bar, the lab and Stop all consume it."""

import math
from collections.abc import Callable, Generator, Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Floats, sha256
from digitlab.data.dataset import Part
from digitlab.data.split import split
from digitlab.engines.protocol import Minibatches
from digitlab.errors import CodeError, DigitlabError, InputError
from digitlab.model.loss import best_temperature
from digitlab.model.weights import Linear, Parameters, all_finite, weights_sha256
from digitlab.training import resuming, scoring
from digitlab.training.observers import health
from digitlab.training.observers.frames import Frame, FrameRecorder
from digitlab.training.record import Checkpoints, Epoch, Hashes, Record, Result, Score, advice
from digitlab.training.request import RunRequest
from digitlab.training.resuming import ResumePoint
from digitlab.training.streams import Streams

SECONDS_PER_CALL = 0.05
SECONDS_BETWEEN_SAVES = 30.0
WATCHED_TRAINING_IMAGES = 4_000  # scoring every one would cost a third of an epoch
NO_LOSSES = np.zeros(0, np.float32)


class Progress(NamedTuple):
    step: int
    steps: int
    gains: Floats  # (steps, layers) of the latest minibatches


Event = Progress | Frame | Epoch | ResumePoint | Result


def train(request: RunRequest, stopped: Callable[[], bool] = lambda: False) -> Iterator[Event]:
    """Trains one run. However it ends, the last event is its Result.

    A ResumePoint comes now and then, and when it is stopped, for whoever wants to store it.
    """
    record = request.new_record()
    result, saved_at = Result(record), perf_counter()
    try:
        training = _Training(request, record)
        for event in training.events():
            if isinstance(event, Result):
                record.status, result = "completed", event
                break
            yield event
            if stopped():
                yield from training.resume_points()
                result = Result(record.as_stopped())
                break
            if perf_counter() - saved_at > SECONDS_BETWEEN_SAVES and training.final is None:
                yield from training.resume_points()
                saved_at = perf_counter()
    except FloatingPointError as error:
        epoch = min(len(record.history) + 1, request.spec.epochs)
        record.status = "diverged"
        record.message = (
            f"Diverged in epoch {epoch}: {error} is no longer finite. {advice(request.spec)}"
        )
    except MemoryError:
        record.message = "Ran out of memory. Try narrower layers, a smaller batch or fewer jobs."
    except CodeError as error:
        record.message, record.traceback = f"Failed, as {error.message}", error.trace
    except InputError as error:
        record.message, record.traceback = f"Failed: {error.message}.", error.script or None
    except DigitlabError as error:
        record.message = f"Failed: {error}."
    except Exception as error:  # one run's failure must not end a study, or the lab
        record.message = f"Failed with {type(error).__name__}: {error}"
    yield result


class _Tested(NamedTuple):
    weights: Parameters
    temperature: float
    score: Score
    probabilities: Floats


class _Training:
    def __init__(self, request: RunRequest, record: Record) -> None:
        self.request, self.spec, self.record = request, request.spec, record
        self.network, self.split = record.network, split(request.data, request.spec)
        started = perf_counter()
        self.pool = request.training_pool()
        record.train_seconds += perf_counter() - started
        self.streams = Streams(self.spec, self.split.train)
        self.steps_per_call = 1
        no_gains = np.ones((0, self.network.depth), np.float32)
        steps = self.spec.steps_per_epoch
        point = request.resume_from
        self.losses = [point.losses if point else NO_LOSSES]  # of the epoch under way
        done = len(record.history) * steps + self._steps_into_epoch()
        self.progress = Progress(done, self.spec.epochs * steps, no_gains)
        self.selected: Parameters | None = None
        self.final: Parameters | None = None  # once testing has begun
        self.has_begun = False
        self.camera: FrameRecorder | None = None  # The user's own model has no known layers.

    def events(self) -> Iterator[Event]:
        record, streams = self.record, self.streams
        yield self.progress
        yield from record.history  # of a resumed run
        split_hash, initial_hash = self._begin()
        yield from self._frames(self.progress.step)
        weights = None
        for index in range(len(record.history), self.spec.epochs):
            epoch, weights = yield from self._epoch(index)
            record.history.append(epoch)
            if health.is_due(epoch.epoch, self.spec.epochs):
                self._measure_layers(weights, self.progress.step)
            self.losses = [NO_LOSSES]
            record.hashes = Hashes(split_hash, initial_hash, *streams.hashes())
            # max takes the earliest of equals
            if max(record.history, key=lambda each: each.merit(self.spec.select)) is epoch:
                record.selected_epoch, self.selected = epoch.epoch, weights
            yield epoch
        self.final = weights or self.engine.weights()
        yield from self._test(self.final)

    def _steps_into_epoch(self) -> int:
        return math.ceil(sum(map(len, self.losses)) / self.spec.batch_size)

    def _begin(self) -> tuple[str, str]:
        """Returns the hashes of the split and of the initial weights."""
        record, point = self.record, self.request.resume_from
        self.engine, weights = self.request.new_engine(self.pool)
        if point:
            resuming.restore(self.engine, point.engine, has_code=bool(self.request.code))
            self.selected = point.selected_weights
            for index in range(len(record.history)):
                self.streams.epoch(index)
        record.hashes = record.hashes or Hashes(
            sha256(*self.split), weights_sha256(weights), *self.streams.hashes()
        )
        if isinstance(weights, list):
            self.camera = FrameRecorder(self.spec, self.request.data, self.pool)
            if not record.layers:
                self._measure_layers(weights, 0)
        self.has_begun = True
        return record.hashes.split, record.hashes.initial_weights

    def _measure_layers(self, weights: Parameters, step: int) -> None:
        if self.camera and isinstance(weights, list):
            started = perf_counter()
            self.record.layers = self.record.layers + self.camera.probe.measure(weights, step)
            self.record.evaluation_seconds += perf_counter() - started

    def _frames(self, step: int) -> Iterator[Frame]:
        """One, if one is wanted after this step."""
        if self.camera and step in self.request.frame_steps:
            weights = self.engine.weights()
            assert isinstance(weights, list)
            yield self.camera.frame(step, self.engine, weights)

    def resume_points(self) -> Iterator[ResumePoint]:
        """One, unless nothing has happened yet. Once testing has begun, the run cannot go on."""
        if not self.has_begun:
            return
        if self.final is not None:
            self.engine.set_weights(self.final)
        state = resuming.state_of(self.engine, has_code=bool(self.request.code))
        losses = np.concatenate(self.losses)
        yield ResumePoint(self.record.as_stopped(), state, self.selected, losses)

    def _epoch(self, index: int) -> Generator[Progress | Frame, None, tuple[Epoch, Parameters]]:
        seconds_before = sum(epoch.train_seconds for epoch in self.record.history)
        started = perf_counter()
        steps = self.streams.epoch(index)
        self.record.train_seconds += perf_counter() - started
        yield from self._take(steps)
        weights = self.engine.weights()
        # The user's module may keep infinities on purpose, as masks do.
        if isinstance(weights, list) and not all_finite(weights):
            raise FloatingPointError("a weight")
        pool = self.pool
        training, _ = yield from self._score(pool.take(self.split.train[:WATCHED_TRAINING_IMAGES]))
        validation, _ = yield from self._score(pool.take(self.split.validation))
        order_hash, gates_hash = self.streams.hashes()
        epoch = Epoch(
            epoch=index + 1,
            batch_loss=float(np.concatenate(self.losses).mean(dtype=np.float64)),
            train_loss=training.loss,
            train_accuracy=training.accuracy,
            validation_loss=validation.loss,
            validation_accuracy=validation.accuracy,
            train_seconds=self.record.train_seconds - seconds_before,
            order_hash=order_hash[:12],
            gates_hash=gates_hash[:12],
        )
        return epoch, weights

    def _take(self, steps: Minibatches) -> Iterator[Progress | Frame]:
        """Hands the engine about SECONDS_PER_CALL of steps at a time."""
        losses, batch_size = self.losses, min(self.spec.batch_size, len(steps.order))
        done = self._steps_into_epoch()
        earlier = len(self.record.history) * len(steps.rates)
        while done < len(steps.rates):
            to_frames = [
                at - earlier - done for at in self.request.frame_steps if at > earlier + done
            ]
            some = steps.cut(done, min([self.steps_per_call, *to_frames]), batch_size)
            started = perf_counter()
            losses.append(self.engine.train(some))
            seconds, count = perf_counter() - started, len(some.rates)
            self.record.train_seconds += seconds
            if not np.isfinite(losses[-1]).all():
                raise FloatingPointError("the loss")
            affordable = int(count * SECONDS_PER_CALL / max(seconds, 1e-6))
            self.steps_per_call = max(1, min(affordable, 16 * self.steps_per_call))
            done += count
            self.progress = Progress(earlier + done, self.progress.steps, some.gains)
            yield from self._frames(self.progress.step)
            yield self.progress

    def _logits(self, part: Part) -> Generator[Progress, None, Floats]:
        pieces, started, gains = [], perf_counter(), self.network.gains_without()
        for piece in scoring.logits_in_pieces(self.engine, self.network, part.images, gains):
            if not np.isfinite(piece).all():
                raise FloatingPointError("the loss")
            pieces.append(piece)
            self.record.evaluation_seconds += perf_counter() - started
            yield self.progress._replace(gains=self.progress.gains[:0])
            started = perf_counter()
        return np.concatenate(pieces)

    def _score(
        self, part: Part, temperature: float = 1.0
    ) -> Generator[Progress, None, tuple[Score, Floats]]:
        logits = yield from self._logits(part)
        started = perf_counter()
        scored = scoring.score(logits / np.float32(temperature), part.labels)
        self.record.evaluation_seconds += perf_counter() - started
        return scored

    def _test(self, final: Parameters) -> Iterator[Event]:
        at_final = at_selected = yield from self._test_loaded(final)
        record = self.record
        if self.selected and record.selected_epoch != self.spec.epochs:
            self.engine.set_weights(self.selected)
            at_selected = yield from self._test_loaded(self.selected)
        record.test = Checkpoints(at_selected.score, at_final.score)
        if self.spec.calibrate:
            record.temperatures = Checkpoints(at_selected.temperature, at_final.temperature)
        record.weights_sha256 = weights_sha256(at_final.weights)
        record.selected_weights_sha256 = weights_sha256(at_selected.weights)
        yield Result(
            record,
            Checkpoints(at_selected.weights, at_final.weights),
            Checkpoints(at_selected.probabilities, at_final.probabilities),
        )

    def _test_loaded(self, weights: Parameters) -> Generator[Progress, None, _Tested]:
        """The only place where test images or labels are read. The engine holds these weights."""
        temperature = 1.0
        if self.spec.calibrate:
            validation = self.pool.take(self.split.validation)
            logits = yield from self._logits(validation)
            temperature = best_temperature(logits, validation.labels)
        # Only a built-in network has a known last layer to fold the temperature into.
        unfolded = temperature
        if self.spec.calibrate and isinstance(weights, list):
            last = Linear(*(array / np.float32(temperature) for array in weights[-1]))
            weights, unfolded = [*weights[:-1], last], 1.0
            self.engine.set_weights(weights)
        part = self.request.data.test.take(self.split.test)
        score, probabilities = yield from self._score(part, unfolded)
        return _Tested(weights, temperature, score, probabilities)
