"""One interface to a trained model, whether it is built in or the user's own, and stored or not."""

import functools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from digitlab.arrays import Floats, Images, Indices
from digitlab.data.overlap import ImageHashes
from digitlab.engines.protocol import Engine, EngineConfig, InspectableEngine
from digitlab.engines.selection import engine_for, inspectable_engine, useful_threads
from digitlab.errors import InputError
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.network import forward
from digitlab.model.transforms import network_inputs
from digitlab.model.weights import Linear, Parameters, Tensors, Weights
from digitlab.settings.options import CHECKPOINT
from digitlab.store.run import StoredRun
from digitlab.training import scoring
from digitlab.training.code import Code
from digitlab.training.record import Record

if TYPE_CHECKING:
    from torch import nn

    from digitlab.engines.pytorch.engine import TorchEngine

CHECKED_IMAGES = 256  # as many as the user's model is given at once, in case that matters to it
FAR_BELOW = -100.0  # a sum at which a sigmoid gives zero
Units = Mapping[int, Sequence[int]]  # by their hidden layer, counted from 0


class Model(ABC):
    """A trained model. Get one with `Model.of` a stored run, or `Model.trained` in memory."""

    is_portable = True  # whether another process can load it

    def __init__(
        self,
        record: Record,
        parameters: Parameters,
        checkpoint: str = "selected",
        code: Code | None = None,
        run: StoredRun | None = None,
    ) -> None:
        self.record, self.network, self.parameters = record, record.network, parameters
        self.checkpoint: str = CHECKPOINT.parse(checkpoint)
        self.code, self._run = code, run
        self._in_use, self._all_gains = threading.Lock(), self.network.gains_without()

    @staticmethod
    def trained(record: Record, *arguments: Any) -> "Model":
        """Return the kind of model that a record describes, with the constructor's arguments."""
        return (OwnModel if record.spec.has_own_model else BuiltInModel)(record, *arguments)

    @staticmethod
    def of(run: StoredRun, checkpoint: str = "selected") -> "Model":
        run.check_runnable()
        return Model.trained(run.record, run.weights(checkpoint), checkpoint, run.model_code, run)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the model without its engine. Another process reads stored weights itself."""
        if self._run:
            return Model.of, (self._run, self.checkpoint)
        return Model.trained, (self.record, self.parameters, self.checkpoint, self.code)

    @property
    def can_answer(self) -> bool:
        """Whether it has all the code that it needs."""
        return True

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
    @abstractmethod
    def weights(self) -> Weights:
        """The linear layers, or an error if only the user's code knows them."""

    @functools.cached_property
    def engine(self) -> Engine:
        return self._new_engine()

    @abstractmethod
    def _new_engine(self) -> Engine: ...

    @abstractmethod
    def _new_module(self) -> "nn.Module": ...

    @abstractmethod
    def activations(self, images: Images) -> list[Floats]:
        """Return each hidden layer's output; or for the user's model, each innermost module's."""

    @abstractmethod
    def input_gradients(self, images: Floats, labels: Indices) -> Floats:
        """Return a positive multiple of the gradient of each image's loss, at its inputs."""

    @property
    @abstractmethod
    def hidden_widths(self) -> Sequence[int]: ...

    @abstractmethod
    def matrices(self) -> list[Floats]:
        """Return each layer's weights as trained, without the biases or any calibration."""

    @abstractmethod
    def with_matrices(self, change: Callable[[Floats], Floats]) -> "Model": ...

    @abstractmethod
    def without_units(self, units: Units) -> "Model":
        """Return a copy in which these hidden units output zero."""

    def without_branches(self, branches: Collection[int]) -> "Model":
        if not branches:
            return self
        return self.with_parameters(
            [
                Linear(*map(np.zeros_like, layer)) if index in branches else layer
                for index, layer in enumerate(self.weights)
            ]
        )

    def with_parameters(self, parameters: Parameters) -> "Model":
        return type(self)(self.record, parameters, self.checkpoint, self.code)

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


class BuiltInModel(Model):
    @property
    def weights(self) -> Weights:
        return cast(Weights, self.parameters)

    def _new_engine(self) -> Engine:
        # The engine that trained a run repeats its scores to the bit.
        backend = "reference" if self.record.backend == "reference" else "auto"
        return engine_for(self.network, self.parameters, backend)

    def _new_module(self) -> "nn.Module":
        from digitlab.engines.pytorch import modules

        spec = self.record.spec
        module = modules.built_in(self.network, spec.dropout, spec.drop_rates)
        modules.load_into(module, self.parameters)
        return module

    @functools.cached_property
    def _gradients(self) -> InspectableEngine:
        engine = inspectable_engine(
            EngineConfig(self.network, threads=useful_threads(self.network))
        )
        engine.set_weights(self.weights)
        return engine

    def input_gradients(self, images: Floats, labels: Indices) -> Floats:
        with self._in_use:
            return self._gradients.input_gradients(images, labels)

    @property
    def hidden_widths(self) -> Sequence[int]:
        return self.network.widths

    def matrices(self) -> list[Floats]:
        *hidden, last = (layer.weight for layer in self.weights)
        return [*hidden, last * np.float32(self._temperature)]  # Calibrating divided the last.

    def with_matrices(self, change: Callable[[Floats], Floats]) -> Model:
        return self.with_parameters([Linear(change(weight), bias) for weight, bias in self.weights])

    def without_units(self, units: Units) -> Model:
        layers = list(self.weights)
        is_zero_at_zero = not ACTIVATIONS[self.network.activation].forward(np.zeros(1))[0]
        for index, some in units.items():
            weight, bias = layers[index] = Linear(*map(np.copy, layers[index]))
            weight[:, some], bias[some] = 0, 0 if is_zero_at_zero else FAR_BELOW
            if self.network.is_branch(index):
                weight[some, some] = -1  # This cancels what the bypass brings.
        return self.with_parameters(layers)

    def activations(self, images: Images) -> list[Floats]:
        pieces = [
            forward(self.network, self.weights, self.inputs(piece), self._all_gains).inputs[1:]
            for piece in np.split(images, range(4096, len(images), 4096))
        ]
        return [np.concatenate(layer) for layer in zip(*pieces, strict=True)]


class OwnModel(Model):
    """The user's PyTorch module, which answers only once they have named its code."""

    is_portable = False
    _silenced: Units = MappingProxyType({})

    @property
    def can_answer(self) -> bool:
        return self.code is not None

    @property
    def weights(self) -> Weights:
        problem = f"run {self.record.id} has your own model, whose layers only its code knows"
        raise InputError(f"{problem}; use run.module() in Python, or export it as safetensors")

    def logits(self, images: Images) -> Floats:
        return super().logits(images) / np.float32(self._temperature)

    @property
    def _torch(self) -> "TorchEngine":
        return cast("TorchEngine", self.engine)

    def input_gradients(self, images: Floats, labels: Indices) -> Floats:
        return self._torch.input_gradients(images, labels, self._temperature)

    @property
    def hidden_widths(self) -> Sequence[int]:
        """The counts of the inputs to each layer with weights but the first."""
        return [count for _, count in self._torch.layers_with_weights()[1:]]

    def _named_matrices(self) -> Tensors:
        from digitlab.engines.pytorch.modules import matrix_names

        tensors = cast(Tensors, self.parameters)
        return {n: tensors[n] for n in matrix_names(self._torch.module) if n in tensors}

    def matrices(self) -> list[Floats]:
        return list(self._named_matrices().values())

    def with_matrices(self, change: Callable[[Floats], Floats]) -> Model:
        changed = {name: change(matrix) for name, matrix in self._named_matrices().items()}
        return self.with_parameters(cast(Tensors, self.parameters) | changed)

    def without_units(self, units: Units) -> Model:
        model = self.with_parameters(self.parameters)
        model._silenced = {**self._silenced, **units}
        return model

    def with_parameters(self, parameters: Parameters) -> "OwnModel":
        if self._run:
            _ = self.engine  # Making it checks that the code is the run's.
        model = OwnModel(self.record, parameters, self.checkpoint, self.code)
        model._silenced = self._silenced
        return model

    def activations(self, images: Images) -> list[Floats]:
        from digitlab.engines.pytorch.modules import leaf_outputs

        return leaf_outputs(self.module(), images.reshape(-1, *self.network.input_shape))

    def _new_module(self) -> "nn.Module":
        from digitlab.engines.pytorch import modules

        engine, deskew = self._new_engine(), self.network.deskew
        return modules.wrap_for_inference(engine.module, engine.adapter, deskew, self._temperature)

    def _new_engine(self) -> "TorchEngine":
        if self.code is None:
            raise needs_code(self.record)
        from digitlab.engines import pytorch
        from digitlab.engines.pytorch.modules import silence_inputs

        code, spec = {"model": self.code.function}, self.record.spec
        config = EngineConfig(self.network, code=code, seed=spec.seed, threads=self.record.threads)
        engine = cast("TorchEngine", pytorch.backend(takes_mps=False).create(config))
        engine.set_weights(self.parameters)
        if self._run and self._run.has_data:
            self._check_repeats_its_test(engine)
        for layer, units in self._silenced.items():
            silence_inputs(engine.layers_with_weights()[layer + 1][0], units)
        return engine

    def _check_repeats_its_test(self, engine: Engine) -> None:
        """Refuse other code that takes the same weights, unless the model answers at random."""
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
