"""What the torch engine does beyond the engine suite, as far as a CPU can show it."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import QUICK, QUICK_FLAGS, hashes, quick, quick_study
from engine_suite import CHECKS, NARROW, many_steps
from torch.utils._python_dispatch import TorchDispatchMode

from digitlab.data.mnist import INFO
from digitlab.engines import pytorch, selection
from digitlab.engines.protocol import Backend, EngineConfig
from digitlab.engines.pytorch.device import Device, Devices
from digitlab.engines.pytorch.engine import TorchEngine
from digitlab.spec import PRESETS


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: the same operations on the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert "local_scalar" not in str(operation), "a graph cannot read a value back"
        result = operation(*arguments, **keywords or {})
        if not operation.is_view:
            self.operations.append((operation, arguments, keywords or {}, result))
        return result

    def replay(self):
        for operation, arguments, keywords, result in self.operations:
            result.copy_(operation(*arguments, **keywords))


class TapedDevices:
    def take(self, *, exact):
        def capture(step):
            with Tape() as tape:
                step()
            return tape.replay

        device = Device("cpu", exact=exact)
        device.has_graphs, device.capture = True, capture
        return device


@pytest.mark.parametrize("check", CHECKS)
def test_steps_can_be_captured_and_replayed(check):
    check(Backend("torch", "taped", lambda config: TorchEngine(TapedDevices(), config)))


def test_a_skipped_branch_costs_no_product():
    config, state, steps = many_steps(EngineConfig(NARROW, batch_size=10), steps=1)
    engine, products = TorchEngine(Devices(["cpu"]), config), []
    engine.set_state(state)
    for gate in (1, 0):
        steps.gains[:, 1:-1] = gate
        with Tape() as tape:
            engine.train(steps)
        products.append(sum("addmm" in str(operation) for operation, *_ in tape.operations))
    assert products == [17, 5]


def test_a_run_and_a_study_agree_with_the_kernel(monkeypatch):
    monkeypatch.setenv("DIGITLAB_DEVICE", "cpu")
    settings = {
        "drop_branches": "all",
        "dropout": 0.1,
        "augment": True,
        "batch_size": 2,
        "epochs": 1,
        "lr": 1e-4,
    }
    ours, kernel = quick(backend="torch", **settings), quick(**settings)
    assert (ours.backend, ours.hashes) == ("torch", kernel.hashes)
    np.testing.assert_allclose(ours.probabilities(), kernel.probabilities(), atol=1e-3)
    assert hashes(quick_study(backend="torch", jobs=3)) == hashes(
        quick_study(backend="torch", fresh=True)
    )


def test_engines_spread_over_the_devices():
    devices = Devices(["cuda:0", "cuda:1"])
    held = [devices.take(exact=False) for _ in range(3)]
    assert [device.name for device in held] == ["cuda:0", "cuda:1", "cuda:0"]
    del held[1]
    assert devices.take(exact=False).name == "cuda:1"


def test_auto_takes_a_gpu_only_for_a_large_run(monkeypatch):
    def chosen(preset):
        return selection.choose("auto", selection.Load.of(PRESETS[preset], INFO)).backend.name

    monkeypatch.setattr(selection, "_has_cuda", lambda: True)
    assert [chosen("wide"), chosen("full")] == ["native", "torch"]
    monkeypatch.setattr(selection, "_has_cuda", lambda: False)
    assert chosen("full") == "native"


def test_a_small_network_never_imports_torch():
    script = f"import sys, digitlab; digitlab.train(**{QUICK}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_missing_device_and_a_full_one_are_said_plainly(command, monkeypatch):
    assert quick(backend="torch").instruction_set == pytorch.backend().instruction_set

    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr(TorchEngine, "_stage", full)
    status, out, _ = command("train", "--backend=torch", *QUICK_FLAGS)
    assert (status, "is out of memory; try fewer jobs" in out) == (1, True)
    monkeypatch.setenv("DIGITLAB_DEVICE", "cuda:99")
    status, _, err = command("train", "--backend=torch", *QUICK_FLAGS)
    assert (status, "no device cuda:99" in err) == (2, True)
