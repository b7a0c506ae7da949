"""The one table of conditions: changes to the images or to the model at test time.

`evaluate`, verdicts, lessons and the lab's sliders all read it.
"""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from digitlab.analysis import altering
from digitlab.analysis.model import Model
from digitlab.arrays import Images
from digitlab.data.dataset import DataInfo, Part
from digitlab.errors import SettingError, suggestion
from digitlab.settings import kinds
from digitlab.settings.declaration import Setting
from digitlab.settings.description import as_text
from digitlab.settings.kinds import NONE, Kind
from digitlab.settings.resolving import branch_numbers
from digitlab.settings.spec import Spec

UNDER, BRANCHES = "under", "remove-branches"
MAX_CONDITIONS, MAX_BRANCHES_FOR_EACH = 1_000, 8
VALUES_AT_A_TIME = 1 << 18  # Altered images then stay in the cache until they are scored.


class Change(NamedTuple):
    """One kind of condition."""

    title: str  # with its unit, for an axis or a slider
    kind: Kind
    in_words: str  # ends the sentence "It was tested ...", with {} for the value
    of_model: Callable[[Model, Any], Model] | None = None
    # The last argument is the place of the first of these images among all that are scored.
    of_images: Callable[[Model, Part, Any, int], Images] | None = None
    check: Callable[[Any, Spec, DataInfo], object] = lambda *_: None  # It raises a ValueError.
    about: str = ""  # for a newcomer, where the title is not enough
    slider: tuple[float, float, float] | None = None  # its ends and its step


def _needs_pictures(_: object, spec: Spec, data: DataInfo) -> None:
    if data.is_signal:
        raise ValueError("needs pictures, and this data has rows of values")


def _needs_an_order(_: object, spec: Spec, data: DataInfo) -> None:
    if not data.has_order:
        raise ValueError("needs pictures or signals, and this data has named columns")


def _at_most(most: float) -> Callable[[float, Spec, DataInfo], None]:
    def check(size: float, spec: Spec, data: DataInfo) -> None:
        if size > most and not data.scaling:
            remedy = f"for {size:g} grey levels, write {size:g}/255"
            raise ValueError(f"is too large for pixels, which run from 0 to 1 here; {remedy}")

    return check


def _has_units(text: str, spec: Spec, data: DataInfo) -> None:
    if not spec.has_own_model:
        altering.units_named(text, data.network(spec).hidden_units)


# They are applied in this order, so that an attack meets the model and the images as they then are.
CHANGES = {
    BRANCHES: Change(
        "Removed branches",
        kinds.BRANCHES,
        "without the branches {}",
        of_model=lambda model, wanted: model.without_branches(
            branch_numbers(UNDER, wanted, model.record.spec)
        ),
        check=lambda wanted, spec, _: branch_numbers(UNDER, wanted, spec),
    ),
    "remove-units": Change(
        "Removed units",
        kinds.UNITS,
        "with the hidden units {} (layer:unit) giving zero",
        of_model=altering.without_units,
        check=_has_units,
    ),
    "prune": Change(
        "Pruned share of the weights",
        kinds.fraction("a share from 0 to 1", lambda share: 0 <= share <= 1),
        "with a share of {} of each layer's weights, the smallest in size, set to zero",
        of_model=altering.pruned,
        about="The smallest weights are set to zero.",
        slider=(0, 0.99, 0.03),
    ),
    "shift": Change(
        "Shift to the right (pixels)",
        kinds.integer(-512, 512),
        "on images shifted {} px to the right, with black coming in",
        of_images=altering.shifted,
        check=_needs_an_order,
        slider=(-8, 8, 1),
    ),
    "turn": Change(
        "Turn anticlockwise (degrees)",
        kinds.real("degrees from -360 to 360", lambda degrees: abs(degrees) <= 360),
        "on images turned {} degrees anticlockwise about their centre, bilinearly",
        of_images=altering.turned,
        check=_needs_pictures,
        slider=(-180, 180, 10),
    ),
    "noise": Change(
        "Noise (standard deviation)",
        kinds.fraction("a number from 0 to 1,000", lambda size: 0 <= size <= 1000),
        "with Gaussian noise of standard deviation {}, the same for every run",
        of_images=altering.noisy,
        check=_at_most(2),
        slider=(0, 1, 0.05),
    ),
    "attack": Change(
        "Attack (size of the change)",
        kinds.fraction("a number from 0 to 1,000", lambda size: 0 <= size <= 1000),
        "after one step of {} along the sign of each run's own gradient at the input (FGSM)",
        of_images=altering.attacked,
        check=_at_most(1),
        about="Each input moves this far, whichever way misleads the network.",
        slider=(0, 0.3, 0.01),
    ),
}
ALIKE_FOR_ALL = ("shift", "turn", "noise")


class Condition(NamedTuple):
    """The changes under which a model is tested, each with its value. By default there is none."""

    values: tuple[tuple[str, Any], ...] = ()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Condition":
        return cls(tuple((name, values[name]) for name in CHANGES if name in values))

    def __str__(self) -> str:
        return " ".join(f"{name}={_written(value)}" for name, value in self.values)

    @property
    def in_words(self) -> str:
        return " and ".join(CHANGES[n].in_words.format(_written(v)) for n, v in self.values)

    @property
    def _acting(self) -> list[tuple[Change, Any]]:
        return [(CHANGES[name], value) for name, value in self.values if value and value != NONE]

    @property
    def has_effect(self) -> bool:
        return bool(self._acting)

    def check(self, spec: Spec, data: DataInfo) -> None:
        for name, value in self.values:
            try:
                CHANGES[name].check(value, spec, data)
            except ValueError as error:
                raise SettingError(UNDER, f"{name} {getattr(error, 'problem', error)}") from None

    def apart(self) -> tuple["Condition", "Condition"]:
        """Return the changes that give every model the same images, and then the others."""
        alike = tuple(each for each in self.values if each[0] in ALIKE_FOR_ALL)
        return Condition(alike), Condition(tuple(e for e in self.values if e not in alike))

    def model_from(self, model: Model) -> Model:
        for change, value in self._acting:
            model = change.of_model(model, value) if change.of_model else model
        return model

    def images_for(self, model: Model, part: Part, first: int = 0) -> Iterator[Images]:
        """Yield the images in pieces, as this model is to get them."""
        changes = [(change.of_images, value) for change, value in self._acting if change.of_images]
        size = max(1, VALUES_AT_A_TIME // part.images.shape[1] // 256) * 256
        size = size if changes else len(part.labels)
        for at in range(0, len(part.labels), size):
            images, labels = part.images[at : at + size], part.labels[at : at + size]
            for alter, value in changes:
                images = alter(model, Part(images, labels), value, first + at)
            yield images

    def logits(self, model: Model, part: Part) -> Images:
        changed = self.model_from(model)
        return np.concatenate(list(map(changed.logits, self.images_for(changed, part))))


def _written(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else as_text(value)


def conditions_in(given: Any, spec: Spec | None = None) -> list[Condition]:
    """Parse "noise=0,0.1", "shift=2 turn=30", {"noise": [0, 0.1]}, or a list of such.

    With a spec, "remove-branches=each" stands for every set of its branches.
    """
    if isinstance(given, list | tuple):
        return [condition for each in given for condition in conditions_in(each, spec)]
    if not isinstance(given, Mapping):
        text = str(given or NONE).strip().lower()
        parts = [] if text == NONE else re.split(r"[\s,;+]+(?=[a-z_-]+\s*=)", text)
        given = dict(part.partition("=")[::2] for part in parts)
        if len(given) < len(parts):
            raise SettingError(UNDER, "names one condition twice; give its values together")
    values = dict(_values_of(name, typed, spec) for name, typed in given.items())
    found = list(itertools.islice(itertools.product(*values.values()), MAX_CONDITIONS + 1))
    if len(found) > MAX_CONDITIONS:
        raise SettingError(UNDER, f"may hold up to {MAX_CONDITIONS:,} conditions")
    return [Condition.of(dict(zip(values, each, strict=True))) for each in found]


def _values_of(typed_name: object, typed: Any, spec: Spec | None) -> tuple[str, Sequence[Any]]:
    name = str(typed_name).strip().lower().replace("_", "-")
    if name not in CHANGES:
        problem = f"knows no condition {name!r}{suggestion(name, CHANGES)}"
        raise SettingError(UNDER, f"{problem}; use {', '.join(CHANGES)}, as in noise=0.2")
    kind = CHANGES[name].kind
    if name == BRANCHES and spec and str(typed).strip().lower() == "each":
        return name, every_removal(spec)
    if isinstance(typed, str):
        typed = re.split("/" if kind.is_list else r"[,\s]+", typed.strip(" ,[]"))
    elif kind.is_list or not isinstance(typed, Iterable):
        typed = [typed]
    try:
        return name, list(dict.fromkeys(map(Setting(kind, "", name).parse, list(typed) or [""])))
    except SettingError as error:
        raise SettingError(UNDER, str(error)) from None


@functools.cache
def one_condition(text: str) -> Condition:
    (condition,) = conditions_in(text)
    return condition


def subsets(branches: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return every subset, smallest first."""
    sizes = range(len(branches) + 1)
    return [subset for size in sizes for subset in itertools.combinations(branches, size)]


def every_removal(spec: Spec) -> list[tuple[int, ...]]:
    branches = branch_numbers("remove_branches", "all", spec)
    if len(branches) > MAX_BRANCHES_FOR_EACH:
        problem = f"each takes at most {MAX_BRANCHES_FOR_EACH} branches; name those to remove"
        raise SettingError("remove_branches", problem)
    return subsets(branches)
