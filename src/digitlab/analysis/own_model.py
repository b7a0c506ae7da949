"""The Model of the user's own PyTorch module, which predicts once they have named its code."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Self, cast

import numpy as np

from digitlab.analysis.model import Model, Units, needs_code
from digitlab.analysis.parameters import fitted_to
from digitlab.arrays import Floats, Images, Indices
from digitlab.engines.protocol import Engine, EngineConfig
from digitlab.errors import InputError
from digitlab.model.weights import LayerWeights, RunStateDict, Weights, copied
from digitlab.training import scoring

if TYPE_CHECKING:
    from torch import nn

    from digitlab.engines.pytorch.own_model import OwnModelEngine

CHECKED_IMAGES = 256  # as many as the user's model is given at once, in case that matters to it


class OwnModel(Model):
    is_portable = False
    _silenced: Units = MappingProxyType({})

    @property
    def can_answer(self) -> bool:  # type: ignore[override]
        return self.code is not None

    @property
    def layers(self) -> list[LayerWeights]:
        problem = f"run {self.record.id} has your own model, whose layers only its code knows"
        raise InputError(f"{problem}; use run.module() in Python, or export it as safetensors")

    def state_dict(self) -> Weights:
        return self.weights

    def users_weights(self) -> RunStateDict:
        return RunStateDict(copied(self.weights))

    def with_state_dict(self, state_dict: Weights) -> Self:
        return self.with_weights(fitted_to(self.weights, state_dict))

    def logits(self, images: Images) -> Floats:
        return super().logits(images) / np.float32(self._temperature)

    @property
    def _torch(self) -> "OwnModelEngine":
        return cast("OwnModelEngine", self.engine)

    def input_gradients(self, images: Floats, labels: Indices) -> Floats:
        return self._torch.input_gradients(images, labels, self._temperature)

    @property
    def hidden_widths(self) -> Sequence[int]:
        """The counts of the inputs to each layer with weights but the first."""
        return [count for _, count in self._torch.layers_with_weights()[1:]]

    def _named_matrices(self) -> Weights:
        """Return the parameters that are matrices or filters, and no buffer such as a mask."""
        named = self._torch.module.named_parameters(remove_duplicate=False)
        return {n: self.weights[n] for n, each in named if each.ndim > 1 and n in self.weights}

    def matrices(self) -> list[Floats]:
        return list(self._named_matrices().values())

    def without_units(self, units: Units) -> Self:
        model = self.with_weights(self.weights)
        model._silenced = {**self._silenced, **units}
        return model

    def with_weights(self, weights: Weights) -> Self:
        if self._run:
            _ = self.engine  # Making it checks that the code is the run's.
        model = super().with_weights(weights)
        model._silenced = self._silenced
        return model

    def activations(self, images: Images) -> list[Floats]:
        from digitlab.engines.pytorch.modules import leaf_outputs

        return leaf_outputs(self.module(), images.reshape(-1, *self.network.input_shape))

    def _new_module(self) -> "nn.Module":
        from digitlab.engines.pytorch import modules

        engine, deskew = self._new_engine(), self.network.deskew
        return modules.wrap_for_inference(engine.module, engine.adapter, deskew, self._temperature)

    def _new_engine(self) -> "OwnModelEngine":
        if self.code is None:
            raise needs_code(self.record)
        from digitlab.engines import pytorch
        from digitlab.engines.pytorch.modules import silence_inputs

        code, spec = {"model": self.code.function}, self.record.spec
        config = EngineConfig(self.network, code=code, seed=spec.seed, threads=self.record.threads)
        engine = cast("OwnModelEngine", pytorch.backend(takes_mps=False).create(config))
        engine.set_weights(self.weights)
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
