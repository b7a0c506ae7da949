"""The WebGPU engine: in a tab through the browser, and elsewhere through the wgpu package."""

import functools
import sys
from pathlib import Path

from digitlab.engines.protocol import Backend
from digitlab.engines.webgpu.engine import SHADERS, Gpu, WebGpuEngine

FEATURES = frozenset(
    {"activation relu", "optimizer sgd", "optimizer adam", "augment", "floats", "colour"}
)


def backend() -> Backend:
    if sys.platform == "emscripten":
        from digitlab.engines.webgpu.browser import connect
    else:
        from digitlab.engines.webgpu.desktop import connect
    return _backend_on(connect(Path(__file__).with_name("step.wgsl").read_text("utf-8"), SHADERS))


@functools.cache
def _backend_on(gpu: Gpu) -> Backend:
    """Return one backend for each device, so that each qualifies once."""
    create = functools.partial(WebGpuEngine, gpu)
    return Backend(
        "webgpu",
        gpu.description,
        create,
        FEATURES,
        emulated=gpu.is_software,
        usual_jobs=1,
        most_jobs=1,
        may_abort=sys.platform != "emscripten",
    )
