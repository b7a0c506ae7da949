"""One description of a network, built in or the user's own, for tables, methods and the lab."""

from typing import NamedTuple

from digitlab.data.dataset import DataInfo
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.initializers import INITIALIZERS
from digitlab.model.network import Network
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
    name, size = "-".join(map(str, network.sizes)), f"{network.parameters:,} parameters"
    kind = "residual" if spec.residual else "plain" if spec.widths else "softmax regression"
    activation = f" with {spec.activation}" if spec.widths else ""
    return NetworkText(
        name,
        in_a_table=f"{name}, {kind}, {size}",
        in_the_lab=f"with bypasses, {size}" if spec.residual else size,
        in_the_methods=f"{'residual' if spec.residual else 'fully connected'}, {name}{activation}",
        equations=_equations(network),
        initialization=f", and its weights started {INITIALIZERS[spec.initializer].about}",
        layers=network,
    )


def _equations(network: Network) -> list[str]:
    steps = ["h = the image, flattened row by row" + " in each channel" * (network.channels > 1)]
    if network.centre:
        steps.append(f"h = h - {network.centre}")
    if network.widths:
        name = network.activation
        hidden = f"each layer but the last: h = {name}(W h + b)"
        if network.residual:
            hidden += f" for the first, then h = {name}(h[:outputs] + W h + b)"
        steps += [hidden, f"{name}(z) = {ACTIVATIONS[name].equation}"]
    return [*steps, "softmax(W h + b)"]
