"""Makes a run's nn.Module, and moves weights into and out of it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from digitlab.arrays import Floats, Pixels
from digitlab.errors import SettingError
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.module import Deskew, FullyConnected
from digitlab.model.network import Network
from digitlab.model.weights import Parameters, Tensors, as_tensors


def built_in(
    network: Network, dropout: float = 0.0, drop_rates: Mapping[int, float] | None = None
) -> FullyConnected:
    """With its weights unset."""
    with torch.device("meta"):
        module = FullyConnected(
            network.sizes,
            ACTIVATIONS[network.activation].torch.build(nn),
            residual=network.residual,
            deskew=network.deskew,
            dropout=dropout,
            drop_rates=drop_rates,
        )
    return module.to_empty(device="cpu")


def own(make_model: Callable[..., Any], network: Network, device: torch.device) -> nn.Module:
    """A first pass checks its output, and gives any lazy layers their weights."""
    module = make_model(*network.image_shape, network.classes)
    if not isinstance(module, nn.Module):
        raise SettingError("model", f"must return an nn.Module, not {type(module).__name__}")
    module.to(device).eval()
    images = torch.zeros(3, 1, *network.image_shape, device=device)
    with torch.no_grad():
        logits = module(images)
    if not isinstance(logits, Tensor) or logits.shape != (3, network.classes):
        found = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        wanted = f"logits of shape {(3, network.classes)} for images of shape {tuple(images.shape)}"
        raise SettingError("model", f"must give {wanted}, but gives {found}")
    return module


def tensors_of(module: nn.Module) -> Tensors:
    """NumPy has no bfloat16."""
    tensors = {n: t for n, t in module.state_dict().items() if isinstance(t, Tensor)}
    return {
        name: (t.float() if t.dtype == torch.bfloat16 else t).to("cpu", copy=True).numpy()
        for name, t in tensors.items()
    }


def load_into(module: nn.Module, parameters: Parameters) -> None:
    tensors = {name: torch.tensor(array) for name, array in as_tensors(parameters).items()}
    extras = {n: t for n, t in module.state_dict().items() if not isinstance(t, Tensor)}
    module.load_state_dict(tensors | extras)


class Temperature(nn.Module):
    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, logits: Tensor) -> Tensor:
        return logits / self.temperature


def whole(module: nn.Module, deskew: bool, temperature: float) -> nn.Module:
    """The user's module, with whatever digitlab put before it and after it."""
    before = [Deskew()] if deskew else []
    after = [] if temperature == 1 else [Temperature(temperature)]
    return (nn.Sequential(*before, module, *after) if before or after else module).cpu().eval()


def innermost_outputs(module: nn.Module, images: Pixels) -> list[Floats]:
    """Of each module that has none inside it, in the order in which they run."""
    pieces: list[list[Floats]] = []

    def keep(_: nn.Module, __: object, output: object) -> None:
        if isinstance(output, Tensor):
            pieces[-1].append(output.numpy().copy())

    for part in module.modules():
        if not list(part.children()):
            part.register_forward_hook(keep)
    with torch.no_grad():
        for piece in torch.split(torch.tensor(images), 256):
            pieces.append([])
            module(piece[:, None] / 255)
    return [np.concatenate(outputs) for outputs in zip(*pieces, strict=True)]
