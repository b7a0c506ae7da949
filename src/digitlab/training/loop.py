"""The epoch loop, as a generator of events. The progress bar, the lab and Stop all consume it."""

import platform
from collections.abc import Callable, Generator, Iterator
from time import perf_counter
from typing import NamedTuple

import numpy as np

from digitlab import machine
from digitlab._version import NUMERICS, VERSION
from digitlab.arrays import Floats, sha256
from digitlab.data.dataset import Dataset, Part
from digitlab.data.split import split
from digitlab.engines.protocol import Engine, EngineConfig, Minibatches, State
from digitlab.engines.selection import SelectedBackend
from digitlab.errors import DigitlabError
from digitlab.model.network import Weights, all_finite, weights_sha256
from digitlab.spec import Spec
from digitlab.training import scoring
from digitlab.training.record import (
    Checkpoints,
    Epoch,
    Hashes,
    Record,
    Result,
    Score,
    Versions,
    advice,
)
from digitlab.training.streams import Streams

SECONDS_PER_CALL = 0.05
WATCHED_TRAINING_IMAGES = 4_000  # scoring every one would cost a third of an epoch


class RunRequest(NamedTuple):
    """A run that is ready to start."""

    spec: Spec
    data: Dataset
    choice: SelectedBackend
    threads: int = 1
    jobs: int = 1

    def new_record(self) -> Record:
        backend, qualification, fallback = self.choice
        return Record(
            spec=self.spec,
            data=self.data.info,
            versions=Versions(VERSION, NUMERICS, platform.python_version(), np.__version__),
            backend=backend.name,
            instruction_set=backend.instruction_set,
            qualification=qualification,
            fallback=fallback,
            machine=machine.name(),
            threads=self.threads,
            jobs=self.jobs,
        )

    def config(self) -> EngineConfig:
        spec, info = self.spec, self.data.info
        return EngineConfig(
            network=info.network(spec),
            pool=self.data.pool,
            optimizer=spec.optimizer,
            batch_size=min(spec.batch_size, spec.train_images),
            dropout=spec.dropout,
            seed=spec.seed,
            threads=self.threads,
            distort=(info.height, info.width) if spec.augment else None,
        )


class Progress(NamedTuple):
    step: int
    steps: int
    gains: Floats  # (steps, layers) of the latest minibatches


Event = Progress | Epoch | Result


def train(job: RunRequest, stopped: Callable[[], bool] = lambda: False) -> Iterator[Event]:
    """Trains one run. However it ends, the last event is its Result."""
    record = job.new_record()
    result = Result(record)
    try:
        for event in _Training(job, record).events():
            if isinstance(event, Result):
                record.status, result = "completed", event
                break
            yield event
            if stopped():
                record.status = "stopped"
                record.message = f"Stopped after {len(record.history)} of {job.spec.epochs} epochs."
                break
    except FloatingPointError as error:
        epoch = min(len(record.history) + 1, job.spec.epochs)
        record.status = "diverged"
        record.message = (
            f"Diverged in epoch {epoch}: {error} is no longer finite. {advice(job.spec)}"
        )
    except MemoryError:
        record.message = "Ran out of memory. Try narrower layers, a smaller batch or fewer jobs."
    except DigitlabError as error:
        record.message = f"Failed: {error}."
    except Exception as error:  # one run's failure must not end a study, or the lab
        record.message = f"Failed with {type(error).__name__}: {error}"
    yield result


class _Training:
    def __init__(self, job: RunRequest, record: Record) -> None:
        self.spec, self.data, self.record = job.spec, job.data, record
        self.config, self.split = job.config(), split(job.data, job.spec)
        self.engine: Engine = job.choice.backend.create(self.config)
        self.streams = Streams(job.spec, self.split.train)
        self.steps_per_call = 1
        no_gains = np.ones((0, self.config.network.depth), np.float32)
        self.progress = Progress(0, job.spec.epochs * job.spec.steps_per_epoch, no_gains)

    def events(self) -> Iterator[Event]:
        record, streams = self.record, self.streams
        yield self.progress
        weights = selected = self.config.network.initial_weights(self.spec.seed)
        fixed = sha256(*self.split), weights_sha256(weights)
        self.engine.set_state(State.initial(weights))
        for index in range(self.spec.epochs):
            epoch, weights = yield from self._epoch(index)
            record.history.append(epoch)
            record.hashes = Hashes(
                *fixed, streams.order_hash.hexdigest(), streams.gates_hash.hexdigest()
            )
            # max takes the earliest of equals
            if max(record.history, key=lambda each: each.merit(self.spec.select)) is epoch:
                record.selected_epoch, selected = epoch.epoch, weights
            yield epoch
        yield from self._test(selected, weights)

    def _epoch(self, index: int) -> Generator[Progress, None, tuple[Epoch, Weights]]:
        seconds_before, started = self.record.train_seconds, perf_counter()
        steps = self.streams.epoch(index)
        self.record.train_seconds += perf_counter() - started
        losses = yield from self._take(steps)
        weights = self.engine.weights()
        if not all_finite(weights):
            raise FloatingPointError("a weight")
        pool = self.data.pool
        training, _ = yield from self._score(pool.take(self.split.train[:WATCHED_TRAINING_IMAGES]))
        validation, _ = yield from self._score(pool.take(self.split.validation))
        epoch = Epoch(
            epoch=index + 1,
            batch_loss=float(losses.mean(dtype=np.float64)),
            train_loss=training.loss,
            train_accuracy=training.accuracy,
            validation_loss=validation.loss,
            validation_accuracy=validation.accuracy,
            train_seconds=self.record.train_seconds - seconds_before,
            order_hash=self.streams.order_hash.hexdigest()[:12],
            gates_hash=self.streams.gates_hash.hexdigest()[:12],
        )
        return epoch, weights

    def _take(self, steps: Minibatches) -> Generator[Progress, None, Floats]:
        """Hands the engine about SECONDS_PER_CALL of steps at a time."""
        losses, done = [], 0
        while done < len(steps.rates):
            some = steps.cut(done, self.steps_per_call, self.config.batch_size)
            started = perf_counter()
            losses.append(self.engine.train(some))
            seconds, count = perf_counter() - started, len(some.rates)
            self.record.train_seconds += seconds
            if not np.isfinite(losses[-1]).all():
                raise FloatingPointError("the loss")
            affordable = int(count * SECONDS_PER_CALL / max(seconds, 1e-6))
            self.steps_per_call = max(1, min(affordable, 16 * self.steps_per_call))
            done += count
            self.progress = Progress(self.progress.step + count, self.progress.steps, some.gains)
            yield self.progress
        return np.concatenate(losses)

    def _score(self, part: Part) -> Generator[Progress, None, tuple[Score, Floats]]:
        network, pieces, started = self.config.network, [], perf_counter()
        for piece in scoring.logits_in_pieces(
            self.engine, network, part.images, network.gains_without()
        ):
            if not np.isfinite(piece).all():
                raise FloatingPointError("the loss")
            pieces.append(piece)
            self.record.evaluation_seconds += perf_counter() - started
            yield self.progress._replace(gains=self.progress.gains[:0])
            started = perf_counter()
        scored = scoring.score(np.concatenate(pieces), part.labels)
        self.record.evaluation_seconds += perf_counter() - started
        return scored

    def _test(self, selected: Weights, final: Weights) -> Iterator[Event]:
        """The only place where test images or labels are read."""
        part = self.data.test.take(self.split.test)
        at_final = at_selected = yield from self._score(part)
        if selected is not final:
            self.engine.set_state(State.initial(selected))
            at_selected = yield from self._score(part)
        self.record.test = Checkpoints(at_selected[0], at_final[0])
        self.record.weights_sha256 = weights_sha256(final)
        self.record.selected_weights_sha256 = weights_sha256(selected)
        yield Result(
            self.record, Checkpoints(selected, final), Checkpoints(at_selected[1], at_final[1])
        )
