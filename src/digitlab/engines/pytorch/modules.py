"""Makes a run's nn.Module, and moves weights into and out of it."""

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from digitlab.arrays import Floats, Images
from digitlab.data.dataset import Coding, DataInfo
from digitlab.engines.pytorch.saving import as_array, packed, unpacked
from digitlab.errors import InputError, SettingError
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.module import Deskew, Layered, from_values
from digitlab.model.network import Network
from digitlab.model.transforms import white_of
from digitlab.model.weights import Weights
from digitlab.pictures.finding.ink import LUMA
from digitlab.signatures import parameters_of, takes_channels

PACKED = ".packed"  # ends the name of a state_dict's entry that was no tensor

_seen_parameters: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()


def built_in(
    network: Network, dropout: float = 0.0, drop_rates: Mapping[int, float] | None = None
) -> Layered:
    """Make the built-in network's module, with uninitialised weights."""
    with torch.device("meta"):
        stacks = [[layer.torch().build(nn) for layer in block.layers] for block in network.blocks]
        module = Layered(
            [nn.Sequential(*stack) if stack[1:] else stack[0] for stack in stacks],
            network.widths,
            ACTIVATIONS[network.activation].torch.build(nn),
            residual=network.residual,
            deskew=network.deskew,
            centre=network.centre,
            dropout=dropout,
            drop_rates=drop_rates,
        )
    module.to_empty(device="cpu")
    for counter in module.buffers():
        counter.zero_()
    return module


class Grey(nn.Module):
    def forward(self, images: Tensor) -> Tensor:
        return (images * images.new_tensor(LUMA)[:, None, None]).sum(1, keepdim=True)


def adapter_for(make_model: Callable[..., Any] | None, network: Network) -> nn.Module:
    """Return what turns a run's images into those that the user's model was made for."""
    needs_grey = make_model and network.channels > 1 and not takes_channels(make_model)
    return Grey() if needs_grey else nn.Identity()


def from_code(make_model: Callable[..., Any], network: Network, device: torch.device) -> nn.Module:
    """Make the user's module, and run it once to check its output and set up any lazy layers."""
    colour = {"channels": network.channels} if takes_channels(make_model) else {}
    module = _called(make_model, network, colour)
    if not isinstance(module, nn.Module):
        raise SettingError("model", f"must return an nn.Module, not {type(module).__name__}")
    trainable = [each for each in module.parameters() if each.requires_grad]
    if any(id(each) in _seen_parameters for each in trainable):
        problem = "must make a new module each time, or each run would go on from the last"
        raise SettingError("model", f"{problem}; to begin from a module's weights, use start_from")
    _seen_parameters.update({id(each): each for each in trainable})
    module.to(device).eval()
    images = torch.zeros(3, colour.get("channels", 1), *network.image_shape, device=device)
    with torch.no_grad():
        logits = module(images)
    if not isinstance(logits, Tensor) or logits.shape != (3, network.classes):
        found = tuple(logits.shape) if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        wanted = f"logits of shape {(3, network.classes)} for images of shape {tuple(images.shape)}"
        raise SettingError("model", f"must give {wanted}, but gives {found}")
    return module


def _called(make_model: Callable[..., Any], network: Network, colour: dict[str, int]) -> Any:
    """Call the user's function with the height, width and classes, wherever `channels` stands."""
    arguments = [*network.image_shape, network.classes]
    if colour and (at := list(parameters_of(make_model)).index("channels")) < 3:
        return make_model(*arguments[:at], network.channels, *arguments[at:])
    return make_model(*arguments, **colour)


def tensors_of(state_dict: Mapping[str, Any]) -> Weights:
    """Copy a state_dict to arrays, with whatever `get_extra_state` put in it."""
    tensors = {}
    for name, value in state_dict.items():
        if isinstance(value, Tensor):
            tensors[name] = as_array(value)
            continue
        try:
            tensors[name + PACKED] = packed(value)
        except TypeError as error:
            problem = f"has a value of type {error} in its {name}, which cannot be stored"
            remedy = "keep to tensors, arrays, numbers, text, lists and dictionaries"
            raise SettingError("model", f"{problem}; {remedy}") from error
    return tensors


def load_into(module: nn.Module, state_dict: Weights) -> None:
    """Load stored weights. Where they have no extra state, the module keeps its own."""
    state = {n: t for n, t in module.state_dict().items() if not isinstance(t, Tensor)}
    for name, array in state_dict.items():
        is_packed = name.endswith(PACKED)
        state[name.removesuffix(PACKED)] = unpacked(array) if is_packed else torch.tensor(array)
    try:
        module.load_state_dict(state)
    except RuntimeError as error:
        misfit = " ".join(str(error).split("\n")[1:2]).strip()[:200].rstrip(".")
        raise InputError(f"the weights do not fit this model ({misfit})") from error


class Temperature(nn.Module):
    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, logits: Tensor) -> Tensor:
        return logits / self.temperature


def take_values(module: nn.Module, data: DataInfo) -> None:
    """Let a module take numbers as the user's files have them."""
    module.register_forward_pre_hook(functools.partial(_as_inputs, data))


def _as_inputs(data: DataInfo, _: nn.Module, given: tuple[Tensor, ...]) -> Tensor:
    assert data.scaling
    coding = Coding.of(data.columns)[1:] if data.columns else ()
    inputs = from_values(given[0].flatten(1), data.scaling.offsets, data.scaling.scales, coding)
    return inputs.view(-1, data.channels, data.height, data.width)


def layers_with_weights(module: nn.Module, images: Tensor) -> list[tuple[nn.Module, int]]:
    """Return the layers with matrices or filters as they run, each with its count of inputs."""
    layers: dict[nn.Module, int] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        layers.setdefault(layer, inputs[0].shape[_unit_axis(layer)])

    weighted = [m for m in module.modules() if getattr(getattr(m, "weight", 0), "ndim", 0) > 1]
    hooks = [layer.register_forward_pre_hook(note) for layer in weighted]
    with torch.no_grad():
        module(images)
    for hook in hooks:
        hook.remove()
    return list(layers.items())


def _unit_axis(layer: nn.Module) -> int:
    return -1 if isinstance(layer, nn.Linear) else 1


def silence_inputs(layer: nn.Module, units: Sequence[int]) -> None:
    """Make these units, or in a convolution these channels, reach a layer as zero."""

    def silenced(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        first, *others = inputs
        return first.index_fill(
            _unit_axis(layer), first.new_tensor(units, dtype=torch.long), 0
        ), *others

    layer.register_forward_pre_hook(silenced)


def wrap_for_inference(
    module: nn.Module, adapter: nn.Module, deskew: bool, temperature: float
) -> nn.Module:
    """Wrap the user's module in all that its run did around it, on the CPU in eval mode."""
    before = ([Deskew()] if deskew else []) + ([adapter] if isinstance(adapter, Grey) else [])
    after = [] if temperature == 1 else [Temperature(temperature)]
    return (nn.Sequential(*before, module, *after) if before or after else module).cpu().eval()


def leaf_outputs(module: nn.Module, images: Images) -> list[Floats]:
    """Return the output of each module that has no children, in the order in which they run."""
    pieces: list[list[Floats]] = []

    def keep(_: nn.Module, __: object, output: object) -> None:
        if isinstance(output, Tensor):
            pieces[-1].append(as_array(output))

    for name, part in module.named_modules():
        # A parametrization computes a layer's weight, and is no step of the images' way.
        inside = {child for child, _ in part.named_children()} - {"parametrizations"}
        is_ours = isinstance(part, Deskew | Grey | Temperature)
        if not (inside or is_ours or "parametrizations" in name):
            part.register_forward_hook(keep)
    with torch.no_grad():
        for piece in torch.split(torch.tensor(images), 256):
            pieces.append([])
            module(piece / white_of(images))
    return [np.concatenate(outputs) for outputs in zip(*pieces, strict=True)]
