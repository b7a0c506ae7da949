"""A stored checkpoint, ready to answer, with any of its branches removed."""

import functools
import os
import threading
from collections.abc import Collection
from dataclasses import replace
from itertools import combinations
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import msgspec
import numpy as np

from digitlab import wording
from digitlab.analysis.answers import per_class_accuracy
from digitlab.arrays import Floats, Pixels
from digitlab.data import overlap
from digitlab.data.new_images import LabelledImages
from digitlab.engines.features import features_of
from digitlab.engines.protocol import Engine, EngineConfig
from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import InputError, SettingError
from digitlab.model.network import Network, forward
from digitlab.model.transforms import network_inputs
from digitlab.model.weights import Parameters, Weights
from digitlab.settings.options import CHECKPOINT, REMOVE_BRANCHES
from digitlab.settings.resolving import branch_numbers
from digitlab.settings.spec import Spec
from digitlab.store.run import StoredRun
from digitlab.training import scoring
from digitlab.training.record import Score

if TYPE_CHECKING:
    from torch import nn

    from digitlab.engines.pytorch.engine import TorchEngine

MAX_BRANCHES_FOR_EACH = 8
CHECKED_IMAGES = (
    256  # as many as the user's model is given at once, in case its answers depend on that
)


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    checkpoint: str
    removed_branches: tuple[int, ...]
    accuracy: float
    loss: float
    correct: int
    images: int
    collapsed: bool
    calibration_error: float | None
    per_class_accuracy: dict[str, float | None]
    data: str | None = None  # the new data that was scored, in place of the run's test images
    notes: tuple[str, ...] = ()  # on what was read and converted
    warnings: tuple[str, ...] = ()  # on why the score may mislead
    trained_on: int = 0  # how many of the new images the run has trained on
    unseen: Score | None = None  # on the other images, if there are some of both


class Tested(NamedTuple):
    evaluation: Evaluation
    probabilities: Floats


def engine_for(network: Network, weights: Parameters, backend: str = "auto") -> Engine:
    """For inference with a built-in network."""
    config = EngineConfig(network)
    selected = select_backend(backend, Requirements(features_of(config), network.parameters))
    engine = selected.backend.create(replace(config, threads=selected.threads(network)))
    engine.set_weights(weights)
    return engine


def needs_code(run: StoredRun) -> InputError:
    return InputError(
        f"run {run.record.id} has your own model, {run.record.spec.model}, and this needs its "
        "code. digitlab never runs stored code: name it with --model FILE.py:NAME, or in Python "
        "with digitlab.load(id, model=make_model)"
    )


def built_in_weights(run: StoredRun, checkpoint: str) -> Weights:
    run.check_runnable()
    return _as_layers(run, run.weights(checkpoint))


def _as_layers(run: StoredRun, weights: Parameters) -> Weights:
    if isinstance(weights, dict):
        problem = f"run {run.record.id} has your own model, whose layers only its code knows"
        raise InputError(f"{problem}; use run.module() in Python, or export it as safetensors")
    return weights


class Model:
    def __init__(self, run: StoredRun, checkpoint: str = "selected") -> None:
        run.check_runnable()
        self.run, self.record, self.network = run, run.record, run.record.network
        self.checkpoint: str = CHECKPOINT.parse(checkpoint)
        self._parameters = run.weights(checkpoint)
        self._in_use, self._all_gains = threading.Lock(), self.network.gains_without()

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process reads the weights from the store."""
        return Model, (self.run, self.checkpoint)

    @property
    def weights(self) -> Weights:
        return _as_layers(self.run, self._parameters)

    @functools.cached_property
    def _temperature(self) -> float:
        """A built-in network has it in its last layer already."""
        if self.record.temperatures and self.record.spec.has_own_model:
            return self.record.temperatures[self.checkpoint]
        return 1.0

    @functools.cached_property
    def engine(self) -> Engine:
        if self.record.spec.has_own_model:
            return self._own_engine()
        # The engine that trained a run repeats its scores to the bit.
        backend = "reference" if self.record.backend == "reference" else "auto"
        return engine_for(self.network, self._parameters, backend)

    def _own_engine(self) -> "TorchEngine":
        if self.run.model_code is None:
            raise needs_code(self.run)
        from digitlab.engines import pytorch

        code, spec = {"model": self.run.model_code.function}, self.record.spec
        config = EngineConfig(self.network, code=code, seed=spec.seed, threads=self.record.threads)
        engine = pytorch.backend().create(config)
        engine.set_weights(self._parameters)
        if self.run.has_data:
            self._check_repeats_its_test(engine)
        return cast("TorchEngine", engine)

    def _check_repeats_its_test(self, engine: Engine) -> None:
        """Other code may take the same weights. A model that answers at random is let pass."""
        images, gains = self.run.test_part().images[:CHECKED_IMAGES], self.network.gains_without()
        first, second = (
            scoring.probabilities(engine.logits(images, gains) / self._temperature)
            for _ in range(2)
        )
        stored = self.run.probabilities(self.checkpoint)[:CHECKED_IMAGES]
        if np.allclose(first, second, atol=1e-3) and np.abs(first - stored).max() > 0.02:
            raise InputError(
                f"this code does not repeat the answers of run {self.record.id}; name the code "
                "that trained it, and keep all of its state in its state_dict"
            )

    def logits(self, images: Pixels, removed: Collection[int] = ()) -> Floats:
        gains = self.network.gains_without(removed) if removed else self._all_gains
        with self._in_use:  # the lab answers several requests at once
            pieces = list(scoring.logits_in_pieces(self.engine, self.network, images, gains))
        logits = pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
        return logits if self._temperature == 1 else logits / np.float32(self._temperature)

    def probabilities(self, images: Pixels, removed: Collection[int] = ()) -> Floats:
        """The images may have any shape that holds their pixels."""
        return scoring.probabilities(self.logits(images.reshape(len(images), -1), removed))

    def inputs(self, images: Pixels) -> Floats:
        """What the first layer gets."""
        return network_inputs(images, self.network.image_shape, None, self.network.deskew)

    def activations(self, images: Pixels) -> list[Floats]:
        """Each hidden layer's output; or for the user's own model, each innermost module's."""
        if self.record.spec.has_own_model:
            from digitlab.engines.pytorch.modules import leaf_outputs

            return leaf_outputs(self.module(), images.reshape(-1, *self.network.image_shape))
        gains = self.network.gains_without()
        pieces = [
            forward(self.network, self.weights, self.inputs(piece), gains).inputs[1:]
            for piece in np.split(images, range(4096, len(images), 4096))
        ]
        return [np.concatenate(layer) for layer in zip(*pieces, strict=True)]

    def module(self) -> "nn.Module":
        """A new one, on the CPU and in evaluation mode."""
        from digitlab.engines.pytorch import modules

        spec = self.record.spec
        if spec.has_own_model:
            module = modules.wrap_for_inference(
                self._own_engine().module, spec.deskew, self._temperature
            )
        else:
            module = modules.built_in(self.network, spec.dropout, spec.drop_rates)
            modules.load_into(module, self._parameters)
        vars(module)["origin"] = self.run.origin
        return module.eval()

    def test(self, removed: tuple[int, ...] = (), new: LabelledImages | None = None) -> Tested:
        """On the run's own test images, unless there are new ones."""
        images, labels = new.part if new else self.run.test_part()
        if self.record.test and self.record.spec.has_own_model and not (new or self.run.model_code):
            score = self.record.test[self.checkpoint]
            probabilities = self.run.probabilities(self.checkpoint)
        else:
            logits = self.logits(images, removed)
            score, probabilities = scoring.score(logits, labels)
        names = self.record.data.class_names
        per_class = per_class_accuracy(labels, probabilities.argmax(axis=1), len(names))
        evaluation = Evaluation(
            run=self.record.id,
            checkpoint=self.checkpoint,
            removed_branches=removed,
            per_class_accuracy=dict(zip(names, per_class, strict=True)),
            **(self._about(new, logits) if new else {}),
            **msgspec.structs.asdict(score),
        )
        return Tested(evaluation, probabilities)

    @functools.cached_property
    def _trained_on(self) -> overlap.ImageHashes:
        return self.run.trained_on()

    def _about(self, new: LabelledImages, logits: Floats) -> dict[str, Any]:
        """Return the fields of an Evaluation that only new data has."""
        images, labels = new.part
        is_seen = overlap.is_among(overlap.hashes_of(images), self._trained_on)
        seen, unseen, warnings = int(is_seen.sum()), None, list(new.doubts)
        if seen == len(labels):
            warnings.append("The run trained on every one of these images, so this is no test.")
        elif seen:
            unseen, _ = scoring.score(logits[~is_seen], labels[~is_seen])
            warnings.append(
                f"The run trained on {seen:,} of these {len(labels):,} images, which flatters the "
                f"score. On the other {unseen.images:,}, its accuracy is {unseen.accuracy:.2%} "
                f"and its loss {wording.loss(unseen.loss)}."
            )
        if not self.run.is_traced():
            warnings.append(
                "Not all the images that it trained on are known, so these may be some."
            )
        return {
            "data": new.name,
            "notes": tuple(new.notes),
            "warnings": tuple(warnings),
            "trained_on": seen,
            "unseen": unseen,
        }


@functools.lru_cache(maxsize=4)
def ready_model(run: StoredRun, checkpoint: str) -> Model:
    """Loading a model takes a hundred times as long as reading one image with it."""
    return Model(run, checkpoint)


if hasattr(os, "register_at_fork"):  # A child has none of the engines' threads.
    os.register_at_fork(after_in_child=ready_model.cache_clear)


def subsets(branches: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Every subset, smallest first."""
    return [subset for size in range(len(branches) + 1) for subset in combinations(branches, size)]


def removed_branches(wanted: object, spec: Spec) -> tuple[int, ...]:
    return branch_numbers(REMOVE_BRANCHES.name, REMOVE_BRANCHES.parse(wanted), spec)


def every_removal(spec: Spec) -> list[tuple[int, ...]]:
    branches = removed_branches("all", spec)
    if len(branches) > MAX_BRANCHES_FOR_EACH:
        problem = f"each takes at most {MAX_BRANCHES_FOR_EACH} branches; name those to remove"
        raise SettingError(REMOVE_BRANCHES.name, problem)
    return subsets(branches)
