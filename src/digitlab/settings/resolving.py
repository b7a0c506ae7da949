"""Turns the settings that a user gave into a Spec: the preset, their changes and the checks."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from digitlab import wording
from digitlab.errors import InputError, SettingError, suggestion
from digitlab.settings.description import as_text, changes_from_preset
from digitlab.settings.kinds import NONE, shares_by_class
from digitlab.settings.optimizers import OPTIMIZERS
from digitlab.settings.presets import PRESETS
from digitlab.settings.spec import DEFAULTS, SETTINGS, Spec

MAX_PARAMETERS = 100_000_000
MAX_BATCH_UNITS = 250_000_000  # batch size times units: the activations that a step must hold
SCORED_AT_ONCE = 64  # images, whatever the batch size
MAX_IMAGES_SEEN = 4_000_000_000  # An image's number must fit the generator's 32 bits.
DEFAULT_DROP_RATE = 0.5
FEWEST_STEPS, MOST_ADDED_EPOCHS = 1_500, 200
FEW_INPUTS, RATE_FOR_FEW_INPUTS = 32, 0.003
FEW_TO_VALIDATE = 100  # On fewer images, many epochs tie in accuracy.
FEWEST_TO_SELECT = 5  # Fewer validation images would select an epoch by luck.
WITHOUT_VALIDATION = {"select": "last", "calibrate": False, "track": ()}
NETWORK_SETTINGS = ("convolutions", "widths", "residual", "activation", "norm", "deskew")

Changes = Mapping[str, Any]  # settings that have been parsed


@dataclass(frozen=True)
class DataSize:
    """The sizes of a data set, which the settings are checked against."""

    inputs: int
    class_names: tuple[str, ...]
    pool: int  # images for training and validation together
    test: int
    bundled: bool  # the presets' image counts are for MNIST; other data is used whole
    # It lays out the model's Network, which needs NumPy.
    network_of: Callable[[Spec], Any] = field(compare=False)
    has_order: bool = True  # whether neighbouring values belong together, unlike a table's columns
    is_signal: bool = False  # whether each image is one line of values
    has_pixels: bool = True  # rather than other numbers


def parse_settings(given: Mapping[str, object], also: Iterable[str] = ()) -> dict[str, Any]:
    """Parse each setting by itself, and skip any that is None.

    `also` has other names to suggest for a misspelt one.
    """
    known = [*SETTINGS, *also]
    for name in given:
        if name not in SETTINGS:
            hint = suggestion(name, known)
            raise InputError(f"no setting is called {name!r}{hint}; use {', '.join(known)}")
    return {name: SETTINGS[name].parse(value) for name, value in given.items() if value is not None}


def spec_for(given: Mapping[str, object], size: DataSize) -> Spec:
    """Return the spec of a single run, from settings as they were typed."""
    changes = parse_settings(given)
    spec = resolve(changes, size)
    check_all_have_effect(changes, [spec])
    return spec


def preset_for(changes: Changes) -> Spec:
    return PRESETS[changes.get("preset", "small" if changes.get("residual") else "classic")]


def resolve(changes: Changes, size: DataSize) -> Spec:
    """Return the spec that parsed settings mean for data of this size, or raise SettingError."""
    spec = _reset_ineffective(_with_defaults(changes, size))
    _check_network(spec, size)
    _check_suits_the_data(spec, changes, size)
    named = branch_numbers("drop_branches", spec.drop_branches, spec)
    # Rates go with the branches in the order in which those were typed.
    typed = spec.drop_branches if isinstance(spec.drop_branches, tuple) else named
    rates = rates_by_branch(changes.get("drop_rate", DEFAULT_DROP_RATE), typed, spec)
    return spec.changed(drop_branches=named, drop_rate=as_drop_rate(rates, named))


def _with_defaults(changes: Changes, size: DataSize) -> Spec:
    preset = preset_for(changes)
    spec = preset.changed(**_implied(changes, preset) | dict(changes))
    spec = spec.changed(**_image_counts(changes, preset, size))
    return spec.changed(**_suited(spec, changes, size))


def settings_for(spec: Spec, size: DataSize) -> dict[str, Any]:
    """Return the preset and the few other settings that give this spec on data of this size."""
    preset = PRESETS.get(spec.preset, PRESETS["classic"])
    counts = _image_counts({}, preset, size)
    settings = {"preset": preset.preset, **changes_from_preset(spec, counts)}
    if spec.start_from != NONE:  # These would default to the starting run's network.
        settings |= {n: getattr(spec, n) for n in NETWORK_SETTINGS if not SETTINGS[n].unmet(spec)}
    # A setting can imply another (keep implies select), and the run may override that.
    implied = _with_defaults(settings, size).to_dict()
    return settings | {
        name: value
        for name, value in spec.to_dict().items()
        if value != implied[name] and name != "preset" and not SETTINGS[name].unmet(spec)
    }


def with_value(spec: Spec, name: str, value: float) -> Spec:
    """Copy a spec with one numeric setting changed, without checking the spec as a whole.

    The value must be no larger than one with which the spec was resolved.
    """
    return spec.changed(**{name: SETTINGS[name].parse(value)})


def check_all_have_effect(changes: Changes, specs: Sequence[Spec]) -> None:
    """Refuse a setting that would be ignored in every one of these runs."""
    for name, value in changes.items():
        unmet = [SETTINGS[name].unmet(spec) for spec in specs]
        if all(unmet) and unmet[0] and value != DEFAULTS[name]:
            raise SettingError(name, f"has no effect {unmet[0].when_unmet}")


def _implied(changes: Changes, preset: Spec) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    optimizer = changes.get("optimizer")
    if optimizer in OPTIMIZERS and optimizer != preset.optimizer:
        implied["lr"] = OPTIMIZERS[optimizer].usual_rate
    if changes.get("keep", NONE) != NONE and changes.get("start_from", NONE) != NONE:
        # Validation has the earlier classes, so it would select the epoch that forgot least.
        implied["select"] = "last"
    if "distortion" in changes or changes.get("thickness"):
        implied["augment"] = True
    return implied


def _suited(spec: Spec, changes: Changes, size: DataSize) -> dict[str, Any]:
    """Return the changes that adapt an MNIST preset to the user's own data."""
    suited: dict[str, Any] = {}
    if not size.bundled:
        # Ignore the settings that a study may vary, so its configurations train equally long.
        batches = -(-(size.pool - size.pool // 10) // preset_for(changes).batch_size)
        enough = min(MOST_ADDED_EPOCHS, FEWEST_STEPS // batches)
        suited["epochs"] = max(spec.epochs, enough)
        if spec.select == "accuracy" and spec.validation_images < FEW_TO_VALIDATE:
            suited["select"] = "loss" if spec.validation_images >= FEWEST_TO_SELECT else "last"
    if not size.has_pixels and size.inputs <= FEW_INPUTS:
        # He's weights are large where inputs are few, and dropout then drowns them in noise.
        suited |= {"init": "glorot"} if spec.initializer == "he" else {}
        # Few inputs need large weights, which Adam's usual steps would not reach in time.
        suited |= {"lr": max(spec.lr, RATE_FOR_FEW_INPUTS)} if spec.optimizer == "adam" else {}
    suited |= {} if spec.validation_images else WITHOUT_VALIDATION
    return {name: value for name, value in suited.items() if name not in changes}


def _reset_ineffective(spec: Spec) -> Spec:
    """Reset each setting that has no effect to its default.

    They go in the order of declaration, since resetting one may end a later one's effect.
    """
    for name, setting in SETTINGS.items():
        if setting.unmet(spec):
            spec = spec.changed(**{name: DEFAULTS[name]})
    return spec


def rates_by_branch(rate: Any, droppable: Sequence[int], spec: Spec) -> dict[int, float]:
    """Return each droppable branch's drop rate. linear:P gives branch k of n the rate P k / n."""
    if isinstance(rate, str):
        last = float(rate.removeprefix("linear:"))
        return {branch: round(last * branch / len(spec.branches), 12) for branch in droppable}
    if not isinstance(rate, tuple):
        return dict.fromkeys(droppable, rate)
    if droppable and len(rate) != len(droppable):
        problem = f"gives {len(rate)} rates for the droppable branches {as_text(droppable)}"
        raise SettingError("drop_rate", f"{problem}; give one rate, or one for each")
    return dict(zip(droppable, rate, strict=False))


def as_drop_rate(rates: Mapping[int, float], branches: Sequence[int]) -> float | tuple[float, ...]:
    """Return the branches' rates, as one number if they agree, so equal runs have equal specs."""
    each = tuple(rates[branch] for branch in branches)
    return each if len(set(each)) > 1 else next(iter(each), 0.0)


def branch_numbers(setting: str, wanted: tuple[int, ...] | str, spec: Spec) -> tuple[int, ...]:
    """Return the branches that a parsed setting names, in order, or refuse any that is missing."""
    if wanted and not spec.residual:
        residual = ", ".join(name for name, preset in PRESETS.items() if preset.residual)
        problem = (
            f"needs a residual network, and this one is plain; the residual presets are {residual}"
        )
        raise SettingError(setting, problem)
    if isinstance(wanted, str):
        return spec.branches
    if unknown := sorted(set(wanted) - set(spec.branches)):
        problem = (
            f"must be among this network's branches {as_text(spec.branches)}, not {unknown[0]}"
        )
        raise SettingError(setting, problem)
    return tuple(sorted(set(wanted)))


def _image_counts(changes: Changes, preset: Spec, size: DataSize) -> dict[str, int]:
    usual = preset.validation_images if size.bundled else size.pool // 10
    validation = changes.get("validation_images", usual)
    if validation >= size.pool:
        problem = f"must be from 0 to {size.pool - 1:,}, to leave an image for training"
        raise SettingError("validation_images", problem)
    left = size.pool - validation
    train = changes.get("train_images", min(left, preset.train_images) if size.bundled else left)
    if train != "all" and train > left:
        problem = (
            f"must be from 1 to {left:,}, not {train:,}: there are {size.pool:,} images, "
            f"and validation_images takes {validation:,}"
        )
        raise SettingError("train_images", problem)
    test = changes.get("test_images", "all")
    if test != "all" and test > size.test:
        raise SettingError("test_images", f"must be from 1 to {size.test:,}, not {test:,}")
    return {
        "train_images": left if train == "all" else train,
        "validation_images": validation,
        "test_images": size.test if test == "all" else test,
    }


def _check_suits_the_data(spec: Spec, changes: Changes, size: DataSize) -> None:
    for name, value in () if spec.validation_images else WITHOUT_VALIDATION.items():
        if getattr(spec, name) != value:
            raise SettingError(name, "needs validation images, and there are none; hold some out")
    unsuited = [] if size.has_pixels else ["deskew", "thickness", "upstrokes"]
    unsuited = ["deskew", "augment", "upstrokes"] if size.is_signal else unsuited
    if used := [name for name in unsuited if getattr(spec, name)]:
        kind = "lines of values" if size.is_signal else "non-pixel numbers"
        is_presets = getattr(preset_for(changes), used[0])
        whose = f" (the preset {spec.preset} sets it)" if is_presets else ""
        remedy = f"switch off {wording.listed(used)}"
        problem = f"needs pictures, and this data has {kind}{whose}; {remedy}"
        raise SettingError(used[0], problem)
    for name in shares_by_class(spec.keep).keys() - set(size.class_names):
        known = wording.some(size.class_names, 12)
        hint = suggestion(name, size.class_names)
        raise SettingError(
            "keep", f"names an unknown class {name!r}{hint}; the classes are {known}"
        )


def _check_network(spec: Spec, size: DataSize) -> None:
    if spec.residual and len(spec.widths) < 2:
        raise SettingError(
            "widths", "of a residual network need a feature layer and a branch, as in 128,64"
        )
    if spec.residual and any(after > before for before, after in pairwise(spec.widths)):
        problem = (
            f"of a residual network must stay equal or shrink, and {as_text(spec.widths)} grows"
        )
        raise SettingError("widths", problem)
    if spec.convolutions and not size.has_order:
        problem = "need pictures or signals, and this data has named columns"
        remedy = "if they are a signal's values in order, read it with --signal"
        raise SettingError("convolutions", f"{problem}; {remedy}")
    if spec.norm == "batch" and min(spec.batch_size, spec.train_images) == 1:
        raise SettingError("norm", "batch needs at least 2 images in a batch; try layer")
    _check_memory(spec, size.network_of(spec))
    if spec.images_before(spec.total_steps) > MAX_IMAGES_SEEN:
        most = spec.step_after(MAX_IMAGES_SEEN)
        raise SettingError("steps", f"must be at most {most:,} with batches this large")


def _check_memory(spec: Spec, network: Any) -> None:
    """Refuse a network whose weights, or whose values in one step, would not fit in memory."""
    setting = "convolutions" if spec.convolutions else "widths"
    if network.parameters > MAX_PARAMETERS:
        block = max(network.blocks, key=lambda each: each.parameters)
        most = f"{block.parameters:,} of them in {block.title.lower()}"
        problem = f"give {network.parameters:,} parameters, {most}; the limit is {MAX_PARAMETERS:,}"
        raise SettingError(setting, problem)
    largest = MAX_BATCH_UNITS // sum(network.sizes)
    values, block = max(zip(network.sizes[1:], network.blocks, strict=True), key=lambda p: p[0])
    cause = f"{block.title.lower()} gives {values:,} values for each image"
    if largest < SCORED_AT_ONCE and spec.convolutions:
        raise SettingError(setting, f"would not fit in memory: {cause}; pool, or use fewer filters")
    if min(spec.batch_size, spec.train_images) > largest:
        problem = f"must be at most {largest:,} for a network this large, where {cause}"
        raise SettingError("batch_size", problem)
