"""What an engine is. It trains on the batches and gates it is given, and returns logits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from digitlab.arrays import Floats, Indices, Pixels
from digitlab.data.dataset import Part
from digitlab.model.network import Linear, Network, Weights

MOMENTUM = 0.9
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
SMALLEST_MOMENT = 1e-30


@dataclass(frozen=True, eq=False)
class EngineConfig:
    """What stays fixed through a run. With only a network, it serves for inference."""

    network: Network
    pool: Part | None = None
    optimizer: str = "sgd"
    batch_size: int = 64
    dropout: float = 0.0
    seed: int = 0
    threads: int = 1
    exact: bool = False  # forbids the TF32 that a GPU may otherwise multiply in
    distort: tuple[int, int] | None = None  # the images' height and width, if they are to be


class Minibatches(NamedTuple):
    """Some consecutive minibatches. Only the last may be short."""

    order: Indices  # (images,) into the pool
    seen: int  # images trained on before these; it numbers their masks and distortions
    gains: Floats  # (steps, layers): gate / (1 - p), where 0 skips the layer
    rates: Floats  # (steps,)

    def cut(self, first: int, count: int, batch_size: int) -> "Minibatches":
        """`count` of these steps, from step `first` on."""
        chosen, start = slice(first, first + count), first * batch_size
        order = self.order[start : start + count * batch_size]
        return Minibatches(order, self.seen + start, self.gains[chosen], self.rates[chosen])


class State(NamedTuple):
    weights: Weights
    first: Weights  # SGD's velocity, or Adam's mean gradient
    second: Weights  # Adam's mean squared gradient
    counts: Indices  # (layers,): the steps in which each layer ran

    @classmethod
    def initial(cls, weights: Weights) -> "State":
        zero = weights[0].bias.dtype.type(0)
        zeros = [Linear(*(np.broadcast_to(zero, a.shape) for a in layer)) for layer in weights]
        return cls(weights, zeros, zeros, np.zeros(len(weights), np.int64))


class Engine(Protocol):
    """Arrays are copied on the way in and out, so an engine shares no state with its caller."""

    def train(self, steps: Minibatches) -> Floats:
        """Takes the steps, and returns the loss that each image had in its step."""

    def logits(self, images: Pixels, gains: Floats) -> Floats:
        """(images, classes), without dropout. A layer's gain is 1, or 0 to remove a branch."""

    def weights(self) -> Weights: ...

    def state(self) -> State: ...

    def set_state(self, state: State) -> None: ...


class Backend(NamedTuple):
    """One kind of engine on one kind of hardware. Within it, results repeat to the bit."""

    name: str
    instruction_set: str
    create: Callable[[EngineConfig], Engine]
    threaded: bool = False
    emulated: bool = False  # a GPU in software, which auto never takes
    places: int | None = None  # runs that can go side by side, if the cores do not decide that


def moves(config: EngineConfig, steps: Minibatches, counts: Indices) -> Floats:
    """(steps, layers, 3): each layer's gain and rate, and Adam's correction of its second moment.

    Adam's bias corrections need powers, so engines without a maths library take them from here.
    """
    table = np.ones((*steps.gains.shape, 3))
    table[..., 0], table[..., 1] = steps.gains, steps.rates[:, None]
    if config.optimizer == "adam":
        count = np.maximum(1, counts + np.cumsum(steps.gains != 0, axis=0))
        table[..., 1] /= 1 - BETA1**count
        table[..., 2] /= np.sqrt(1 - BETA2**count)
    return table.astype(np.float32)
