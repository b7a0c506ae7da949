"""Phrases that the terminal, the lab and reports share."""

from collections.abc import Iterable, Mapping, Sequence

from digitlab.settings import as_text, flag
from digitlab.spec import PRESETS, Spec


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def some(items: Sequence[str], most: int = 5, joint: str = ", ") -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return joint.join(items[:most]) + more


def copy_deleted(data: str) -> str:
    return f"No run needs the stored copy of {data} now, so it was deleted too."


def roughly(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < 10 else roughly(seconds)


def loss(value: float) -> str:
    return f"{value:.4f}" if value < 1000 else f"{value:.3g}"


def assignments(settings: Mapping[str, object]) -> str:
    return " ".join(f"{name}={as_text(value)}" for name, value in settings.items())


def changes_from_preset(spec: Spec) -> dict[str, object]:
    preset = PRESETS.get(spec.preset, PRESETS["classic"]).to_dict()
    return {name: value for name, value in spec.to_dict().items() if value != preset[name]}


def in_words(preset: str, settings: Mapping[str, object]) -> str:
    """Such as "small, epochs 4, train images 1,000"."""

    def phrase(name: str, value: object) -> str:
        if isinstance(value, bool):
            return flag(name, value).removeprefix("--").replace("-", " ")
        text = f"{value:,}" if name.endswith("images") and value != "all" else as_text(value)
        return f"{name.replace('_', ' ')} {text}"

    return ", ".join(filter(None, [preset, *(phrase(*setting) for setting in settings.items())]))


def described(spec: Spec, data: str | None = None) -> str:
    """`data` names a user's own, for which the preset's image counts mean nothing."""
    changes = {
        name: value
        for name, value in changes_from_preset(spec).items()
        if not (data and name.endswith("_images"))
    }
    return in_words(spec.preset, changes) + (f", on {data}" if data else "")


def recipe(spec: Spec) -> str:
    parts = [
        f"{'Adam' if spec.optimizer == 'adam' else 'SGD'} {spec.lr:g}",
        f"batch {spec.batch_size:,}",
        counted(spec.epochs, "epoch"),
    ]
    if spec.schedule != "constant":
        parts[0] += f" {spec.schedule}"
    if spec.augment:
        parts.append("distorted images")
    if spec.dropout:
        parts.append(f"unit dropout {spec.dropout:g}")
    if spec.drop_branches:
        parts.append(f"branches {as_text(spec.drop_branches)} dropped at {spec.drop_rate:g}")
    return ", ".join([*parts, f"seed {spec.seed}"])
