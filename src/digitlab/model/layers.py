"""The kinds of layer. Each is declared once here, and the kernel repeats the arithmetic.

A batch is (batch, units) around a dense layer, and (batch, channels, height, width) around a
convolution. `own` holds one layer's arrays, by their short names such as "weight".
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from digitlab.arrays import Floats
from digitlab.model.onnx_graph import OnnxGraph
from digitlab.model.weights import Shape, Weights
from digitlab.settings.torch_form import TorchForm

EPSILON, STATISTICS_RATE = 1e-5, 0.1  # PyTorch's defaults
Gradients = tuple[Floats, Weights]  # at a layer's inputs, and of its parameters


class Span(NamedTuple):
    """A range of consecutive rows or columns in a feature map."""

    start: int
    length: int


@dataclass(frozen=True)
class Layer(ABC):
    inputs: Shape  # of one image

    title: ClassVar[str]
    formula: ClassVar[str]  # of its input {x}, in layer number {n}
    about: ClassVar[str]  # follows the title in the explanation

    @property
    def outputs(self) -> Shape:
        return self.inputs

    @property
    def shapes(self) -> dict[str, Shape]:
        """The shapes of its arrays, in the order of PyTorch's."""
        return {}

    @property
    def products(self) -> int:
        """Count the multiplications by a weight, for one image."""
        return 0

    def sources(self, spans: list[Span]) -> list[Span]:
        """Return the rows and columns of its input that these of its output are made from."""
        return spans

    @abstractmethod
    def forward(self, x: Floats, own: Weights, training: bool) -> Floats: ...

    @abstractmethod
    def backward(self, x: Floats, own: Weights, delta: Floats, training: bool) -> Gradients:
        """Return the gradients, from `delta`, the gradient at its outputs."""

    def statistics(self, x: Floats, own: Weights) -> Weights:
        """Return the new values of any arrays that follow the data, and not a gradient."""
        return {}

    @abstractmethod
    def torch(self) -> TorchForm:
        """Name the class of torch.nn that computes the same."""

    @abstractmethod
    def onnx(self, graph: OnnxGraph, x: str, own: Mapping[str, str]) -> str:
        """Add its nodes. `own` names its arrays in the graph, which have PyTorch's shapes."""


@dataclass(frozen=True)
class Dense(Layer):
    """A fully connected layer, which flattens any feature maps one channel after another."""

    units: int

    title, formula = "dense layer", "W{n} {x} + b{n}"
    about = "gives each unit a weight for every input."

    @property
    def outputs(self) -> Shape:
        return (self.units,)

    @property
    def shapes(self) -> dict[str, Shape]:
        return {"weight": (math.prod(self.inputs), self.units), "bias": self.outputs}

    @property
    def products(self) -> int:
        return (math.prod(self.inputs) + 1) * self.units

    def forward(self, x: Floats, own: Weights, training: bool) -> Floats:
        return np.asarray(x.reshape(len(x), -1) @ own["weight"] + own["bias"])

    def backward(self, x: Floats, own: Weights, delta: Floats, training: bool) -> Gradients:
        gradients = {"weight": x.reshape(len(x), -1).T @ delta, "bias": delta.sum(axis=0)}
        return (delta @ own["weight"].T).reshape(x.shape), gradients

    def torch(self) -> TorchForm:
        options = {"in_features": math.prod(self.inputs), "out_features": self.units}
        return TorchForm("Linear", options)

    def onnx(self, graph: OnnxGraph, x: str, own: Mapping[str, str]) -> str:
        rows = graph.node("Flatten", x) if self.inputs[1:] else x
        return graph.node("Gemm", rows, own["weight"], own["bias"], transB=1)


@dataclass(frozen=True)
class Convolution(Layer):
    filters: int
    window: tuple[int, int]
    same: bool = False  # whether a border of zeros keeps the size

    title, formula = "convolution", "W{n} ∗ {x} + b{n}"  # noqa: RUF001
    about = "slides each small filter over its input, so the same weights serve at every place."

    @property
    def border(self) -> list[tuple[int, int]]:
        """The zeros before and after, down and across."""
        return [((side - 1) // 2, side // 2) if self.same else (0, 0) for side in self.window]

    @property
    def outputs(self) -> Shape:
        sides = zip(self.inputs[1:], self.border, self.window, strict=True)
        return self.filters, *(side + sum(zeros) - window + 1 for side, zeros, window in sides)

    @property
    def shapes(self) -> dict[str, Shape]:
        return {"weight": (self.inputs[0], *self.window, self.filters), "bias": (self.filters,)}

    @property
    def products(self) -> int:
        return self.inputs[0] * math.prod(self.window) * math.prod(self.outputs)

    def sources(self, spans: list[Span]) -> list[Span]:
        sides = zip(spans, self.border, self.window, strict=True)
        return [Span(start - zeros[0], count + side - 1) for (start, count), zeros, side in sides]

    def windows(self, x: Floats) -> Floats:
        """Return a view of (batch, row, column, channel, window's row, window's column)."""
        padded = np.pad(x, [(0, 0), (0, 0), *self.border])
        return np.moveaxis(sliding_window_view(padded, self.window, axis=(2, 3)), 1, 3)

    def forward(self, x: Floats, own: Weights, training: bool) -> Floats:
        return np.moveaxis(np.tensordot(self.windows(x), own["weight"], 3) + own["bias"], 3, 1)

    def backward(self, x: Floats, own: Weights, delta: Floats, training: bool) -> Gradients:
        delta, images = np.moveaxis(delta, 1, 3), (0, 1, 2)  # (batch, row, column, filter)
        weight = np.tensordot(self.windows(x), delta, (images, images))
        padded, (_, height, width) = np.pad(0 * x, [(0, 0), (0, 0), *self.border]), self.outputs
        for row, column in np.ndindex(self.window):
            share = np.moveaxis(delta @ own["weight"][:, row, column].T, 3, 1)
            padded[:, :, row : row + height, column : column + width] += share
        (top, _), (left, _) = self.border
        inside = padded[:, :, top : top + x.shape[2], left : left + x.shape[3]]
        return inside, {"weight": weight, "bias": delta.sum(axis=images)}

    def torch(self) -> TorchForm:
        sizes = {"in_channels": self.inputs[0], "out_channels": self.filters}
        padding = {"padding": "same"} if self.same else {}
        return TorchForm("Conv2d", {**sizes, "kernel_size": self.window, **padding})

    def onnx(self, graph: OnnxGraph, x: str, own: Mapping[str, str]) -> str:
        before, after = zip(*self.border, strict=True)
        return graph.node("Conv", x, own["weight"], own["bias"], pads=[*before, *after])


@dataclass(frozen=True)
class MaxPool(Layer):
    """Max pooling, which drops an odd last row or column, and gives a tie to the first value."""

    window: tuple[int, int]

    title, formula = "max pooling", "pool({x})"
    about = "keeps the largest of each few neighbours, so a small shift changes little."

    @property
    def outputs(self) -> Shape:
        channels, height, width = self.inputs
        return channels, height // self.window[0], width // self.window[1]

    def sources(self, spans: list[Span]) -> list[Span]:
        sides = zip(spans, self.window, strict=True)
        return [Span(start * side, count * side) for (start, count), side in sides]

    def members(self, x: Floats) -> list[Floats]:
        """Return a view for each place in a window, with that place's value from every window."""
        (_, height, width), (down, across) = self.outputs, self.window
        whole = x[:, :, : height * down, : width * across]
        return [whole[:, :, row::down, column::across] for row, column in np.ndindex(self.window)]

    def forward(self, x: Floats, own: Weights, training: bool) -> Floats:
        return np.asarray(np.max(self.members(x), axis=0))

    def backward(self, x: Floats, own: Weights, delta: Floats, training: bool) -> Gradients:
        winners, gradient = np.argmax(self.members(x), axis=0), np.zeros_like(x)
        for place, member in enumerate(self.members(gradient)):
            member[:] = delta * (winners == place)
        return gradient, {}

    def torch(self) -> TorchForm:
        return TorchForm("MaxPool2d", {"kernel_size": self.window})

    def onnx(self, graph: OnnxGraph, x: str, own: Mapping[str, str]) -> str:
        return graph.node("MaxPool", x, kernel_shape=self.window, strides=self.window)


@dataclass(frozen=True)
class LayerNorm(Layer):
    """Layer normalisation. After a convolution it equals PyTorch's GroupNorm with one group."""

    title, formula = "layer normalisation", "norm({x})"
    about = (
        "gives each image's sums a mean of 0 and a variance of 1, and then each unit a learned "
        "scale and shift."
    )

    @property
    def shapes(self) -> dict[str, Shape]:
        return dict.fromkeys(("scale", "shift"), self.inputs[:1])

    @property
    def places(self) -> tuple[int, ...]:
        """The axes of a batch that run over a map's rows and columns."""
        return tuple(range(2, 1 + len(self.inputs)))

    def by_unit(self, values: Floats) -> Floats:
        return values.reshape(-1, *[1] * len(self.places))

    def averaged_axes(self, x: Floats, training: bool) -> tuple[int, ...] | None:
        """Return the axes over which it takes a mean and a variance, or None for stored ones."""
        return 1, *self.places

    def standardised(self, x: Floats, own: Weights, training: bool) -> tuple[Floats, Floats]:
        """Return the standard scores, and the deviations that they were divided by."""
        if (axes := self.averaged_axes(x, training)) is None:
            mean, variance = self.by_unit(own["mean"]), self.by_unit(own["variance"])
        else:
            exact = x.astype(np.float64)  # NumPy adds along these axes one term at a time.
            mean, variance = (
                f(exact, axes, keepdims=True).astype(x.dtype) for f in (np.mean, np.var)
            )
        deviation = np.sqrt(variance + EPSILON)
        return (x - mean) / deviation, deviation

    def forward(self, x: Floats, own: Weights, training: bool) -> Floats:
        scores, _ = self.standardised(x, own, training)
        return scores * self.by_unit(own["scale"]) + self.by_unit(own["shift"])

    def backward(self, x: Floats, own: Weights, delta: Floats, training: bool) -> Gradients:
        (scores, deviation), others = self.standardised(x, own, training), (0, *self.places)
        gradients = {"scale": (delta * scores).sum(others), "shift": delta.sum(others)}
        scaled = delta * self.by_unit(own["scale"])
        if axes := self.averaged_axes(x, training):  # Each input also moves the mean and variance.
            by_variance = scores * (scaled * scores).mean(axes, keepdims=True)
            scaled = scaled - scaled.mean(axes, keepdims=True) - by_variance
        return scaled / deviation, gradients

    def torch(self) -> TorchForm:
        if self.places:
            return TorchForm("GroupNorm", {"num_groups": 1, "num_channels": self.inputs[0]})
        return TorchForm("LayerNorm", {"normalized_shape": self.inputs[0]})

    def onnx(self, graph: OnnxGraph, x: str, own: Mapping[str, str]) -> str:
        node, by_unit = graph.node, [-1] + [1] * len(self.places)
        scores = node("LayerNormalization", x, np.ones(self.inputs), axis=1, epsilon=EPSILON)
        scale, shift = (node("Reshape", own[name], by_unit) for name in ("scale", "shift"))
        return node("Add", node("Mul", scores, scale), shift)


@dataclass(frozen=True)
class BatchNorm(LayerNorm):
    """Batch normalisation. Outside training, and for one image, it uses running statistics."""

    title = "batch normalisation"
    about = (
        "gives each unit's sums a mean of 0 and a variance of 1 over a minibatch, and then a "
        "learned scale and shift. After training it uses their running averages."
    )

    @property
    def shapes(self) -> dict[str, Shape]:
        return dict.fromkeys(("scale", "shift", "mean", "variance"), self.inputs[:1])

    def averaged_axes(self, x: Floats, training: bool) -> tuple[int, ...] | None:
        return (0, *self.places) if training and len(x) > 1 else None

    def statistics(self, x: Floats, own: Weights) -> Weights:
        axes = self.averaged_axes(x, training=True)
        seen = {"mean": x.mean(axes), "variance": x.var(axes, ddof=1)} if axes else {}
        return {name: own[name] + STATISTICS_RATE * (new - own[name]) for name, new in seen.items()}

    def torch(self) -> TorchForm:
        name = "BatchNorm2d" if self.places else "BatchNorm1d"
        return TorchForm(name, {"num_features": self.inputs[0]})

    def onnx(self, graph: OnnxGraph, x: str, own: Mapping[str, str]) -> str:
        return graph.node("BatchNormalization", x, *own.values(), epsilon=EPSILON)


# By the names that the settings give them.
POOLS: dict[str, type[MaxPool]] = {"pool": MaxPool}
NORMS: dict[str, type[LayerNorm]] = {"batch": BatchNorm, "layer": LayerNorm}
