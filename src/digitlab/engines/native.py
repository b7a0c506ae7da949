"""The native engine: owns the kernel's memory, checks what goes in, and lends it threads."""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.engines import kernel
from digitlab.engines.checks import check_for_gradients, check_gains, check_images, check_steps
from digitlab.engines.fused import STEP_FIELDS, FusedOptimizerEngine
from digitlab.engines.kernel import BLOCK
from digitlab.engines.memory import Arena
from digitlab.engines.native_layers import Filters, Panels, Rows, rounded_up
from digitlab.engines.protocol import Backend, EngineConfig, Minibatches
from digitlab.errors import EngineError
from digitlab.model import transforms
from digitlab.model.draws import threshold
from digitlab.model.weights import Weights

FEATURES = frozenset(
    {
        *(f"activation {name}" for name in kernel.ACTIVATION_CODES),
        *(f"optimizer {name}" for name in kernel.OPTIMIZER_CODES),
        *("convolution", "max pooling", *kernel.NORM_CODES),
        *("widths none", "momentum", "weight decay", "label smoothing"),
        *("augment", "distortion", "thickness", "deskew", "floats", "colour"),
    }
)
# With fewer multiplications, waking the other threads takes longer than the work.
MIN_THREADED_PRODUCTS = 8_000_000


def _blocks(count: int) -> int:
    return -(-count // BLOCK)


def _address_of(images: Images) -> dict[str, int]:
    return {"pixels" if images.dtype == np.uint8 else "floats": images.ctypes.data}


class NativeEngine(FusedOptimizerEngine):
    def __init__(self, instruction_set: str, config: EngineConfig) -> None:
        super().__init__(config)
        self._library = kernel.library(instruction_set)
        network, self._capacity = config.network, rounded_up(config.batch_size, BLOCK)
        self._arena = Arena(expected_bytes=3 * 4 * network.products)
        self._filters = [
            Filters(block, self._capacity, self._arena, is_first=index == 0)
            for index, block in enumerate(network.blocks[: network.first_dense])
        ]
        dense = network.blocks[network.first_dense :]
        self._panels = [Panels(block, self._capacity, self._arena) for block in dense]
        self._layers: list[Filters | Panels] = [*self._filters, *self._panels]
        self._description = self._describe_network()
        self._counters = self._arena.zeros(1 + config.threads, kernel.COUNTER_BYTES, dtype=np.uint8)
        self._team = self._describe_team()
        self._gains = self._gains_table = np.zeros(0, np.float32)  # the latest, known to be valid
        self._workers = ThreadPoolExecutor(config.threads - 1) if config.threads > 1 else None

    def train(self, steps: Minibatches) -> Floats:
        pool = check_steps(self.config, steps)
        order = np.ascontiguousarray(steps.order, np.int32)
        losses = np.empty((len(order), 2), np.float32)
        call = kernel.Call(
            **_address_of(pool.images),
            labels=pool.labels.ctypes.data,
            order=order.ctypes.data,
            count=len(order),
            batch_size=self.config.batch_size,
            seen=steps.seen,
        )
        self._call_kernel(self._library.train, call, self._layer_steps(steps), losses)
        return losses

    def logits(self, images: Images, gains: Floats) -> Floats:
        check_images(self.network, images)
        if not np.array_equal(gains, self._gains):
            check_gains(self.network, gains[None])
            self._gains = gains.copy()
            self._gains_table = np.repeat(gains.astype(np.float32), len(STEP_FIELDS))
        images, count = np.ascontiguousarray(images), len(images)
        logits = np.empty((count, self.network.classes), np.float32)
        call = kernel.Call(**_address_of(images), count=count, batch_size=BLOCK)
        is_small = count * self.network.products < MIN_THREADED_PRODUCTS
        self._call_kernel(
            self._library.evaluate, call, self._gains_table, logits, single_threaded=is_small
        )
        return logits

    def input_gradients(self, images: Floats, labels: Indices) -> Floats:
        check_for_gradients(self.config, images, labels)
        if not self._description.gradient.values:
            self._description.gradient = self._sheet(self.network.inputs)
        images, labels = np.ascontiguousarray(images), np.ascontiguousarray(labels, np.int32)
        call = kernel.Call(
            **_address_of(images), labels=labels.ctypes.data, count=len(images), batch_size=BLOCK
        )
        gains = np.ones((self.network.depth, len(STEP_FIELDS)), np.float32)
        self._call_kernel(
            self._library.input_gradients, call, gains, found := np.empty_like(images)
        )
        return found

    def outputs(self, images: Images, gains: Floats) -> list[Floats]:
        assert len(images) <= BLOCK
        self.logits(images, gains)
        return [layer.inputs(len(images)) for layer in self._layers[1:]]

    def hidden_outputs(self, batch: Minibatches) -> list[Floats]:
        """Return each hidden layer's output in the step that was just taken on this minibatch."""
        return [layer.inputs(len(batch.order)) for layer in self._layers[1:]]

    def _read(self, index: int, slot: int) -> Weights:
        return self._layers[index].read(slot)

    def _write(self, index: int, slot: int, own: Weights) -> None:
        self._layers[index].write(slot, own)

    def _call_kernel(
        self,
        entry: Callable[..., None],
        call: kernel.Call,
        steps: Floats,
        results: Floats,
        *,
        single_threaded: bool = False,
    ) -> None:
        call.steps, call.results = steps.ctypes.data, results.ctypes.data
        self._counters.fill(0)
        self._team.size = 1 if single_threaded else self.config.threads
        run_rank = functools.partial(entry, self._description, call, self._team)
        if self._workers is None or single_threaded:
            run_rank(0)
            return
        workers = []
        try:
            for rank in range(1, self.config.threads):
                workers.append(self._workers.submit(run_rank, rank))
            run_rank(0)
        finally:
            wait(workers)  # even on Ctrl-C: they are still using our arrays

    def _sheet(self, width: int) -> kernel.Sheet:
        return Rows(width, self._capacity, self._arena).described

    def _copy(self, table: Floats, columns: int) -> int:
        return self._arena.copy(np.pad(table, ((0, 0), (0, columns - table.shape[1]))))

    def _describe_team(self) -> kernel.Team:
        size, (channels, height, width) = self.config.threads, self.network.input_shape
        # The resampled channels, two more, and three of the widest vectors for each row.
        floats = (height + 3) * ((channels + 2) * (width + 3) + 48)
        for layer in self._filters:
            floats = max(floats, layer.scratch_size, math.prod(layer.block.outputs))
        scratch_size = BLOCK * max(BLOCK, 4 + _blocks(floats))
        return kernel.Team(
            size=size,
            scratch_size=scratch_size,
            counters=self._counters.ctypes.data,
            scratch=self._arena.address(size, scratch_size),
            yield_=kernel.yield_function() if size > 1 else None,
        )

    def _describe_transform(self) -> kernel.Transform:
        (height, width), distortion = self.network.image_shape, self.config.distortion
        transform = kernel.Transform(
            *self.network.input_shape, self.network.deskew, any(distortion)
        )
        if any(distortion):
            transform.limits = self._copy(distortion.limits((height, width))[None], 2 * BLOCK)
            transform.blur_y = self._copy(transforms.blur(height), height)
            transform.blur_x = self._copy(transforms.blur(width), _blocks(width) * BLOCK)
        return transform

    def _describe_network(self) -> kernel.NetworkLayout:
        config, network = self.config, self.network
        outputs = [*(each.input for each in self._panels[1:]), self._sheet(network.classes)]
        dense = [
            panels.described(output, needs_slopes=network.activation != "relu")
            for panels, output in zip(self._panels, outputs, strict=True)
        ]
        convolutions = [
            filters.described(above.places)
            for filters, above in zip(self._filters, self._layers[1:], strict=False)
        ]
        described = kernel.NetworkLayout(
            convolution_count=len(convolutions),
            depth=len(dense),
            capacity=self._capacity,
            activation=kernel.ACTIVATION_CODES[network.activation],
            optimizer=kernel.OPTIMIZER_CODES[config.optimizer],
            seed=config.seed,
            dropout_below=threshold(config.dropout),
            dropout_scale=1 / (1 - config.dropout),
            smoothing=config.label_smoothing,
            centre=network.centre,
            convolutions=(kernel.ConvolutionLayer * len(convolutions))(*convolutions),
            layers=(kernel.DenseLayer * len(dense))(*dense),
            transform=self._describe_transform(),
        )
        if convolutions:
            described.lines = self._arena.copy(self._filters[0].lines, np.int32)
            described.gradient = self._sheet(dense[0].inputs)
        return described


@functools.cache
def _backend(instruction_set: str) -> Backend:
    create = functools.partial(NativeEngine, instruction_set)
    return Backend("native", instruction_set, create, FEATURES, threaded=True, skips_zeros=True)


def backend(instruction_set: str | None = None) -> Backend:
    """Return the kernel's backend: the named build, $DIGITLAB_INSTRUCTION_SET, or the fastest."""
    runnable = kernel.instruction_sets()
    wanted = instruction_set or os.environ.get("DIGITLAB_INSTRUCTION_SET") or runnable[0]
    if wanted not in runnable:
        raise EngineError(f"this CPU runs the kernel for {', '.join(runnable)}, but not {wanted}")
    return _backend(wanted)
