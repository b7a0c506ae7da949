"""Holds an engine to the reference before it is trusted with a run.

Each case is one step from identical state. The moments expose the gradients: weights alone would
let a wrongly scaled gradient through Adam, and many steps would fail on rounding.
"""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from digitlab.arrays import Floats
from digitlab.data.dataset import Part
from digitlab.engines.protocol import Backend, Engine, EngineConfig, Minibatches, State
from digitlab.engines.reference import ReferenceEngine
from digitlab.model.draws import Purpose, Stream
from digitlab.model.network import Linear, Network, Weights

TOLERANCE = 2e-5  # of an array's largest value; float32 rounding stays ten times below it


class Qualification(msgspec.Struct, frozen=True):
    passed: bool
    cases: int
    tolerance: float
    worst_error: float
    worst_at: str


class Case(NamedTuple):
    name: str
    config: EngineConfig
    state: State
    steps: Minibatches


def make_case(name: str, config: EngineConfig, gains: list[float], images: int) -> Case:
    """One step on made-up images, from a state in which every moment is already in motion."""
    network, stream = config.network, Stream(config.seed, Purpose.FIXTURE)
    words = stream.words(np.arange(images + 2), network.inputs + 1)
    pixels = np.where(words >> 8 & 3, 0, words & 255)[:, 1:].astype(np.uint8)
    pool = Part(pixels, (words[:, 0] % network.classes).astype(np.int32))

    weights = network.initial_weights(config.seed)
    weights = [Linear(w, b + w[0] / 4) for w, b in weights]  # a plain network's biases start at 0
    first = [Linear(w[::-1] / 200, b[::-1] / 200) for w, b in weights]
    second = [Linear(w * w / 10 + 1e-8, b * b / 10 + 1e-8) for w, b in first]
    state = State(weights, first, second, np.arange(2, network.depth + 2))
    order = stream.permutation(0, images + 2)[:images]
    steps = Minibatches(order, 1234, np.array([gains], np.float32), np.array([0.1], np.float32))
    return Case(name, replace(config, pool=pool, exact=True), state, steps)


def outcome(engine: Engine, case: Case) -> dict[str, Floats]:
    """Everything that an engine computes in a case, by name."""
    assert case.config.pool is not None
    engine.set_state(case.state)
    results = {"logits": engine.logits(case.config.pool.images, np.sign(case.steps.gains[0]))}
    results["losses"] = engine.train(case.steps)
    after = engine.state()
    results["step counts"] = after.counts.astype(np.float32)
    parts: dict[str, Weights] = {
        "weights": after.weights,
        "first moments": after.first,
        "second moments": after.second,
    }
    for part, weights in parts.items():
        for index, layer in enumerate(weights):
            results[f"{part} of layer {index}"] = layer.weight
            results[f"{part} of layer {index}'s bias"] = layer.bias
    return results


def worst_error(actual: dict[str, Floats], expected: dict[str, Floats]) -> tuple[float, str]:
    errors = (
        (np.abs(actual[name] - wanted).max() / max(np.abs(wanted).max(), 1e-30), name)
        for name, wanted in expected.items()
    )
    return max((float(np.nan_to_num(error, nan=1.0)), name) for error, name in errors)


def cases() -> Iterator[Case]:
    """Sizes that straddle vectors and blocks. A test keeps these clear of ReLU's kink."""
    plain = EngineConfig(Network(83, (67, 19), 7, residual=False), batch_size=13, seed=1)
    residual = EngineConfig(
        Network(37, (70, 67, 33, 33, 5), 3, residual=True), batch_size=13, seed=2
    )
    distorted = EngineConfig(
        Network(5 * 7, (19,), 3, residual=False), batch_size=13, seed=3, distort=(5, 7)
    )
    yield make_case("distorted", distorted, [1, 1], 13)
    for optimizer, dropout in (("sgd", 0.0), ("adam", 0.25)):
        config = replace(plain, optimizer=optimizer, dropout=0.25 - dropout)
        yield make_case(f"plain, {optimizer}", config, [1, 1, 1], 13)
        config = replace(residual, optimizer=optimizer, dropout=dropout)
        yield make_case(f"residual, {optimizer}, short batch", config, [1, 2, 0, 1, 4, 1], 7)
        yield make_case(f"residual, {optimizer}", config, [1, 0, 1.25, 0, 0, 1], 13)


@functools.cache
def qualify(backend: Backend) -> Qualification:
    errors = []
    for case in cases():
        expected = outcome(ReferenceEngine(case.config), case)
        error, where = worst_error(outcome(backend.create(case.config), case), expected)
        errors.append((error, f"{where} ({case.name})"))
    error, where = max(errors)
    return Qualification(error <= TOLERANCE, len(errors), TOLERANCE, error, where)
