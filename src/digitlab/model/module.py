"""The network as a PyTorch module.

The torch engine trains it, `run.module()` returns it, and the PyTorch export copies this file, so
it imports nothing of digitlab's.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


class Deskew(nn.Module):
    """Shears each image by cov(row, column) / var(row) of its ink, and centres its mass."""

    def forward(self, images: Tensor) -> Tensor:
        """Deskew images of shape (batch, channels, height, width)."""
        height, width = images.shape[2:]
        x = torch.arange(width).to(images) - (width - 1) / 2
        y = torch.arange(height).to(images)[:, None] - (height - 1) / 2
        ink = images.sum(1, keepdim=True)
        shares = ink / ink.sum((2, 3), keepdim=True).clamp(min=1e-12)

        def mean(values: Tensor) -> Tensor:
            return (shares * values).sum((2, 3), keepdim=True)

        mean_x, mean_y = mean(x), mean(y)
        slant = mean((x - mean_x) * (y - mean_y)) / mean((y - mean_y) ** 2).clamp(min=0.01)
        sources = (x + slant * y + mean_x) / (width / 2), (y + mean_y) / (height / 2)
        grid = torch.cat([source.expand_as(ink) for source in sources], dim=1).movedim(1, 3)
        return functional.grid_sample(images, grid, align_corners=False)


class Layered(nn.Module):
    """A network that turns images of (batch, channels, height, width) into logits.

    Its `layers` are any convolutions and then the dense ones, each with all that comes before its
    activation. `widths` are those of the dense hidden layers.
    """

    def __init__(
        self,
        layers: Sequence[nn.Module],
        widths: Sequence[int],
        activation: nn.Module,
        *,
        residual: bool = False,
        deskew: bool = False,
        centre: float = 0.0,
        dropout: float = 0.0,
        drop_rates: Mapping[int, float] | None = None,
    ) -> None:
        super().__init__()
        self.transform = Deskew() if deskew else nn.Identity()
        self.layers = nn.ModuleList(layers)
        self.activation, self.widths, self.centre = activation, tuple(widths), centre
        self.residual, self.dropout, self.drop_rates = residual, dropout, drop_rates or {}
        self.first_dense = len(layers) - len(widths) - 1

    def forward(self, images: Tensor) -> Tensor:
        x = self.transform(images)
        gains, masks = [1.0] * len(self.layers), []
        if self.training:
            for branch, rate in self.drop_rates.items():
                gains[self.first_dense + branch] = float(torch.rand(()) >= rate) / (1 - rate)
            for width in self.widths if self.dropout else ():
                masks.append(functional.dropout(x.new_ones(len(x), width), self.dropout))
        return self.run_layers(x, gains, masks)

    def run_layers(self, h: Tensor, gains: Sequence[float], masks: Sequence[Tensor] = ()) -> Tensor:
        """Compute the logits, given each branch's gate / (1 - p) and each layer's dropout mask."""
        h = h - self.centre if self.centre else h
        for index in range(self.first_dense):
            h = self.activation(self.sums(index, h))
        h = h.flatten(1)
        for number, width in enumerate(self.widths):
            index = self.first_dense + number
            if not (self.residual and number):
                z = self.sums(index, h)
            elif gains[index]:
                z = torch.add(h[:, :width], self.sums(index, h), alpha=gains[index])
            else:
                z = h[:, :width]
            h = self.activation(z)
            if masks:
                h = h * masks[number]
        return self.sums(-1, h)

    def sums(self, index: int, h: Tensor) -> Tensor:
        """Run one layer. For a single image, BatchNorm uses its running statistics."""
        layer = self.layers[index]
        if is_alone := layer.training and len(h) == 1:
            layer.eval()
        sums: Tensor = layer(h)
        if is_alone:
            layer.train()
        return sums


def from_values(
    values: Tensor,
    offsets: Sequence[float],
    scales: Sequence[float],
    coding: Sequence[Sequence[float]] = (),
) -> Tensor:
    """Turn rows of numbers into float32 inputs, in the precision in which they are given.

    A table's `coding` has each input's column, what fills a NaN there, and any word that it marks.
    """
    values = values if values.dtype == torch.float64 else values.float()
    if coding:
        sources, fills, codes = map(values.new_tensor, coding)
        values = values[:, sources.long()]
        values = values.where(~values.isnan(), fills)
        values = values.where(codes.isnan(), (values == codes).to(values))
    return ((values - values.new_tensor(offsets)) / values.new_tensor(scales)).float()
