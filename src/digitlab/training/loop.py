"""The epoch loop, as a generator of events. The progress bar, the lab and Stop all consume it."""

import math
from collections.abc import Callable, Generator, Iterator
from time import perf_counter

import numpy as np

from digitlab.arrays import sha256
from digitlab.engines.protocol import Minibatches
from digitlab.errors import CodeError, DigitlabError, InputError
from digitlab.model.weights import Parameters, weights_sha256
from digitlab.training import resuming
from digitlab.training.observers import LiveRun, Observer, Progress, scores
from digitlab.training.observers.frames import Filming, Frame
from digitlab.training.observers.health import FiniteWeights, Health
from digitlab.training.observers.scores import Validation
from digitlab.training.record import Epoch, Hashes, Record, Result, advice
from digitlab.training.request import RunRequest
from digitlab.training.resuming import ResumePoint
from digitlab.training.streams import Streams

SECONDS_PER_CALL = 0.05
SECONDS_BETWEEN_SAVES = 30.0
NO_LOSSES = np.zeros(0, np.float32)


Event = Progress | Frame | Epoch | ResumePoint | Result


def train(request: RunRequest, stopped: Callable[[], bool] = lambda: False) -> Iterator[Event]:
    """Train one run and yield its events. However it ends, the last is its Result.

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


def observers_of(run: LiveRun) -> list[Observer]:
    """List a run's observers. Only a built-in network has layers that digitlab can look into."""
    if run.spec.has_own_model:
        return [Validation(run)]
    # A run can be stopped while it is validated, so whatever adds to the record comes after that.
    return [FiniteWeights(run), Validation(run), Health(run), Filming(run)]


class _Training:
    def __init__(self, request: RunRequest, record: Record) -> None:
        run = self.run = LiveRun(request, record)
        self.observers, self.streams = observers_of(run), Streams(run.spec, run.split.train)
        self.steps_per_call = 1
        point = request.resume_from
        self.losses = [point.losses if point else NO_LOSSES]  # of the epoch under way
        done = len(record.history) * run.spec.steps_per_epoch + self._steps_into_epoch()
        run.progress = run.progress._replace(step=done)
        self.selected: Parameters | None = None
        self.final: Parameters | None = None  # once testing has begun
        self.has_begun = False

    def events(self) -> Iterator[Event]:
        run, record, streams = self.run, self.run.record, self.streams
        yield run.progress
        yield from record.history  # of a resumed run
        split_hash, initial_hash = self._begin()
        yield from self._after_step()
        weights = None
        for index in range(len(record.history), run.spec.epochs):
            epoch, weights = yield from self._epoch(index)
            record.history.append(epoch)
            self.losses = [NO_LOSSES]
            record.hashes = Hashes(split_hash, initial_hash, *streams.hashes())
            # Of equal epochs, max takes the earliest.
            if max(record.history, key=lambda each: each.merit(run.spec.select)) is epoch:
                record.selected_epoch, self.selected = epoch.epoch, weights
            yield epoch
        self.final = weights or run.engine.weights()
        yield (yield from scores.test(run, self.selected, self.final))

    def _steps_into_epoch(self) -> int:
        return math.ceil(sum(map(len, self.losses)) / self.run.spec.batch_size)

    def _begin(self) -> tuple[str, str]:
        """Make the engine, and return the hashes of the split and of the initial weights."""
        run, record, point = self.run, self.run.record, self.run.request.resume_from
        run.engine, weights = run.request.new_engine(run.pool)
        if point:
            resuming.restore(run.engine, point.engine, has_code=bool(run.request.code))
            self.selected = point.selected_weights
            for index in range(len(record.history)):
                self.streams.epoch(index)
        record.hashes = record.hashes or Hashes(
            sha256(*run.split), weights_sha256(weights), *self.streams.hashes()
        )
        for observer in self.observers:
            observer.at_start(weights)
        self.has_begun = True
        return record.hashes.split, record.hashes.initial_weights

    def _after_step(self) -> Iterator[Frame]:
        for observer in self.observers:
            if self.run.progress.step in observer.steps:
                yield from observer.after_step()

    def resume_points(self) -> Iterator[ResumePoint]:
        """Yield the point to resume from, if training has begun and testing has not."""
        if not self.has_begun:
            return
        run = self.run
        if self.final is not None:
            run.engine.set_weights(self.final)
        state = resuming.state_of(run.engine, has_code=bool(run.request.code))
        yield ResumePoint(
            run.record.as_stopped(), state, self.selected, np.concatenate(self.losses)
        )

    def _epoch(self, index: int) -> Generator[Progress | Frame, None, tuple[Epoch, Parameters]]:
        record = self.run.record
        seconds_before = sum(epoch.train_seconds for epoch in record.history)
        started = perf_counter()
        steps = self.streams.epoch(index)
        record.train_seconds += perf_counter() - started
        yield from self._take(steps)
        weights, columns = self.run.engine.weights(), dict[str, float]()
        for observer in self.observers:
            columns |= yield from observer.after_epoch(weights)
        order_hash, gates_hash = self.streams.hashes()
        epoch = Epoch.of(
            columns,
            epoch=index + 1,
            batch_loss=float(np.concatenate(self.losses).mean(dtype=np.float64)),
            train_seconds=record.train_seconds - seconds_before,
            order_hash=order_hash[:12],
            gates_hash=gates_hash[:12],
        )
        return epoch, weights

    def _take(self, steps: Minibatches) -> Iterator[Progress | Frame]:
        """Train on these steps, handing the engine about SECONDS_PER_CALL of them at a time."""
        run = self.run
        losses, batch_size = self.losses, min(run.spec.batch_size, len(steps.order))
        done = self._steps_into_epoch()
        earlier = len(run.record.history) * len(steps.rates)
        pauses = [step for observer in self.observers for step in observer.steps]
        while done < len(steps.rates):
            to_pauses = [at - earlier - done for at in pauses if at > earlier + done]
            some = steps.cut(done, min([self.steps_per_call, *to_pauses]), batch_size)
            started = perf_counter()
            losses.append(run.engine.train(some))
            seconds, count = perf_counter() - started, len(some.rates)
            run.record.train_seconds += seconds
            if not np.isfinite(losses[-1]).all():
                raise FloatingPointError("the loss")
            affordable = int(count * SECONDS_PER_CALL / max(seconds, 1e-6))
            self.steps_per_call = max(1, min(affordable, 16 * self.steps_per_call))
            done += count
            run.progress = Progress(earlier + done, run.progress.steps, some.gains)
            yield from self._after_step()
            yield run.progress
