"""One epoch of a workload in each framework. Each function sets up and returns what to time."""

import itertools
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from timing import Action, keep_to_cores

from digitlab.arrays import Images, Indices
from digitlab.data import mnist
from digitlab.data.dataset import Part
from digitlab.data.split import split
from digitlab.engines import native
from digitlab.engines.protocol import EngineConfig
from digitlab.model.initializers import initial_weights
from digitlab.model.network import Network
from digitlab.running.datasets import load_data
from digitlab.settings.resolving import spec_for
from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.training.streams import Streams


class Workload(NamedTuple):
    settings: Mapping[str, object]
    dense: bool = False  # random pixels, with no zeros to skip
    data: str | None = None  # in place of MNIST
    noise: tuple[int, ...] = ()  # the shape of random data in its place: floats, or colour bytes

    def _random(self) -> tuple[Images, Indices]:
        random, is_colour = np.random.default_rng(0), len(self.noise) == 4
        images = (
            random.integers(0, 256, self.noise, np.uint8)
            if is_colour
            else random.normal(size=self.noise)
        )
        return images, random.integers(10, size=len(images))

    def prepare(self) -> tuple[Spec, Network, Part]:
        data = load_data({"data": self._random() if self.noise else self.data}, Store())
        spec = spec_for(self.settings, data.info.size)
        train = data.pool.take(split(data, spec).train)
        if self.dense:
            train.images[:] = np.random.default_rng(0).integers(
                1, 256, train.images.shape, np.uint8
            )
        return spec, data.info.network(spec), train


def digitlab_epoch(workload: Workload, threads: int, instruction_set: str | None = None) -> Action:
    spec, network, train = workload.prepare()
    config = replace(
        EngineConfig.of(spec, mnist.INFO, pool=train, threads=threads), network=network
    )
    engine = native.backend(instruction_set).create(config)
    engine.set_weights(initial_weights(network, spec.initializer, spec.seed))
    streams, epochs = Streams(spec, np.arange(spec.train_images, dtype=np.int32)), itertools.count()
    return lambda: engine.train(streams.epoch(next(epochs)))


def torch_epoch(workload: Workload, threads: int) -> Action:
    import peer_torch

    return peer_torch.Trainer(*workload.prepare(), threads).epoch


def jax_epoch(workload: Workload, threads: int) -> Action:
    keep_to_cores(threads)  # XLA sizes its thread pool by the cores that it may use
    spec, network, train = workload.prepare()
    if network.convolutions:  # These fusions make their gradients several times slower.
        os.environ["XLA_FLAGS"] = "--xla_cpu_experimental_ynn_fusion_type="
    import peer_jax

    return peer_jax.Trainer(spec, network, train).epoch
