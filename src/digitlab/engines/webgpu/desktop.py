"""A GPU outside a browser, through Vulkan, Metal or Direct3D. It does what gpu.js does in a tab."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from digitlab.engines.webgpu.engine import STEP_WORDS, Gpu, Sizes
from digitlab.errors import EngineError, needs_extra

with needs_extra("webgpu", "the backend webgpu"):
    import wgpu

STEP_BYTES, DISPATCH_WORDS = 4 * STEP_WORDS, 5
BINDINGS = (  # in the groups of step.wgsl
    ({"type": "uniform"}, {"type": "storage"}, {"type": "storage"}),
    ({"type": "uniform", "has_dynamic_offset": True}, {"type": "read-only-storage"}),
)


@contextlib.contextmanager
def _checked() -> Iterator[None]:
    try:
        yield
    except (wgpu.GPUError, RuntimeError) as error:
        raise EngineError(f"WebGPU reported: {' '.join(str(error).split())}") from error


class _DesktopGpu:
    def __init__(self, source: str, shaders: Sequence[str]) -> None:
        adapter = wgpu.gpu.request_adapter_sync(power_preference="high-performance")
        self.description = adapter.info["device"]
        self.is_software = adapter.info["adapter_type"] == "CPU"
        device = self.device = adapter.request_device_sync()
        self.layouts = [
            device.create_bind_group_layout(
                entries=[
                    {"binding": at, "buffer": buffer, "visibility": "COMPUTE"}
                    for at, buffer in enumerate(group)
                ]
            )
            for group in BINDINGS
        ]
        module = device.create_shader_module(code=source)
        layout = device.create_pipeline_layout(bind_group_layouts=self.layouts)
        self.pipelines = [
            device.create_compute_pipeline(
                layout=layout, compute={"module": module, "entry_point": name}
            )
            for name in shaders
        ]

    @_checked()
    def allocate(self, sizes: Sizes) -> "_DesktopMemory":
        return _DesktopMemory(self, sizes)


class _DesktopMemory:
    def __init__(self, gpu: _DesktopGpu, sizes: Sizes) -> None:
        self._gpu, self._queue, self._buffers = gpu, gpu.device.queue, list[Any]()
        self._slots = [self._buffer("STORAGE", size) for size in sizes.slot_bytes]
        self._sheets = self._buffer("STORAGE", sizes.sheet_bytes, sizes.constants)
        self._steps = self._buffer("UNIFORM", sizes.steps * STEP_BYTES)
        self._given = self._buffer("STORAGE", -(-sizes.given_bytes // 4) * 4)
        uniforms = [self._buffer("UNIFORM", len(each), each) for each in sizes.uniforms]
        self._layer_groups = [
            self._group(0, *({"buffer": each} for each in (uniform, slots, self._sheets)))
            for uniform, slots in zip(uniforms, self._slots, strict=True)
        ]
        one_step = {"buffer": self._steps, "size": STEP_BYTES}
        self._step_group = self._group(1, one_step, {"buffer": self._given})

    def _buffer(self, usage: str, size: int, content: bytes = b"") -> Any:
        buffer = self._gpu.device.create_buffer(size=size, usage=f"{usage}|COPY_SRC|COPY_DST")
        if content:
            self._queue.write_buffer(buffer, 0, content)
        self._buffers.append(buffer)
        return buffer

    def _group(self, index: int, *resources: dict[str, Any]) -> Any:
        entries = [{"binding": at, "resource": each} for at, each in enumerate(resources)]
        return self._gpu.device.create_bind_group(layout=self._gpu.layouts[index], entries=entries)

    @_checked()
    def write(self, layer: int, slot: int, content: bytes) -> None:
        self._queue.write_buffer(self._slots[layer], slot * len(content), content)

    @_checked()
    def read(self, layer: int, slot: int) -> Any:
        size = self._slots[layer].size // 3
        return self._queue.read_buffer(self._slots[layer], slot * size, size)

    @_checked()
    def submit(
        self, steps: bytes, given: bytes, dispatches: list[int], offset: int, size: int
    ) -> Any:
        self._queue.write_buffer(self._steps, 0, steps)
        self._queue.write_buffer(self._given, 0, given)
        encoder = self._gpu.device.create_command_encoder()
        computing = encoder.begin_compute_pass()
        for at in range(0, len(dispatches), DISPATCH_WORDS):
            step, shader, layer, across, down = dispatches[at : at + DISPATCH_WORDS]
            computing.set_pipeline(self._gpu.pipelines[shader])
            computing.set_bind_group(0, self._layer_groups[layer])
            computing.set_bind_group(1, self._step_group, [step * STEP_BYTES])
            computing.dispatch_workgroups(across, down)
        computing.end()
        self._queue.submit([encoder.finish()])
        return self._queue.read_buffer(self._sheets, offset, size)

    def destroy(self) -> None:
        for buffer in self._buffers:
            buffer.destroy()


@functools.cache
def connect(source: str, shaders: Sequence[str]) -> Gpu:
    with _checked():
        return _DesktopGpu(source, shaders)
