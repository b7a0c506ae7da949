"""One interface to a trained model, whether it is built in or the user's own, and stored or not."""

import functools
import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from digitlab.analysis.parameters import as_built_in, fitted_to
from digitlab.arrays import Floats, Images, Indices
from digitlab.data.overlap import ImageHashes
from digitlab.engines.protocol import INSPECTED_IMAGES, Engine, EngineConfig, InspectableEngine
from digitlab.engines.selection import engine_for, inspectable_engine, useful_threads
from digitlab.errors import InputError, SettingError
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.transforms import network_inputs
from digitlab.model.weights import (
    LayerWeights,
    Linear,
    RunLayers,
    RunStateDict,
    Weights,
    copied,
    layers_of,
    named_in,
    own_of,
)
from digitlab.settings.options import CHECKPOINT
from digitlab.store.run import StoredRun
from digitlab.training import scoring
from digitlab.training.code import Code
from digitlab.training.record import Record

if TYPE_CHECKING:
    from torch import nn

FAR_BELOW = -1e6  # a sum at which ReLU, GELU and the sigmoid give zero
Units = Mapping[int, Sequence[int]]  # by their hidden layer, counted from 0


class Model:
    """A trained model. Get one with `Model.of` a stored run, or `Model.trained` in memory.

    For the user's own module, both return an OwnModel, which is used in the same way.
    """

    is_portable = True  # whether another process can load it
    can_answer = True  # whether it has all the code that it needs

    def __init__(
        self,
        record: Record,
        weights: Weights,
        checkpoint: str = "selected",
        code: Code | None = None,
        run: StoredRun | None = None,
    ) -> None:
        self.record, self.network, self.weights = record, record.network, weights
        self.checkpoint: str = CHECKPOINT.parse(checkpoint)
        self.code, self._run = code, run
        self._in_use, self._all_gains = threading.Lock(), self.network.gains_without()

    @staticmethod
    def trained(record: Record, *arguments: Any) -> "Model":
        """Return the kind of model that a record describes, with the constructor's arguments."""
        from digitlab.analysis.own_model import OwnModel

        return (OwnModel if record.spec.has_own_model else Model)(record, *arguments)

    @staticmethod
    def of(run: StoredRun, checkpoint: str = "selected") -> "Model":
        run.check_runnable()
        return Model.trained(
            run.record, run.named_weights(checkpoint), checkpoint, run.model_code, run
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model without its engine. Another process reads stored weights itself."""
        if self._run:
            return Model.of, (self._run, self.checkpoint)
        return Model.trained, (self.record, self.weights, self.checkpoint, self.code)

    @property
    def _temperature(self) -> float:
        temperatures = self.record.temperatures
        return temperatures[self.checkpoint] if temperatures else 1.0

    @property
    def run(self) -> StoredRun:
        if self._run is None:
            raise InputError("this needs a stored run, and the model has none")
        return self._run

    @functools.cached_property
    def trained_on(self) -> ImageHashes:
        return self.run.trained_on()

    @property
    def layers(self) -> list[LayerWeights]:
        return layers_of(self.weights)

    def state_dict(self) -> Weights:
        return self.network.state_dict(self.weights)

    def users_weights(self) -> RunLayers | RunStateDict:
        """Return a copy of the weights, in the form that the API documents."""
        return RunLayers(layers_of(copied(self.weights)))

    def with_weights(self, weights: Weights) -> Self:
        return type(self)(self.record, weights, self.checkpoint, self.code)

    def with_state_dict(self, state_dict: Weights) -> Self:
        """Return this model with weights that the user gave, or say where they do not fit it."""
        return self.with_weights(fitted_to(self.weights, as_built_in(state_dict, "weights")))

    @functools.cached_property
    def engine(self) -> Engine:
        return self._new_engine()

    def _new_engine(self) -> Engine:
        # The engine that trained a run repeats its scores to the bit.
        backend = "reference" if self.record.backend == "reference" else "auto"
        return engine_for(self.network, self.weights, backend)

    def logits(self, images: Images) -> Floats:
        gains = self._all_gains
        with self._in_use:  # The lab answers several requests at once.
            pieces = list(scoring.logits_in_pieces(self.engine, self.network, images, gains))
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def probabilities(self, images: Images) -> Floats:
        """Return the classes' probabilities, for images of any shape that holds their pixels."""
        return scoring.probabilities(self.logits(images.reshape(len(images), -1)))

    def inputs(self, images: Images) -> Floats:
        """Return the images as the first layer gets them."""
        return network_inputs(images, self.network.image_shape, None, self.network.deskew)

    def module(self) -> "nn.Module":
        """Return the model as a new PyTorch module, on the CPU and in evaluation mode."""
        module = self._new_module()
        vars(module)["origin"] = self._run and self._run.origin
        return module.eval()

    def _new_module(self) -> "nn.Module":
        from digitlab.engines.pytorch import modules

        spec = self.record.spec
        module = modules.built_in(self.network, spec.dropout, spec.drop_rates)
        modules.load_into(module, self.state_dict())
        return module

    def activations(self, images: Images) -> list[Floats]:
        """Return each hidden layer's output."""
        layers = zip(*self.outputs_in_pieces(images), strict=True)
        return [np.ascontiguousarray(np.concatenate(pieces)) for pieces in layers]

    def outputs_in_pieces(
        self, images: Images, removed: Collection[int] = ()
    ) -> Iterator[list[Floats]]:
        """Yield each hidden layer's output, for a few images at a time."""
        gains = self.network.gains_without(removed)
        for first in range(0, len(images), INSPECTED_IMAGES):
            with self._in_use:
                outputs = self._inspector.outputs(images[first : first + INSPECTED_IMAGES], gains)
            yield outputs

    def input_gradients(self, images: Floats, labels: Indices) -> Floats:
        """Return a positive multiple of the gradient of each image's loss, at its inputs."""
        with self._in_use:
            return self._inspector.input_gradients(images, labels)

    @functools.cached_property
    def _inspector(self) -> InspectableEngine:
        engine = inspectable_engine(
            EngineConfig(self.network, threads=useful_threads(self.network))
        )
        engine.set_weights(self.weights)
        return engine

    @property
    def hidden_widths(self) -> Sequence[int]:
        return self.network.hidden_units

    def _named_matrices(self) -> Weights:
        return {name: array for name, array in self.weights.items() if array.ndim > 1}

    def matrices(self) -> list[Floats]:
        """Return each layer's weights as trained, without the biases or any calibration."""
        *hidden, last = self._named_matrices().values()
        return [*hidden, last * np.float32(self._temperature)]  # Calibrating divided the last.

    def with_matrices(self, change: Callable[[Floats], Floats]) -> Self:
        changed = {name: change(matrix) for name, matrix in self._named_matrices().items()}
        return self.with_weights(self.weights | changed)

    def without_branches(self, branches: Collection[int]) -> Self:
        zeros = Weights()
        for index in (self.network.first_dense + branch for branch in branches):
            own = own_of(self.weights, index)
            zeros |= named_in(index, {part: np.zeros_like(array) for part, array in own.items()})
        return self.with_weights(self.weights | zeros) if zeros else self

    def without_units(self, units: Units) -> Self:
        """Return a copy in which these hidden units output zero."""
        weights = copied(self.weights)
        at_zero, far_below = ACTIVATIONS[self.network.activation].forward(np.array([0, FAR_BELOW]))
        for index, some in units.items():
            own, is_branch = own_of(weights, index), self.network.blocks[index].is_branch
            # Before LayerNorm a unit's sum affects the others, so it is silenced afterwards.
            factor, offset = ("scale", "shift") if "scale" in own else Linear._fields
            own[factor][..., some], own[offset][some] = 0, FAR_BELOW if at_zero else 0
            if is_branch and factor == "weight":
                own["weight"][some, some] = -1  # This cancels what the bypass brings.
            elif is_branch and far_below:
                problem = (
                    f"cannot silence a normalised branch's unit under {self.network.activation}"
                )
                raise SettingError("under", f"{problem}, since its bypass would still get through")
            elif is_branch:
                own[offset][some] = FAR_BELOW
        return self.with_weights(weights)


def needs_code(record: Record) -> InputError:
    return InputError(
        f"run {record.id} has your own model, {record.spec.model}, and this needs its "
        "code. digitlab never runs stored code: name it with --model FILE.py:NAME, or in Python "
        "with digitlab.load(id, model=make_model)"
    )


@functools.lru_cache(maxsize=4)
def ready_model(run: StoredRun, checkpoint: str) -> Model:
    """Return a run's model from a cache, since loading takes as long as reading 100 images."""
    return Model.of(run, checkpoint)


if hasattr(os, "register_at_fork"):  # A child has none of the engines' threads.
    os.register_at_fork(after_in_child=ready_model.cache_clear)
