"""What goes on inside a model: for one image, and for one unit."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from digitlab.analysis.model import Model
from digitlab.arrays import Floats, Images, Indices
from digitlab.engines.selection import engine_for
from digitlab.model.loss import cross_entropy
from digitlab.model.network import backward, forward, input_gradient, weight_gradients
from digitlab.model.weights import Linear, layer_of, named
from digitlab.training import scoring

STEP_RATE = 0.002  # small enough that a step on one image seldom overshoots


class Trace(NamedTuple):
    """Each layer's values as one image passes through a network."""

    pixels: Floats  # as the first layer gets them
    hidden: list[Floats]
    firing: list[int]  # in each hidden layer: the units whose sum is above zero
    logits: Floats
    probabilities: Floats
    influence: Floats  # of each pixel on the answer's lead over the runner-up
    answer: int
    runner_up: int


def trace(model: Model, image: Images, removed: tuple[int, ...] = ()) -> Trace:
    network, weights, gains = model.network, model.weights, model.network.gains_without(removed)
    done = forward(network, weights, model.inputs(image[None]), gains)
    answer, runner_up = np.argsort(-done.logits[0], kind="stable")[:2].tolist()
    # Between ReLU's kinks the network is linear, so pixel times gradient is its exact share. With
    # a smooth activation it is the first-order estimate.
    lead = np.zeros_like(done.logits)
    lead[0, [answer, runner_up]] = 1, -1
    first_delta = backward(network, weights, done, lead)[0]
    pixels, *hidden = (values[0] for values in done.inputs)
    return Trace(
        pixels=pixels,
        hidden=hidden,
        firing=[int((sums > 0).sum()) for sums in done.sums],
        logits=done.logits[0],
        probabilities=scoring.probabilities(done.logits)[0],
        influence=input_gradient(network, weights, 0, first_delta, gains)[0] * pixels,
        answer=answer,
        runner_up=runner_up,
    )


def strongest_units(model: Model, count: int) -> Indices:
    """Return the first layer's units with the longest weight vectors, longest first."""
    return np.argsort(-np.linalg.norm(model.layers[0].weight, axis=0), kind="stable")[:count]


def unit_outputs(
    model: Model, layer: int, unit: int, images: Images, removed: tuple[int, ...]
) -> Floats:
    """Return one unit's output for each image, by cutting the network off at that unit."""
    network = replace(model.network, widths=model.network.widths[: layer + 1], classes=1)
    pick = Linear(np.eye(network.widths[-1], 1, -unit, np.float32), np.zeros(1, np.float32))
    engine = engine_for(network, named([*model.layers[: layer + 1], pick]))
    gains = network.gains_without([branch for branch in removed if branch <= layer])
    return np.concatenate(list(scoring.logits_in_pieces(engine, network, images, gains)))[:, 0]


class TrainingStep(NamedTuple):
    """One step of plain gradient descent on one image."""

    label: int
    rate: float
    deltas: list[Floats]  # of each layer: the loss's gradient at its sums
    changes: list[Floats]  # of each layer's weights
    before: float  # the label's probability
    after: float


def training_step(
    model: Model, image: Images, label: int, removed: tuple[int, ...]
) -> TrainingStep:
    network, weights, gains = model.network, model.weights, model.network.gains_without(removed)
    pixels = model.inputs(image[None])
    done = forward(network, weights, pixels, gains)
    _, error = cross_entropy(done.logits.astype(np.float64), np.array([label]))
    deltas = backward(network, weights, done, error.astype(np.float32))
    gradients = weight_gradients(done, deltas)
    steps = {name: -STEP_RATE * gradients.get(name, 0 * own) for name, own in weights.items()}
    stepped = {name: own + steps[name] for name, own in weights.items()}
    changes = [layer_of(steps, layer).weight for layer in range(network.depth)]
    before, after = (
        float(scoring.probabilities(logits)[0, label])
        for logits in (done.logits, forward(network, stepped, pixels, gains).logits)
    )
    return TrainingStep(label, STEP_RATE, [each[0] for each in deltas], changes, before, after)
