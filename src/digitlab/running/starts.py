"""The weights that `start_from` names, with their network and the images that they trained on."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from digitlab import wording
from digitlab.analysis.model import Model, needs_code
from digitlab.analysis.parameters import as_built_in, state_dict_of
from digitlab.data import mnist, overlap
from digitlab.data.dataset import DataInfo, Dataset
from digitlab.data.overlap import NO_IMAGES, ImageHashes
from digitlab.data.split import split, with_kept_images
from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import InputError, SettingError
from digitlab.model.network import Network
from digitlab.model.weights import (
    InputScale,
    Origin,
    Shape,
    Weights,
    from_state_dict,
    initial_sha256,
    layers_of,
    named,
    rescaled,
    shapes_of,
    weights_sha256,
)
from digitlab.running import given_weights
from digitlab.running.finding import find_run, means_latest, runs_by_seed
from digitlab.running.given_weights import START, fits_but_for_classes, norm_of, settings_of
from digitlab.settings.description import as_text
from digitlab.settings.kinds import NONE, is_code
from digitlab.settings.presets import PRESETS
from digitlab.settings.resolving import NETWORK_SETTINGS, preset_for
from digitlab.settings.spec import DEFAULTS, SETTINGS, Spec
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.training.request import RunRequest

SAMPLED_IMAGES = 1_000  # on which bare weights are tried in other networks
CHECKPOINT_SUFFIX = re.compile(":(selected|final|initial)$", re.IGNORECASE)
OTHER_MODULE = {"model": "a module"}  # the network of one that no built-in network equals


class Start(NamedTuple):
    state_dict: Weights
    network: dict[str, Any]  # what is known of the settings that they were trained with
    runs: Sequence[StoredRun] = ()  # that they came from
    origin: Origin | None = None  # if they say so themselves
    preset: str | None = None  # A run that is named as such lends its recipe too.
    module: Any = None  # the user's own, which takes its inputs as they come

    @property
    def is_foreign(self) -> bool:
        return self.module is not None

    @classmethod
    def of(cls, given: Any, store: Store | None = None, setting: str = START) -> "Start":
        """Take weights that were given in Python. Bare arrays are looked for in the store."""
        weights, origin = state_dict_of(given, setting), getattr(given, "origin", None)
        origin = origin if isinstance(origin, Origin) else None
        runs = given_weights.sources_of(weights, store.runs().found) if store and not origin else []
        source = origin or (runs and runs[0].record)
        network = _network_of(source.spec) if source else {}
        if callable(given) and not (origin and "model" not in network):
            network = _network_of_module(given, weights) | _only_deskew(network)
            return cls(weights, network, runs, origin, module=given)
        return cls(weights, network, runs, origin)

    def check_answers_as(self, network: Network, setting: str) -> None:
        """Refuse a module with convolutions unless this network computes the same function."""
        if not self.is_foreign or "convolutions" in self.network:
            return
        layers = as_built_in(self.state_dict, setting)
        same_classes = replace(network, classes=len(layers_of(layers)[-1].bias))
        if not given_weights.equal_network(self.module, layers, [same_classes]):
            problem = "has a module whose answers differ from this network's with its weights"
            cause = "the activation, padding and pools must match, with no stride or average pool"
            raise SettingError(setting, f"{problem}; {cause}")

    def input_scale(self, wanted: InputScale) -> InputScale:
        """Return the scale of the inputs that they trained on, or if unknown the wanted one."""
        if self.origin and not (self.is_foreign and wanted.of_pixels):
            known = self.origin.inputs
        elif self.is_foreign:
            known = wanted._replace(offsets=(0.0,), scales=(1.0,))
        else:
            known = self.runs[0].record.data.input_scale if self.runs else wanted
        return known if known.of_pixels == wanted.of_pixels else wanted


class Starts:
    """The starting weights of one command, each by the name that stands for it in a Spec."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._starts: dict[str, Start] = {}
        # For a study's name: its runs' names, by the configuration's label and by seed.
        self._studies: dict[str, dict[str, dict[int, str]]] = {}
        self._given: set[str] = set()  # the settings that the user gave
        self._trained_on: dict[str, ImageHashes] = {NONE: NO_IMAGES}

    def name_weights(self, given: Any) -> str:
        """Take weights that were given in Python, and return their name."""
        start = Start.of(given, self.store)
        # Layers are hashed as a run stores them, so that the name leads back to that run.
        arrays = from_state_dict(start.state_dict) if isinstance(given, list) else start.state_dict
        name = f"weights:{weights_sha256(arrays)[:16]}"
        while self._starts.setdefault(name, start).network != start.network:
            name += "'"  # The same weights have come in another network.
        return name

    def take(self, name: str) -> str:
        """Read a starting run's weights, or a study's, and return their name with the full ID."""
        if name == NONE or name in self._starts:
            return name
        if name.startswith("weights:"):
            raise SettingError(START, "names weights that were given in Python; give them again")
        id, checkpoint = name, "selected"
        if found := CHECKPOINT_SUFFIX.search(name):
            id, checkpoint = name[: found.start()], found[1].lower()
        suffix = "" if checkpoint == "selected" else f":{checkpoint}"
        try:
            if study := self._take_study(id, suffix):
                return study
            run = find_run(self.store, id)
            run.check_runnable()
            is_initial = checkpoint == "initial"
            weights = self.initial_weights(run) if is_initial else run.named_weights(checkpoint)
        except InputError as error:
            raise SettingError(
                START, f"cannot be used: {getattr(error, 'problem', error)}"
            ) from error
        name, spec = run.record.id + suffix, run.record.spec
        state_dict = Model.trained(run.record, weights).state_dict()
        self._starts[name] = Start(state_dict, _network_of(spec), [run], preset=spec.preset)
        return name

    def _take_study(self, typed: str, suffix: str) -> str | None:
        """Take ID or ID@LABEL, if it names a study of several runs."""
        id, _, label = typed.partition("@")
        try:
            folder = None if means_latest(id) else self.store.locate(id)
        except InputError:
            return None
        by_label = runs_by_seed(folder) if folder and folder.parent.name == "studies" else {}
        if not folder or sum(map(len, by_label.values())) < 2:
            return None
        if label and label not in by_label:
            known = wording.some(list(by_label), 8, "; ")
            raise InputError(f"study {folder.name} has no configuration {label!r}, only {known}")
        name = folder.name + (label and f"@{label}") + suffix
        self._studies[name] = {
            each: {seed: run + suffix for seed, run in runs.items()}
            for each, runs in by_label.items()
            if runs and label in ("", each)
        }
        # All the seeds of a configuration trained on the same images.
        firsts = [self._starts[self.take(runs[min(runs)])] for runs in self._studies[name].values()]
        self._starts[name] = firsts[0]._replace(runs=[each.runs[0] for each in firsts])
        return name

    def for_seed(self, spec: Spec, label: str = "", needed: Sequence[int] = ()) -> Spec:
        """Replace a starting study by its run of this seed, in the configuration with this label.

        It must have the `needed` seeds. Any other, as of tuning, takes one of its runs in turn.
        """
        if (by_label := self._studies.get(spec.start_from)) is None:
            return spec
        runs = next(iter(by_label.values())) if len(by_label) == 1 else by_label.get(label)
        if runs is None:
            problem = f"is a study of the configurations {wording.some(list(by_label), 8, '; ')}"
            example = f"{spec.start_from[:10]}@{next(iter(by_label))}"
            raise SettingError(START, f"{problem}; give the same ones, or name one as {example}")
        if missing := [seed for seed in needed if seed not in runs]:
            problem = f"is a study with the seeds {min(runs)} to {max(runs)}, and no {missing[0]}"
            raise SettingError(START, f"{problem}; use no other seeds, or train it on more")
        name = runs.get(spec.seed) or list(runs.values())[spec.seed % len(runs)]
        return spec.changed(start_from=self.take(name))

    def initial_weights(self, run: StoredRun) -> Weights:
        """Make the weights that a run began with again, and check them against its hash."""
        record, code = run.record, {"model": run.model_code} if run.model_code else {}
        if run.lacks_code:
            raise needs_code(record)
        spec = record.spec.changed(optimizer="sgd", loss=DEFAULTS["loss"])
        if spec.start_from.startswith("weights:"):
            problem = f"run {record.id} began at weights that were given in Python"
            raise InputError(f"{problem}, which are not stored; pass them to with_weights")
        self.take(spec.start_from)
        backend = select_backend("auto", Requirements.of(spec, record.data)._replace(images=0))
        start = self.weights_for(spec, record.data)
        request = RunRequest(spec, run.dataset, backend, code=code, start=start)
        _, weights = request.new_engine(run.dataset.pool)
        if not record.hashes or initial_sha256(weights, spec) != record.hashes.initial_weights:
            raise InputError(f"the initial weights of run {record.id} cannot be made again here")
        return weights

    def pinned(
        self, settings: Mapping[str, Any], vary: Mapping[str, list[Any]]
    ) -> tuple[dict[str, Any], dict[str, list[Any]]]:
        """Expand each starting run's ID in parsed settings, and by default adopt its network."""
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

    def weights_for(self, spec: Spec, data: DataInfo) -> Weights | None:
        """Return a run's starting weights, without a last layer that has other classes."""
        if spec.start_from == NONE:
            return None
        start = self._starts[spec.start_from]
        self._check_same_network(start, spec)
        new, old = data.input_scale, start.input_scale(data.input_scale)
        check_same_features(old, new, START)
        if spec.has_own_model:
            if not old.is_like(new) and not (new.of_pixels or start.is_foreign):
                problem = "was trained on numbers that were scaled differently from these"
                remedy = "standardise both data sets alike yourself, and train it again"
                raise SettingError(START, f"{problem}; {remedy}")
            return start.state_dict
        if "model" in start.network:
            problem = "has your own model, and no built-in network is known to equal it"
            remedy = "name its code with model too, or give its state_dict and its layers' settings"
            raise SettingError(START, f"{problem}; {remedy}")
        weights, network = as_built_in(start.state_dict, START), data.network(spec)
        if not fits_but_for_classes(weights, network):
            theirs, ours = map(_layers_in_words, (shapes_of(weights), network.weight_shapes))
            problem = f"has the layers {theirs}, but this network has {ours}"
            remedy = "give convolutions, widths and a norm that match, and images of the same size"
            own = ", or name its code with model" if start.is_foreign else ""
            raise SettingError(START, f"{problem}; {remedy}{own}")
        start.check_answers_as(network, START)
        if shapes_of(weights) != network.weight_shapes:
            weights = named(layers_of(weights)[:-1])
        return rescaled(weights, old, new, spec, START)

    def added_to(self, request: RunRequest) -> RunRequest:
        """Give a request its starting weights, with what is known of their past."""
        if (name := request.spec.start_from) == NONE:
            return request
        start, data = self._starts[name], request.data
        is_traced = bool(start.runs) and all(run.is_traced(data) for run in start.runs)
        return request._replace(
            start=self.weights_for(request.spec, data.info),
            inherited=self._images_of(name, data),
            start_is_traced=start.origin.is_traced if start.origin else is_traced,
        )

    def _images_of(self, name: str, data: Dataset) -> ImageHashes:
        """Hash the images that some starting weights were trained on, as far as is known."""
        if name not in self._trained_on:
            runs, origin = self._starts[name].runs, self._starts[name].origin
            hashes = NO_IMAGES if origin is None else origin.trained_on
            if origin and hashes is None:
                hashes = overlap.trained_on(mnist.load(), origin.spec)
            assert hashes is not None
            for run in runs:
                hashes = np.union1d(hashes, run.trained_on(data))
            self._trained_on[name] = hashes
        return self._trained_on[name]

    def withholding(self, data: Dataset, specs: Sequence[Spec]) -> tuple[Dataset, list[Spec]]:
        """Keep the images that any starting weights trained on out of validation and testing.

        The specs come back with the counts of the images that they then use.
        """
        for spec in specs:
            self._check_bare_weights(spec, data)
        seen = {spec.start_from: self._images_of(spec.start_from, data) for spec in specs}
        data, specs = overlap.withholding(data, specs, np.concatenate(list(seen.values())))
        return data, [with_kept_images(data, spec) for spec in specs]

    def _check_same_network(self, start: Start, spec: Spec) -> None:
        """Refuse a start whose network was not taken over, as only the first of several is."""
        for name, value in start.network.items() if self._given else ():
            is_meant = name in {*self._given, "widths", "model"} or SETTINGS[name].unmet(spec)
            if value != getattr(spec, name) and not is_meant:
                problem = f"{spec.start_from} has {name} {as_text(value)}, unlike the first start"
                raise SettingError(START, f"{problem}; give each start a named configuration")

    def _check_bare_weights(self, spec: Spec, data: Dataset) -> None:
        """Refuse bare arrays that clearly come from a network with other settings."""
        if spec.start_from == NONE or self._starts[spec.start_from].network:
            return
        layers, network = self.weights_for(spec, data.info), data.info.network(spec)
        if not layers or shapes_of(layers) != network.weight_shapes:
            return
        sample = data.pool.take(split(data, spec).train[:SAMPLED_IMAGES])
        if changes := given_weights.likelier_settings(network, layers, sample, self._given):
            asked = ", ".join(f"{name}={value!r}" for name, value in changes.items())
            problem = f"has weights that do not say how they were trained, and {asked} fits them"
            raise SettingError(
                START,
                f"{problem}; give the residual, activation and deskew that they were trained with",
            )


def check_same_features(old: InputScale, new: InputScale, setting: str) -> None:
    for theirs, ours in zip(old.features, new.features, strict=False):
        if theirs.casefold() != ours.casefold():
            problem = f"had the column {theirs} where this data has {ours}"
            raise SettingError(setting, f"{problem}; give the columns the same names and order")


def _layers_in_words(shapes: Mapping[str, Shape]) -> str:
    weights = [shape for name, shape in shapes.items() if name.endswith(".weight")]
    text, norm = ", ".join("×".join(map(str, shape)) for shape in weights), norm_of(shapes)
    normalised = sum(name.endswith(".scale") for name in shapes)
    return f"{text}, {normalised} of them with norm {norm}" if normalised else text


def _network_of(spec: Spec) -> dict[str, Any]:
    known = {name: getattr(spec, name) for name in NETWORK_SETTINGS if not spec.replaces(name)}
    return known | {name: code for name, code in spec.code.items() if name == "model"}


def _network_of_module(module: Any, weights: Weights) -> dict[str, Any]:
    with contextlib.suppress(SettingError):
        return given_weights.network_of_module(module, as_built_in(weights, START)) or OTHER_MODULE
    return OTHER_MODULE


def _only_deskew(network: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in network.items() if name == "deskew"}


def _inherited(start: Start, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fewest settings that give a run the network which these weights are for."""
    network = start.network
    if is_code(settings.get("model")) or "model" in network:
        network = {"deskew": network.get("deskew", False)}
    elif not network:
        network = settings_of(as_built_in(start.state_dict, START))
    inherited: dict[str, Any] = {"preset": start.preset} if start.preset in PRESETS else {}
    preset = preset_for(inherited | network | dict(settings))
    if network.get("residual"):
        inherited["preset"] = preset.preset
    return inherited | {k: value for k, value in network.items() if value != getattr(preset, k)}
