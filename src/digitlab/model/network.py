"""A network's shape and its initial weights."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Floats, sha256
from digitlab.model.draws import Purpose, Stream
from digitlab.spec import count_parameters


class Linear(NamedTuple):
    weight: Floats  # (inputs, outputs)
    bias: Floats  # (outputs,)


Weights = list[Linear]


@dataclass(frozen=True)
class Network:
    """Layer 0 reads the pixels and the last gives the logits. Branch n is layer n."""

    inputs: int
    widths: tuple[int, ...]
    classes: int
    residual: bool

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.inputs, *self.widths, self.classes)

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return list(pairwise(self.sizes))

    @property
    def depth(self) -> int:
        return len(self.widths) + 1

    @property
    def parameters(self) -> int:
        return count_parameters(self.sizes)

    def is_branch(self, layer: int) -> bool:
        return self.residual and 0 < layer < len(self.widths)

    def gains_without(self, removed: Collection[int] = ()) -> Floats:
        """Each layer's gain at inference: 1, or 0 for a removed branch."""
        return np.array([layer not in removed for layer in range(self.depth)], np.float32)

    def initial_weights(self, seed: int) -> Weights:
        return [self._initial_layer(seed, layer) for layer in range(self.depth)]

    def _initial_layer(self, seed: int, layer: int) -> Linear:
        inputs, outputs = self.shapes[layer]
        # The classifier's stream is 0 at any depth, so adding a layer leaves its weights alone.
        number = (layer + 1) % self.depth
        stream, rows = Stream(seed, Purpose.WEIGHTS, number), np.arange(inputs)
        if self.residual:
            bound = np.float32(1 / np.sqrt(inputs))
            bias = Stream(seed, Purpose.BIASES, number).symmetric(0, outputs)[0]
            return Linear(stream.symmetric(rows, outputs) * bound, bias * bound)
        weight = stream.normal(rows, outputs) * np.sqrt(2 / inputs)
        return Linear(weight.astype(np.float32), np.zeros(outputs, np.float32))


def weights_sha256(weights: Weights) -> str:
    return sha256(*(array for layer in weights for array in layer))


def all_finite(weights: Weights) -> bool:
    return all(np.isfinite(array).all() for layer in weights for array in layer)
