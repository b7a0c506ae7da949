"""What goes on inside a model: for one image, and for one unit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from digitlab.analysis.model import Model, loaded_engine
from digitlab.arrays import Floats, Indices, Pixels
from digitlab.engines import reference
from digitlab.model.network import Linear
from digitlab.training import scoring


class Trace(NamedTuple):
    """One image's way through a network."""

    pixels: Floats
    hidden: list[Floats]
    logits: Floats
    probabilities: Floats
    influence: Floats  # of each pixel on the answer's lead over the runner-up
    answer: int
    runner_up: int


def trace(model: Model, image: Pixels, removed: tuple[int, ...] = ()) -> Trace:
    network, gains = model.network, model.network.gains_without(removed)
    h = reference.forward(network, model.weights, image[None] / np.float32(255), gains)
    answer, runner_up = np.argsort(-h[-1][0], kind="stable")[:2].tolist()
    # Between ReLU's kinks the network is linear, so pixel times gradient is its exact share.
    gradient = np.zeros_like(h[-1])
    gradient[0, [answer, runner_up]] = 1, -1
    for layer in reversed(range(network.depth)):
        gradient = reference.input_gradient(network, model.weights, layer, gradient, gains) * (
            h[layer] > 0
        )
    pixels, *hidden, logits = (values[0] for values in h)
    return Trace(
        pixels,
        hidden,
        logits,
        scoring.probabilities(h[-1])[0],
        gradient[0] * pixels,
        answer,
        runner_up,
    )


def strongest_units(model: Model, count: int) -> Indices:
    """The first layer's units with the longest weight vectors, longest first."""
    return np.argsort(-np.linalg.norm(model.weights[0].weight, axis=0), kind="stable")[:count]


def excitement(
    model: Model, layer: int, unit: int, images: Pixels, removed: tuple[int, ...]
) -> Floats:
    """One unit's output for each image: the network is cut off there, with it as the logit."""
    network = replace(model.network, widths=model.network.widths[: layer + 1], classes=1)
    pick = Linear(np.eye(network.widths[-1], 1, -unit, np.float32), np.zeros(1, np.float32))
    engine = loaded_engine(network, [*model.weights[: layer + 1], pick], "auto")
    gains = network.gains_without([branch for branch in removed if branch <= layer])
    return np.concatenate(list(scoring.logits_in_pieces(engine, network, images, gains)))[:, 0]
