"""The interface of an engine, which trains on the minibatches it is given, and returns logits."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.data.dataset import DataInfo, Part
from digitlab.model.network import Network
from digitlab.model.transforms import Distortion
from digitlab.model.weights import Weights, parameters_in
from digitlab.settings.optimizers import OPTIMIZERS, Hyperparameters
from digitlab.settings.spec import Spec

# Threads take turns to run PyTorch and the user's code, whose random state is global.
TURNS = threading.RLock()
INSPECTED_IMAGES = 64
JOB = "DIGITLAB_JOB"  # In a run's own process, this variable numbers it among those side by side.


@dataclass(frozen=True, eq=False)
class EngineConfig:
    """The settings of an engine, which stay fixed through a run. Inference needs only a network."""

    network: Network
    pool: Part | None = None
    floats: bool = False  # whether the pool has float32, and not bytes
    optimizer: str = "sgd"
    hyperparameters: Hyperparameters = field(default_factory=Hyperparameters)
    label_smoothing: float = 0.0
    batch_size: int = 64
    dropout: float = 0.0
    # For the user's loss, which may call the model itself. Otherwise each step brings its gains.
    drop_rates: Mapping[int, float] = field(default_factory=dict)
    distortion: Distortion = field(default_factory=Distortion)
    seed: int = 0
    threads: int = 1
    exact: bool = False  # forbids the TF32 that a GPU may otherwise multiply in
    lr: float = 0.0  # for the user's optimiser; otherwise each step brings its rate
    # The user's model, optimizer or loss, by the setting's name.
    code: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, spec: Spec, data: DataInfo, **more: Any) -> "EngineConfig":
        return cls(
            network=data.network(spec),
            floats=data.floats,
            optimizer=cls.optimizer if "optimizer" in spec.code else spec.optimizer,
            hyperparameters=Hyperparameters(spec.momentum, spec.weight_decay),
            label_smoothing=spec.label_smoothing,
            batch_size=min(spec.batch_size, spec.images_per_epoch),
            dropout=spec.dropout,
            drop_rates=spec.drop_rates,
            distortion=Distortion(spec.distortion * spec.augment, spec.thickness),
            seed=spec.seed,
            lr=spec.lr,
            **more,
        )

    @property
    def moments(self) -> tuple[str, ...]:
        return OPTIMIZERS[self.optimizer].moments


class Minibatches(NamedTuple):
    """Consecutive minibatches, of which only the last may be short."""

    order: Indices  # (images,) into the pool
    seen: int  # images trained on before these; it numbers their masks and distortions
    gains: Floats  # (steps, layers): gate / (1 - p), where 0 skips the layer
    rates: Floats  # (steps,)

    @property
    def numbers(self) -> Indices:
        return self.seen + np.arange(len(self.order))

    def cut(self, first: int, count: int, batch_size: int) -> "Minibatches":
        """Return `count` of the minibatches, from number `first` on."""
        chosen, start = slice(first, first + count), first * batch_size
        order = self.order[start : start + count * batch_size]
        return Minibatches(order, self.seen + start, self.gains[chosen], self.rates[chosen])

    def split(self, steps: int, images: int) -> tuple["Minibatches", "Minibatches"]:
        """Return the first few steps, which have that many images, and the rest."""
        order, seen, gains, rates = self
        first = Minibatches(order[:images], seen, gains[:steps], rates[:steps])
        return first, Minibatches(order[images:], seen + images, gains[steps:], rates[steps:])

    def in_groups(self, count: int, batch_size: int) -> list["Minibatches"]:
        return [self.cut(first, count, batch_size) for first in range(0, len(self.rates), count)]


PLAIN, OBJECTIVE = range(2)  # the columns of the losses that an engine returns


class State(NamedTuple):
    weights: Weights
    moments: Sequence[Weights]  # the optimiser's for the parameters, in the order of its entry
    counts: Indices  # (layers,): the steps in which each layer ran

    @classmethod
    def initial(cls, weights: Weights, config: EngineConfig) -> "State":
        zeros = {
            name: np.broadcast_to(a.dtype.type(0), a.shape)
            for name, a in parameters_in(weights).items()
        }
        return cls(weights, [zeros] * len(config.moments), np.zeros(config.network.depth, np.int64))


class Engine(Protocol):
    """Trains and runs one network. It copies arrays in and out, so it shares no state."""

    def train(self, steps: Minibatches) -> Floats:
        """Take the steps, and return (images, 2): the plain loss in its step, and the objective.

        The objective is what the step lowered: the smoothed loss, or the user's own.
        """

    def logits(self, images: Images, gains: Floats) -> Floats:
        """Return (images, classes) logits, without dropout. A gain of 0 removes a branch."""

    def weights(self) -> Weights: ...

    def set_weights(self, weights: Weights) -> None:
        """Load the weights, and reset the optimiser."""

    def state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


class InspectableEngine(Engine, Protocol):
    """An engine that can also show its hidden layers' outputs, and the gradient at its inputs."""

    def input_gradients(self, images: Floats, labels: Indices) -> Floats:
        """Return a positive multiple of the gradient of each image's loss."""

    def outputs(self, images: Images, gains: Floats) -> list[Floats]:
        """Return each hidden layer's output at inference, for up to INSPECTED_IMAGES images."""

    def hidden_outputs(self, batch: Minibatches) -> list[Floats]:
        """Return each hidden layer's output, after a step of rate zero on this minibatch."""


class Backend(NamedTuple):
    """One kind of engine on one kind of hardware. Within it, results repeat to the bit."""

    name: str
    instruction_set: str
    create: Callable[[EngineConfig], Engine]
    features: frozenset[str]  # the names in features.py that it supports
    threaded: bool = False
    skips_zeros: bool = False  # and so is faster if neighbouring images have theirs in one place
    emulated: bool = False  # a GPU in software, which auto never takes
    usual_jobs: int | None = None  # runs that go side by side, if the cores do not decide that
    most_jobs: int | None = None
    threads_for_code: int = 1  # the default for a single run of the user's own code
    takes_turns: bool = False  # whether its runs hold TURNS, so that jobs need processes
    may_abort: bool = False  # whether a lost device ends the process, so that each run needs one
    note: str | None = None  # names the hardware that it took, where that may surprise
