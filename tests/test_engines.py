from dataclasses import replace

import numpy as np
import pytest
import threadpoolctl
from conftest import quick, quick_study
from engine_suite import CHECKS, NARROW, RESIDUAL, fingerprint, many_steps, trained

from digitlab import blas, machine
from digitlab.data.dataset import Part
from digitlab.engines import kernel, native, pytorch, reference, selection
from digitlab.engines.features import FEATURES
from digitlab.engines.protocol import Backend, EngineConfig, State
from digitlab.engines.qualification import TOLERANCE, cases, outcome, qualify
from digitlab.engines.reference import ReferenceEngine
from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import SettingError
from digitlab.model.network import Network
from digitlab.model.transforms import Distortion

NATIVE = [native.backend(name) for name in kernel.instruction_sets()]
EVERYTHING = frozenset(FEATURES)
USUAL = Requirements(frozenset({"optimizer adam", "activation relu"}))
BACKENDS = [reference.backend(), *NATIVE, pytest.param(pytorch.backend(), marks=pytest.mark.gpu)]


def label(backend):
    return backend.instruction_set if backend.name == "native" else backend.name


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("backend", BACKENDS, ids=label)
def test_engine(backend, check):
    check(backend)


@pytest.mark.parametrize("backend", NATIVE, ids=label)
@pytest.mark.parametrize(
    "network",
    [
        RESIDUAL,
        Network((28, 28), (256, 100), 10),
        Network((28, 28), (200, 100), 10, activation="gelu", deskew=True),
        Network((28, 28), (), 10),
        Network((14, 15), (20,), 10, convolutions=("20x3", "pool", "33x3", "pool")),
        Network((14, 15), (20,), 10, convolutions=("6x3", "pool", "20x3:same"), norm="batch"),
        Network((1, 40), (70, 70), 10, convolutions=("20x5", "pool"), norm="layer"),
    ],
)
@pytest.mark.parametrize(("optimizer", "batch_size"), [("sgd", 5), ("adam", 64), ("sgd", 200)])
@pytest.mark.quick
def test_threads_change_no_bit(backend, network, optimizer, batch_size):
    config = EngineConfig(network, optimizer=optimizer, batch_size=batch_size, dropout=0.1)
    config, state, steps = many_steps(
        replace(config, distortion=Distortion(float(network.inputs == 784)))
    )
    alone, losses = trained(backend, config, state, steps)
    for threads in (2, 3, 7):
        together, their_losses = trained(backend, replace(config, threads=threads), state, steps)
        assert fingerprint(together) == fingerprint(alone)
        assert (their_losses == losses).all()


# A run's layers are also tried together, so each mixture of them makes another case.
MIXTURES = [
    EVERYTHING,
    *(
        USUAL.features | {"convolution", "optimizer sgd", *pool, *norm}
        for pool in ([], ["max pooling"])
        for norm in ([], ["batch normalisation"], ["layer normalisation"])
    ),
]


@pytest.mark.parametrize("features", MIXTURES)
def test_the_qualifying_cases_are_clear_of_the_kink(features):
    for case in cases(features):
        engine = reference.ReferenceEngine(case.config)
        engine.set_state(case.state)
        for batch in case.steps.in_groups(1, case.config.batch_size):
            for sums, gain in zip(engine.training_pass(batch).sums, batch.gains[0], strict=False):
                has_kink = gain and case.config.network.activation == "relu"
                assert not has_kink or np.abs(sums).min() > 1e-5, case.name
            engine.train(batch)


@pytest.mark.parametrize("features", MIXTURES)
def test_rounding_is_far_inside_the_tolerance(features):
    assert max(qualify(backend, features).worst_error for backend in NATIVE) < TOLERANCE / 5


class WrongGain(reference.ReferenceEngine):
    def train(self, steps):
        return super().train(steps._replace(gains=np.sign(steps.gains)))


class ShortBatchDividedByFullSize(reference.ReferenceEngine):
    def train(self, steps):
        honest = reference.cross_entropy

        def faulty(logits, labels, smoothing):
            losses, delta = honest(logits, labels, smoothing)
            return losses, delta * len(labels) / self.config.batch_size

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(reference, "cross_entropy", faulty)
            return super().train(steps)


class SkippedBranchAges(reference.ReferenceEngine):
    def train(self, steps):
        self._state.counts[steps.gains[0] == 0] += 1
        return super().train(steps)


class OtherDropoutMasks(reference.ReferenceEngine):
    def train(self, steps):
        return super().train(steps._replace(seen=0))


class NotANumber(reference.ReferenceEngine):
    def logits(self, images, gains):
        return super().logits(images, gains) * np.nan


class RightOnlyOnce(reference.ReferenceEngine):
    """As a replayed step would be, if it kept its first rate."""

    def train(self, steps):
        return super().train(steps._replace(rates=np.full_like(steps.rates, steps.rates[0])))


class NoSmoothing(reference.ReferenceEngine):
    def __init__(self, config):
        super().__init__(replace(config, label_smoothing=0))


@pytest.mark.parametrize(
    "faulty",
    [
        WrongGain,
        ShortBatchDividedByFullSize,
        SkippedBranchAges,
        OtherDropoutMasks,
        NotANumber,
        RightOnlyOnce,
        NoSmoothing,
    ],
)
def test_a_planted_fault_fails_qualification(faulty):
    assert not qualify(Backend("native", "faulty", faulty, EVERYTHING), EVERYTHING).passed


@pytest.mark.quick
def test_auto_falls_back_and_says_why_but_a_named_engine_does_not(monkeypatch):
    assert select_backend("auto", USUAL).backend.name == "native"
    faulty = Backend("native", "faulty", WrongGain, EVERYTHING)
    monkeypatch.setitem(selection.BACKENDS, "native", lambda: faulty)
    selected = select_backend("auto", USUAL)
    assert selected.backend.name == "reference"
    assert "differs from the reference" in selected.fallback
    with pytest.raises(SettingError, match="native cannot be used"):
        select_backend("native", USUAL)


def test_an_engine_declines_a_feature_by_name(monkeypatch):
    lacking = NATIVE[0]._replace(features=EVERYTHING - {"activation gelu", "deskew"})
    monkeypatch.setitem(selection.BACKENDS, "native", lambda: lacking)
    with pytest.raises(SettingError, match="does not support activation gelu and deskew"):
        quick(activation="gelu", deskew=True, backend="native")
    run = quick(activation="gelu")
    assert run.backend == "torch"
    assert "native cannot be used: it does not support activation gelu" in run.fallback


@pytest.mark.quick
def test_bad_buffers_never_reach_the_kernel():
    config, state, steps = many_steps(EngineConfig(NARROW, batch_size=10))
    images, labels = config.pool
    engine = NATIVE[0].create(config)
    attempts = [
        lambda: engine.train(steps._replace(order=steps.order + 5)),
        lambda: engine.train(steps._replace(order=steps.order - 5)),
        lambda: engine.train(steps._replace(gains=steps.gains[1:])),
        lambda: engine.train(steps._replace(gains=steps.gains * 0)),
        lambda: engine.train(steps._replace(rates=steps.rates[1:])),
        lambda: engine.logits(images[:, 1:], NARROW.gains_without()),
        lambda: engine.logits(images.astype(np.float64), NARROW.gains_without()),
        lambda: engine.logits(images, NARROW.gains_without()[1:]),
        lambda: engine.set_state(State.initial(dict([*state.weights.items()][2:]), config)),
        lambda: NATIVE[0].create(replace(config, pool=Part(images, labels + 9))).train(steps),
        lambda: NATIVE[0].create(replace(config, pool=Part(images, labels[1:]))),
        lambda: NATIVE[0].create(replace(config, pool=Part(images[::2], labels[::2]))),
        lambda: NATIVE[0].create(EngineConfig(Network((1, 5), (3, 90), 2, residual=True))),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match="the engine needs"):
            attempt()


def test_the_reference_keeps_blas_to_one_thread_and_then_gives_the_others_back(monkeypatch):
    def threads():
        found = threadpoolctl.threadpool_info()
        return min(each["num_threads"] for each in found if each["user_api"] == "blas")

    seen, forward = set(), reference.forward
    monkeypatch.setattr(
        reference,
        "forward",
        lambda *given, **named: seen.add(threads()) or forward(*given, **named),
    )
    case = next(cases(USUAL.features))
    with threadpoolctl.threadpool_limits(2, "blas"):  # The tests otherwise have only one.
        outcome(reference.ReferenceEngine(case.config), case)
        assert (seen, threads()) == ({1}, 2)


@pytest.mark.parametrize(
    ("quota", "threads"), [("max 100000", 8), ("250000 100000", 2), ("50000 100000", 1)]
)
def test_default_threads_keep_within_a_containers_quota(quota, threads, tmp_path, monkeypatch):
    (own := tmp_path / "hub" / "ann").mkdir(parents=True)
    (own / "cpu.max").write_text("max 100000")
    (own.parent / "cpu.max").write_text(quota)
    (tmp_path / "own").write_text("0::/hub/ann\n")
    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert select_backend("native", USUAL).threads(Network((28, 28), (2000,), 10)) == threads


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_reference_study_keeps_to_one_blas_thread_inside_the_users_own_limit(jobs, monkeypatch):
    def blas_threads():
        return {each["num_threads"] for each in blas._libraries().info()}

    seen, step = set(), ReferenceEngine._step
    monkeypatch.setattr(
        ReferenceEngine, "_step", lambda *given: seen.update(blas_threads()) or step(*given)
    )
    with threadpoolctl.threadpool_limits(2, "blas"):
        quick_study(backend="reference", seeds=4, jobs=jobs)
        assert (seen, blas_threads()) == ({1}, {2})
