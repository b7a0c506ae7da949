"""The torch engine, for CUDA and Apple's MPS. Importing this package imports PyTorch."""

import functools
import os

from digitlab.engines.protocol import Backend
from digitlab.errors import EngineError, needs_extra

with needs_extra("gpu", "the backend torch"):
    import torch

from digitlab.engines.pytorch.device import Devices
from digitlab.engines.pytorch.engine import TorchEngine

RUNS_PER_GPU = 3  # a step is many small kernels, so one run leaves a large GPU mostly idle


def backend() -> Backend:
    """On $DIGITLAB_DEVICE; or else on the GPUs, or failing those on the CPU."""
    best = (
        "cuda"
        if torch.cuda.is_available()
        else "mps"
        if torch.backends.mps.is_available()
        else "cpu"
    )
    return _backend(os.environ.get("DIGITLAB_DEVICE") or best)


@functools.cache
def _backend(name: str) -> Backend:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *["mps"] * torch.backends.mps.is_available(), *["cuda"] * bool(gpus), *gpus]
    if name not in present:
        raise EngineError(
            f"there is no device {name} here; DIGITLAB_DEVICE may be {', '.join(present)}"
        )
    names, hardware = [name], name
    if name.startswith("cuda"):
        model = torch.cuda.get_device_name(0 if name == "cuda" else name)
        if name == "cuda":  # only equal GPUs give equal bits
            names = [gpu for gpu in gpus if torch.cuda.get_device_name(gpu) == model]
        hardware = f"cuda {model}, TF32"
    elif name == "cpu":
        hardware = f"cpu {torch.backends.cpu.get_cpu_capability().lower()}"
    places = RUNS_PER_GPU * len(names) if name.startswith("cuda") else 1
    create = functools.partial(TorchEngine, Devices(names))
    return Backend("torch", f"{hardware}, torch {torch.__version__}", create, places=places)
