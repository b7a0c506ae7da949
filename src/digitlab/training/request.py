"""A run that is ready to start."""

import contextlib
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
from digitlab.errors import CodeError, DigitlabError
from digitlab.model.initializers import initial_weights
from digitlab.model.loss import with_noise
from digitlab.model.upstrokes import with_upstrokes
from digitlab.model.weights import Parameters, weights_sha256
from digitlab.settings.spec import Spec
from digitlab.signatures import takes_channels
from digitlab.training import resuming
from digitlab.training.code import Code, snapshot_of
from digitlab.training.record import Record, Versions, new_id
from digitlab.training.resuming import ResumePoint
from digitlab.training.streams import Streams

PROGRESS_FIELDS = (
    *("created", "hashes", "history", "layers", "selected_epoch", "failed_measures"),
    *("train_seconds", "evaluation_seconds"),
)

# Of three steps each, before and after the break. Lookahead and its like act only now and then.
RESUMING_EPOCHS = 17
TRIAL_SCORINGS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1)  # as shares of its length

# It takes the run's code by its setting, its record, its weights and its validation images.
Tracker = Callable[[Mapping[str, Code], Record, Parameters, Part], float]


class RunRequest(NamedTuple):
    spec: Spec
    data: Dataset
    selected: SelectedBackend
    threads: int = 1
    jobs: int = 1
    code: Mapping[str, Code] = {}  # that trains it, by the setting that names it
    tracked_code: Mapping[str, Code] = {}
    trackers: Mapping[str, Tracker] = {}  # by the name of their column
    start: Parameters | None = None  # the weights that `start_from` names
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

    def with_copied_code(self) -> "RunRequest":
        """Return the request with a copy of its code, whose state then touches no other run."""
        if not self.all_code:
            return self
        copies = snapshot_of(self.all_code).copy()
        code = {setting: copies.pop(setting) for setting in self.code}
        return self._replace(code=code, tracked_code=copies)

    def ready_to_train(self) -> "RunRequest":
        """Copy the code, unless a single run got objects in Python, which its caller may read."""
        is_callers = not all(each.is_from_a_file for each in self.all_code.values())
        return self if is_callers and not self.study else self.with_copied_code()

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

    def new_engine(self, pool: Part) -> tuple[Engine, Parameters]:
        """Return an engine that holds the initial weights, and those weights."""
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
        """Return the starting weights, drawing any layers that they lack."""
        assert not isinstance(start, dict)
        given = start or []
        new = initial_weights(config.network, self.spec.initializer, self.spec.seed, len(given))
        return [*given, *new]

    def try_code(self) -> str | None:
        """Take one small step, to refuse code of a wrong shape, and return the weights' hash."""
        spec = self.spec.on_few_images(2)
        # An exception of the code's own fails its run, where it is kept with its traceback.
        with contextlib.suppress(CodeError):
            # Making two shows, before it is harmed, a module that is handed over again and again.
            request = self._replace(spec=spec).with_copied_code()
            _, (engine, _) = (request.new_engine(self.data.pool) for _ in range(2))
            engine.train(Streams(spec, split(self.data, spec).train).epoch(0))
            return weights_sha256(engine.weights())
        return None

    def resuming(self, point: ResumePoint | None) -> "RunRequest":
        """Return this request with a resume point, unless the user's code cannot resume exactly."""
        is_alike = point and point.record.imports == self.new_record().imports
        is_usable = is_alike and self._code_resumes_exactly()
        return self._replace(resume_from=point) if is_usable else self

    def _code_resumes_exactly(self) -> bool:
        """Whether the code keeps no state of its own, and its engine's state can be restored."""
        if not self.all_code:
            return True
        spec = self.spec.on_few_images(6)
        spec = spec.changed(batch_size=2, epochs=2 * RESUMING_EPOCHS, steps=None, focus=False)
        try:
            request = self._replace(spec=spec).with_copied_code()
            before = snapshot_of(request.all_code).check_complete().content
            is_restored = not self.code or request._ends_alike_after_a_break()
            if self.tracked_code:
                _, weights = request.new_engine(self.data.pool)
                images = self.data.pool.take(split(self.data, spec).validation)
                for tracker in self.trackers.values():
                    tracker(request.all_code, request.new_record(), weights, images)
            return is_restored and before == snapshot_of(request.all_code).content
        except DigitlabError:  # It may also be a cluster's engine, which cannot be tried here.
            return False

    def _ends_alike_after_a_break(self) -> bool:
        """Whether small steps end alike with and without a break in the midst of scoring."""
        spec, pool = self.spec, self.data.pool
        streams = Streams(spec, split(self.data, spec).train)
        scored = pool.images[:2], self.data.info.network(spec).gains_without()
        (unbroken, _), (resumed, _) = self.new_engine(pool), self.new_engine(pool)
        for epoch in range(RESUMING_EPOCHS):
            unbroken.train(streams.epoch(epoch))
        unbroken.logits(*scored)
        resuming.restore(resumed, resuming.state_of(unbroken, has_code=True), has_code=True)
        resumed.logits(*scored)
        for steps in map(streams.epoch, range(RESUMING_EPOCHS, spec.epochs)):
            for engine in (unbroken, resumed):
                engine.train(steps)
        return weights_sha256(unbroken.weights()) == weights_sha256(resumed.weights())
