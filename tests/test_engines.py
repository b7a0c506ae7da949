from dataclasses import replace

import numpy as np
import pytest
from engine_suite import CHECKS, NARROW, RESIDUAL, fingerprint, many_steps, trained

from digitlab import machine
from digitlab.data.dataset import Part
from digitlab.engines import kernel, native, pytorch, reference, selection
from digitlab.engines.protocol import Backend, EngineConfig, State
from digitlab.engines.qualification import TOLERANCE, cases, qualify
from digitlab.errors import SettingError
from digitlab.model.network import Network

NATIVE = [native.backend(name) for name in kernel.instruction_sets()]
BACKENDS = [reference.backend(), *NATIVE, pytorch.backend()]


def label(backend):
    return backend.instruction_set if backend.name == "native" else backend.name


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("backend", BACKENDS, ids=label)
def test_engine(backend, check):
    check(backend)


@pytest.mark.parametrize("backend", NATIVE, ids=label)
@pytest.mark.parametrize("network", [RESIDUAL, Network(784, (256, 100), 10, residual=False)])
@pytest.mark.parametrize(("optimizer", "batch_size"), [("sgd", 5), ("adam", 64), ("sgd", 200)])
def test_threads_change_no_bit(backend, network, optimizer, batch_size):
    config, state, steps = many_steps(
        EngineConfig(
            network,
            None,
            optimizer,
            batch_size,
            dropout=0.1,
            distort=(28, 28) if network.inputs == 784 else None,
        )
    )
    alone, losses = trained(backend, config, state, steps)
    for threads in (2, 3, 7):
        together, their_losses = trained(backend, replace(config, threads=threads), state, steps)
        assert fingerprint(together) == fingerprint(alone)
        assert (their_losses == losses).all()


def test_the_qualifying_cases_are_clear_of_the_kink():
    for case in cases():
        network, weights, gains = case.config.network, case.state.weights, case.steps.gains[0]
        engine = reference.ReferenceEngine(case.config)
        engine.set_state(case.state)
        numbers = case.steps.seen + np.arange(len(case.steps.order))
        masks = engine._dropout_masks(numbers)
        x = engine._inputs(case.config.pool.images[case.steps.order], numbers)
        h = reference.forward(network, weights, x, gains, masks)
        for layer in np.flatnonzero(gains[:-1]):
            z = gains[layer] * (h[layer] @ weights[layer].weight + weights[layer].bias)
            z += h[layer][:, : z.shape[1]] if network.is_branch(layer) else 0
            assert np.abs(z).min() > 1e-5, case.name


def test_rounding_is_far_inside_the_tolerance():
    assert max(qualify(backend).worst_error for backend in NATIVE) < TOLERANCE / 5


class WrongGain(reference.ReferenceEngine):
    def train(self, steps):
        return super().train(steps._replace(gains=np.sign(steps.gains)))


class ShortBatchDividedByFullSize(reference.ReferenceEngine):
    def train(self, steps):
        honest = reference.cross_entropy

        def faulty(logits, labels):
            losses, delta = honest(logits, labels)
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


@pytest.mark.parametrize(
    "faulty",
    [WrongGain, ShortBatchDividedByFullSize, SkippedBranchAges, OtherDropoutMasks, NotANumber],
)
def test_a_planted_fault_fails_qualification(faulty):
    assert not qualify(Backend("native", "faulty", faulty)).passed


def test_auto_falls_back_and_says_why_but_a_named_engine_does_not(monkeypatch):
    assert selection.choose("auto").backend.name == "native"
    monkeypatch.setitem(
        selection.BACKENDS, "native", lambda: Backend("native", "faulty", WrongGain)
    )
    chosen = selection.choose("auto")
    assert chosen.backend.name == "reference"
    assert "differs from the reference" in chosen.fallback
    with pytest.raises(SettingError, match="native cannot be used"):
        selection.choose("native")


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
        lambda: engine.logits(images.astype(np.float32), NARROW.gains_without()),
        lambda: engine.logits(images, NARROW.gains_without()[1:]),
        lambda: engine.set_state(State.initial(state.weights[1:])),
        lambda: NATIVE[0].create(replace(config, pool=Part(images, labels + 9))).train(steps),
        lambda: NATIVE[0].create(replace(config, pool=Part(images, labels[1:]))),
        lambda: NATIVE[0].create(replace(config, pool=Part(images[::2], labels[::2]))),
        lambda: NATIVE[0].create(EngineConfig(Network(5, (3, 90), 2, residual=True))),
    ]
    for attempt in attempts:
        with pytest.raises(ValueError, match="the engine needs"):
            attempt()


@pytest.mark.parametrize(
    ("quota", "threads"), [("max 100000", 8), ("250000 100000", 2), ("50000 100000", 1)]
)
def test_default_threads_keep_within_a_containers_quota(quota, threads, tmp_path, monkeypatch):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr(machine, "CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert selection.choose("native").threads(Network(784, (2000,), 10, residual=False)) == threads
