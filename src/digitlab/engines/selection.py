"""Turns a backend's name into an engine that has qualified."""

import importlib.util
import shutil
import sys
from collections.abc import Callable
from typing import NamedTuple

from digitlab import machine
from digitlab.data.dataset import DataInfo
from digitlab.engines import native, reference, webgpu
from digitlab.engines.protocol import Backend
from digitlab.engines.qualification import Qualification, qualify
from digitlab.errors import EngineError, SettingError
from digitlab.model.network import Network
from digitlab.settings import BACKEND
from digitlab.spec import Spec

PARAMETERS_PER_THREAD = 50_000  # with fewer, threads spend more time meeting than working
# Below these a GPU waits on its launches, or cannot win back the seconds that PyTorch takes to
# load.
GPU_PARAMETERS, GPU_WORK = 2_000_000, 2 * 10**12
WEBGPU_PARAMETERS = 500_000


def _torch() -> Backend:
    from digitlab.engines import pytorch

    return pytorch.backend()


BACKENDS: dict[str, Callable[[], Backend]] = {
    "native": native.backend,
    "reference": reference.backend,
    "torch": _torch,
    "webgpu": webgpu.backend,
}


class Load(NamedTuple):
    """The largest run that an engine is wanted for."""

    parameters: int = 0
    images: int = 0  # over all its epochs

    @classmethod
    def of(cls, spec: Spec, data: DataInfo) -> "Load":
        return cls(data.network(spec).parameters, spec.epochs * spec.train_images)


class SelectedBackend(NamedTuple):
    backend: Backend
    qualification: Qualification | None  # the reference is the standard, and has none
    fallback: str | None = None  # why auto could not have a faster engine

    def threads(self, network: Network, wanted: int | None = None, jobs: int = 1) -> int:
        """Threads for one of `jobs` runs that share this machine."""
        if not self.backend.threaded:
            return 1
        useful = network.parameters // PARAMETERS_PER_THREAD
        return wanted or max(1, min(useful, machine.usable_cores() // jobs))


def choose(
    name: str, load: Load | None = None, instruction_set: str | None = None
) -> SelectedBackend:
    """A named engine never falls back; auto does, and says why."""
    name = BACKEND.parse(name)
    reasons: list[str] = []
    for candidate in _fastest_first(load or Load()) if name == "auto" else [name]:
        try:
            choice = _qualified(candidate, instruction_set, named=name != "auto")
            return choice._replace(
                fallback=f"Fell back to {candidate}: {'; '.join(reasons)}." if reasons else None
            )
        except EngineError as error:
            reasons.append(f"{candidate} cannot be used: {error}")
    raise SettingError("backend", f"{reasons[0]}; try auto")


def _fastest_first(load: Load) -> list[str]:
    if sys.platform == "emscripten":
        return ["webgpu"] * (load.parameters >= WEBGPU_PARAMETERS) + ["native", "reference"]
    large = load.parameters >= GPU_PARAMETERS and load.parameters * load.images >= GPU_WORK
    return ["torch"] * (large and _has_cuda()) + ["native", "reference"]


def _has_cuda() -> bool:
    """Imports PyTorch only where NVIDIA's driver is installed too."""
    if not (shutil.which("nvidia-smi") and importlib.util.find_spec("torch")):
        return False
    import torch

    return torch.cuda.is_available()


def _qualified(name: str, instruction_set: str | None, *, named: bool) -> SelectedBackend:
    backend = (
        native.backend(instruction_set)
        if name == "native" and instruction_set
        else BACKENDS[name]()
    )
    if instruction_set not in (None, backend.instruction_set):
        raise EngineError(f"it runs on {backend.instruction_set} here, not on {instruction_set}")
    if backend.emulated and not named:
        raise EngineError(f"its adapter, {backend.instruction_set}, is software")
    if name == "reference":
        return SelectedBackend(backend, None)
    result = qualify(backend)
    if not result.passed:
        raise EngineError(
            f"it differs from the reference by {result.worst_error:.2g} in the {result.worst_at}"
        )
    return SelectedBackend(backend, result)
