"""Makes minibatches' inputs and dropout masks on the device, many steps at a time."""

import functools
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from digitlab.arrays import Floats, Images, Indices
from digitlab.engines.protocol import EngineConfig, Minibatches
from digitlab.model import transforms
from digitlab.model.draws import KEY_PARITY, ROTATIONS, Purpose, Stream, threshold

WORD = 2**32 - 1


def words(stream: Stream, rows: Tensor, columns: int) -> Tensor:
    """Compute `Stream.words` on the device, in int64, since PyTorch has no unsigned arithmetic."""
    keys = (*stream.key, stream.key[0] ^ stream.key[1] ^ KEY_PARITY)
    a, b = rows[:, None] + keys[0], torch.arange((columns + 1) // 2, device=rows.device) + keys[1]
    for round_ in range(20):
        a, rotation = (a + b) & WORD, ROTATIONS[round_ % 8]
        b = ((b << rotation | b >> (32 - rotation)) ^ a) & WORD
        if round_ % 4 == 3:
            injection = round_ // 4 + 1
            a = (a + keys[injection % 3]) & WORD
            b = (b + keys[(injection + 1) % 3] + injection) & WORD
    return torch.stack([a, b], dim=2).flatten(1)[:, :columns]


class DeviceBatch(NamedTuple):
    """The tensors of one or more minibatches, each with a row for every image."""

    images: Tensor  # (images, channels, height, width)
    labels: Tensor
    masks: Tensor  # (images, all hidden units) of unit dropout, or with no columns


class Inputs(transforms.ArrayOps):
    library = torch

    def __init__(self, config: EngineConfig, device: torch.device) -> None:
        self.config, self.network, self.device = config, config.network, device

    def array(self, values: NDArray[Any]) -> Tensor:
        return torch.tensor(np.ascontiguousarray(values), device=self.device)

    def upsample(self, down: Tensor, noise: Tensor, across: Tensor) -> Any:
        """Interpolate the grid's noise to every pixel.

        It adds term by term, since a matrix product's last bits depend on how many images it has.
        """
        points = range(transforms.GRID)
        rows = sum(noise[..., point, None] * across[point] for point in points)
        assert isinstance(rows, Tensor)
        return sum(down[point, :, None] * rows[..., point, None, :] for point in points)

    def pad(self, images: Tensor) -> Tensor:
        return functional.pad(images, (1, 1, 1, 1))

    @functools.cached_property
    def _pool(self) -> tuple[Tensor, Tensor]:
        assert self.config.pool is not None
        return self.array(self.config.pool.images), self.array(self.config.pool.labels).long()

    @functools.cached_property
    def _pool_skews(self) -> Floats:
        assert self.config.pool is not None
        return self._skews(self.config.pool.images)

    def _skews(self, images: Images) -> Floats:
        return transforms.skews_of(images, self.network.image_shape).astype(np.float32)

    def for_scoring(self, images: Images) -> Tensor:
        skews = self._skews(images) if self.network.deskew else None
        return self._transformed(self.array(images), None, skews)

    def for_training(self, steps: Minibatches) -> DeviceBatch:
        config, order = self.config, self.array(steps.order).long()
        draws = config.distortion.draws(config.seed, steps.numbers, self.network.image_shape)
        skews = self._pool_skews[steps.order] if self.network.deskew else None
        images, labels = (resident.index_select(0, order) for resident in self._pool)
        masks = self._masks(steps.numbers)
        return DeviceBatch(self._transformed(images, draws, skews), labels, masks)

    def _transformed(self, pixels: Tensor, draws: Floats | None, skews: Floats | None) -> Tensor:
        height, width = shape = self.network.image_shape
        images = pixels if pixels.is_floating_point() else pixels.float().div_(255)
        images = images.view(-1, *self.network.input_shape)
        if draws is None and skews is None:
            return images
        x, y = (
            axis.expand(-1, *shape) for axis in transforms.sampling_grid(shape, draws, skews, self)
        )
        # grid_sample's coordinates run from -1 to 1 across the image.
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=3)
        images = functional.grid_sample(images, grid, align_corners=False)
        if draws is not None and self.config.distortion.thickness:
            channels = [transforms.thickened(each, draws, self) for each in images.unbind(1)]
            images = torch.stack(channels, dim=1)
        return images

    def _masks(self, numbers: Indices) -> Tensor:
        rate, widths = self.config.dropout, self.network.widths
        if not (rate and widths):
            return torch.empty(len(numbers), 0, device=self.device)
        kept = [self._kept(numbers, layer, width) for layer, width in enumerate(widths)]
        return torch.cat(kept, dim=1) / (1 - rate)

    def _kept(self, numbers: Indices, layer: int, width: int) -> Tensor:
        stream = Stream(self.config.seed, Purpose.DROPOUT, layer)
        below = threshold(self.config.dropout)
        if self.device.type == "cpu":  # There NumPy's 32-bit words are several times as fast.
            return torch.from_numpy(stream.words(numbers, width) >= below)
        return words(stream, self.array(numbers), width) >= below
