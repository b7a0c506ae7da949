"""The torch engine: for GPUs, and for the user's own code. Importing it imports PyTorch."""

import functools
import os

from digitlab import machine
from digitlab.engines import gpus
from digitlab.engines.features import FEATURES, OWN_CODE
from digitlab.engines.protocol import Backend, EngineConfig
from digitlab.errors import EngineError, needs_extra

with needs_extra("gpu", "the backend torch"):
    import torch

from digitlab.engines.pytorch.device import MAX_ENGINES, Devices, has_tf32
from digitlab.engines.pytorch.engine import TorchEngine
from digitlab.engines.pytorch.own_model import OwnModelEngine

RUNS_PER_GPU = 3  # a step is many small kernels, so one run leaves a large GPU mostly idle


def backend(*, takes_mps: bool = True) -> Backend:
    """Return the torch backend, on $DIGITLAB_DEVICE, or else the GPUs, or else the CPU."""
    if named := os.environ.get("DIGITLAB_DEVICE"):
        return _backend(named, "DIGITLAB_DEVICE says so")
    if torch.cuda.is_available():
        return _backend("cuda")
    if torch.backends.mps.is_available():
        passed_over = "Apple's GPU is taken only if the backend torch is named"
        return _backend("mps") if takes_mps else _backend("cpu", passed_over)
    return _backend("cpu", gpus.why_no_cuda())


def _new_engine(devices: Devices, config: EngineConfig) -> TorchEngine:
    return (OwnModelEngine if "model" in config.code else TorchEngine)(devices, config)


def _present_devices() -> list[str]:
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.append("mps")
    if count := torch.cuda.device_count():
        present += ["cuda", *(f"cuda:{index}" for index in range(count))]
    return present


@functools.cache
def _backend(name: str, why_on_the_cpu: str | None = None) -> Backend:
    present = _present_devices()
    if name not in present:
        remedy = f"DIGITLAB_DEVICE may be {', '.join(present)}"
        raise EngineError(f"there is no device {name} here; {remedy}")
    names, hardware, jobs, most_jobs, threads, note = [name], name, 1, None, 1, None
    if name.startswith("cuda"):
        first = "cuda:0" if name == "cuda" else name
        model = torch.cuda.get_device_name(first)
        if name == "cuda":  # Only equal GPUs give equal bits.
            each = [device for device in present if device.startswith("cuda:")]
            names = [device for device in each if torch.cuda.get_device_name(device) == model]
        hardware = f"cuda {model}" + (", TF32" if has_tf32(torch.device(first)) else "")
        jobs, most_jobs = RUNS_PER_GPU * len(names), MAX_ENGINES * len(names)
    elif name == "cpu":
        hardware = f"cpu {torch.backends.cpu.get_cpu_capability().lower()}"
        threads = min(torch.get_num_threads(), machine.usable_cores())
        note = f"PyTorch is on the CPU, because {why_on_the_cpu}."
    return Backend(
        name="torch",
        instruction_set=f"{hardware}, torch {torch.__version__} autograd",
        create=functools.partial(_new_engine, Devices(names)),
        features=frozenset({*FEATURES, OWN_CODE}),
        usual_jobs=None if name == "cpu" else jobs,
        takes_turns=name == "cpu",
        most_jobs=most_jobs,
        threads_for_code=threads,
        note=note,
    )
