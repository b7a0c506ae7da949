"""The browser's GPU, which web/tab/static/gpu.js holds."""

from collections.abc import Sequence
from typing import Any

import digitlab_gpu
from pyodide.ffi import JsException, can_run_sync, run_sync, to_js

from digitlab.engines.webgpu.engine import Gpu, Sizes
from digitlab.errors import EngineError


def _awaited(promise: Any) -> Any:
    try:
        return run_sync(promise)
    except JsException as error:
        raise EngineError(str(error.message)) from error


class _Memory:
    def __init__(self, buffers: Any) -> None:
        self._buffers = buffers

    def write(self, layer: int, slot: int, content: bytes) -> None:
        self._buffers.write(layer, slot, to_js(content))

    def read(self, layer: int, slot: int) -> Any:
        return _awaited(self._buffers.read(layer, slot)).to_py()

    def submit(self, *arguments: Any) -> Any:
        return _awaited(self._buffers.submit(*map(to_js, arguments))).to_py()

    def destroy(self) -> None:
        self._buffers.destroy()


class _Gpu:
    def __init__(self, device: Any) -> None:
        self._device = device
        self.description, self.is_software = device.description, device.software

    def allocate(self, sizes: Sizes) -> Any:
        return _Memory(_awaited(self._device.allocate(*map(to_js, sizes))))


def connect(source: str, shaders: Sequence[str]) -> Gpu:
    """Return the device, or a new one if the last was lost."""
    if not can_run_sync():
        raise EngineError("this browser cannot let Python wait for a GPU (it lacks JSPI)")
    device = _awaited(digitlab_gpu.connect(source, to_js(shaders)))
    return _connected.setdefault(device.serial, _Gpu(device))


_connected: dict[int, Gpu] = {}
