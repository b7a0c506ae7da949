"""Shares devices among runs, and replays a step as one CUDA graph in place of its many launches."""

import contextlib
import functools
import threading
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from digitlab.errors import EngineError

MOST_GRAPHS = 64  # four branches need 32: one for each set of gates, full batch and short

# A process can capture only one graph at a time, and precision is a global setting. So threads take
# turns to queue their work, and wait for it outside the lock, which is when GPUs overlap.
_queueing = threading.Lock()


@functools.lru_cache(maxsize=256)
def _stream(device: torch.device, thread: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


class Device:
    """One engine's hold on a device."""

    def __init__(self, name: str, *, exact: bool) -> None:
        self.name, self.torch, self._exact = name, torch.device(name), exact
        self.has_graphs = self.torch.type == "cuda"
        self._replays: dict[Hashable, Callable[[], None]] = {}

    @contextlib.contextmanager
    def working(self, *, exact: bool = False) -> Iterator[None]:
        """All use of the device goes inside. On leaving, the work is done."""
        try:
            with (
                self._on_cuda(exact or self._exact)
                if self.torch.type == "cuda"
                else self._elsewhere()
            ):
                yield
        except RuntimeError as error:
            if "out of memory" in str(error):
                raise EngineError(
                    f"{self.name} is out of memory; try fewer jobs, "
                    "a smaller batch or narrower layers"
                ) from error
            raise EngineError(
                f"{self.name} reported: {str(error).partition(chr(10))[0]}"
            ) from error

    @contextlib.contextmanager
    def _on_cuda(self, exact: bool) -> Iterator[None]:
        stream, matmul = _stream(self.torch, threading.get_ident()), torch.backends.cuda.matmul
        with _queueing, torch.cuda.device(self.torch), torch.cuda.stream(stream):
            before, matmul.fp32_precision = matmul.fp32_precision, "ieee" if exact else "tf32"
            try:
                yield
            finally:
                matmul.fp32_precision = before
        stream.synchronize()

    @contextlib.contextmanager
    def _elsewhere(self) -> Iterator[None]:
        with _queueing:
            threads = torch.get_num_threads()
            torch.set_num_threads(1)  # so that each sum keeps one order
            try:
                yield
            finally:
                torch.set_num_threads(threads)

    def run(self, key: Hashable, step: Callable[[], None], changed: Sequence[Tensor]) -> None:
        """Steps with equal keys must do the same to the same tensors, and alter only `changed`."""
        if self.has_graphs and key not in self._replays and len(self._replays) < MOST_GRAPHS:
            saved = [tensor.clone() for tensor in changed]
            step()  # libraries set themselves up on first use, which cannot be captured
            self._replays[key] = self.capture(step)
            for tensor, before in zip(changed, saved, strict=True):
                tensor.copy_(before)
        self._replays.get(key, step)()

    def capture(self, step: Callable[[], None]) -> Callable[[], None]:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        with torch.cuda.graph(graph, self._graph_memory, stream, capture_error_mode="thread_local"):
            step()
        return graph.replay

    @functools.cached_property
    def _graph_memory(self) -> Any:
        """A step keeps nothing that it allocates, so all the graphs can share one pool."""
        return torch.cuda.graph_pool_handle()


class Devices:
    """Equal devices. Each new engine gets the one with the fewest."""

    def __init__(self, names: list[str]) -> None:
        self.names = names

    def take(self, *, exact: bool) -> Device:
        with _queueing:
            name = min(self.names, key=[device.name for device in _held].count)
            _held.add(device := Device(name, exact=exact))
        return device


_held: weakref.WeakSet[Device] = weakref.WeakSet()
