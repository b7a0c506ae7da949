"""Brings records that an earlier version wrote to today's form, as they are read.

The files stay as they are, so an earlier version can still open them.
"""

from collections.abc import Callable, Iterator
from typing import Any

from digitlab.settings.declaration import ALWAYS_RECORDED
from digitlab.settings.kinds import is_code
from digitlab.settings.resolving import FEW_TO_VALIDATE
from digitlab.settings.spec import SETTINGS, Spec
from digitlab.training.record import FORMAT

Document = dict[str, Any]
RENAMED_PRESETS = {"sprint": "sprint-0.2", "best": "best-0.2"}


def specs_in(document: Document) -> Iterator[Document]:
    if "spec" in document:
        yield document["spec"]
    for configuration in document.get("layout", {}).get("configurations", ()):
        yield configuration["spec"]


def _from_format_1(document: Document) -> None:
    if design := document.get("design"):
        # The runs stood in one list, seed by seed.
        count = len(document["layout"]["configurations"])
        document["slots"] = [document["slots"][first::count] for first in range(count)]
        # Naming an optimiser kept the preset's rate, so the design must now name that too.
        named = design["settings"].keys() | design["vary"].keys()
        rates = {spec["lr"] for spec in specs_in(document)}
        if "optimizer" in named and "lr" not in named and len(rates) == 1:
            design["settings"]["lr"] = rates.pop()


def _keep_recipe(document: Document) -> None:
    """Name in an older study's design what has since changed, so that its command repeats it."""
    design = document["design"]
    for settings in (design["settings"], *design.get("configurations", {}).values()):
        if "preset" in settings:
            settings["preset"] = RENAMED_PRESETS.get(settings["preset"], settings["preset"])
    if presets := design["vary"].get("preset"):
        design["vary"]["preset"] = [RENAMED_PRESETS.get(each, each) for each in presets]
    specs = list(specs_in(document))
    has_few = any(spec["validation_images"] < FEW_TO_VALIDATE for spec in specs)
    is_by_accuracy = {spec["select"] for spec in specs} == {"accuracy"}
    if has_few and is_by_accuracy and not document["data"]["bundled"]:
        design["settings"]["select"] = "accuracy"


STEPS: dict[int, Callable[[Document], None]] = {1: _from_format_1}


def migrate(document: Document) -> Document:
    """Bring a record to today's format. A missing setting takes its declared older value."""
    for version in range(document["format"], FORMAT):
        STEPS[version](document)
    if "design" in document and "focus" not in next(specs_in(document), {}):
        _keep_recipe(document)
    for spec in specs_in(document):
        if "focus" not in spec:
            spec["preset"] = RENAMED_PRESETS.get(spec["preset"], spec["preset"])
        for name, setting in SETTINGS.items():
            if setting.older is not ALWAYS_RECORDED:
                spec.setdefault(name, setting.older)
            elif name not in spec:
                raise KeyError(name)
    if (history := document.get("history")) and "step" not in history[0]:
        spec = document["spec"]
        per_epoch = -(-(spec.get("kept_images") or spec["train_images"]) // spec["batch_size"])
        for row in history:
            row["step"] = row["epoch"] * per_epoch
    unknown = dict.fromkeys(name for spec in specs_in(document) for name in _unknown_settings(spec))
    return document | {"format": FORMAT, "unknown_settings": list(unknown)}


def _unknown_settings(spec: Document) -> list[str]:
    """Return the settings whose name or value this version does not know."""
    unknown = [name for name in spec if name not in Spec.__struct_fields__]
    for name, setting in SETTINGS.items():
        choices = () if name == "preset" else setting.kind.choices
        if choices and spec[name] not in choices and not is_code(spec[name]):
            unknown.append(f"{name} {spec[name]}")
    return unknown
