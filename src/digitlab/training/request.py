"""A run that is ready to start."""

import copy
import math
import platform
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from digitlab import machine
from digitlab._version import NUMERICS, VERSION
from digitlab.data.dataset import Dataset, Part
from digitlab.data.overlap import NO_IMAGES, ImageHashes
from digitlab.data.split import split
from digitlab.engines.protocol import Engine, EngineConfig
from digitlab.engines.selection import SelectedBackend
from digitlab.model.initializers import initial_weights
from digitlab.model.loss import with_noise
from digitlab.model.upstrokes import with_upstrokes
from digitlab.model.weights import Weights, layers_of
from digitlab.settings.spec import Spec
from digitlab.signatures import takes_channels
from digitlab.training.code import Code
from digitlab.training.record import Record, Versions, new_id
from digitlab.training.resuming import ResumePoint

PROGRESS_FIELDS = (
    *("created", "hashes", "history", "layers", "selected_epoch", "failed_measures"),
    *("train_seconds", "evaluation_seconds"),
)

TRIAL_SCORINGS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # as shares of its length

# It takes the run's code by its setting, its record, its weights and its validation images.
Tracker = Callable[[Mapping[str, Code], Record, Weights, Part], float]


class RunRequest(NamedTuple):
    spec: Spec
    data: Dataset
    selected: SelectedBackend
    threads: int = 1
    jobs: int = 1
    code: Mapping[str, Code] = {}  # that trains it, by the setting that names it
    tracked_code: Mapping[str, Code] = {}
    trackers: Mapping[str, Tracker] = {}  # by the name of their column
    start: Weights | None = None  # the weights that `start_from` names
    inherited: ImageHashes = NO_IMAGES  # the images that those were trained on
    start_is_traced: bool = False  # whether those are all
    resume_from: ResumePoint | None = None
    frame_steps: Sequence[int] = ()  # after which to yield a Frame
    is_trial: bool = False  # of tuning, which needs only its score on validation
    id: str = ""  # By default it gets a new one.
    study: str | None = None  # the ID of the study that trains it

    @property
    def all_code(self) -> dict[str, Code]:
        return {**self.code, **self.tracked_code}

    def new_record(self) -> Record:
        all_code = self.all_code
        record = Record(
            id=self.id or new_id(),
            study=self.study,
            spec=self.spec,
            sources={setting: code.source for setting, code in all_code.items()},
            imports={setting: code.imports for setting, code in all_code.items()},
            start_is_traced=self.start_is_traced,
            sees_grey=self._sees_grey,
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
        if self.resume_from is None:
            return record
        earlier = self.resume_from.record
        so_far = {name: copy.copy(getattr(earlier, name)) for name in PROGRESS_FIELDS}
        return msgspec.structs.replace(record, **so_far)

    @property
    def scored_steps(self) -> Sequence[int]:
        """The spec's, or for a trial a few of them, from which to select its checkpoint."""
        steps = self.spec.scored_steps
        if not self.is_trial:
            return steps
        shares = TRIAL_SCORINGS[-1:] if self.spec.select == "last" else TRIAL_SCORINGS
        return sorted({steps[math.ceil(share * len(steps)) - 1] for share in shares})

    @property
    def _sees_grey(self) -> bool:
        model = self.code.get("model")
        return bool(model and self.data.info.channels > 1 and not takes_channels(model.function))

    def training_pool(self) -> Part:
        """Return the pool with any label noise and upstrokes, which touch only training images."""
        spec, (images, labels) = self.spec, self.data.pool
        train, info = split(self.data, spec).train, self.data.info
        if spec.label_noise:
            labels = with_noise(labels, train, len(info.class_names), spec.label_noise, spec.seed)
        if spec.upstrokes:
            squares = images.reshape(-1, info.channels, info.height, info.width)
            images = with_upstrokes(squares, train, spec.upstrokes, spec.seed).reshape(images.shape)
        return Part(images, labels)

    def new_engine(self, pool: Part) -> tuple[Engine, Weights]:
        """Return an engine that holds the initial weights, and those weights."""
        spec, weights = self.spec, self.start or {}
        functions = {setting: code.function for setting, code in self.code.items()}
        config = EngineConfig.of(
            spec, self.data.info, pool=pool, threads=self.threads, code=functions
        )
        engine = self.selected.backend.create(config)
        if not spec.has_own_model:  # The user's code draws its own.
            first = len(layers_of(weights))
            weights = weights | initial_weights(config.network, spec.initializer, spec.seed, first)
        if weights:
            engine.set_weights(weights)
        return engine, engine.weights()
