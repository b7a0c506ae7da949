"""Takes steps as CUDA graphs.

A step reads its minibatch through a cursor that lives on the device, so replaying it needs no word
from the host.
"""

import functools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from digitlab.engines.protocol import EngineConfig, Minibatches
from digitlab.engines.pytorch.device import Device
from digitlab.engines.pytorch.inputs import DeviceBatch

# A step trains on a minibatch with the given gains, and returns its logits.
Step = Callable[[DeviceBatch, Sequence[float]], Tensor]


class Replayer:
    def __init__(self, config: EngineConfig, device: Device, most_steps: int) -> None:
        self._device, self._size = device, config.batch_size
        network, rows = config.network, (most_steps, config.batch_size)
        zeros = functools.partial(torch.zeros, device=device.torch)
        self._staged = DeviceBatch(
            zeros(*rows, *network.input_shape),
            zeros(rows, dtype=torch.int64),
            zeros(*rows, sum(network.widths) if config.dropout else 0),
        )
        self._logits, self._rates = zeros(*rows, network.classes), zeros(most_steps)
        self._cursor = zeros(1, dtype=torch.int64)
        self.rate = zeros(())  # The optimiser reads it.

    def run(
        self, steps: Minibatches, staged: DeviceBatch, step: Step, changed: list[Tensor]
    ) -> Tensor:
        """Take the steps, and return each image's logits. `changed` is all that a step alters."""
        count = len(steps.order)
        for buffer, values in zip(self._staged, staged, strict=True):
            buffer.flatten(0, 1)[:count] = values
        self._rates[: len(steps.rates)] = torch.tensor(steps.rates, dtype=torch.float32)
        self._cursor.zero_()
        for index, gains in enumerate(map(tuple, steps.gains.tolist())):
            size = min(self._size, count - index * self._size)
            at_cursor = functools.partial(self._step_at_cursor, step, gains, size)
            self._device.replay((gains, size), at_cursor, [*changed, self._cursor])
        return self._logits.flatten(0, 1)[:count]

    def _step_at_cursor(self, step: Step, gains: Sequence[float], size: int) -> None:
        batch = DeviceBatch(
            *(part.index_select(0, self._cursor)[0, :size] for part in self._staged)
        )
        self.rate.copy_(self._rates.index_select(0, self._cursor)[0])
        self._logits[:, :size].index_copy_(0, self._cursor, step(batch, gains)[None])
        self._cursor += 1
