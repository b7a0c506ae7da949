"""The WebGPU engine, for the lab inside a tab. web/tab/static/gpu.js holds the device for it."""

import functools
import struct
import sys
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.engines.checks import check_gains, check_images, check_steps
from digitlab.engines.fused import CORRECTION, GAIN, RATE, FusedOptimizerEngine
from digitlab.engines.protocol import Backend, EngineConfig, Minibatches
from digitlab.errors import EngineError
from digitlab.model import transforms
from digitlab.model.draws import threshold
from digitlab.model.weights import Linear, Weights

FEATURES = frozenset(
    {"activation relu", "optimizer sgd", "optimizer adam", "augment", "floats", "colour"}
)
SHADERS = ("load_images", "forward", "cross_entropy", "backward", "update")
TILE, STEP_WORDS = 32, 64  # a uniform's offset must be a multiple of 256 bytes
MAX_SUBMITTED_BYTES, MAX_SUBMITTED_STEPS = 1 << 24, 256  # in one submission


def _awaited(promise: Any) -> Any:
    from pyodide.ffi import JsException, run_sync

    try:
        return run_sync(promise)
    except JsException as error:
        raise EngineError(str(error.message)) from error


def _to_js(value: object) -> Any:
    from pyodide.ffi import to_js

    return to_js(value)


def _tiles(count: int) -> int:
    return -(-count // TILE)


class WebGpuEngine(FusedOptimizerEngine):
    def __init__(self, gpu: Any, config: EngineConfig) -> None:
        super().__init__(config)
        per_step = config.batch_size * 4 * (self.network.inputs + self.network.classes + 1)
        self._max_steps = int(
            np.clip(MAX_SUBMITTED_BYTES // per_step, 1, MAX_SUBMITTED_STEPS)
        )  # steps
        given = self._max_steps * (per_step + 12 * self.network.depth) + 16
        uniforms, constants, floats = self._lay_out()
        slots = [12 * (inputs + 1) * outputs for inputs, outputs in self.network.shapes]
        self._memory = _awaited(
            gpu.allocate(
                *map(_to_js, (uniforms, slots, constants)), 4 * floats, given, self._max_steps
            )
        )
        weakref.finalize(self, self._memory.destroy)

    def train(self, steps: Minibatches) -> Floats:
        pool = check_steps(self.config, steps)
        losses = []
        for group in steps.in_groups(self._max_steps, self.config.batch_size):
            table = self._layer_steps(group)[..., [GAIN, RATE, CORRECTION]]
            losses.append(self._submit(*pool.take(group.order), table, group.seen))
        return np.concatenate(losses)[:, None].repeat(2, axis=1)  # It has no label smoothing.

    def logits(self, images: Images, gains: Floats) -> Floats:
        check_images(self.network, images)
        check_gains(self.network, gains[None])
        table = np.tile(gains.astype(np.float32)[:, None], (self._max_steps, 1, 3))
        max_images = self._max_steps * self.config.batch_size
        pieces = [
            self._submit(images[first : first + max_images], None, table)
            for first in range(0, len(images), max_images)
        ]
        return np.concatenate(pieces).reshape(len(images), -1)

    def _write(self, slot: int, weights: Weights) -> None:
        for index, layer in enumerate(weights):
            self._memory.write(index, slot, _to_js(np.vstack(layer, dtype=np.float32).tobytes()))

    def _read(self, slot: int) -> Weights:
        found = []
        for index, (_, outputs) in enumerate(self.network.shapes):
            rows = np.frombuffer(
                _awaited(self._memory.read(index, slot)).to_py(), np.float32
            ).reshape(-1, outputs)
            found.append(Linear(rows[:-1], rows[-1]))
        return found

    def _lay_out(self) -> tuple[list[bytes], bytes, int]:
        """Lay out the GPU's working buffer.

        Return each layer's uniform, the constants that begin the buffer, and its length in floats.
        """
        config, network = self.config, self.network
        height, width = network.image_shape if any(config.distortion) else (0, 0)
        limits = np.resize(config.distortion.limits(network.image_shape), 128)
        constants = [limits, transforms.blur(height), transforms.blur(width)]
        length = 0

        def place(floats: int) -> int:
            nonlocal length
            length += floats
            return length - floats

        limits_at, blur_y_at, blur_x_at = [place(each.size) for each in constants]
        outputs = [place(config.batch_size * size) for size in network.sizes]
        deltas = [place(config.batch_size * size) for size in network.sizes]
        self._results = place(self._max_steps * config.batch_size * network.classes)
        uniforms = []
        for index, shape in enumerate(network.shapes):
            fields = {  # in the order of step.wgsl's Layer
                "index": index,
                "inputs": shape[0],
                "outputs": shape[1],
                "bypass": network.is_branch(index),
                "depth": network.depth,
                "adam": config.optimizer == "adam",
                "seed": config.seed,
                "dropout_below": threshold(config.dropout),
                "dropout_scale": 1 / (1 - config.dropout),
                "input": outputs[index],
                "output": outputs[index + 1],
                "delta": deltas[index + 1],
                "delta_below": deltas[index],
                "results": self._results,
                "height": height,
                "width": width,
                "limits": limits_at,
                "blur_y": blur_y_at,
                "blur_x": blur_x_at,
                "centre": network.centre,
            }
            uniforms.append(struct.pack("<8If10If", *fields.values()))
        return uniforms, b"".join(each.tobytes() for each in constants), length

    def _submit(
        self, images: Images, labels: Indices | None, table: Floats, seen: int = 0
    ) -> Floats:
        """Run many steps in one submission, and return the losses, or without labels the logits."""
        training, count, size = labels is not None, len(images), self.config.batch_size
        given = table.tobytes() + (b"" if labels is None else labels.tobytes())
        firsts = range(0, count, size)
        steps, dispatches = np.zeros((len(firsts), STEP_WORDS), np.uint32), []
        for step, first in enumerate(firsts):
            rows = min(size, count - first)
            steps[step, :8] = (
                first,
                rows,
                seen,
                training,
                step * table[0].size,
                table.size,
                len(given) // 4,
                images.dtype != np.uint8,
            )
            for shader, layer, across, down in self._dispatches(rows, table[step, :, 0], training):
                dispatches += [step, SHADERS.index(shader), layer, across, down]
        given += images.tobytes() + bytes(-images.nbytes % 4)
        length = count * (1 if training else self.network.classes)
        results = self._memory.submit(
            *map(_to_js, (steps.tobytes(), given, dispatches)), 4 * self._results, 4 * length
        )
        return np.frombuffer(_awaited(results).to_py(), np.float32)

    def _dispatches(
        self, rows: int, gains: Floats, training: bool
    ) -> Iterator[tuple[str, int, int, int]]:
        """Yield one step's dispatches: a shader, its layer, and its workgroups across and down."""
        layers = list(enumerate(self.network.shapes))
        yield "load_images", 0, min(rows, 256), -(-rows // 256)
        for layer, (_, outputs) in layers:
            yield "forward", layer, _tiles(rows), _tiles(outputs)
        if training:
            yield "cross_entropy", len(layers) - 1, -(-rows // 64), 1
            for layer, (inputs, outputs) in reversed(layers):
                if layer:
                    yield "backward", layer, _tiles(rows), _tiles(inputs)
                if gains[layer]:
                    yield "update", layer, _tiles(inputs + 1), _tiles(outputs)


def backend() -> Backend:
    if sys.platform != "emscripten":
        raise EngineError("it runs only inside a browser's tab; see digitlab site")
    import digitlab_gpu
    from pyodide.ffi import can_run_sync

    if not can_run_sync():
        raise EngineError("this browser cannot let Python wait for a GPU (it lacks JSPI)")
    source = Path(__file__).with_name("step.wgsl").read_text("utf-8")
    gpu = _awaited(digitlab_gpu.connect(source, _to_js(SHADERS)))
    if gpu.serial not in _backends:
        create = functools.partial(WebGpuEngine, gpu)
        _backends[gpu.serial] = Backend(
            "webgpu", gpu.description, create, FEATURES, emulated=gpu.software
        )
    return _backends[gpu.serial]


_backends: dict[int, Backend] = {}  # one for each device, so that each qualifies once
