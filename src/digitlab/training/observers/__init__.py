"""Observers watch a run as it trains. They name no engine, and change no weight."""

from collections.abc import Generator, Iterator, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from digitlab.arrays import Floats
from digitlab.data.split import split
from digitlab.engines.protocol import Engine
from digitlab.model.weights import Weights
from digitlab.training.record import Record
from digitlab.training.request import RunRequest

if TYPE_CHECKING:
    from digitlab.training.observers.frames import Frame


class Progress(NamedTuple):
    step: int
    steps: int
    gains: Floats  # (steps, layers) of the latest minibatches


class LiveRun:
    """A run under way, as its observers see it."""

    engine: Engine  # once it has begun

    def __init__(self, request: RunRequest, record: Record) -> None:
        self.request, self.spec, self.record = request, request.spec, record
        self.network, self.split = record.network, split(request.data, request.spec)
        started = perf_counter()
        self.pool = request.training_pool()
        record.train_seconds += perf_counter() - started
        no_gains = np.ones((0, self.network.depth), np.float32)
        self.progress = Progress(0, self.spec.total_steps, no_gains)


# It yields Progress during long work, so that the run can stop, and returns columns of history.
Observing = Generator[Progress, None, dict[str, float]]


class Observer:
    """The hooks that the loop calls. Each does nothing unless it is overridden."""

    steps: Sequence[int] = ()  # after which `after_step` is called; 0 is before the first

    def __init__(self, run: LiveRun) -> None:
        self.run = run

    def at_start(self, weights: Weights) -> None:
        """See the initial weights, even if the run is resumed."""

    def after_step(self) -> Iterator["Frame"]:
        yield from ()

    def after_epoch(self, weights: Weights) -> Observing:
        """See the weights at each of the spec's `scored_steps`."""
        yield from ()
        return {}
