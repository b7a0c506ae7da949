"""The table of activations, which the engines, the views and the exports all read.

The kernel has its own copy of each, and the WebGPU shader has its own ReLU.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from digitlab.arrays import Floats
from digitlab.model.onnx_graph import OnnxGraph
from digitlab.settings.torch_form import TorchForm

GELU_SCALE, GELU_CUBIC = float(np.sqrt(2 / np.pi)), 0.044715


class Activation(NamedTuple):
    title: str
    equation: str  # of z
    about: str  # follows the title in the explanation
    forward: Callable[[Floats], Any]
    slope: Callable[[Floats], Any]  # the derivative at z
    is_flat: Callable[[Floats], Any]  # from its output: whether it has next to no slope there
    torch: TorchForm  # a class of torch.nn
    onnx: Callable[[OnnxGraph, str], str]


def sigmoid(z: Floats) -> Any:
    """Compute the logistic function through tanh, which cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * z)


def gelu(z: Floats) -> Any:
    """Compute GELU's approximation by tanh (Hendrycks and Gimpel, 2016)."""
    return z * sigmoid(2 * GELU_SCALE * (z + GELU_CUBIC * z * z * z))


def gelu_slope(z: Floats) -> Any:
    gate = sigmoid(2 * GELU_SCALE * (z + GELU_CUBIC * z * z * z))
    return gate + z * gate * (1 - gate) * 2 * GELU_SCALE * (1 + 3 * GELU_CUBIC * z * z)


def gelu_onnx(graph: OnnxGraph, z: str) -> str:
    """Build GELU from simpler nodes, since many runtimes lack the opset that has it."""
    cubic = graph.node("Mul", graph.node("Pow", z, 3.0), GELU_CUBIC)
    gate = graph.node("Sigmoid", graph.node("Mul", graph.node("Add", z, cubic), 2 * GELU_SCALE))
    return graph.node("Mul", z, gate)


ACTIVATIONS = {
    "relu": Activation(
        title="ReLU",
        equation="max(0, z)",
        about="turns negative sums into zero.",
        forward=lambda z: np.maximum(z, 0),
        slope=lambda z: z > 0,
        is_flat=lambda h: h <= 0,
        torch=TorchForm("ReLU"),
        onnx=lambda graph, z: graph.node("Relu", z),
    ),
    "sigmoid": Activation(
        title="The sigmoid",
        equation="1 / (1 + exp(−z))",
        about="squeezes each sum between 0 and 1. Its slope is at most ¼, so gradients fade.",
        forward=sigmoid,
        slope=lambda z: sigmoid(z) * sigmoid(-z),
        is_flat=lambda h: np.abs(h - 0.5) > 0.49,
        torch=TorchForm("Sigmoid"),
        onnx=lambda graph, z: graph.node("Sigmoid", z),
    ),
    "tanh": Activation(
        title="Tanh",
        equation="2 / (1 + exp(−2z)) − 1",
        about="squeezes each sum between −1 and 1.",
        forward=np.tanh,
        slope=lambda z: 1 - np.tanh(z) ** 2,
        is_flat=lambda h: np.abs(h) > 0.98,
        torch=TorchForm("Tanh"),
        onnx=lambda graph, z: graph.node("Tanh", z),
    ),
    "gelu": Activation(
        title="GELU",
        equation="½ z (1 + tanh(√(2/π) (z + 0.044715 z³)))",
        about="is a smooth ReLU, which lets a little of a negative sum through.",
        forward=gelu,
        slope=gelu_slope,
        is_flat=lambda h: (h <= 0) & (h > -0.005),
        torch=TorchForm("GELU", {"approximate": "tanh"}),
        onnx=gelu_onnx,
    ),
    "linear": Activation(
        title="The linear activation",
        equation="z",
        about="changes nothing, so all these layers together can do no more than one.",
        forward=lambda z: z,
        slope=np.ones_like,
        is_flat=lambda h: np.zeros_like(h, bool),
        torch=TorchForm("Identity"),
        onnx=lambda graph, z: z,
    ),
}
