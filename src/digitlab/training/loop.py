"""The epoch loop, as a generator of events. The progress bar, the lab and Stop all consume it."""

from collections.abc import Callable, Generator, Iterator
from time import perf_counter

import numpy as np

from digitlab.arrays import Floats, sha256
from digitlab.engines.protocol import PLAIN, Minibatches
from digitlab.errors import CodeError, DigitlabError, InputError
from digitlab.model.weights import Weights, initial_sha256
from digitlab.training import resuming
from digitlab.training.code import state_of
from digitlab.training.observers import LiveRun, Observer, Progress, scores
from digitlab.training.observers.frames import Filming, Frame
from digitlab.training.observers.health import FiniteWeights, Health
from digitlab.training.observers.scores import Validation
from digitlab.training.observers.tracking import Tracking
from digitlab.training.record import Epoch, Hashes, Record, Result, advice
from digitlab.training.request import RunRequest
from digitlab.training.resuming import ResumePoint
from digitlab.training.streams import Streams

SECONDS_PER_CALL = 0.05
SECONDS_BETWEEN_SAVES = 30.0
NO_LOSSES = np.zeros((0, 2), np.float32)


Event = Progress | Frame | Epoch | ResumePoint | Result
Stopped = Callable[[], bool]
Scored = tuple[Epoch, Weights]


def train(request: RunRequest, stopped: Stopped = lambda: False) -> Iterator[Event]:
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
        spec, steps = request.spec, request.scored_steps
        step = steps[min(len(record.history), len(steps) - 1)]
        when = f"by step {step:,}" if spec.steps else f"in epoch {spec.epoch_at(step)}"
        record.status = "diverged"
        record.message = f"Diverged {when}: {error} is no longer finite. {advice(spec)}"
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
        return [Validation(run), Tracking(run)]
    if run.request.is_trial:
        return [FiniteWeights(run), Validation(run)]
    # A run can be stopped while it is validated, so whatever adds to the record comes after that.
    return [FiniteWeights(run), Validation(run), Tracking(run), Health(run), Filming(run)]


class _Training:
    def __init__(self, request: RunRequest, record: Record) -> None:
        run = self.run = LiveRun(request, record)
        self.observers, self.steps_per_call, point = observers_of(run), 1, request.resume_from
        self.streams = Streams(run.spec, run.split.train, point.focus if point else None)
        self.losses = [point.losses if point else NO_LOSSES]  # since it was last scored
        scored = record.history[-1].step if record.history else 0
        done = run.spec.step_after(run.spec.images_before(scored) + len(self.losses[0]))
        run.progress = run.progress._replace(step=done)
        self._pauses = sorted({step for each in self.observers for step in each.steps})
        self.selected: Weights | None = None
        self.final: Weights | None = None  # once testing has begun
        self.has_begun, self._code_state = False, state_of(request.all_code)

    def events(self) -> Iterator[Event]:
        run, record, streams = self.run, self.run.record, self.streams
        yield run.progress
        yield from record.history  # of a resumed run
        split_hash, initial_hash = self._begin()
        yield from self._after_step()
        weights = None
        for step in run.request.scored_steps[len(record.history) :]:
            epoch, weights = yield from self._train_and_score(step)
            record.history.append(epoch)
            self.losses = [NO_LOSSES]
            record.hashes = Hashes(split_hash, initial_hash, *streams.hashes())
            # Of equal epochs, max takes the earliest.
            if max(record.history, key=lambda each: each.merit(run.spec.select)) is epoch:
                record.selected_epoch, self.selected = epoch.epoch, weights
            yield epoch
        self.final = weights or run.engine.weights()
        self.observers = []  # Their images and engines make room for the test.
        yield (yield from scores.test(run, self.selected, self.final))

    def _begin(self) -> tuple[str, str]:
        """Make the engine, and return the hashes of the split and of the initial weights."""
        run, record, point = self.run, self.run.record, self.run.request.resume_from
        run.engine, weights = run.request.new_engine(run.pool)
        if point:
            resuming.restore(run.engine, point.engine, has_code=bool(run.request.code))
            self.selected = point.selected
            self.streams.skip_to(run.progress.step)
        record.hashes = record.hashes or Hashes(
            sha256(*run.split), initial_sha256(weights, record.spec), *self.streams.hashes()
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
        """Yield the point to resume from, unless the user's code holds state that it would lack."""
        run = self.run
        is_unchanged = self._code_state is not None and self._code_state == state_of(
            run.request.all_code
        )
        if not (self.has_begun and is_unchanged):
            return
        if self.final is not None:
            run.engine.set_weights(self.final)
        state = resuming.state_of(run.engine, has_code=bool(run.request.code))
        losses, focus = np.concatenate(self.losses), self.streams.focus
        yield ResumePoint(
            run.record.as_stopped(), state, self.selected, losses, focus.state() if focus else None
        )

    def _train_and_score(self, stop: int) -> Generator[Progress | Frame, None, Scored]:
        """Train up to this step, and let the observers make its row of the history."""
        run, record = self.run, self.run.record
        seconds_before = sum(epoch.train_seconds for epoch in record.history)
        yield from self._train_up_to(stop)
        weights, columns = run.engine.weights(), dict[str, float]()
        for observer in self.observers:
            columns |= yield from observer.after_epoch(weights)
        order_hash, gates_hash = self.streams.hashes()
        batch_loss, objective = (
            float(np.ascontiguousarray(column).mean(dtype=np.float64))
            for column in np.concatenate(self.losses).T
        )
        epoch = Epoch.of(
            columns,
            epoch=run.spec.epoch_at(stop),
            step=stop,
            batch_loss=batch_loss,
            objective=objective if np.isfinite(objective) else None,
            train_seconds=record.train_seconds - seconds_before,
            order_hash=order_hash[:12],
            gates_hash=gates_hash[:12],
        )
        return epoch, weights

    def _train_up_to(self, stop: int) -> Iterator[Progress | Frame]:
        """Hand the engine about SECONDS_PER_CALL of steps at a time, and tell of them as often."""
        run, batch_size = self.run, min(self.run.spec.batch_size, self.run.spec.images_per_epoch)
        step, losses, started = run.progress.step, [], perf_counter()
        for steps in self.streams.between(step, stop):
            while len(steps.rates):
                to_pauses = [at - step for at in self._pauses if at > step]
                count = min(self.steps_per_call, len(steps.rates), *to_pauses[:1])
                some, steps = steps.split(count, min(count * batch_size, len(steps.order)))
                losses.append(self._timed_call(some))
                step, seconds = step + count, perf_counter() - started
                is_cut = len(steps.rates) or step == stop or step in self._pauses or run.spec.focus
                if not (is_cut or seconds > SECONDS_PER_CALL):
                    continue  # Very short epochs would otherwise each make an event.
                run.record.train_seconds += seconds
                self.losses.append(np.concatenate(losses))
                if not np.isfinite(self.losses[-1][:, PLAIN]).all():
                    raise FloatingPointError("the loss")
                run.progress = Progress(step, run.progress.steps, some.gains)
                yield from self._after_step()
                yield run.progress
                losses, started = [], perf_counter()

    def _timed_call(self, steps: Minibatches) -> Floats:
        started = perf_counter()
        losses = self.run.engine.train(steps)
        if self.streams.focus:
            self.streams.focus.learn(steps.order, losses[:, PLAIN])
        affordable = len(steps.rates) * SECONDS_PER_CALL / max(perf_counter() - started, 1e-6)
        self.steps_per_call = max(1, min(int(affordable), 16 * self.steps_per_call))
        return losses
