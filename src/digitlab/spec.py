"""What a run is: a preset, the user's changes to it, and the checks between settings."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from digitlab.errors import SettingError
from digitlab.settings import as_text, parse_settings

MAX_PARAMETERS = 100_000_000
MAX_BATCH_UNITS = 250_000_000  # batch size times units: the activations that a step must hold
DEFAULT_DROP_RATE = 0.5


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    """Every setting of a run. With the data and the engine, it fixes the result to the bit."""

    preset: str
    widths: tuple[int, ...]
    residual: bool
    epochs: int
    lr: float
    optimizer: str
    batch_size: int = 64
    seed: int = 0
    dropout: float = 0.0
    drop_branches: tuple[int, ...] = ()
    drop_rate: float = 0.0
    augment: bool = False
    schedule: str = "constant"
    train_images: int
    validation_images: int
    test_images: int = 10_000
    select: str

    @property
    def branches(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.widths))) if self.residual else ()

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.train_images // self.batch_size)

    def to_dict(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self)


def _residual(name: str, *widths: int) -> Spec:
    return Spec(
        preset=name,
        widths=widths,
        residual=True,
        epochs=10,
        lr=0.01,
        optimizer="sgd",
        train_images=50_000,
        validation_images=10_000,
        select="loss",
    )


_CLASSIC = Spec(
    preset="classic",
    widths=(256, 128),
    residual=False,
    epochs=15,
    lr=0.001,
    optimizer="adam",
    dropout=0.2,
    train_images=55_000,
    validation_images=5_000,
    select="accuracy",
)

PRESETS = {
    spec.preset: spec
    for spec in (
        _CLASSIC,
        msgspec.structs.replace(
            _CLASSIC,
            preset="elastic",
            epochs=40,
            lr=0.003,
            batch_size=128,
            dropout=0.0,
            augment=True,
            schedule="one-cycle",
        ),
        _residual("tiny", 128, 96, 64, 48, 32),
        _residual("small", 256, 192, 128, 96, 64),
        _residual("equal", 128, 128, 128, 128, 128),
        _residual("wide", 512, 384, 256, 192, 128),
        _residual("full", 2500, 2000, 1500, 1000, 500),
    )
}


class DataSize(NamedTuple):
    """What settings must fit."""

    inputs: int
    classes: int
    pool: int  # images for training and validation together
    test: int
    bundled: bool  # the presets' image counts are for MNIST; other data is used whole


def resolve(given: Mapping[str, object], size: DataSize) -> Spec:
    """The spec that the given settings mean for data of this size, or a SettingError."""
    changes = parse_settings(given)
    preset = PRESETS[changes.get("preset", "small" if changes.get("residual") else "classic")]
    changes |= _image_counts(changes, preset, size)
    spec = msgspec.structs.replace(preset, **changes)
    _check_network(spec, size)
    droppable = branch_numbers("drop_branches", spec.drop_branches, spec)
    if spec.drop_rate and not droppable:
        remedy = "name some with drop_branches" if spec.residual else "for units, use dropout"
        raise SettingError("drop_rate", f"has no effect while no branch is droppable; {remedy}")
    drop_rate = changes.get("drop_rate", DEFAULT_DROP_RATE if droppable else 0.0)
    return msgspec.structs.replace(spec, drop_branches=droppable, drop_rate=drop_rate)


def branch_numbers(setting: str, wanted: tuple[int, ...] | str, spec: Spec) -> tuple[int, ...]:
    """The branches that a parsed setting names, in order, if this network has them."""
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


def count_parameters(sizes: tuple[int, ...]) -> int:
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def _image_counts(changes: Mapping[str, Any], preset: Spec, size: DataSize) -> dict[str, int]:
    validation = changes.get(
        "validation_images", preset.validation_images if size.bundled else max(1, size.pool // 10)
    )
    if validation >= size.pool:
        problem = f"must be from 1 to {size.pool - 1:,}, to leave an image for training"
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
    sizes = (size.inputs, *spec.widths, size.classes)
    if (parameters := count_parameters(sizes)) > MAX_PARAMETERS:
        raise SettingError(
            "widths", f"give {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}"
        )
    largest = MAX_BATCH_UNITS // sum(sizes)
    if min(spec.batch_size, spec.train_images) > largest:
        raise SettingError("batch_size", f"must be at most {largest:,} for a network this large")
