"""What the torch engine does beyond the engine suite, as far as a CPU can show it."""

import contextlib
import functools
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from browsing import need
from conftest import QUICK, QUICK_FLAGS, hashes, quick, quick_study
from engine_suite import CHECKS, NARROW, many_steps
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from digitlab.data.mnist import INFO
from digitlab.engines import gpus, pytorch, selection, webgpu
from digitlab.engines.features import FEATURES
from digitlab.engines.protocol import Backend, EngineConfig
from digitlab.engines.pytorch.device import MAX_STREAMS, Device, Devices
from digitlab.engines.pytorch.engine import TorchEngine
from digitlab.engines.pytorch.optimization import loss_of
from digitlab.engines.pytorch.precision import cuda_arithmetic
from digitlab.errors import EngineError
from digitlab.running.trainer import Update
from digitlab.settings.presets import PRESETS
from digitlab.training.observers import Progress


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: the same operations on the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert "local_scalar" not in str(operation), "a graph cannot read a value back"
        result = operation(*arguments, **keywords or {})
        if not operation.is_view and "profiler" not in str(operation):
            self.operations.append((operation, arguments, keywords or {}, result))
        return result

    def replay(self):
        with torch.no_grad():
            for operation, arguments, keywords, results in self.operations:
                again = operation(*arguments, **keywords)
                for result, values in zip(tree_leaves(results), tree_leaves(again), strict=True):
                    if result is not None:
                        result.copy_(values)


class TapedDevices:
    def take(self, config):
        def capture(step):
            with Tape() as tape:
                step()
            return tape.replay

        device = Device("cpu", config)
        device.has_graphs, device.capture = True, capture
        return device


@pytest.mark.parametrize("check", CHECKS)
def test_steps_can_be_captured_and_replayed(check):
    create = functools.partial(TorchEngine, TapedDevices())
    check(Backend("torch", "taped", create, frozenset(FEATURES)))


def test_a_skipped_branch_costs_no_product():
    config, state, steps = many_steps(EngineConfig(NARROW, batch_size=10), steps=1)
    engine, products = TorchEngine(Devices(["cpu"]), config), []
    engine.set_state(state)
    for gate in (1, 0):
        steps.gains[:, 1:-1] = gate
        with Tape() as tape:
            engine.train(steps)
        products.append(sum("mm." in str(operation) for operation, *_ in tape.operations))
    assert products == [17, 5]


def need_webgpu():
    with contextlib.suppress(EngineError):
        return webgpu.backend()
    return need(None, "a driver for WebGPU")


@pytest.mark.gpu
@pytest.mark.parametrize("check", CHECKS)
def test_the_shader_outside_a_browser(check):
    check(need_webgpu())


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["torch", "webgpu"])
def test_a_run_agrees_with_the_kernel_and_a_study_repeats(backend):
    if backend == "webgpu":
        need_webgpu()
    settings = {"drop_branches": "all", "dropout": 0.1, "augment": True, "lr": 1e-4}
    settings |= {"train_images": 60, "batch_size": 2, "epochs": 1, "widths": [40, 24, 24]}
    ours, kernel = quick(backend=backend, **settings), quick(**settings)
    assert (ours.backend, ours.hashes) == (backend, kernel.hashes)
    np.testing.assert_allclose(ours.probabilities(), kernel.probabilities(), atol=1e-3)
    studies = [
        quick_study(backend=backend, widths=[16, 8], epochs=1, jobs=jobs, fresh=True)
        for jobs in (3, 1)
    ]
    assert hashes(studies[0]) == hashes(studies[1])


@pytest.mark.gpu
def test_the_benchmark_runs_in_small_form():
    script = Path(__file__).parents[1] / "benchmarks/gpu.py"
    command = [sys.executable, script, "--small"]
    lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    for start in ("full for 1 epoch", "droppable none", "droppable all", "2 seeds", "1 thread"):
        assert re.search(rf"^{start}.*\d", lines, re.M), lines


def test_engines_spread_over_the_devices():
    devices = Devices(["cuda:0", "cuda:1"])
    held = [devices.take(EngineConfig(NARROW)) for _ in range(3)]
    assert [device.name for device in held] == ["cuda:0", "cuda:1", "cuda:0"]
    del held[1]
    assert devices.take(EngineConfig(NARROW)).name == "cuda:1"


def selected_for(preset):
    return selection.select_backend("auto", selection.Requirements.of(PRESETS[preset], INFO))


def test_auto_takes_a_gpu_only_for_a_large_run_and_says_so(monkeypatch):
    assert selected_for("full")[2:] == (None, None)
    monkeypatch.setattr(gpus, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(gpus, "why_no_cuda", lambda: None)
    assert [selected_for(name).backend.name for name in ("wide", "full")] == ["native", "torch"]
    assert "too small" in quick().engine_note


@pytest.mark.parametrize(
    ("system", "cuda", "driver", "reason"),
    [
        ("Linux", "13.0", 550, "needs NVIDIA's driver 580, and 550 is installed"),
        ("Linux", "13.0", 580, "PyTorch sees no GPU"),
        ("Windows", None, 580, "no CUDA (PyPI's has none on Windows)"),
    ],
)
def test_auto_records_why_it_passed_a_gpu_over(monkeypatch, system, cuda, driver, reason):
    monkeypatch.setattr(gpus, "has_nvidia_driver", lambda: True)
    monkeypatch.setattr(gpus, "driver_version", lambda: driver)
    monkeypatch.setattr("platform.system", lambda: system)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    selected = selected_for("full")
    assert selected.backend.name == "native"
    assert reason in selected.fallback


@pytest.mark.parametrize("verb", [["train"], ["study", "--seeds=2"]])
def test_the_backend_torch_says_when_it_is_on_the_cpu(command, monkeypatch, verb):
    monkeypatch.setenv("DIGITLAB_DEVICE", "cpu")
    _, out, err = command(*verb, "--backend=torch", *QUICK_FLAGS)
    assert "PyTorch is on the CPU, because DIGITLAB_DEVICE says so." in out + err


def test_living_engines_never_share_a_stream(monkeypatch):
    monkeypatch.setattr(torch.cuda, "Stream", lambda name: object())
    held = [Device("cuda:7", EngineConfig(NARROW)) for _ in range(MAX_STREAMS + 1)]
    streams = [device._stream for device in held[:-1]]
    assert len(set(streams)) == MAX_STREAMS < 32
    with pytest.raises(EngineError, match="use fewer at once"):
        _ = held[-1]._stream
    del held[4]
    assert held[-1]._stream is streams[4]


@pytest.mark.parametrize(("capability", "has_it"), [((7, 5), False), ((8, 0), True)])
def test_tf32_is_recorded_only_where_the_card_has_it(monkeypatch, capability, has_it):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "A card")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    assert ("TF32" in pytorch._backend.__wrapped__("cuda").instruction_set) == has_it


def test_a_small_network_never_imports_torch():
    script = f"import sys, digitlab; digitlab.train(**{QUICK}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_missing_device_and_a_full_one_are_said_plainly(command, monkeypatch):
    assert quick(backend="torch").instruction_set == pytorch.backend().instruction_set

    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB")

    monkeypatch.setattr(TorchEngine, "_train_group", full)
    status, out, _ = command("train", "--backend=torch", "--preset=tiny", *QUICK_FLAGS)
    assert (status, "is out of memory; try fewer jobs" in out) == (1, True)
    monkeypatch.setenv("DIGITLAB_DEVICE", "cuda:99")
    status, _, err = command("train", "--backend=torch", *QUICK_FLAGS)
    assert (status, "no device cuda:99" in err) == (2, True)


@pytest.mark.parametrize("tf32", [True, False])
@pytest.mark.parametrize(
    "users_choice",
    [
        "pass",
        "torch.set_float32_matmul_precision('medium'); cudnn.benchmark = True",
        "cuda.matmul.fp32_precision = 'tf32'; cudnn.conv.fp32_precision = 'ieee'",
    ],
)
def test_cuda_gets_one_precision_that_every_getter_agrees_on(tf32, users_choice):
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn

    def flags():
        precisions = [each.fp32_precision for each in (cuda.matmul, cudnn.conv, cudnn.rnn)]
        return precisions, cudnn.deterministic, cudnn.benchmark

    with cuda_arithmetic(tf32=False):  # This puts back whatever the test changes.
        exec(users_choice, {"torch": torch, "cuda": cuda, "cudnn": cudnn})
        before = flags()
        with cuda_arithmetic(tf32=tf32):
            assert flags() == (["tf32" if tf32 else "ieee"] * 3, True, False)
            assert (cuda.matmul.allow_tf32, cudnn.allow_tf32) == (tf32, tf32)
            assert torch.get_float32_matmul_precision() == ("high" if tf32 else "highest")
        assert flags() == before
    assert (cuda.matmul.allow_tf32, cudnn.allow_tf32) == (False, True)


def test_a_webgpu_run_whose_process_aborts_fails_alone():
    need_webgpu()

    def abort_the_first(event):
        if isinstance(event, Update) and isinstance(event.event, Progress) and not aborted:
            aborted.append(min(set(psutil.Process().children()) - others, key=lambda p: p.pid))
            aborted[0].send_signal(signal.SIGABRT)

    aborted, others = [], set(psutil.Process().children())
    study = quick_study(backend="webgpu", seeds=2, jobs=1, on_event=abort_the_first)
    assert [run.status for run in study.runs] == ["failed", "completed"]


def test_a_module_that_the_loss_calls_follows_the_model_to_its_device():
    teacher = torch.nn.Linear(4, 3)

    def distil(logits, labels, images):
        return (logits - teacher(images)).square().mean()

    loss = loss_of(EngineConfig(NARROW, code={"loss": distil}))
    logits, images = (torch.zeros(2, width, device="meta") for width in (3, 4))
    assert loss(logits, None, images, None).is_meta
    assert teacher.weight.is_meta
