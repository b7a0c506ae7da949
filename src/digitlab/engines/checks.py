"""Checks every array before code that trusts its sizes and indices sees it."""

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.data.dataset import Part
from digitlab.engines.protocol import EngineConfig, Minibatches, State
from digitlab.model.network import Network
from digitlab.model.weights import parameters_in, shapes_of


def _require(holds: object, requirement: str) -> None:
    if not holds:
        raise ValueError(f"the engine needs {requirement}")


def check_config(config: EngineConfig) -> None:
    network = config.network
    _require(
        min(*network.sizes, *network.input_shape, config.batch_size, config.threads) >= 1,
        "positive sizes",
    )
    for inputs, block in zip(network.sizes, network.blocks, strict=False):
        _require(block.units <= inputs or not block.is_branch, "branches that never widen")
    if config.pool is not None:
        images, labels = config.pool
        check_images(network, images)
        _require(
            labels.dtype == np.int32 and labels.shape == (len(images),), "an int32 label per image"
        )
        _require(images.flags.c_contiguous and labels.flags.c_contiguous, "a contiguous pool")


def check_images(network: Network, images: Images) -> None:
    fits = images.dtype in (np.uint8, np.float32) and images.shape[1:] == (network.inputs,)
    _require(fits, f"uint8 or float32 images of {network.inputs} values, one to a row")


def check_gains(network: Network, gains: Floats) -> None:
    _require(gains.shape[1:] == (network.depth,), "a gain for each layer")
    fixed = [not block.is_branch for block in network.blocks]
    _require((gains[:, fixed] == 1).all(), "a gain of 1 outside the branches")


def check_for_gradients(config: EngineConfig, images: Floats, labels: Indices) -> None:
    check_images(config.network, images)
    _require(images.dtype == np.float32 and labels.shape == (len(images),), "floats with labels")
    _require(
        0 <= labels.min() <= labels.max() < config.network.classes, "labels within the classes"
    )
    _require(not (config.dropout or any(config.distortion)), "no dropout and no distortion")


def check_steps(config: EngineConfig, steps: Minibatches) -> Part:
    """Check the steps' shapes and indices, and return the pool that they index."""
    if config.pool is None:
        raise ValueError("the engine needs a pool of images to train on")
    order, count = steps.order, -(-len(steps.order) // config.batch_size)
    _require(order.ndim == 1 and order.dtype.kind in "iu" and len(order), "a list of images")
    _require(order.min() >= 0 and order.max() < len(config.pool.labels), "images within the pool")
    labels = config.pool.labels[order]
    _require(
        labels.min() >= 0 and labels.max() < config.network.classes, "labels within the classes"
    )
    _require(
        len(steps.gains) == count and steps.rates.shape == (count,), "gains and a rate per step"
    )
    check_gains(config.network, steps.gains)
    return config.pool


def check_state(config: EngineConfig, state: State) -> None:
    shapes = config.network.weight_shapes
    expected = [shapes, *[parameters_in(shapes)] * len(state.moments)]
    found = list(map(shapes_of, [state.weights, *state.moments]))
    _require(found == expected, "arrays of the network's shapes")
    _require(len(state.moments) == len(config.moments), "each of its optimiser's moments")
    _require(state.counts.shape == (config.network.depth,), "a step count for each layer")
