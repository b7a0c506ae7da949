"""Makes batches' inputs and dropout masks on the device, many steps at a time."""

import torch
from torch import Tensor

from digitlab.arrays import Indices
from digitlab.engines.protocol import EngineConfig
from digitlab.model import distortion
from digitlab.model.draws import KEY_PARITY, ROTATIONS, Purpose, Stream, threshold

WORD = 2**32 - 1


def words(stream: Stream, rows: Tensor, columns: int) -> Tensor:
    """Stream.words in int64, since PyTorch has no unsigned arithmetic."""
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


def kept_units(config: EngineConfig, numbers: Indices, device: torch.device) -> Tensor:
    """(images, all hidden units): whether unit dropout keeps each."""
    rows = torch.tensor(numbers, dtype=torch.int64, device=device)
    drawn = (
        words(Stream(config.seed, Purpose.DROPOUT, layer), rows, width)
        for layer, width in enumerate(config.network.widths)
    )
    return torch.cat([layer >= threshold(config.dropout) for layer in drawn], dim=1)


def distorted(config: EngineConfig, x: Tensor, numbers: Indices) -> Tensor:
    assert config.distort
    height, width = config.distort
    draws = distortion.draws_for(config.seed, numbers, height, width)
    source_x, source_y = distortion.sources(
        draws, height, width, torch, lambda a: torch.tensor(a, device=x.device)
    )
    # A black border gives even a one-pixel side the two ends that grid_sample measures between.
    images = torch.nn.functional.pad(x.view(-1, 1, height, width), (1, 1, 1, 1))
    grid = (
        torch.stack([(source_x + 1) * 2 / (width + 1), (source_y + 1) * 2 / (height + 1)], dim=3)
        - 1
    )
    return torch.nn.functional.grid_sample(images, grid, align_corners=True).view_as(x)
