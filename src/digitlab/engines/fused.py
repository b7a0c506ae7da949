"""The base of the native and WebGPU engines, whose compiled code has SGD and Adam built in."""

from abc import ABC, abstractmethod

import numpy as np

from digitlab.arrays import Floats
from digitlab.engines.checks import check_config, check_state
from digitlab.engines.protocol import EngineConfig, Minibatches, State
from digitlab.model.weights import Weights, named_in, own_of, parameters_in
from digitlab.settings.optimizers import BETA2

# The kernel's LayerStep, field by field.
GAIN, RATE, CORRECTION, MOMENTUM, INTAKE, DECAY = STEP_FIELDS = range(6)


class FusedOptimizerEngine(ABC):
    """An engine that updates the weights in the same pass that computes their gradients.

    Each layer has three slots of one shape: slot 0 holds the weights, and the others the moments.
    """

    def __init__(self, config: EngineConfig) -> None:
        check_config(config)
        self.config, self.network = config, config.network
        self._counts = np.zeros(config.network.depth, np.int64)

    def weights(self) -> Weights:
        return self._slot(0)

    def set_weights(self, weights: Weights) -> None:
        self.set_state(State.initial(weights, self.config))

    def state(self) -> State:
        moments = [self._slot(1 + index) for index in range(len(self.config.moments))]
        return State(self._slot(0), moments, self._counts.copy())

    def set_state(self, state: State) -> None:
        check_state(self.config, state)
        for slot, weights in enumerate([state.weights, *state.moments]):
            for index in range(self.network.depth):
                self._write(index, slot, own_of(weights, index))
        self._counts[:] = state.counts

    def _layer_steps(self, steps: Minibatches) -> Floats:
        """Return the update's coefficients as (steps, layers, STEP_FIELDS), and count the steps.

        Adam's bias corrections need powers, so engines without a maths library take them from here.
        """
        momentum, decay = self.config.hyperparameters
        counts = self._counts + np.cumsum(steps.gains != 0, axis=0)
        table = np.ones((*steps.gains.shape, len(STEP_FIELDS)))
        table[..., GAIN], table[..., RATE] = steps.gains, steps.rates[:, None]
        table[..., MOMENTUM], table[..., DECAY] = momentum, decay
        if self.config.optimizer == "adam":
            table[..., INTAKE] = 1 - momentum
            table[..., DECAY] *= table[..., RATE]
            table[..., RATE] /= 1 - momentum ** np.maximum(1, counts)
            table[..., CORRECTION] /= np.sqrt(1 - BETA2 ** np.maximum(1, counts))
        self._counts[:] = counts[-1]
        with np.errstate(over="ignore"):
            return table.astype(np.float32)

    def _slot(self, slot: int) -> Weights:
        found = Weights()
        for index in range(self.network.depth):
            found |= named_in(index, self._read(index, slot))
        return parameters_in(found) if slot else found

    @abstractmethod
    def _read(self, index: int, slot: int) -> Weights: ...

    @abstractmethod
    def _write(self, index: int, slot: int, own: Weights) -> None: ...
