"""Lays out the GPU's memory and the shaders' work. browser.py or desktop.py holds the device."""

import struct
import weakref
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.engines.checks import check_gains, check_images, check_steps
from digitlab.engines.fused import CORRECTION, GAIN, RATE, FusedOptimizerEngine
from digitlab.engines.protocol import EngineConfig, Minibatches
from digitlab.model import transforms
from digitlab.model.draws import threshold
from digitlab.model.weights import Weights

SHADERS = ("load_images", "forward", "cross_entropy", "backward", "update")
TILE, STEP_WORDS = 32, 64  # a uniform's offset must be a multiple of 256 bytes
MAX_SUBMITTED_BYTES, MAX_SUBMITTED_STEPS = 1 << 24, 256  # in one submission


class Sizes(NamedTuple):
    """What one engine's buffers need."""

    uniforms: list[bytes]  # each layer's
    slot_bytes: list[int]  # each layer's, for its weights and both moments
    constants: bytes  # that begin the sheets
    sheet_bytes: int
    given_bytes: int
    steps: int  # in one submission, at most


class Memory(Protocol):
    def write(self, layer: int, slot: int, content: bytes) -> None: ...

    def read(self, layer: int, slot: int) -> memoryview: ...

    def submit(
        self, steps: bytes, given: bytes, dispatches: list[int], offset: int, size: int
    ) -> memoryview:
        """Run the dispatches, of five numbers each, and return a stretch of the sheets."""

    def destroy(self) -> None: ...


class Gpu(Protocol):
    description: str
    is_software: bool

    def allocate(self, sizes: Sizes) -> Memory: ...

    def __hash__(self) -> int: ...


def _tiles(count: int) -> int:
    return -(-count // TILE)


class WebGpuEngine(FusedOptimizerEngine):
    def __init__(self, gpu: Gpu, config: EngineConfig) -> None:
        super().__init__(config)
        per_step = config.batch_size * 4 * (self.network.inputs + self.network.classes + 1)
        self._max_steps = int(np.clip(MAX_SUBMITTED_BYTES // per_step, 1, MAX_SUBMITTED_STEPS))
        given = self._max_steps * (per_step + 12 * self.network.depth) + 16
        uniforms, constants, floats = self._lay_out()
        slots = [12 * (inputs + 1) * outputs for inputs, outputs in pairwise(self.network.sizes)]
        sizes = Sizes(uniforms, slots, constants, 4 * floats, given, self._max_steps)
        self._memory = gpu.allocate(sizes)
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

    def _write(self, index: int, slot: int, own: Weights) -> None:
        rows = np.vstack([own["weight"], own["bias"]], dtype=np.float32)
        self._memory.write(index, slot, rows.tobytes())

    def _read(self, index: int, slot: int) -> Weights:
        values = np.frombuffer(self._memory.read(index, slot), np.float32)
        rows = values.reshape(-1, self.network.sizes[index + 1])
        return {"weight": rows[:-1], "bias": rows[-1]}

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
        for index, shape in enumerate(pairwise(network.sizes)):
            fields = {  # in the order of step.wgsl's Layer
                "index": index,
                "inputs": shape[0],
                "outputs": shape[1],
                "bypass": network.blocks[index].is_branch,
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
            steps.tobytes(), given, dispatches, 4 * self._results, 4 * length
        )
        return np.frombuffer(results, np.float32)

    def _dispatches(
        self, rows: int, gains: Floats, training: bool
    ) -> Iterator[tuple[str, int, int, int]]:
        """Yield one step's dispatches: a shader, its layer, and its workgroups across and down."""
        layers = list(enumerate(pairwise(self.network.sizes)))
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
