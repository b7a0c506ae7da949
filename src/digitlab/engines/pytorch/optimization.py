"""A run's optimiser and loss: built in, or the user's own."""

import contextlib
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.module import register_module_forward_pre_hook

from digitlab.engines.protocol import EngineConfig
from digitlab.errors import SettingError
from digitlab.settings.optimizers import OPTIMIZERS
from digitlab.signatures import parameters_of, takes

Loss = Callable[[Tensor, Tensor, Tensor, nn.Module], Tensor]  # of logits, labels, images and model


def loss_of(config: EngineConfig) -> Loss:
    if "loss" not in config.code:
        smoothing = config.label_smoothing
        return lambda logits, labels, *_: functional.cross_entropy(
            logits, labels, label_smoothing=smoothing
        )
    own = config.code["loss"]
    if isinstance(own, nn.Module) and any(each.requires_grad for each in own.parameters()):
        raise SettingError(
            "loss", "has parameters, which nothing would train; put them in the model"
        )

    named = [name for name in ("images", "model") if takes(own, name)]

    def checked(logits: Tensor, labels: Tensor, images: Tensor, model: nn.Module) -> Tensor:
        offered = {"images": images, "model": model}
        with (
            contextlib.nullcontext() if logits.is_cpu else register_module_forward_pre_hook(_follow)
        ):
            loss = own(logits, labels, **{name: offered[name] for name in named})
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            found = (
                f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else type(loss).__name__
            )
            raise SettingError("loss", f"must return a tensor of one number, not {found}")
        return loss

    return checked


def _follow(module: nn.Module, inputs: tuple[Any, ...]) -> None:
    """Move a module that a loss calls, such as a teacher or the loss itself, to its input's GPU."""
    held = next(itertools.chain(module.parameters(), module.buffers()), None)
    given = next((each for each in inputs if isinstance(each, Tensor)), None)
    if held is not None and given is not None and held.is_cpu and not given.is_cpu:
        module.to(given.device)


class Optimizers:
    """A run's optimisers, stepped together. The schedule scales each group's own rate."""

    def __init__(self, optimizers: list[torch.optim.Optimizer], lr: float) -> None:
        self.all = optimizers
        self._training = False
        self._rate = float(np.float32(lr))
        self._scheduled: list[tuple[dict[str, Any], float]] = []  # each group, and the rate it got
        # L-BFGS and the like evaluate the loss themselves.
        closures = [parameters_of(each.step).get("closure") for each in optimizers]
        self._wants_closure = [bool(p and p.default is inspect.Parameter.empty) for p in closures]

    @classmethod
    def from_code(cls, config: EngineConfig, module: nn.Module) -> "Optimizers":
        made = config.code["optimizer"](module, config.lr)
        optimizers = list(made) if isinstance(made, list | tuple) else [made]
        if not optimizers or not all(hasattr(each, "param_groups") for each in optimizers):
            problem = f"must return a torch optimiser or a list of them, not {type(made).__name__}"
            raise SettingError("optimizer", problem)
        stepped = {
            id(p) for each in optimizers for group in each.param_groups for p in group["params"]
        }
        if stepped.isdisjoint(map(id, module.parameters())):
            raise SettingError(
                "optimizer", "must be made from the parameters of the model that it is given"
            )
        return cls(optimizers, config.lr)

    @classmethod
    def built_in(cls, config: EngineConfig, module: nn.Module, lr: float | Tensor) -> "Optimizers":
        """Make the PyTorch optimiser that stands for a built-in one, with its state at zero.

        A CUDA graph reads its rate from a tensor, and needs the state to exist before its capture.
        """
        form = OPTIMIZERS[config.optimizer].torch(config.hyperparameters)
        parameters = list(module.parameters())
        accepted = inspect.signature(getattr(torch.optim, form.name)).parameters
        # The fused steps walk raw memory as float32, and go wrong on anything else without a word.
        can_fuse = all(each.dtype == torch.float32 and each.is_contiguous() for each in parameters)
        flags = {"fused": can_fuse, "capturable": isinstance(lr, Tensor) and lr.is_cuda}
        flags = {flag: value for flag, value in flags.items() if flag in accepted}
        optimizer = form.build(torch.optim, parameters, lr=lr, **flags)
        for parameter in parameters:
            device = parameter.device if any(flags.values()) else "cpu"
            optimizer.state[parameter] = {
                "step": torch.zeros((), device=device),
                **{name: torch.zeros_like(parameter) for name in config.moments},
            }
        return cls([optimizer], 1.0)

    def match_layouts(self) -> None:
        """Lay each loaded moment out in memory as its parameter is, as it was before saving."""
        for optimizer in self.all:
            for parameter, state in optimizer.state.items():
                for name, moment in state.items():
                    if (
                        isinstance(moment, Tensor)
                        and moment.ndim
                        and moment.shape == parameter.shape
                    ):
                        state[name] = torch.empty_like(parameter, dtype=moment.dtype).copy_(moment)

    def set_mode(self, *, training: bool) -> None:
        """Call each optimiser's `train()` or `eval()`, if it has them, as schedule-free ones do."""
        for optimizer in self.all if training != self._training else ():
            if switch := getattr(optimizer, "train" if training else "eval", None):
                switch()
        self._training = training

    def set_rate(self, rate: float) -> None:
        """Scale each group's learning rate to the schedule's rate, if that has changed."""
        if rate == self._rate:
            return
        groups = [group for each in self.all for group in each.param_groups if "lr" in group]
        for group in groups:
            group["lr"] = group.setdefault("lr_per_rate", group["lr"] / self._rate) * rate
        self._rate, self._scheduled = rate, [(group, group["lr"]) for group in groups]

    def step(self, closure: Callable[[], Tensor]) -> None:
        """Step each optimiser. The closure computes the gradients, and returns the loss."""
        if not all(self._wants_closure):
            closure()
        for optimizer, wants_closure in zip(self.all, self._wants_closure, strict=True):
            if wants_closure:
                optimizer.step(closure)  # type: ignore[arg-type]
            else:
                optimizer.step()
        if any(group["lr"] is not rate and group["lr"] != rate for group, rate in self._scheduled):
            problem = "would overwrite the learning rates that your optimiser sets for itself"
            raise SettingError("schedule", f"{problem}; make it constant, or drop your own")
