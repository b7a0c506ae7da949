"""The state from which a stopped run resumes with bit-identical results."""

from typing import TYPE_CHECKING, Any, NamedTuple, cast

from digitlab.arrays import Floats
from digitlab.engines.protocol import Engine, State
from digitlab.model.weights import Weights
from digitlab.training.focus import FocusState
from digitlab.training.record import Record

if TYPE_CHECKING:
    from digitlab.engines.pytorch.engine import TorchEngine


class ResumePoint(NamedTuple):
    """A run's state partway through. Draws are counted, so its place in the epoch restores them."""

    record: Record  # with the history so far
    engine: Any  # its weights and its optimiser's state, as lists and dictionaries of arrays
    selected: Weights | None  # the best weights so far, if an epoch has ended
    losses: Floats  # (images, 2), of those that it has trained on since it was last scored
    focus: FocusState | None = None


def state_of(engine: Engine, *, has_code: bool) -> Any:
    return cast("TorchEngine", engine).state_with_code() if has_code else engine.state()


def restore(engine: Engine, state: Any, *, has_code: bool) -> None:
    if has_code:
        cast("TorchEngine", engine).set_state_with_code(state)
    else:
        engine.set_state(State(*state))
