"""The torch engine for the user's own nn.Module, whose weights are its state_dict."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from digitlab.arrays import Floats, Images, Indices
from digitlab.engines.pytorch import modules
from digitlab.engines.pytorch.engine import TorchEngine
from digitlab.engines.pytorch.inputs import DeviceBatch
from digitlab.model.loss import steepest_direction
from digitlab.model.module import Deskew
from digitlab.model.weights import Weights

SCORING_BATCH_SIZE = 256  # The user's model may have large activations.


class OwnModelEngine(TorchEngine):
    def weights(self) -> Weights:
        return self._state_dict()

    def set_weights(self, weights: Weights) -> None:
        self._load(weights)

    def input_gradients(self, images: Floats, labels: Indices, temperature: float) -> Floats:
        """Return a positive multiple of each image's gradient."""
        found: list[Tensor] = []
        with self._running(exact=True), torch.enable_grad():
            self._set_eval_mode()
            for first in range(0, len(images), SCORING_BATCH_SIZE):
                some = slice(first, first + SCORING_BATCH_SIZE)
                inputs = self._inputs.array(images[some]).requires_grad_()
                shaped = inputs.view(-1, *self.network.input_shape)
                logits = self._forward(Deskew()(shaped) if self.network.deskew else shaped, (), ())
                answers = logits.detach().float().cpu().numpy() / temperature
                direction = steepest_direction(answers, labels[some])
                found += torch.autograd.grad(logits, inputs, self._inputs.array(direction))
        return self._download(torch.cat(found))

    def layers_with_weights(self) -> list[tuple[nn.Module, int]]:
        with self._running():
            self._set_eval_mode()
            images = torch.zeros(2, *self.network.input_shape, device=self.device.torch)
            return modules.layers_with_weights(self.module, self.adapter(images))

    def _new_module(self) -> nn.Module:
        return modules.from_code(self.config.code["model"], self.network, self.device.torch)

    def _score(self, images: Images, gains: Sequence[float]) -> Tensor:
        pieces = np.split(images, range(SCORING_BATCH_SIZE, len(images), SCORING_BATCH_SIZE))
        return torch.cat([TorchEngine._score(self, piece, gains) for piece in pieces])

    def _step(self, batch: DeviceBatch, gains: Sequence[float]) -> Tensor:
        # A batch of one has no statistics of its own, so BatchNorm uses its running ones.
        for part in self.module.modules() if len(batch.labels) == 1 else ():
            if isinstance(part, _BatchNorm):
                part.eval()
        return super()._step(batch, gains)

    def _forward(self, images: Tensor, gains: Sequence[float], masks: Sequence[Tensor]) -> Tensor:
        logits: Tensor = self.module(self.adapter(images))
        return logits
