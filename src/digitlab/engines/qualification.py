"""Checks an engine against the reference before it is trusted with a run.

Nearly every case is one step from identical state. The moments expose the gradients: weights alone
would let a wrongly scaled gradient through Adam, and many steps would fail on rounding.
"""

import functools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from digitlab.arrays import Floats, Pixels
from digitlab.data.dataset import Part
from digitlab.engines.features import FEATURES, features_of
from digitlab.engines.protocol import Backend, Engine, EngineConfig, Minibatches, State
from digitlab.engines.reference import ReferenceEngine
from digitlab.model.draws import Purpose, Stream
from digitlab.model.initializers import initial_weights
from digitlab.model.layers import NORMS, POOLS, Convolution
from digitlab.model.network import Network
from digitlab.model.weights import own_of, parameters_in
from digitlab.settings.kinds import NONE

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


def make_case(
    name: str, config: EngineConfig, gains: Sequence[Sequence[float]], images: int
) -> Case:
    """Make a case with a step for each row of gains, random images, and nonzero moments."""
    network, stream = config.network, Stream(config.seed, Purpose.FIXTURE)
    words = stream.words(np.arange(images + 2), network.inputs + 1)
    pixels = np.where(words >> 8 & 3, 0, words & 255)[:, 1:].astype(np.uint8)
    pool = Part(
        _as_floats(pixels, config) if config.floats else pixels,
        (words[:, 0] % network.classes).astype(np.int32),
    )

    weights = initial_weights(network, "uniform" if network.residual else "he", config.seed)
    for index in range(network.depth):  # He's biases, and a normalisation's arrays, start even.
        weight, *others = own_of(weights, index).values()
        for at, array in enumerate(others):
            array += np.clip(np.roll(weight.reshape(-1, len(array))[0], at) / 4, -0.9, 0.9)
    # A mean of squares, which any moment may be, cannot be negative.
    first = {name: np.abs(array[::-1]) / 200 for name, array in parameters_in(weights).items()}
    for index in range(network.depth):
        # Before BatchNorm, a bias's gradient is only rounding noise, which must stay negligible.
        if f"layer{index}.mean" in weights:
            first[f"layer{index}.bias"] += 0.2
    # Adam magnifies rounding where its second moment is tiny, and normalisation rounds more.
    floor = 1e-8 if network.norm == NONE else 1e-5
    later = {name: array * array / 10 + floor for name, array in first.items()}
    moments = [later if index else first for index in range(len(config.moments))]
    state = State(weights, moments, np.arange(2, network.depth + 2))
    order = stream.permutation(0, images + 2)[:images]
    rates = (0.1 / np.arange(1, len(gains) + 1)).astype(np.float32)
    steps = Minibatches(order, 1234, np.array(gains, np.float32), rates)
    return Case(name, replace(config, pool=pool, exact=True), state, steps)


def _as_floats(pixels: Pixels, config: EngineConfig) -> Floats:
    """Return values that no byte stands for, with both signs unless they must pass for ink."""
    return np.asarray((pixels / 256 - 0.3 * (not config.network.deskew)) * (pixels > 0), np.float32)


def outcome(engine: Engine, case: Case) -> dict[str, Floats]:
    """Run a case on an engine, and return everything that it computed, by name."""
    assert case.config.pool is not None
    engine.set_state(case.state)
    results = {"logits": engine.logits(case.config.pool.images, np.sign(case.steps.gains[0]))}
    results["losses"] = engine.train(case.steps)
    after = engine.state()
    results["step counts"] = after.counts.astype(np.float32)
    parts = {"weights": after.weights, **dict(zip(case.config.moments, after.moments, strict=True))}
    for part, weights in parts.items():
        results |= {f"{part} of {name}": array for name, array in weights.items()}
    return results


def worst_error(actual: dict[str, Floats], expected: dict[str, Floats]) -> tuple[float, str]:
    errors = (
        (np.abs(actual[name] - wanted).max() / max(np.abs(wanted).max(), 1e-30), name)
        for name, wanted in expected.items()
    )
    return max((float(np.nan_to_num(error, nan=1.0)), name) for error, name in errors)


def cases(features: Collection[str]) -> Iterator[Case]:
    """Yield cases for each optimiser: on several networks, and then with each other feature.

    The sizes straddle vectors and blocks. A test keeps these clear of ReLU's kink.
    """
    plain = EngineConfig(Network((1, 83), (67, 19), 7), batch_size=13, seed=1)
    deep = Network((1, 37), (70, 67, 33, 33, 5), 3, residual=True)
    residual = EngineConfig(deep, batch_size=13, seed=2)
    small = EngineConfig(Network((5, 7), (19, 17), 3, residual=True), batch_size=13, seed=3)
    optimizers = sorted(name for name in features if name.startswith("optimizer"))
    others = {name for name in features if name in FEATURES} - features_of(small) - {*optimizers}
    for optimizer in optimizers:
        switch_on = FEATURES[optimizer].switch_on
        yield make_case(f"plain, {optimizer}", switch_on(plain), [[1, 1, 1]], 13)
        config = switch_on(replace(residual, dropout=0.25))
        yield make_case(f"residual, {optimizer}, short batch", config, [[1, 2, 0, 1, 4, 1]], 7)
        yield make_case(f"residual, {optimizer}", switch_on(residual), [[1, 0, 1.25, 0, 0, 1]], 13)
        for name in sorted(others):
            config = switch_on(FEATURES[name].switch_on(replace(small, dropout=0.25)))
            yield make_case(f"{name}, {optimizer}", config, [[1] * config.network.depth], 13)
        if Convolution.title in others:
            config = replace(small, dropout=0.25, seed=10)
            for name in sorted(
                others & {kind.title for kind in (*POOLS.values(), *NORMS.values())}
            ):
                config = FEATURES[name].switch_on(config)
            gains = [[1] * config.network.depth]
            yield make_case(f"all its layers, {optimizer}", switch_on(config), gains, 11)
        if {"floats", "colour"} & others:
            config = small
            for name in sorted(others & {"floats", "colour", "augment", "thickness", "deskew"}):
                config = FEATURES[name].switch_on(config)
            yield make_case(f"inputs resampled, {optimizer}", switch_on(config), [[1, 1, 1]], 13)
        # An engine that records a step and replays it could be right the first time only.
        case = make_case(
            f"five steps, {optimizer}",
            switch_on(replace(small, dropout=0.25)),
            [[1, 2, 1], [1, 2, 1], [1, 0, 1], [1, 2, 1], [1, 2, 1]],
            4 * 13 + 7,
        )
        yield case._replace(steps=case.steps._replace(rates=case.steps.rates / 20))


@functools.cache
def qualify(backend: Backend, features: frozenset[str]) -> Qualification:
    """Compare a backend with the reference, on the cases for these features."""
    errors = []
    for case in cases(features):
        expected = outcome(ReferenceEngine(case.config), case)
        error, where = worst_error(outcome(backend.create(case.config), case), expected)
        errors.append((error, f"{where} ({case.name})"))
    error, where = max(errors)
    return Qualification(error <= TOLERANCE, len(errors), TOLERANCE, error, where)
