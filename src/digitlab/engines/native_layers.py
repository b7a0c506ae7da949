"""Lays out each layer's weights and values in the kernel's memory, and describes them to it.

An array of weights has three slots of one shape: slot 0 holds the weights, and the others moments.
"""

import math

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.engines import kernel
from digitlab.engines.kernel import BLOCK, LINE
from digitlab.engines.memory import Arena
from digitlab.model.layers import Convolution, LayerNorm, MaxPool
from digitlab.model.network import Block
from digitlab.model.weights import Shape, Weights

# These repeat constants of kernel/norm.h, filters.h and convolution.h.
NORM_ROWS, TABLE_ROWS = ("scale", "shift", "mean", "variance"), 6
WINDOWS, LIST_WORDS, MOST_GROUPS = 8, 129, 16


def rounded_up(count: int, step: int) -> int:
    return -(-count // step) * step


def _slots_by_name(slots: Floats) -> dict[str, int]:
    weights, first, second = (slot.ctypes.data for slot in slots)
    return {"weights": weights, "first": first, "second": second}


class _Laid:
    """What all blocks have: their sums' description, and the weights of any normalisation."""

    def __init__(self, block: Block, capacity: int, arena: Arena) -> None:
        self.block, self.capacity, self.arena = block, capacity, arena
        self.stride, self.positions = rounded_up(block.units, LINE), math.prod(block.outputs[1:])
        last = block.layers[-1]
        self.norm = last if isinstance(last, LayerNorm) else None
        self._norm_slots = arena.zeros(3, len(NORM_ROWS), self.stride)

    def _norm_rows(self, slot: int) -> Weights:
        rows = zip(NORM_ROWS, self._norm_slots[slot, :, : self.block.units], strict=True)
        return {name: row for name, row in rows if name in self.block.shapes}

    def read(self, slot: int) -> Weights:
        return {name: row.copy() for name, row in self._norm_rows(slot).items()}

    def write(self, slot: int, own: Weights) -> None:
        for name, row in self._norm_rows(slot).items():
            row[:] = own.get(name, 0)  # Running statistics have no moments.

    def _described_norm(self, sums: kernel.Maps, delta: kernel.Maps) -> kernel.Norm:
        return kernel.Norm(
            kind=kernel.NORM_CODES[self.norm.title] if self.norm else 0,
            positions=self.positions,
            units=self.block.units,
            stride=self.stride,
            sums=sums,
            delta=delta,
            table=self.arena.address(self.capacity * bool(self.norm), TABLE_ROWS, self.stride),
            **_slots_by_name(self._norm_slots),
        )


class Rows:
    """A batch's values at a dense layer, as (panels, images, BLOCK)."""

    def __init__(self, width: int, capacity: int, arena: Arena) -> None:
        self.width = width
        self.values = arena.zeros(-(-width // BLOCK), capacity, BLOCK)
        words = (arena.address(*self.values.shape[:2], dtype=np.uint64) for _ in range(2))
        self.described = kernel.Sheet(self.values.ctypes.data, *words)
        self.as_maps = kernel.Maps(self.values.ctypes.data, BLOCK, capacity * BLOCK)

    def rows(self, count: int) -> Floats:
        return np.hstack(list(self.values[:, :count]))[:, : self.width]


class Panels(_Laid):
    """A dense layer, whose slots are (panels, rows, BLOCK). It reads maps with channels last."""

    def __init__(self, block: Block, capacity: int, arena: Arena) -> None:
        super().__init__(block, capacity, arena)
        self._maps, self._count = block.layers[0].inputs, block.shapes["weight"][0]
        self._rows = rounded_up(self._count, LINE) + 1
        self._slots = arena.zeros(3, -(-block.units // BLOCK), self._rows, BLOCK)
        self._input = Rows(self._count, capacity, arena)

    @property
    def input(self) -> kernel.Sheet:
        return self._input.described

    @property
    def places(self) -> Indices:
        """Where each position of the maps before it begins in its input."""
        return np.arange(0, self._count, self._maps[0])

    def inputs(self, count: int) -> Floats:
        """Return what it read for the latest minibatch, in the reference's shape."""
        channels, *sides = self._maps
        return np.moveaxis(self._input.rows(count).reshape(count, *sides, channels), -1, 1)

    def write(self, slot: int, own: Weights) -> None:
        super().write(slot, own)
        units = self.block.units
        weight = own["weight"].reshape(self._maps[0], -1, units).swapaxes(0, 1).reshape(-1, units)
        for panel, first in zip(self._slots[slot], range(0, units, BLOCK), strict=True):
            width = min(BLOCK, units - first)
            panel[: self._count, :width] = weight[:, first : first + width]
            panel[-1, :width] = own["bias"][first : first + width]

    def read(self, slot: int) -> Weights:
        units = self.block.units
        panels = [self._slots[slot, at // BLOCK, :, : units - at] for at in range(0, units, BLOCK)]
        weight = np.concatenate([panel[: self._count] for panel in panels], axis=1)
        weight = weight.reshape(-1, self._maps[0], units).swapaxes(0, 1).reshape(-1, units)
        bias = np.concatenate([panel[-1] for panel in panels])
        return {"weight": weight, "bias": bias, **super().read(slot)}

    def described(self, output: kernel.Sheet, *, needs_slopes: bool) -> kernel.DenseLayer:
        def sheet(is_needed: object) -> Rows:
            return Rows(self.block.units if is_needed else 0, self.capacity, self.arena)

        delta, sums = sheet(is_needed=True), sheet(self.norm)
        return kernel.DenseLayer(
            inputs=self._count,
            outputs=self.block.units,
            bypass=self.block.is_branch,
            rows=self._rows,
            input=self.input,
            output=output,
            delta=delta.described,
            slope=sheet(needs_slopes).described,
            sums=sums.described,
            norm=self._described_norm(sums.as_maps, delta.as_maps),
            **_slots_by_name(self._slots),
        )


class Filters(_Laid):
    """A convolution with any pooling, whose slots are (terms + 1, stride) with the bias last.

    The first reads an image as it is stored. The others have their channels last.
    """

    def __init__(self, block: Block, capacity: int, arena: Arena, *, is_first: bool) -> None:
        super().__init__(block, capacity, arena)
        layer, *others = block.layers
        assert isinstance(layer, Convolution)
        self._layer, self._axes = layer, (0, 1, 2) if is_first else (1, 2, 0)
        self._pool = next((each.window for each in others if isinstance(each, MaxPool)), (1, 1))
        (channels, height, width), ((top, bottom), (left, right)) = layer.inputs, layer.border
        padded = channels, top + height + bottom, left + width + right
        # Each value's place in the input, by its channel, row and column.
        numbers = np.arange(math.prod(padded)).reshape(self._in_memory(padded))
        self._numbers = numbers.transpose(np.argsort(self._axes))
        self._unpadded = ..., slice(top, top + height), slice(left, left + width)
        self._inside = self._numbers[self._unpadded]
        self._window = self._in_memory((channels, *layer.window))
        self._input = arena.zeros(capacity, rounded_up(numbers.size, LINE) + LINE)
        self._slots = arena.zeros(3, math.prod(self._window) + 1, self.stride)

    def _in_memory(self, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in self._axes)

    @property
    def places(self) -> Indices:
        """Where each position of the maps before it begins in its input."""
        return np.ravel(self._inside[0])

    @property
    def lines(self) -> Indices:
        """Where each row of an image begins in the first convolution's input."""
        return self._inside[:, :, 0].ravel()

    @property
    def scratch_size(self) -> int:
        """The floats for the gradient at one image's input, or for a list for each filter."""
        return max(self._input.shape[1], self.block.units * LIST_WORDS)

    def inputs(self, count: int) -> Floats:
        """Return what it read for the latest minibatch, in the reference's shape."""
        maps = self._input[:count, : self._numbers.size]
        maps = maps.reshape(count, *self._in_memory(self._numbers.shape))
        return maps.transpose(0, *(1 + np.argsort(self._axes)))[self._unpadded].copy("K")

    def write(self, slot: int, own: Weights) -> None:
        super().write(slot, own)
        rows = self._slots[slot, :, : self.block.units]
        rows[:-1] = own["weight"].transpose(*self._axes, 3).reshape(-1, self.block.units)
        rows[-1] = own["bias"]

    def read(self, slot: int) -> Weights:
        rows = self._slots[slot, :, : self.block.units]
        weight = rows[:-1].reshape(*self._window, -1).transpose(*np.argsort(self._axes), 3)
        return {"weight": weight.copy(), "bias": rows[-1].copy(), **super().read(slot)}

    def _corners(self) -> Indices:
        """Return each window's place in the input, with those of one pool side by side."""
        (_, height, width), (down, across) = self.block.outputs, self._pool
        corners = self._numbers[0, : height * down, : width * across]
        in_pools = corners.reshape(height, down, width, across).swapaxes(1, 2).ravel()
        return np.resize(in_pools, rounded_up(len(in_pools), WINDOWS))

    def described(self, places: Indices) -> kernel.ConvolutionLayer:
        """`places` are those of the next layer."""
        arena, terms, pool = self.arena, math.prod(self._window), math.prod(self._pool)
        (down, across), channels = self._layer.window, self._layer.inputs[0]
        offsets = self._numbers[:, :down, :across].transpose(self._axes).ravel()
        row_length = across if self._axes[0] == 0 else across * channels
        padded_window = terms // row_length * rounded_up(row_length, LINE)
        gradient_size, image = (padded_window + 1) * self.stride, self.stride
        image *= rounded_up(self.positions, WINDOWS)
        sums = delta = kernel.Maps(arena.address(self.capacity, image), image, BLOCK)
        if self.norm:
            delta = kernel.Maps(arena.address(self.capacity, image), image, BLOCK)
        # For one position, these are about the loads that each way of summing gradients takes.
        by_filter, by_term = self.block.units * (padded_window // LINE + 4), terms * pool
        return kernel.ConvolutionLayer(
            terms=terms,
            row_length=row_length,
            pool=pool,
            by_filter=by_filter < by_term * self.stride // LINE,
            input_size=self._input.shape[1],
            gradient_size=gradient_size,
            corners=arena.copy(self._corners(), np.int32),
            offsets=arena.copy(offsets, np.int32),
            places=arena.copy(places, np.int32),
            input=self._input.ctypes.data,
            winners=arena.address(self.capacity, image, dtype=np.uint8),
            transposed=arena.address(self.stride, padded_window),
            gradients=arena.address(MOST_GROUPS, gradient_size),
            norm=self._described_norm(sums, delta),
            **_slots_by_name(self._slots),
        )
