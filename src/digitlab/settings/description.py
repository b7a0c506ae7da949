"""Settings in words: as values to type, as flags, and as phrases."""

from collections.abc import Mapping

from digitlab.settings.kinds import NONE
from digitlab.settings.optimizers import OPTIMIZERS
from digitlab.settings.presets import PRESETS
from digitlab.settings.spec import DEFAULTS, SETTINGS, Spec
from digitlab.wording import counted

# The recipe has phrases of its own for these, or leaves them to the lines beside it.
_DESCRIBED_SEPARATELY = (
    *(
        "preset",
        "convolutions",
        "norm",
        "widths",
        "residual",
        "model",
        "optimizer",
        "lr",
        "schedule",
        "batch_size",
    ),
    *("epochs", "steps", "augment", "dropout", "drop_branches", "drop_rate", "seed", "select"),
    *("train_images", "validation_images", "test_images"),
)


def as_text(value: object) -> str:
    """Write a value as a person would type it, so that its parser reads it back unchanged."""
    if isinstance(value, tuple | list):
        return ",".join(map(as_text, value)) or NONE
    return value if isinstance(value, str) else str(value).lower().removesuffix(".0")


def flag(name: str, on: bool = True) -> str:
    """Return a setting's command-line flag, or the flag that switches it off."""
    if name == "configurations":
        return "--config"
    if not on:
        name = "plain" if name == "residual" else f"no-{name}"
    return "--" + name.replace("_", "-")


def as_flags(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in options.items():
        words += [flag(name, value)] if isinstance(value, bool) else [flag(name), as_text(value)]
    return words


def assignments(settings: Mapping[str, object]) -> str:
    return " ".join(f"{name}={as_text(value)}" for name, value in settings.items())


def changes_from_preset(spec: Spec, counts: Mapping[str, int] = {}) -> dict[str, object]:
    """Return the settings in which a spec differs from its preset, with these image counts."""
    preset = PRESETS.get(spec.preset, PRESETS["classic"]).to_dict() | dict(counts)
    if spec.optimizer in OPTIMIZERS and spec.optimizer != preset["optimizer"]:
        preset["lr"] = OPTIMIZERS[spec.optimizer].usual_rate
    return {
        name: value
        for name, value in spec.to_dict().items()
        if value != preset[name] and name != "preset" and not SETTINGS[name].unmet(spec)
    }


def _phrase(name: str, value: object) -> str:
    if isinstance(value, bool):
        return flag(name, value).removeprefix("--").replace("-", " ")
    is_count = name.endswith(("images", "steps")) and isinstance(value, int)
    text = f"{value:,}" if is_count else as_text(value)
    return f"{name.replace('_', ' ')} {text}"


def in_words(preset: str, settings: Mapping[str, object]) -> str:
    """Describe a preset and its changes, as in "small, epochs 4, train images 1,000"."""
    phrases = [_phrase(name, value) for name, value in settings.items()]
    return ", ".join([preset, *phrases] if preset else phrases)


def described(spec: Spec, data: str | None = None) -> str:
    """Describe a spec by its preset and its changes.

    `data` names the user's own data set, for which the preset's image counts mean nothing.
    """
    changes = {
        name: value
        for name, value in changes_from_preset(spec).items()
        if not (data and name.endswith("_images"))
    }
    return in_words(spec.preset, changes) + (f", on {data}" if data else "")


def length(spec: Spec) -> str:
    return counted(spec.steps, "step") if spec.steps else counted(spec.epochs, "epoch")


def recipe(spec: Spec) -> str:
    optimizer = OPTIMIZERS[spec.optimizer].title if spec.optimizer in OPTIMIZERS else spec.optimizer
    schedule = "" if spec.schedule == DEFAULTS["schedule"] else f" {spec.schedule}"
    parts = [
        f"{optimizer} {spec.lr:g}{schedule}",
        f"batch {spec.batch_size:,}",
        length(spec),
    ]
    if spec.augment:
        parts.append("distorted images")
    if spec.dropout:
        parts.append(f"unit dropout {spec.dropout:g}")
    if spec.drop_branches:
        parts.append(f"branches {as_text(spec.drop_branches)} dropped at {as_text(spec.drop_rate)}")
    for name, value in spec.to_dict().items():
        if name not in _DESCRIBED_SEPARATELY and value != DEFAULTS[name]:
            parts.append(_phrase(name, value))
    return ", ".join([*parts, f"seed {spec.seed}"])
