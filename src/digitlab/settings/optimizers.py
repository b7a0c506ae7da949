"""The table of optimisers, which the settings, the engines, the views and the exports all read.

`--help` loads this module, so the updates use only the arrays' own operators and never import
NumPy. The kernel and the WebGPU shader have their own copies of SGD and Adam.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from digitlab.settings.torch_form import TorchForm

if TYPE_CHECKING:
    from digitlab.arrays import Floats

BETA2, EPSILON = 0.999, 1e-8
SMALLEST_MOMENT = 1e-30
Equations = list[tuple[str, str]]  # each with a remark


class Hyperparameters(NamedTuple):
    momentum: float = 0.9
    weight_decay: float = 0.0


class Step(NamedTuple):
    rate: float
    number: int  # counts the steps in which this layer has run, from 1


class Optimizer(NamedTuple):
    title: str
    usual_rate: float  # replaces the learning rate of a preset that has another optimiser
    # Its arrays of state for each parameter, which start at zero. These are PyTorch's names.
    moments: tuple[str, ...]
    # Changes w and its moments in place, given the gradient g.
    update: Callable[[Floats, Sequence[Floats], Floats, Hyperparameters, Step], None]
    equations: Callable[[Hyperparameters, str], Equations]  # given the rate as it is to be shown
    torch: Callable[[Hyperparameters], TorchForm]  # a class of torch.optim


def flush_tiny(moment: Floats) -> Floats:
    """Zero a moment's tiny values in place, before they become denormal and slow every step."""
    moment[abs(moment) < SMALLEST_MOMENT] = 0
    return moment


def sgd(w: Floats, moments: Sequence[Floats], g: Floats, p: Hyperparameters, step: Step) -> None:
    (velocity,) = moments
    if p.weight_decay:
        g = g + p.weight_decay * w
    velocity[:] = flush_tiny(p.momentum * velocity + g)
    w -= step.rate * velocity


def sgd_equations(p: Hyperparameters, rate: str) -> Equations:
    decay = [(f"g = g + {p.weight_decay:g} w", "weight decay")] if p.weight_decay else []
    if not p.momentum:
        return [*decay, (f"w = w − {rate} g", "a step downhill")]
    return [
        *decay,
        (f"v = {p.momentum:g} v + g", "SGD’s momentum"),
        (f"w = w − {rate} v", "a step downhill"),
    ]


def adam(w: Floats, moments: Sequence[Floats], g: Floats, p: Hyperparameters, step: Step) -> None:
    """Take an Adam step (Kingma and Ba, 2015), with epsilon outside the root and AdamW's decay."""
    first, second = moments
    if p.weight_decay:
        w *= 1 - step.rate * p.weight_decay
    first[:] = flush_tiny(p.momentum * first + (1 - p.momentum) * g)
    second[:] = flush_tiny(BETA2 * second + (1 - BETA2) * g * g)
    mean, square = first / (1 - p.momentum**step.number), second / (1 - BETA2**step.number)
    w -= step.rate * mean / (square**0.5 + EPSILON)


def adam_equations(p: Hyperparameters, rate: str) -> Equations:
    decay = [(f"w = (1 − {rate} × {p.weight_decay:g}) w", "weight decay")] if p.weight_decay else []
    return [
        (f"m = {p.momentum:g} m + {1 - p.momentum:g} g", "Adam’s mean gradient"),
        (f"v = {BETA2:g} v + {1 - BETA2:g} g²", "and its mean square"),
        *decay,
        (f"w = w − {rate} m / (√v + 10⁻⁸)", "both bias-corrected"),
    ]


OPTIMIZERS = {
    "sgd": Optimizer(
        title="SGD",
        usual_rate=0.01,
        moments=("momentum_buffer",),
        update=sgd,
        equations=sgd_equations,
        torch=lambda p: TorchForm("SGD", {"momentum": p.momentum, "weight_decay": p.weight_decay}),
    ),
    "adam": Optimizer(
        title="Adam",
        usual_rate=0.001,
        moments=("exp_avg", "exp_avg_sq"),
        update=adam,
        equations=adam_equations,
        torch=lambda p: TorchForm(
            "AdamW", {"betas": (p.momentum, BETA2), "weight_decay": p.weight_decay}
        ),
    ),
}
