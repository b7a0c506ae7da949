"""The WebGPU engine, for the lab inside a tab. tab/static/gpu.js holds the device for it."""

import functools
import struct
import sys
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.arrays import Floats, Indices, Pixels
from digitlab.engines.checks import check_gains, check_images, check_state, check_steps
from digitlab.engines.planes import PlanarEngine
from digitlab.engines.protocol import Backend, EngineConfig, Minibatches, State, moves
from digitlab.errors import EngineError
from digitlab.model import distortion
from digitlab.model.draws import threshold
from digitlab.model.network import Linear, Weights

SHADERS = ("load_images", "forward", "cross_entropy", "backward", "update")
TILE, STEP_WORDS = 32, 64  # a uniform's offset must be a multiple of 256 bytes
GIVEN_BYTES, MOST_STEPS = 1 << 24, 256  # in one submission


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


class WebGpuEngine(PlanarEngine):
    def __init__(self, gpu: Any, config: EngineConfig) -> None:
        super().__init__(config)
        per_step = config.batch_size * (self.network.inputs + 4 * self.network.classes + 4)
        self._room = int(np.clip(GIVEN_BYTES // per_step, 1, MOST_STEPS))  # steps
        given = self._room * (per_step + 12 * self.network.depth) + 16
        uniforms, constants, floats = self._lay_out()
        planes = [12 * (inputs + 1) * outputs for inputs, outputs in self.network.shapes]
        self._memory = _awaited(
            gpu.allocate(*map(_to_js, (uniforms, planes, constants)), 4 * floats, given, self._room)
        )
        weakref.finalize(self, self._memory.destroy)

    def train(self, steps: Minibatches) -> Floats:
        pool = check_steps(self.config, steps)
        table = moves(self.config, steps, self._counts)
        losses = []
        for first in range(0, len(table), self._room):
            some = steps.cut(first, self._room, self.config.batch_size)
            losses.append(
                self._submit(*pool.take(some.order), table[first : first + self._room], some.seen)
            )
        self._counts += np.count_nonzero(steps.gains, axis=0)
        return np.concatenate(losses)

    def logits(self, images: Pixels, gains: Floats) -> Floats:
        check_images(self.network, images)
        check_gains(self.network, gains[None])
        table = np.tile(gains.astype(np.float32)[:, None], (self._room, 1, 3))
        most = self._room * self.config.batch_size
        pieces = [
            self._submit(images[first : first + most], None, table)
            for first in range(0, len(images), most)
        ]
        return np.concatenate(pieces).reshape(len(images), -1)

    def set_state(self, state: State) -> None:
        check_state(self.network, state)
        for plane, weights in enumerate(state[:3]):
            for index, layer in enumerate(weights):
                self._memory.write(
                    index, plane, _to_js(np.vstack(layer, dtype=np.float32).tobytes())
                )
        self._counts[:] = state.counts

    def _read(self, plane: int) -> Weights:
        found = []
        for index, (_, outputs) in enumerate(self.network.shapes):
            rows = np.frombuffer(
                _awaited(self._memory.read(index, plane)).to_py(), np.float32
            ).reshape(-1, outputs)
            found.append(Linear(rows[:-1], rows[-1]))
        return found

    def _lay_out(self) -> tuple[list[bytes], bytes, int]:
        """Each layer's uniform, the constants that begin the sheets, and the sheets' length."""
        config = self.config
        network = self.network
        (height, width) = self.config.distort or (0, 0)
        limits = np.resize(distortion.limits(height, width), 128)
        constants = [limits, distortion.blur(height), distortion.blur(width)]
        sheets = [config.batch_size * size for size in network.sizes]
        results = self._room * config.batch_size * network.classes
        starts = np.cumsum(
            [0, *(each.size for each in constants), *sheets, *sheets, results]
        ).tolist()
        h, deltas, self._results = starts[3:], starts[3 + len(sheets) :], starts[-2]
        uniforms = [
            struct.pack(
                "<8If11I",
                *(
                    index,
                    *shape,
                    network.is_branch(index),
                    network.depth,
                    config.optimizer == "adam",
                ),
                *(config.seed, threshold(config.dropout), 1 / (1 - config.dropout)),
                *(h[index], h[index + 1], deltas[index + 1], deltas[index], self._results),
                *(height, width, *starts[:3], 0),
            )
            for index, shape in enumerate(network.shapes)
        ]
        return uniforms, b"".join(each.tobytes() for each in constants), starts[-1]

    def _submit(
        self, images: Pixels, labels: Indices | None, table: Floats, seen: int = 0
    ) -> Floats:
        """Many steps at once. Returns the losses; or without labels, the logits."""
        training, count, size = labels is not None, len(images), self.config.batch_size
        given = table.tobytes() + (b"" if labels is None else labels.tobytes())
        firsts = range(0, count, size)
        steps, dispatches = np.zeros((len(firsts), STEP_WORDS), np.uint32), []
        for step, first in enumerate(firsts):
            rows = min(size, count - first)
            steps[step, :7] = (
                first,
                rows,
                seen,
                training,
                step * table[0].size,
                table.size,
                len(given) // 4,
            )
            for shader, layer, across, down in self._dispatches(rows, table[step, :, 0], training):
                dispatches += [step, SHADERS.index(shader), layer, across, down]
        given += images.tobytes() + bytes(-images.size % 4)
        length = count * (1 if training else self.network.classes)
        results = self._memory.submit(
            *map(_to_js, (steps.tobytes(), given, dispatches)), 4 * self._results, 4 * length
        )
        return np.frombuffer(_awaited(results).to_py(), np.float32)

    def _dispatches(
        self, rows: int, gains: Floats, training: bool
    ) -> Iterator[tuple[str, int, int, int]]:
        """A shader, its layer, and its workgroups in two dimensions."""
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
        _backends[gpu.serial] = Backend("webgpu", gpu.description, create, emulated=gpu.software)
    return _backends[gpu.serial]


_backends: dict[int, Backend] = {}  # one for each device, so that each qualifies once
