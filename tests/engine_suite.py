"""What every engine must do. Each check takes a Backend, and needs nothing but NumPy."""

from dataclasses import replace
from itertools import product

import numpy as np

from digitlab.engines.features import FEATURES, features_of
from digitlab.engines.protocol import EngineConfig, Minibatches, State
from digitlab.engines.qualification import TOLERANCE, make_case, outcome, qualify, worst_error
from digitlab.engines.reference import ReferenceEngine
from digitlab.model.layers import NORMS
from digitlab.model.network import Network
from digitlab.model.transforms import Distortion
from digitlab.model.weights import all_finite, weights_sha256

RESIDUAL = Network((1, 129), (131, 65, 65, 17, 1), 3, residual=True)
NARROW = Network((5, 10), (70, 40, 40, 33, 20), 10, residual=True)


def assert_matches_reference(backend, case):
    expected = outcome(ReferenceEngine(case.config), case)
    error, where = worst_error(outcome(backend.create(case.config), case), expected)
    assert error <= TOLERANCE, f"{case.name}: {where} off by {error}"


def many_steps(config, steps=9):
    """A config with its pool, and steps over it with random gates and a short last batch."""
    images, network = steps * config.batch_size - 3, config.network
    case = make_case("", config, [[1] * network.depth], images)
    gains = np.ones((steps, network.depth), np.float32)
    if network.residual:
        gains[:, 1:-1] = 2 * np.random.default_rng(0).integers(2, size=(steps, network.depth - 2))
    return (
        case.config,
        case.state,
        Minibatches(case.steps.order, 77, gains, np.linspace(0.01, 0.002, steps, dtype=np.float32)),
    )


def fingerprint(state):
    return [*map(weights_sha256, [state.weights, *state.moments]), state.counts.tolist()]


def trained(backend, config, state, *calls):
    engine = backend.create(config)
    engine.set_state(state)
    losses = np.concatenate([engine.train(steps) for steps in calls])
    return engine.state(), losses


def check_it_qualifies(backend):
    assert qualify(backend, backend.features).passed


def check_all_sixteen_gate_patterns(backend):
    for optimizer, dropout in (("sgd", 0.3), ("adam", 0.0)):
        config = EngineConfig(NARROW, optimizer=optimizer, dropout=dropout, batch_size=9, seed=4)
        for gates in product((0, 2), repeat=4):
            assert_matches_reference(
                backend, make_case(f"{optimizer} {gates}", config, [[1, *gates, 1]], 9)
            )


def check_odd_widths_and_short_batches(backend):
    networks = [
        RESIDUAL,
        Network((1, 1), (1,), 2),
        Network((1, 17), (129, 3, 64), 67),
        Network((28, 28), (48, 200), 10),
    ]
    batches = [(1, 1), (64, 64), (64, 17), (150, 129)]
    for seed, (network, (size, images)) in enumerate(product(networks, batches)):
        config = EngineConfig(
            network,
            optimizer=("sgd", "adam")[seed % 2],
            batch_size=size,
            dropout=0.2 * (seed % 3),
            seed=seed,
        )
        case = make_case(f"{network}, {images} of {size}", config, [[1] * network.depth], images)
        assert_matches_reference(backend, case)


def check_distortion_and_deskewing(backend):
    shapes = [(28, 28), (1, 9), (9, 1), (17, 33), (3, 70)]
    transforms = (
        [((1,), False), ((), True), ((0.5,), True), ((0, 1), False), ((1, 0.7), True)]
        if "deskew" in backend.features
        else [((1,), False)]
    )
    for seed, (shape, (amount, deskew)) in enumerate(product(shapes, transforms)):
        network = Network(shape, (9,), 3, deskew=deskew)
        config = EngineConfig(network, batch_size=20, seed=seed, distortion=Distortion(*amount))
        case = make_case(f"{network}, distortion {amount}", config, [[1, 1]], 17)
        case.config.pool.images[3] = 0
        assert_matches_reference(backend, case)


def check_floats_and_colour_with_each_transform(backend):
    transforms = [((), False), ((1,), False)]
    transforms += [((), True), ((1, 0.7), True)] if "deskew" in backend.features else []
    inputs = [(True, 1), (False, 3), (True, 3)]
    cases = product([(9, 21), (32, 32)], inputs, transforms)
    for seed, (shape, (floats, channels), (amount, deskew)) in enumerate(cases):
        network = Network(
            shape, (9,), 3, deskew=deskew, channels=channels, centre=channels // 3 / 2
        )
        config = EngineConfig(
            network, floats=floats, batch_size=8, seed=seed, distortion=Distortion(*amount)
        )
        case = make_case(f"{network}, floats {floats}, distortion {amount}", config, [[1, 1]], 7)
        assert_matches_reference(backend, case)


def check_each_feature_on_large_batches_and_closed_branches(backend):
    for name, optimizer in product(sorted(backend.features & FEATURES.keys()), ("sgd", "adam")):
        config = EngineConfig(NARROW, optimizer=optimizer, batch_size=150, dropout=0.2, seed=5)
        config = FEATURES[name].switch_on(config)
        gains = [1] * config.network.first_dense + [1, 2, 0, 1, 0] * bool(config.network.widths)
        gains.append(1)
        assert_matches_reference(backend, make_case(f"{name}, {optimizer}", config, [gains], 139))


def check_huge_sums_leave_each_activation_finite(backend):
    for name in sorted(name for name in backend.features if name.startswith("activation")):
        config = FEATURES[name].switch_on(EngineConfig(Network((1, 9), (40,), 3), batch_size=8))
        case = make_case(name, config, [[1, 1]], 8)
        case.state.weights["layer0.bias"][:6] = [-1e6, -200, -89, 89, 200, 1e6]
        case.state.weights["layer1.weight"][[0, 5]] = 0
        actual = outcome(backend.create(case.config), case)
        expected = outcome(ReferenceEngine(case.config), case)
        assert worst_error(actual, expected)[0] < 10 * TOLERANCE, name


def check_dense_and_blank_images(backend):
    case = make_case("dense", EngineConfig(NARROW, batch_size=40), [[1] * 6], 40)
    case.config.pool.images[:] |= 1
    case.config.pool.images[::7] = 0
    assert_matches_reference(backend, case)


def check_several_steps_follow_the_reference(backend):
    for optimizer in ("sgd", "adam"):
        config, state, steps = many_steps(
            EngineConfig(NARROW, optimizer=optimizer, batch_size=10, dropout=0.1)
        )
        reference = ReferenceEngine(config)
        reference.set_state(state)
        after, losses = trained(backend, config, state, steps)
        np.testing.assert_allclose(losses, reference.train(steps), rtol=1e-4)
        assert after.counts.tolist() == reference.state().counts.tolist()


def check_a_skipped_branch_stays_bit_for_bit(backend):
    for optimizer in ("sgd", "adam"):
        config, before, steps = many_steps(
            EngineConfig(NARROW, optimizer=optimizer, batch_size=10, dropout=0.1)
        )
        if "weight decay" in backend.features:
            config = FEATURES["weight decay"].switch_on(config)
        steps.gains[:, 2], steps.gains[0, 3] = 0, 2
        after, _ = trained(backend, config, before, steps)
        for old, new in zip(
            [before.weights, *before.moments], [after.weights, *after.moments], strict=True
        ):
            assert all((old[name] == new[name]).all() for name in ("layer2.weight", "layer2.bias"))
        assert after.counts[2] == before.counts[2]
        assert (after.weights["layer3.weight"] != before.weights["layer3.weight"]).any()


def check_cutting_steps_into_calls_changes_nothing(backend):
    config, state, steps = many_steps(
        EngineConfig(NARROW, optimizer="adam", batch_size=10, dropout=0.1)
    )
    whole, whole_losses = trained(backend, config, state, steps)
    pieces = [steps.cut(first, count, 10) for first, count in ((0, 1), (1, 5), (6, 9))]
    in_pieces, losses = trained(backend, config, state, *pieces)
    assert fingerprint(in_pieces) == fingerprint(whole)
    assert (losses == whole_losses).all()


def check_no_moment_becomes_denormal(backend):
    """Arithmetic on such numbers is many times slower on a CPU."""
    if "cuda" in backend.instruction_set:
        return
    smallest = np.finfo(np.float32).smallest_normal
    for optimizer in ("sgd", "adam"):
        case = make_case("", EngineConfig(NARROW, optimizer=optimizer, batch_size=4), [[1] * 6], 4)
        case.config.pool.images[:, :2] = 0  # These inputs' weights then get no gradient.
        for moments in case.state.moments:
            moments["layer0.weight"][0], moments["layer0.weight"][1] = 1.0005 * smallest, 1e-29
        after, _ = trained(backend, case.config, case.state, case.steps)
        for moments in after.moments:
            assert not moments["layer0.weight"][0].any()
            assert moments["layer0.weight"][1].all()


def check_confident_logits_give_an_accurate_loss(backend):
    case = make_case(
        "", EngineConfig(replace(NARROW, residual=False), batch_size=30), [[1] * 6], 30
    )
    case.state.weights["layer5.weight"] *= 300
    expected = outcome(ReferenceEngine(case.config), case)["losses"]
    assert expected.max() > 100
    np.testing.assert_allclose(
        outcome(backend.create(case.config), case)["losses"], expected, rtol=1e-4, atol=1e-3
    )


def check_a_weight_that_is_not_finite_stays_in_view(backend):
    case = make_case("", EngineConfig(NARROW, batch_size=4), [[1] * 6], 4)
    case.state.weights["layer0.weight"][3, 5] = -np.inf
    state = State.initial(case.state.weights, case.config)
    after, _ = trained(backend, case.config, state, case.steps)
    assert not all_finite(after.weights)


STACKS = [
    ((28, 28), 1, "16x5 pool 32x5 pool"),
    ((13, 18), 3, "6x3:same pool 20x4:same 7x2 pool"),
    ((9, 11), 1, "33x3 70x3 pool 130x1"),
    ((1, 41), 1, "25x5 pool 17x3:same pool 3x2"),
    ((30, 1), 1, "4x19 pool"),
    ((21, 21), 3, "2x17 pool"),
    ((20, 20), 1, "20x2 18x2 pool"),
]


def check_convolutions_with_each_norm(backend):
    for seed, ((shape, channels, stack), norm) in enumerate(product(STACKS, ["none", *NORMS])):
        activation, widths = ("relu", "tanh", "gelu", "sigmoid")[seed % 4], (21, 9)[seed % 5 // 2 :]
        network = Network(shape, widths, 5, activation=activation, channels=channels, norm=norm)
        network = replace(network, convolutions=tuple(stack.split()), centre=channels // 3 / 2)
        size, images = [(19, 19), (64, 1), (150, 131)][seed // 2 % 3]
        config = EngineConfig(
            network,
            optimizer=("sgd", "adam")[seed % 2],
            batch_size=size,
            dropout=0.2,
            floats=seed % 7 == 3,
            seed=seed,
        )
        if features_of(config) <= backend.features:
            case = make_case(f"{network}, {images}", config, [[1] * network.depth], images)
            assert_matches_reference(backend, case)


def check_normalised_branches_after_convolutions(backend):
    for norm in NORMS:
        network = replace(NARROW, convolutions=("5x2",), norm=norm, deskew=True)
        config = EngineConfig(network, batch_size=12, distortion=Distortion(1), seed=6)
        if features_of(config) <= backend.features:
            case = make_case(norm, config, [[1, 1, 2, 0, 1, 0, 1]], 12)
            assert_matches_reference(backend, case)


CHECKS = [check for name, check in list(globals().items()) if name.startswith("check_")]
