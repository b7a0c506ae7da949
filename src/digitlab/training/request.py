"""A run that is ready to start."""

import contextlib
import platform
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from digitlab import machine
from digitlab._version import NUMERICS, VERSION
from digitlab.data.dataset import Dataset, Part
from digitlab.data.split import split
from digitlab.engines.protocol import Engine, EngineConfig
from digitlab.engines.selection import SelectedBackend
from digitlab.errors import CodeError
from digitlab.model.initialisers import initial_weights
from digitlab.model.loss import with_noise
from digitlab.model.weights import Parameters
from digitlab.settings.spec import Spec
from digitlab.training.code import Code
from digitlab.training.record import Record, Versions
from digitlab.training.streams import Streams


class RunRequest(NamedTuple):
    spec: Spec
    data: Dataset
    selected: SelectedBackend
    threads: int = 1
    jobs: int = 1
    code: Mapping[str, Code] = {}  # by the setting that names it
    start: Parameters | None = None  # the weights that `start_from` names

    def new_record(self) -> Record:
        return Record(
            spec=self.spec,
            sources={setting: code.source for setting, code in self.code.items()},
            data=self.data.info,
            versions=Versions(VERSION, NUMERICS, platform.python_version(), np.__version__),
            backend=self.selected.backend.name,
            instruction_set=self.selected.backend.instruction_set,
            qualification=self.selected.qualification,
            fallback=self.selected.fallback,
            engine_note=self.selected.note,
            machine=machine.name(),
            threads=self.threads,
            jobs=self.jobs,
        )

    def training_pool(self) -> Part:
        """With any label noise, which touches only the images that are trained on."""
        spec, (images, labels) = self.spec, self.data.pool
        if spec.label_noise:
            train, classes = split(self.data, spec).train, self.data.info.size.classes
            labels = with_noise(labels, train, classes, spec.label_noise, spec.seed)
        return Part(images, labels)

    def new_engine(self, pool: Part) -> tuple[Engine, Parameters]:
        """An engine that holds the initial weights, and those weights."""
        spec, weights = self.spec, self.start
        functions = {setting: code.function for setting, code in self.code.items()}
        config = EngineConfig.of(
            spec, self.data.info, pool=pool, threads=self.threads, code=functions
        )
        engine = self.selected.backend.create(config)
        if not spec.has_own_model:
            weights = self._completed(weights, config)
        if weights is None:
            return engine, engine.weights()
        engine.set_weights(weights)
        return engine, engine.weights() if spec.has_own_model else weights

    def _completed(self, start: Parameters | None, config: EngineConfig) -> Parameters:
        """Weights for other classes come without their last layer, which then starts afresh."""
        assert not isinstance(start, dict)
        given = start or []
        new = initial_weights(config.network, self.spec.initialiser, self.spec.seed, len(given))
        return [*given, *new]

    def try_code(self) -> None:
        """Takes one small step, to refuse a wrong shape before anything trains."""
        spec = self.spec.changed(train_images=min(2, self.spec.train_images))
        # An exception of the code's own fails its run, where it is kept with its traceback.
        with contextlib.suppress(CodeError):
            # Making two shows, before it is harmed, a module that is handed over again and again.
            _, (engine, _) = (self._replace(spec=spec).new_engine(self.data.pool) for _ in range(2))
            engine.train(Streams(spec, split(self.data, spec).train).epoch(0))
