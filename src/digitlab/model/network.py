"""A network as a list of blocks of layers, and its forward and backward pass in plain NumPy.

They compute in the precision of the weights that they are given, so tests can check them in
float64.
"""

import functools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Floats
from digitlab.errors import SettingError
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.layers import NORMS, POOLS, Convolution, Dense, Layer
from digitlab.model.weights import STATISTICS, Shape, Weights, named_in, own_of
from digitlab.settings.kinds import NONE, filters_in

TORCH_NAMES = {
    "scale": "weight",
    "shift": "bias",
    "mean": "running_mean",
    "variance": "running_var",
}


class Block(NamedTuple):
    """A layer with weights, and any pooling and normalisation before its activation.

    Users know the whole block as a layer, and its filters as units.
    """

    title: str
    layers: tuple[Layer, ...]
    is_branch: bool = False

    @property
    def outputs(self) -> Shape:
        return self.layers[-1].outputs

    @property
    def units(self) -> int:
        return self.outputs[0]

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: shape for layer in self.layers for name, shape in layer.shapes.items()}

    @property
    def parameters(self) -> int:
        return sum(
            math.prod(shape) for name, shape in self.shapes.items() if name not in STATISTICS
        )

    def formula(self, x: str, number: object = "") -> str:
        for layer in self.layers:
            x = layer.formula.format(x=x, n=number)
        return x


@dataclass(frozen=True)
class Network:
    """A network's shape: any convolutions, then the dense layers, of which the last gives logits.

    In a residual network, branch n is dense layer n, counted from 0.
    """

    image_shape: tuple[int, int]
    widths: tuple[int, ...]
    classes: int
    residual: bool = False
    activation: str = "relu"
    deskew: bool = False
    channels: int = 1
    centre: float = 0.0  # taken from each input before the first layer
    convolutions: tuple[str, ...] = ()  # as the setting lists them
    norm: str = NONE

    @functools.cached_property
    def blocks(self) -> tuple[Block, ...]:
        """Lay out the layers, or refuse a stack that leaves nothing of the image."""
        stacks = self._convolution_stacks()
        blocks = [Block(f"Convolution {n}", self._normed(*s)) for n, s in enumerate(stacks, 1)]
        shape = blocks[-1].outputs if blocks else (self.inputs,)
        for index, width in enumerate(self.widths):
            title = f"Branch {index}" if index else "Features"
            title = title if self.residual else f"Hidden layer {len(blocks) + 1}"
            layers = self._normed(Dense(shape, width))
            blocks.append(Block(title, layers, self.residual and index > 0))
            shape = (width,)
        return *blocks, Block("Output layer", (Dense(shape, self.classes),))

    def _convolution_stacks(self) -> list[list[Layer]]:
        stacks: list[list[Layer]] = []
        shape: Shape = self.input_shape
        for text in self.convolutions:
            filters, size, same = filters_in(text) or (0, 2, False)
            # Along a signal, a window is one value high.
            down, across = (size if side > 1 else 1 for side in self.image_shape)
            if filters:
                stacks.append([Convolution(shape, filters, (down, across), same)])
            else:
                stacks[-1].append(POOLS[text](shape, (down, across)))
            if min(stacks[-1][-1].outputs) < 1:
                name = text if filters else f"the {text} after it"
                where = (
                    f"convolution {len(stacks)}: {name} gets only {shape[1]} × {shape[2]} values"
                )
                remedy = "remove a layer or a pool, or keep the size as in 32x3:same"
                raise SettingError("convolutions", f"leave nothing at {where}; {remedy}")
            shape = stacks[-1][-1].outputs
        return stacks

    def _normed(self, *layers: Layer) -> tuple[Layer, ...]:
        return (*layers, NORMS[self.norm](layers[-1].outputs)) if self.norm in NORMS else layers

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """The channels, height and width. An image is stored one channel after another."""
        return self.channels, *self.image_shape

    @property
    def inputs(self) -> int:
        return math.prod(self.input_shape)

    @property
    def depth(self) -> int:
        return len(self.blocks)

    @property
    def first_dense(self) -> int:
        """The number of the first dense block, and so the count of convolutions."""
        return self.depth - len(self.widths) - 1

    @functools.cached_property
    def sizes(self) -> tuple[int, ...]:
        """Count the values at the input, and after each block."""
        return self.inputs, *(math.prod(block.outputs) for block in self.blocks)

    @property
    def hidden_units(self) -> list[int]:
        return [block.units for block in self.blocks[:-1]]

    @functools.cached_property
    def parameters(self) -> int:
        return sum(block.parameters for block in self.blocks)

    @functools.cached_property
    def products(self) -> int:
        """Count the multiplications for one image, which measure the work."""
        return sum(layer.products for block in self.blocks for layer in block.layers)

    @property
    def weight_shapes(self) -> dict[str, Shape]:
        blocks = (named_in(index, block.shapes) for index, block in enumerate(self.blocks))
        return {name: shape for shapes in blocks for name, shape in shapes.items()}

    def torch_names(self, index: int, at: int) -> dict[str, str]:
        """Return the names in the state_dict of the arrays of a block's layer number `at`."""
        layers = self.blocks[index].layers
        module = f"layers.{index}.{at}" if layers[1:] else f"layers.{index}"
        return {name: f"{module}.{TORCH_NAMES.get(name, name)}" for name in layers[at].shapes}

    def state_dict(self, weights: Weights) -> Weights:
        """Name and shape the weights as the network's module does, with the outputs first."""
        return {
            theirs: np.moveaxis(weights[f"layer{index}.{ours}"], -1, 0)
            for index, block in enumerate(self.blocks)
            for at in range(len(block.layers))
            for ours, theirs in self.torch_names(index, at).items()
        }

    def gains_without(self, removed: Collection[int] = ()) -> Floats:
        """Return each block's gain at inference: 1, or 0 for a removed branch."""
        branches = range(-self.first_dense, len(self.widths) + 1)
        return np.array([branch not in removed for branch in branches], np.float32)


class ForwardPass(NamedTuple):
    """The values that a forward pass computed, each for a whole batch."""

    inputs: list[Floats]  # of each block: the pixels, then each hidden block's output
    inside: list[list[Floats]]  # the input of each of a block's layers, unless it was skipped
    sums: list[Floats]  # of each hidden block, before its activation
    logits: Floats
    gains: Floats  # (blocks,): gate / (1 - p), where 0 skips a branch
    masks: dict[int, Floats]  # of unit dropout, by block
    training: bool


def forward(
    network: Network,
    weights: Weights,
    x: Floats,
    gains: Floats,
    masks: Sequence[Floats] = (),
    training: bool = False,
) -> ForwardPass:
    """Run rows of inputs forward. `masks` has one for each dense hidden layer, or none."""
    x = x - x.dtype.type(network.centre) if network.centre else x
    h = x.reshape(len(x), *network.blocks[0].layers[0].inputs)
    inputs, inside, sums = [h], list[list[Floats]](), list[Floats]()
    by_block = dict(enumerate(masks, network.first_dense))
    for index, block in enumerate(network.blocks):
        values, own = [h], own_of(weights, index)
        for layer in block.layers if gains[index] else ():
            values.append(layer.forward(values[-1], own, training))
        z = gains[index] * values[-1] if gains[index] else 0
        sums.append(np.asarray(h[:, : block.units] + z if block.is_branch else z))
        inside.append(values[:-1])
        if index < network.depth - 1:
            h = ACTIVATIONS[network.activation].forward(sums[-1])
            inputs.append(h := h * by_block[index] if index in by_block else h)
    return ForwardPass(inputs, inside, sums[:-1], sums[-1], gains, by_block, training)


class BackwardPass(NamedTuple):
    deltas: list[Floats]  # of each block: the gradient at its sums
    gradients: Weights  # of the parameters of each block that was not skipped
    inputs: Floats  # the gradient at the inputs, as rows


def backward(network: Network, weights: Weights, done: ForwardPass, delta: Floats) -> BackwardPass:
    """Backpropagate `delta`, the gradient at the logits."""
    deltas, gradients = list[Floats](), Weights()
    for index, block in reversed(list(enumerate(network.blocks))):
        if index < network.depth - 1:
            delta = delta * done.masks[index] if index in done.masks else delta
            delta = delta * ACTIVATIONS[network.activation].slope(done.sums[index])
        deltas.insert(0, delta)
        gain, own = done.gains[index], own_of(weights, index)
        below = gain * delta if gain else np.zeros_like(done.inputs[index])
        for layer, x in reversed(list(zip(block.layers, done.inside[index], strict=False))):
            below, found = layer.backward(x, own, below, done.training)
            gradients |= named_in(index, found)
        if block.is_branch:
            below[:, : block.units] += delta
        delta = below
    return BackwardPass(deltas, gradients, delta.reshape(len(delta), -1))


def statistics(network: Network, weights: Weights, done: ForwardPass) -> Weights:
    """Return the running statistics as a pass in training leaves them."""
    found = Weights()
    for index, block in enumerate(network.blocks):
        for layer, x in zip(block.layers, done.inside[index], strict=False):
            found |= named_in(index, layer.statistics(x, own_of(weights, index)))
    return found
