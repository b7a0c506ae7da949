"""One description of a network, built in or the user's own, for tables, methods and the lab."""

from typing import NamedTuple

from digitlab import wording
from digitlab.data.dataset import DataInfo
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.initializers import INITIALIZERS
from digitlab.model.network import Network
from digitlab.settings.kinds import NONE
from digitlab.settings.spec import Spec


class NetworkText(NamedTuple):
    name: str  # such as 784-256-10, or FILE.py:NAME
    in_a_table: str
    in_the_lab: str
    in_the_methods: str  # It completes "The network was".
    equations: list[str]  # the steps from its input to its output
    initialization: str = ""  # a clause for the methods, if the initial weights are known
    layers: Network | None = None  # if they are known


def describe(spec: Spec, data: DataInfo) -> NetworkText:
    if spec.has_own_model:
        name, equations = spec.model, [f"the tensors are the state_dict of {spec.model}"]
        return NetworkText(
            name, f"your own, {name}", "your own model", f"the PyTorch module {name}", equations
        )
    network = data.network(spec)
    name, size = _name(network), f"{network.parameters:,} parameters"
    kind = (
        "convolutional" if spec.convolutions else "plain" if spec.widths else "softmax regression"
    )
    kind = "residual" if spec.residual else kind
    norm = f"{spec.norm} normalisation" if spec.norm != NONE else ""
    parts = wording.listed([*filter(None, [norm]), spec.activation])
    family = "fully connected" if kind in ("plain", "softmax regression") else kind
    return NetworkText(
        name,
        in_a_table=", ".join(filter(None, [name, kind, norm, size])),
        in_the_lab=", ".join(filter(None, ["with bypasses" * spec.residual, norm, size])),
        in_the_methods=f"{family}, {name}" + f" with {parts}" * (network.depth > 1),
        equations=_equations(network),
        initialization=f", and its weights started {INITIALIZERS[spec.initializer].about}",
        layers=network,
    )


def _name(network: Network) -> str:
    """Name a network by its sizes, as 784-256-10 or 28x28-16x5-pool-128-10."""
    shape = network.input_shape if network.channels > 1 else network.image_shape
    inputs = "x".join(map(str, shape)) if network.convolutions else network.inputs
    return "-".join(map(str, [inputs, *network.convolutions, *network.widths, network.classes]))


def _equations(network: Network) -> list[str]:
    flattened = "flattened row by row" + " in each channel" * (network.channels > 1)
    steps = ["h = the image" + f", {flattened}" * (not network.convolutions)]
    if network.centre:
        steps.append(f"h = h - {network.centre}")
    name = network.activation
    for index, block in enumerate(network.blocks[:-1]):
        bypass = f"h[:{block.units}] + " * block.is_branch
        forms = ", ".join(layer.torch().source("nn") for layer in block.layers)
        steps.append(f"layers.{index}: h = {name}({bypass}{block.formula('h')}), by {forms}")
        steps += ["h = h flattened row by row in each channel"] * (index + 1 == network.first_dense)
    if network.depth > 1 and name in ACTIVATIONS:  # A later version may have stored another.
        steps.append(f"{name}(z) = {ACTIVATIONS[name].equation}")
    return [*steps, "softmax(W h + b)"]
