"""The code and the starting weights that settings name. A Spec holds only their names."""

import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from digitlab.data.dataset import DataInfo
from digitlab.engines import gpus
from digitlab.errors import InputError, SettingError, how_to_install
from digitlab.model.weights import Linear, Parameters, Weights, as_weights, weights_sha256
from digitlab.settings.description import as_text
from digitlab.settings.kinds import CODE, NONE, is_code
from digitlab.settings.presets import PRESETS
from digitlab.settings.resolving import preset_for
from digitlab.settings.spec import CODE_SETTINGS, SETTINGS, Spec
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies import catalogue
from digitlab.studies.design import Design
from digitlab.training.code import Code

START = "start_from"
NETWORK_SETTINGS = ("widths", "residual", "activation", "deskew")
TAKES_A_FUNCTION = {
    "model": (
        "state_dict",
        "a function that makes a new module, as make_model(height, width, classes)",
    ),
    "optimizer": (
        "zero_grad",
        "a function of the module and the rate, as make_optimizer(model, lr)",
    ),
}


class Supplied:
    """One for each call of a verb. Code runs only through `code_for`, which the lab never calls."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._code: dict[str, Code] = {}
        self._weights: dict[str, Parameters] = {}
        self._runs: dict[str, StoredRun] = {}
        self._networks: dict[str, dict[str, Any]] = {}  # what is known of each start's settings
        self._named: set[str] = set()  # the settings that the user gave

    def named(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The same options, with a name in place of each Python object."""
        named = {setting: self._name(setting, value) for setting, value in options.items()}
        if isinstance(vary := options.get("vary"), Mapping):
            named["vary"] = {
                setting: [self._name(setting, value) for value in values]
                if isinstance(values, list | tuple)
                else values
                for setting, values in vary.items()
            }
        if isinstance(configurations := options.get("configurations"), Mapping):
            named["configurations"] = {
                name: self.named(own) if isinstance(own, Mapping) else own
                for name, own in configurations.items()
            }
        return named

    def _name(self, setting: str, value: Any) -> Any:
        if setting in CODE_SETTINGS and callable(value):
            return self._name_callable(setting, value)
        if setting in CODE_SETTINGS and (match := CODE.fullmatch(str(value))) and match["file"]:
            return f"{os.path.normpath(match['file'])}:{match['name']}"
        if setting != START or isinstance(value, str | None):
            return value
        if isinstance(value, StoredRun):
            return value.record.id
        weights = _as_parameters(value)
        self._weights[name := f"weights:{weights_sha256(weights)[:16]}"] = weights
        if hasattr(value, "network_settings"):  # It is what `run.module()` gives.
            self._networks[name] = value.network_settings
        return name

    def _name_callable(self, setting: str, given: Callable[..., Any]) -> str:
        attribute, wanted = TAKES_A_FUNCTION.get(setting, ("", ""))
        is_module_class = setting == "model" and isinstance(getattr(given, "func", given), type)
        is_loss_class = setting == "loss" and isinstance(given, type)
        if is_loss_class or (
            hasattr(getattr(given, "func", given), attribute) and not is_module_class
        ):
            raise SettingError(
                setting, f"must be {wanted or 'a function or an instance, not a class'}"
            )
        code = Code.of_callable(given)
        numbered = (f"{code.reference}#{count}" for count in itertools.count(2))
        for reference in itertools.chain([code.reference], numbered):
            if self._code.setdefault(reference, replace(code, reference=reference)).given == given:
                break
        return reference

    def pinned_design(self, design: Design) -> Design:
        settings, vary = self.pinned(design.settings, design.vary)
        configurations = {}
        for name, own in design.configurations.items():
            whole, _ = (
                self.pinned(design.settings | own, design.vary) if START in own else (own, {})
            )
            configurations[name] = {
                k: v for k, v in whole.items() if k in own or k not in design.settings
            }
        return msgspec.structs.replace(
            design, settings=settings, vary=vary, configurations=configurations
        )

    def pinned(
        self, settings: Mapping[str, Any], vary: Mapping[str, list[Any]]
    ) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """Parsed settings, with each starting run's whole ID, and by default with its network."""
        settings, vary = dict(settings), dict(vary)
        if START in settings:
            settings[START] = self._pin(settings[START])
        if START in vary:
            vary[START] = [self._pin(name) for name in vary[START]]
        starts = [
            name for name in [settings.get(START, NONE), *vary.get(START, ())] if name != NONE
        ]
        self._named |= {*settings, *vary}
        if starts:
            settings = {
                k: v for k, v in self._inherited(starts[0], settings).items() if k not in vary
            } | settings
        return settings, vary

    def _pin(self, name: str) -> str:
        if name == NONE or name in self._weights:
            return name
        if name.startswith("weights:"):
            raise SettingError(START, "names weights that were given in Python; give them again")
        id, _, checkpoint = name.lower().partition(":")
        try:
            run = catalogue.find_run(self.store, id)
            run.check_runnable()
            name = run.record.id + (":final" if checkpoint == "final" else "")
            self._weights[name], self._runs[name] = run.weights(checkpoint or "selected"), run
            known = ("deskew",) if run.record.spec.has_own_model else NETWORK_SETTINGS
            self._networks[name] = {key: getattr(run.record.spec, key) for key in known}
        except InputError as error:
            raise SettingError(START, f"cannot be used: {error}") from error
        return name

    def _inherited(self, name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that give a run the network which these weights are for."""
        run = self._runs.get(name)
        recipe = (
            {"preset": run.record.spec.preset} if run and run.record.spec.preset in PRESETS else {}
        )
        network = self._networks.get(name, {})
        if is_code(settings.get("model")):
            network = {"deskew": network.get("deskew", False)}
        elif not network:
            network = {
                "widths": tuple(len(each.bias) for each in _layers(self._weights[name])[:-1])
            }
        preset = preset_for(recipe | network | dict(settings))
        return (
            recipe
            | {key: value for key, value in network.items() if value != getattr(preset, key)}
            | ({"preset": preset.preset} if network.get("residual") else {})
        )

    def _check_same_network(self, spec: Spec) -> None:
        for name, value in self._networks.get(spec.start_from, {}).items():
            is_meant = name in self._named or SETTINGS[name].unmet(spec) or name == "widths"
            if value != getattr(spec, name) and not is_meant:
                problem = f"{spec.start_from} has {name} {as_text(value)}, unlike the first start"
                raise SettingError(START, f"{problem}; give each start a named configuration")

    def start_for(self, spec: Spec, data: DataInfo) -> Parameters | None:
        """For another number of classes, a built-in network's last layer is left out."""
        if spec.start_from == NONE:
            return None
        weights = self._weights[spec.start_from]
        self._check_same_network(spec)
        if spec.has_own_model:
            return weights
        if (run := self._runs.get(spec.start_from)) and run.record.spec.has_own_model:
            raise SettingError(START, "is a run of your own model; name that with model too")
        layers, wanted = _layers(weights), data.network(spec).sizes
        sizes = (len(layers[0].weight), *(len(layer.bias) for layer in layers))
        if sizes[:-1] != wanted[:-1]:
            problem = f"has the layers {as_text(sizes)}, but this network has {as_text(wanted)}"
            raise SettingError(START, f"{problem}; use the same widths and the same image size")
        return layers if sizes == wanted else layers[:-1]

    def code_for(self, references: Mapping[str, str]) -> dict[str, Code]:
        """By setting. This runs any file that is named."""
        for setting, reference in references.items():
            if not gpus.has_torch():
                problem = "needs PyTorch, which is not installed"
                raise SettingError(setting, f"{problem}; {how_to_install('gpu')}")
            if reference not in self._code:
                self._code[reference] = Code.in_file(setting, reference)
        return {setting: self._code[reference] for setting, reference in references.items()}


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
