"""The common part of engines that keep weights and moments as three planes of their own."""

from abc import ABC, abstractmethod

import numpy as np

from digitlab.engines.checks import check_config
from digitlab.engines.protocol import EngineConfig, State
from digitlab.model.network import Weights

WEIGHTS, FIRST, SECOND = range(3)


class PlanarEngine(ABC):
    def __init__(self, config: EngineConfig) -> None:
        check_config(config)
        self.config, self.network = config, config.network
        self._counts = np.zeros(config.network.depth, np.int64)

    def weights(self) -> Weights:
        return self._read(WEIGHTS)

    def state(self) -> State:
        return State(
            self._read(WEIGHTS), self._read(FIRST), self._read(SECOND), self._counts.copy()
        )

    @abstractmethod
    def _read(self, plane: int) -> Weights: ...
