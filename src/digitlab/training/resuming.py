"""The state from which a stopped run resumes with bit-identical results."""

from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from digitlab.arrays import Floats
from digitlab.engines.protocol import Engine, State
from digitlab.model.weights import Linear, Parameters, Weights
from digitlab.training.focus import FocusState
from digitlab.training.record import Record

if TYPE_CHECKING:
    from digitlab.engines.pytorch.engine import TorchEngine


class ResumePoint(NamedTuple):
    """A run's state partway through. Draws are counted, so its place in the epoch restores them."""

    record: Record  # with the history so far
    engine: Any  # its weights and its optimiser's state, as lists and dictionaries of arrays
    selected: Any  # the best weights so far, if an epoch has ended
    losses: Floats  # of the images that it has trained on since it was last scored
    focus: FocusState | None = None

    @property
    def loss_table(self) -> Floats:
        """The losses as (images, 2). Version 0.2 kept no objectives."""
        if self.losses.ndim == 2:
            return self.losses
        return np.column_stack([self.losses, np.full_like(self.losses, np.nan)])

    @property
    def selected_weights(self) -> Parameters | None:
        return _as_layers(self.selected) if isinstance(self.selected, list) else self.selected


def state_of(engine: Engine, *, has_code: bool) -> Any:
    return cast("TorchEngine", engine).state_with_code() if has_code else engine.state()


def restore(engine: Engine, state: Any, *, has_code: bool) -> None:
    if has_code:
        cast("TorchEngine", engine).set_state_with_code(state)
        return
    weights, moments, counts = state
    engine.set_state(State(_as_layers(weights), list(map(_as_layers, moments)), np.array(counts)))


def _as_layers(pairs: list[Any]) -> Weights:
    return [Linear(*pair) for pair in pairs]
