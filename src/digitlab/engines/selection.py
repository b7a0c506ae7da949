"""Turns a backend's name into an engine that supports the run and has qualified."""

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from digitlab import machine, wording
from digitlab.data.dataset import DataInfo
from digitlab.engines import gpus, native, reference, webgpu
from digitlab.engines.features import OWN_CODE, features_of
from digitlab.engines.protocol import Backend, Engine, EngineConfig, InspectableEngine
from digitlab.engines.qualification import Qualification, qualify
from digitlab.errors import EngineError, SettingError
from digitlab.model.network import Network
from digitlab.model.weights import Weights
from digitlab.settings.spec import Spec

PRODUCTS_PER_THREAD = 50_000  # with fewer, threads spend more time meeting than working
# Below these a GPU waits on its launches, or cannot win back PyTorch's loading time.
GPU_PRODUCTS, GPU_WORK = 2_000_000, 2 * 10**12
WEBGPU_PRODUCTS = 500_000


def _torch(*, takes_mps: bool = True) -> Backend:
    from digitlab.engines import pytorch

    return pytorch.backend(takes_mps=takes_mps)


BACKENDS: dict[str, Callable[[], Backend]] = {
    "native": native.backend,
    "reference": reference.backend,
    "torch": _torch,
    "webgpu": webgpu.backend,
}


class Requirements(NamedTuple):
    """The features that a run needs of its engine, and the size of its work."""

    features: frozenset[str]
    products: int = 0  # for one image, which for a dense network are its parameters
    images: int = 0  # to train on, over all the epochs; none for inference

    @classmethod
    def of(cls, spec: Spec, data: DataInfo) -> "Requirements":
        features = features_of(EngineConfig.of(spec, data))
        if spec.code:
            features |= {OWN_CODE}
        return cls(features, data.network(spec).products, spec.images_before(spec.total_steps))

    @property
    def suits_a_gpu(self) -> bool:
        return self.products >= GPU_PRODUCTS and self.products * self.images >= GPU_WORK


class SelectedBackend(NamedTuple):
    backend: Backend
    qualification: Qualification | None  # The reference is the standard, and has none.
    fallback: str | None = None  # why auto could not have a faster engine
    note: str | None = None  # why it is not on a GPU

    def threads(self, network: Network, wanted: int | None = None, jobs: int = 1) -> int:
        """Choose the threads for one of `jobs` runs of a built-in network on this machine."""
        if not self.backend.threaded:
            return 1
        return wanted or useful_threads(network, jobs)


def useful_threads(network: Network, jobs: int = 1) -> int:
    return max(1, min(network.products // PRODUCTS_PER_THREAD, machine.usable_cores() // jobs))


def select_backend(
    name: str, needs: Requirements, instruction_set: str | None = None
) -> SelectedBackend:
    """Select a backend that supports the run and qualifies. Only auto falls back, and says why."""
    candidates, reasons = _fastest_first(needs) if name == "auto" else ([name], [])
    for candidate in candidates:
        try:
            backend = _supporting(candidate, needs, instruction_set, named=name != "auto")
            qualification = _qualification(backend, needs)
        except EngineError as error:
            reasons.append(f"{candidate} cannot be used: {error}")
            continue
        fallback = f"Fell back to {candidate}: {'; '.join(reasons)}." if reasons else None
        passed_over = _why_not_a_gpu(needs) if name == "auto" and candidate != "torch" else None
        return SelectedBackend(backend, qualification, fallback, backend.note or passed_over)
    raise SettingError("backend", reasons[0] + ("" if name == "auto" else "; try auto"))


def engine_for(network: Network, weights: Weights, backend: str = "auto") -> Engine:
    """Return an engine for inference with a built-in network."""
    config = EngineConfig(network)
    selected = select_backend(backend, Requirements(features_of(config), network.products))
    engine = selected.backend.create(replace(config, threads=selected.threads(network)))
    engine.set_weights(weights)
    return engine


def inspectable_engine(config: EngineConfig) -> InspectableEngine:
    """Create the fastest engine that supports this config and can show its hidden layers."""
    try:
        backend = _supporting("native", Requirements(features_of(config)), None, named=True)
        return native.NativeEngine(backend.instruction_set, config)
    except EngineError:
        return reference.ReferenceEngine(config)


def _fastest_first(needs: Requirements) -> tuple[list[str], list[str]]:
    """Return the backends to try, fastest first, and why any faster one is not among them."""
    if OWN_CODE in needs.features:
        return ["torch"], []
    if sys.platform == "emscripten":
        is_large = needs.products >= WEBGPU_PRODUCTS
        return (["webgpu", "native", "reference"] if is_large else ["native", "reference"]), []
    # For inference, PyTorch takes longer to load than it would save.
    on_the_cpu = ["native", "torch"] if needs.images and gpus.has_torch() else ["native"]
    if not (needs.suits_a_gpu and gpus.has_nvidia_driver()):
        return [*on_the_cpu, "reference"], []
    if reason := gpus.why_no_cuda():
        return [*on_the_cpu, "reference"], [f"the GPU cannot be used: {reason}"]
    return ["torch", "native", "reference"], []


def _why_not_a_gpu(needs: Requirements) -> str | None:
    if gpus.has_apple_gpu():
        return "Apple's GPU was passed over, as auto never takes it; the backend torch does."
    if gpus.has_nvidia_driver() and not needs.suits_a_gpu:
        return (
            "The GPU was passed over, as the run is too small for it; the backend torch takes it."
        )
    return None


def backend_named(name: str, instruction_set: str | None) -> Backend:
    """Return a backend without qualifying it. Given an instruction set, it must have that one."""
    if name == "torch" and instruction_set:
        backend = _torch(takes_mps=instruction_set.startswith("mps"))
    else:
        is_build = name == "native" and instruction_set
        backend = native.backend(instruction_set) if is_build else BACKENDS[name]()
    if instruction_set not in (None, backend.instruction_set):
        raise EngineError(f"it runs on {backend.instruction_set} here, not on {instruction_set}")
    return backend


def _supporting(
    name: str, needs: Requirements, instruction_set: str | None, *, named: bool
) -> Backend:
    is_passed_over = name == "torch" and not named
    backend = _torch(takes_mps=False) if is_passed_over else backend_named(name, instruction_set)
    if lacking := sorted(needs.features - backend.features):
        raise EngineError(f"it does not support {wording.listed(lacking)}")
    if backend.emulated and not named:
        raise EngineError(f"its adapter, {backend.instruction_set}, is software")
    return backend


def _qualification(backend: Backend, needs: Requirements) -> Qualification | None:
    if backend.name == "reference":
        return None
    result = qualify(backend, needs.features)
    if not result.passed:
        error = f"{result.worst_error:.2g} in the {result.worst_at}"
        raise EngineError(f"it differs from the reference by {error}")
    return result
