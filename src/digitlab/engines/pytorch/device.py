"""Shares devices among runs, and replays a step as one CUDA graph in place of its many launches."""

import contextlib
import functools
import gc
import os
import random
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from digitlab.engines.protocol import JOB, TURNS, EngineConfig
from digitlab.engines.pytorch.precision import cuda_arithmetic
from digitlab.errors import EngineError

MAX_GRAPHS = 64  # four branches need 32: one for each set of gates, full batch and short
# PyTorch deals out 32 streams for each device in turn, so the 33rd would be the first again.
MAX_STREAMS = 30
MAX_ENGINES = 24  # This many may train at once, which leaves some streams for inference.

_idle_streams: dict[str, list[Any]] = {}
_streams_made: Counter[str] = Counter()
Replays = dict[Hashable, Callable[[], None]]
RandomStates = dict[str, Any]  # by the generator's name, or by its device
GLOBAL_GENERATORS: dict[str, tuple[Callable[[], Any], Callable[[Any], None]]] = {
    "cpu": (torch.get_rng_state, torch.set_rng_state),
    "python": (random.getstate, random.setstate),
    "numpy": (np.random.get_state, np.random.set_state),
}


def has_tf32(device: torch.device) -> bool:
    """Whether this GPU supports TF32, as those since Ampere do."""
    return torch.cuda.get_device_capability(device) >= (8, 0)


def _take_stream(name: str) -> Any:
    """Return a CUDA stream that no living engine uses.

    Graphs captured on one stream share cuBLAS's workspace, and destroying any frees it for all
    (PyTorch's issue 193402).
    """
    if idle := _idle_streams.get(name):
        return idle.pop()
    if _streams_made[name] == MAX_STREAMS:
        raise EngineError(f"{name} has {MAX_STREAMS} models on it already; use fewer at once")
    _streams_made[name] += 1
    return torch.cuda.Stream(name)  # type: ignore[no-untyped-call]


def _return_stream(name: str, stream: Any, replays: Replays) -> None:
    with TURNS:
        replays.clear()
        _idle_streams.setdefault(name, []).append(stream)


class Device:
    """One engine's device, with its own CUDA stream, graphs and random state."""

    def __init__(self, name: str, config: EngineConfig) -> None:
        self.name, self.torch = name, torch.device(name)
        self._exact, self._threads = config.exact, config.threads
        self._runs_code = bool(config.code)
        self.has_graphs = self.torch.type == "cuda" and not config.code
        self._replays: Replays = {}
        self.random_states = _seeded_states(self.torch, config.seed) if config.code else {}

    @functools.cached_property
    def _stream(self) -> Any:
        stream = _take_stream(self.name)
        weakref.finalize(self, _return_stream, self.name, stream, self._replays)
        return stream

    @contextlib.contextmanager
    def in_use(self, *, exact: bool = False) -> Iterator[None]:
        """Lock and set up the device for a block, and wait for its queued work on leaving.

        All use of the device must be inside such a block. A process can capture only one graph at a
        time, and precision, threads and the random generator are global. So threads take turns to
        queue their work, and wait for it outside the lock, which is when GPUs overlap.
        """
        is_cuda = self.torch.type == "cuda"
        try:
            with TURNS, self._on_cuda(exact) if is_cuda else self._on_cpu(), self._seeded():
                yield
            if is_cuda:
                self._stream.synchronize()
        except RuntimeError as error:
            if "out of memory" in str(error):
                remedy = "try fewer jobs, a smaller batch or narrower layers"
                raise EngineError(f"{self.name} is out of memory; {remedy}") from error
            first_line = str(error).partition("\n")[0]
            raise EngineError(f"{self.name} reported: {first_line}") from error

    @contextlib.contextmanager
    def _on_cuda(self, exact: bool) -> Iterator[None]:
        in_tf32 = has_tf32(self.torch) and not (exact or self._exact)
        with (
            torch.cuda.device(self.torch),
            torch.cuda.stream(self._stream),
            cuda_arithmetic(tf32=in_tf32),
        ):
            yield

    @contextlib.contextmanager
    def _on_cpu(self) -> Iterator[None]:
        """Set PyTorch's thread count, and flush denormals unless the user's code runs.

        Decaying moments would otherwise become denormal and slow.
        """
        before = torch.get_num_threads()
        torch.set_num_threads(self._threads)
        flushes = not self._runs_code and torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_num_threads(before)
            if flushes:
                torch.set_flush_denormal(False)

    @contextlib.contextmanager
    def _seeded(self) -> Iterator[None]:
        """Swap this run's random state into the global generators, which the user's code uses."""
        outer = _swap_random_states(self.random_states)
        try:
            yield
        finally:
            self.random_states = _swap_random_states(outer)

    def replay(self, key: Hashable, step: Callable[[], None], changed: Sequence[Tensor]) -> None:
        """Run a step as a CUDA graph, which is captured when its key is first seen.

        Steps with equal keys must do the same to the same tensors, and alter only `changed`.
        """
        if key not in self._replays and len(self._replays) < MAX_GRAPHS:
            saved = [tensor.detach().clone() for tensor in changed]

            def restore() -> None:
                for tensor, before in zip(changed, saved, strict=True):
                    tensor.detach().copy_(before)

            step()  # Libraries set themselves up on first use, which cannot be captured.
            restore()
            self._replays[key] = self.capture(step)
            restore()
        self._replays.get(key, step)()

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        with contextlib.ExitStack() as capturing:
            # Collecting another graph meanwhile would break this one (PyTorch's issue 161037).
            if gc.isenabled():
                capturing.callback(gc.enable)
                gc.disable()
            with torch.cuda.graph(graph, self._graph_memory, self._stream, "thread_local"):
                step()
        return graph.replay

    @functools.cached_property
    def _graph_memory(self) -> Any:
        """The memory pool that all the graphs share, since a step keeps nothing it allocates."""
        return torch.cuda.graph_pool_handle()


def _seeded_states(device: torch.device, seed: int) -> RandomStates:
    """Return the state of each global generator that the user's code may draw from."""
    states: RandomStates = {
        str(each): torch.Generator(each).manual_seed(seed).get_state()
        for each in (torch.device("cpu"), device)
    }
    numpy = np.random.RandomState(np.random.MT19937(seed)).get_state()
    return states | {"python": random.Random(seed).getstate(), "numpy": numpy}


def _swap_random_states(states: RandomStates) -> RandomStates:
    before: RandomStates = {}
    for name, state in states.items():
        if name in GLOBAL_GENERATORS:
            get_state, set_state = GLOBAL_GENERATORS[name]
            before[name] = get_state()
            set_state(state)
        else:
            library = torch.get_device_module(device := torch.device(name))
            before[name] = library.get_rng_state(device)
            library.set_rng_state(state, device)
    return before


class Devices:
    """A set of identical devices. Each new engine gets the one with the fewest engines."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def take(self, config: EngineConfig) -> Device:
        with TURNS:
            # A run in a process of its own sees no other engines, so it goes by its job's number.
            first = int(os.environ.get(JOB, 0)) % len(self.names)
            name = min(
                self.names[first:] + self.names[:first], key=[device.name for device in _held].count
            )
            _held.add(device := Device(name, config))
        return device


_held: weakref.WeakSet[Device] = weakref.WeakSet()
