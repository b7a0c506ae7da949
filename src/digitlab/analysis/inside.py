"""What goes on inside a model: for one image, and for one unit."""

from typing import NamedTuple

import numpy as np

from digitlab.analysis.model import Model
from digitlab.arrays import Floats, Images, Indices
from digitlab.model.loss import cross_entropy
from digitlab.model.network import ForwardPass, backward, forward
from digitlab.training import scoring

STEP_RATE = 0.002  # small enough that a step on one image seldom overshoots


class Trace(NamedTuple):
    """Each layer's values as one image passes through a network."""

    done: ForwardPass  # for a batch of that one image
    pixels: Floats  # as the first layer gets them, in one row
    hidden: list[Floats]
    firing: list[int]  # in each hidden layer: the sums that are above zero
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
    pixels, *hidden = (values[0] for values in done.inputs)
    return Trace(
        done=done,
        pixels=pixels.ravel(),
        hidden=hidden,
        firing=[int((sums > 0).sum()) for sums in done.sums],
        probabilities=scoring.probabilities(done.logits)[0],
        influence=backward(network, weights, done, lead).inputs[0] * pixels.ravel(),
        answer=answer,
        runner_up=runner_up,
    )


def strongest_units(model: Model, count: int) -> Indices:
    """Return the first layer's units with the longest weight vectors, longest first."""
    weight = model.layers[0].weight
    lengths = np.linalg.norm(weight.reshape(-1, weight.shape[-1]), axis=0)
    return np.argsort(-lengths, kind="stable")[:count]


def unit_peaks(
    model: Model, layer: int, unit: int, images: Images, removed: tuple[int, ...]
) -> tuple[Floats, Indices]:
    """Return a unit's output for each image. For a filter it is the largest, with its place."""
    pieces = [outputs[layer][:, unit] for outputs in model.outputs_in_pieces(images, removed)]
    outputs = np.concatenate(pieces).reshape(len(images), -1)
    return outputs.max(axis=1), outputs.argmax(axis=1)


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
    deltas, gradients, _ = backward(network, weights, done, error.astype(np.float32))
    steps = {name: -STEP_RATE * gradients.get(name, 0 * own) for name, own in weights.items()}
    stepped = {name: own + steps[name] for name, own in weights.items()}
    changes: list[Floats] = [steps[f"layer{layer}.weight"] for layer in range(network.depth)]
    before, after = (
        float(scoring.probabilities(logits)[0, label])
        for logits in (done.logits, forward(network, stepped, pixels, gains).logits)
    )
    return TrainingStep(label, STEP_RATE, [each[0] for each in deltas], changes, before, after)
