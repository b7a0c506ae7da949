"""The reference engine's step, in as few of PyTorch's kernels as it takes.

A step reads its batch through a cursor that lives on the device, so replaying it needs no word
from the host.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from digitlab.arrays import Floats, Pixels
from digitlab.engines.checks import check_gains, check_images, check_state, check_steps
from digitlab.engines.planes import PlanarEngine
from digitlab.engines.protocol import (
    BETA1,
    BETA2,
    EPSILON,
    MOMENTUM,
    SMALLEST_MOMENT,
    EngineConfig,
    Minibatches,
    State,
    moves,
)
from digitlab.engines.pytorch import inputs
from digitlab.engines.pytorch.device import Devices
from digitlab.model.network import Linear, Weights

STAGED_VALUES = 1 << 24  # inputs and masks that are made ready at once
MOST_STAGED_STEPS = 128


class TorchEngine(PlanarEngine):
    def __init__(self, devices: Devices, config: EngineConfig) -> None:
        super().__init__(config)
        self.device = devices.take(exact=config.exact)
        network, size = config.network, config.batch_size
        self._room = int(
            np.clip(STAGED_VALUES // (size * sum(network.sizes)), 1, MOST_STAGED_STEPS)
        )
        zeros = functools.partial(torch.zeros, device=self.device.torch)
        with self.device.working():
            # Per layer: weights and both moments, each with the bias as its last row.
            self._layers = [zeros(3, rows + 1, columns) for rows, columns in network.shapes]
            self._x, self._targets = (
                zeros(self._room, size, n) for n in (network.inputs, network.classes)
            )
            self._masks = zeros(self._room, size, sum(network.widths) if config.dropout else 0)
            self._moves, self._losses = zeros(self._room, network.depth, 3), zeros(self._room, size)
            self._cursor, self._ones = zeros(1, dtype=torch.int64), zeros(size) + 1
            self._pool = [self._upload(array) for array in config.pool or ()]

    def train(self, steps: Minibatches) -> Floats:
        check_steps(self.config, steps)
        size = self.config.batch_size
        table = moves(self.config, steps, self._counts)
        losses = []
        for first in range(0, len(table), self._room):
            some = steps.cut(first, self._room, size)
            with self.device.working():
                self._stage(some, table[first : first + self._room])
                for step, gains in enumerate(map(tuple, some.gains.tolist())):
                    key = gains, min(size, len(some.order) - step * size)
                    self.device.run(
                        key, functools.partial(self._step, *key), [*self._layers, self._cursor]
                    )
            with self.device.working():
                losses.append(self._download(self._losses.view(-1)[: len(some.order)]))
        self._counts += np.count_nonzero(steps.gains, axis=0)
        return np.concatenate(losses)

    def logits(self, images: Pixels, gains: Floats) -> Floats:
        check_images(self.network, images)
        check_gains(self.network, gains[None])
        with self.device.working(exact=True):  # so that exported models repeat the scores
            logits = self._forward(self._upload(images) / 255, tuple(gains.tolist()), ())[-1]
        with self.device.working():
            return self._download(logits)

    def set_state(self, state: State) -> None:
        check_state(self.network, state)
        with self.device.working():
            for planes, *parts in zip(self._layers, *state[:3], strict=True):
                planes.copy_(self._upload(np.stack([np.vstack(part) for part in parts])))
        self._counts[:] = state.counts

    def _upload(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(np.ascontiguousarray(array), device=self.device.torch)

    def _download(self, tensor: Tensor) -> Floats:
        return tensor.to("cpu", copy=True).numpy()

    def _read(self, plane: int) -> Weights:
        with self.device.working():
            return [
                Linear(rows[:-1], rows[-1])
                for rows in (self._download(p[plane]) for p in self._layers)
            ]

    def _stage(self, steps: Minibatches, table: Floats) -> None:
        config = self.config
        count = len(steps.order)
        order = self._upload(steps.order).long()
        (images, labels), numbers = self._pool, steps.seen + np.arange(count)
        x = images[order] / 255
        self._x.flatten(0, 1)[:count] = (
            inputs.distorted(config, x, numbers) if config.distort else x
        )
        self._targets.flatten(0, 1)[:count] = labels[order, None] == torch.arange(
            self.network.classes, device=x.device
        )
        if config.dropout:
            self._masks.flatten(0, 1)[:count] = inputs.kept_units(config, numbers, x.device) / (
                1 - config.dropout
            )
        self._moves[: len(table)] = self._upload(table)
        self._cursor.zero_()

    def _forward(
        self, x: Tensor, gains: tuple[float, ...], masks: Sequence[Tensor]
    ) -> list[Tensor]:
        h = [x]
        for layer, (planes, gain) in enumerate(zip(self._layers, gains, strict=True)):
            weight = planes[0, :-1]
            bias = planes[0, -1]
            bypass = h[-1][:, : planes.shape[2]]
            z = torch.addmm(bias, h[-1], weight) if gain else bypass
            if gain and self.network.is_branch(layer):
                z = torch.add(bypass, z, alpha=gain)
            if layer < len(gains) - 1:
                z = z.relu() * masks[layer] if masks else z.relu()
            h.append(z)
        return h

    def _step(self, gains: tuple[float, ...], size: int) -> None:
        def current(staged: Tensor) -> Tensor:
            return staged.index_select(0, self._cursor)[0]

        masks = (
            current(self._masks)[:size].split_with_sizes(self.network.widths, 1)
            if self.config.dropout
            else ()
        )
        h = self._forward(current(self._x)[:size], gains, masks)
        targets = current(self._targets)[:size]
        logs, move = h[-1].log_softmax(1), current(self._moves)
        self._losses[:, :size].index_copy_(0, self._cursor, -(logs * targets).sum(1)[None])
        delta = (logs.exp() - targets) / size
        for layer in reversed(range(self.network.depth)):
            below = self._backward(layer, gains[layer], h[layer], delta, masks) if layer else delta
            if gains[layer]:
                self._update(self._layers[layer], h[layer], delta, gains[layer], move[layer])
            delta = below
        self._cursor += 1

    def _backward(
        self, layer: int, gain: float, h: Tensor, delta: Tensor, masks: Sequence[Tensor]
    ) -> Tensor:
        """The delta of the layer below, whose output is h."""
        weight = self._layers[layer][0, :-1]
        below = torch.addmm(h, delta, weight.T, beta=0, alpha=gain) if gain else torch.zeros_like(h)
        if self.network.is_branch(layer):
            below[:, : delta.shape[1]].add_(delta)
        silenced: Tensor = torch.ops.aten.threshold_backward(below, h, 0)
        return silenced * masks[layer - 1] if masks else silenced

    def _update(self, planes: Tensor, h: Tensor, delta: Tensor, gain: float, move: Tensor) -> None:
        weights, first, second = planes
        adam = self.config.optimizer == "adam"
        # SGD's gradient goes straight into its velocity, which saves a pass over the weights.
        into, kept = (torch.empty_like(first), 0) if adam else (first, MOMENTUM)
        into[:-1].addmm_(h.T, delta, beta=kept, alpha=gain)
        into[-1].addmv_(delta.T, self._ones[: len(delta)], beta=kept, alpha=gain)
        if adam:
            first.mul_(BETA1).add_(into, alpha=1 - BETA1)
            second.mul_(BETA2).addcmul_(into, into, value=1 - BETA2)
        for moment in (first, second) if adam else (first,):
            torch.hardshrink(moment, SMALLEST_MOMENT, out=moment)
        direction = first / second.sqrt().mul_(move[2]).add_(EPSILON) if adam else first
        weights.addcmul_(direction, move[1], value=-1)
