"""The weights that `start_from` names, and the network that they bring with them."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from digitlab.data.dataset import DataInfo
from digitlab.errors import InputError, SettingError
from digitlab.model.weights import Linear, Parameters, Weights, as_weights, weights_sha256
from digitlab.settings.description import as_text
from digitlab.settings.kinds import NONE, is_code
from digitlab.settings.presets import PRESETS
from digitlab.settings.resolving import preset_for
from digitlab.settings.spec import SETTINGS, Spec
from digitlab.store import Store
from digitlab.studies import catalogue

START = "start_from"
NETWORK_SETTINGS = ("widths", "residual", "activation", "deskew")


class Start(NamedTuple):
    weights: Parameters
    network: dict[str, Any]  # what is known of the settings that they were trained with
    spec: Spec | None = None  # if they are a stored run's


class Starts:
    """Each is known by the name that stands for it in a Spec."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._starts: dict[str, Start] = {}
        self._given: set[str] = set()  # the settings that the user gave

    def name_weights(self, given: Any) -> str:
        """`run.module()` gives a module that knows its settings."""
        weights = _as_parameters(given)
        name = f"weights:{weights_sha256(weights)[:16]}"
        self._starts[name] = Start(weights, getattr(given, "network_settings", {}))
        return name

    def take(self, name: str) -> str:
        """Reads a run's weights. Returns the name with that run's whole ID."""
        if name == NONE or name in self._starts:
            return name
        if name.startswith("weights:"):
            raise SettingError(START, "names weights that were given in Python; give them again")
        id = name.lower().removesuffix(":final").removesuffix(":selected")
        is_final = name.lower().endswith(":final")
        try:
            run = catalogue.find_run(self.store, id)
            run.check_runnable()
            weights = run.weights("final" if is_final else "selected")
        except InputError as error:
            raise SettingError(START, f"cannot be used: {error}") from error
        name, spec = run.record.id + (":final" if is_final else ""), run.record.spec
        known = ("deskew",) if spec.has_own_model else NETWORK_SETTINGS
        self._starts[name] = Start(weights, {key: getattr(spec, key) for key in known}, spec)
        return name

    def pinned(
        self, settings: Mapping[str, Any], vary: Mapping[str, list[Any]]
    ) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """Parsed settings, with each starting run's whole ID, and by default with its network."""
        settings, vary = dict(settings), dict(vary)
        if START in settings:
            settings[START] = self.take(settings[START])
        if START in vary:
            vary[START] = list(map(self.take, vary[START]))
        self._given |= {*settings, *vary}
        names = [settings.get(START, NONE), *vary.get(START, ())]
        first = next((self._starts[name] for name in names if name != NONE), None)
        inherited = _inherited(first, settings) if first else {}
        return {k: value for k, value in inherited.items() if k not in vary} | settings, vary

    def weights_for(self, spec: Spec, data: DataInfo) -> Parameters | None:
        """For another number of classes, a built-in network's last layer is left out."""
        if spec.start_from == NONE:
            return None
        start = self._starts[spec.start_from]
        self._check_same_network(start, spec)
        if spec.has_own_model:
            return start.weights
        if start.spec and start.spec.has_own_model:
            raise SettingError(START, "is a run of your own model; name that with model too")
        layers, wanted = _layers(start.weights), data.network(spec).sizes
        sizes = (len(layers[0].weight), *(len(layer.bias) for layer in layers))
        if sizes[:-1] != wanted[:-1]:
            problem = f"has the layers {as_text(sizes)}, but this network has {as_text(wanted)}"
            raise SettingError(START, f"{problem}; use the same widths and the same image size")
        return layers if sizes == wanted else layers[:-1]

    def _check_same_network(self, start: Start, spec: Spec) -> None:
        """Only the first of several starts lends its settings. A resumed run has none to lend."""
        for name, value in start.network.items() if self._given else ():
            is_meant = name in self._given or SETTINGS[name].unmet(spec) or name == "widths"
            if value != getattr(spec, name) and not is_meant:
                problem = f"{spec.start_from} has {name} {as_text(value)}, unlike the first start"
                raise SettingError(START, f"{problem}; give each start a named configuration")


def _inherited(start: Start, settings: Mapping[str, Any]) -> dict[str, Any]:
    """The fewest settings that give a run the network which these weights are for."""
    network = start.network
    if is_code(settings.get("model")):
        network = {"deskew": network.get("deskew", False)}
    elif not network:
        network = {"widths": tuple(len(each.bias) for each in _layers(start.weights)[:-1])}
    inherited: dict[str, Any] = {}
    if start.spec and start.spec.preset in PRESETS:
        inherited["preset"] = start.spec.preset
    preset = preset_for(inherited | network | dict(settings))
    if network.get("residual"):
        inherited["preset"] = preset.preset
    return inherited | {k: value for k, value in network.items() if value != getattr(preset, k)}


def _as_array(values: Any) -> Any:
    return np.array(values.detach().cpu().numpy() if hasattr(values, "detach") else values)


def _as_parameters(given: Any) -> Parameters:
    given = given.state_dict() if hasattr(given, "state_dict") else given
    try:
        if isinstance(given, Mapping):
            return {str(name): _as_array(values) for name, values in given.items()}
        return [Linear(*(_as_array(part).astype(np.float32) for part in layer)) for layer in given]
    except (TypeError, ValueError) as error:
        wanted = "a run, its ID, a state_dict, or (weight, bias) for each layer"
        raise SettingError(START, f"must be {wanted}") from error


def _layers(parameters: Parameters) -> Weights:
    """Checks that they are a chain of linear layers."""
    problem = "must hold a weight of (inputs, outputs) and a bias for each layer, in their order"
    try:
        layers = as_weights(parameters) if isinstance(parameters, dict) else parameters
        sizes = [len(layers[0].weight), *(len(layer.bias) for layer in layers)]
    except (TypeError, ValueError, IndexError) as error:
        raise SettingError(START, problem) from error
    shapes = [(shape, shape[1:]) for shape in itertools.pairwise(sizes)]
    if [(weight.shape, bias.shape) for weight, bias in layers] != shapes:
        raise SettingError(START, problem)
    return [Linear(weight.astype(np.float32), bias.astype(np.float32)) for weight, bias in layers]
