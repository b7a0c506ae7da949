"""Brings records that an earlier version wrote to today's form, as they are read.

The files stay as they are, so an earlier version can still open them.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

from digitlab.errors import SettingError
from digitlab.settings.declaration import ALWAYS_RECORDED
from digitlab.settings.description import as_text
from digitlab.settings.kinds import is_code
from digitlab.settings.spec import SETTINGS, Spec
from digitlab.training.record import FORMAT

Document = dict[str, Any]


def specs_in(document: Document) -> Iterator[Document]:
    if "spec" in document:
        yield document["spec"]
    for configuration in document.get("layout", {}).get("configurations", ()):
        yield configuration["spec"]


def _from_format_1(document: Document) -> None:
    if "design" in document:
        # The runs stood in one list, seed by seed.
        count = len(document["layout"]["configurations"])
        document["slots"] = [document["slots"][first::count] for first in range(count)]


STEPS: dict[int, Callable[[Document], None]] = {1: _from_format_1}


def migrate(document: Document) -> Document:
    """Bring a record to today's format. A missing setting takes its declared older value."""
    for version in range(document["format"], FORMAT):
        STEPS[version](document)
    for spec in specs_in(document):
        for name, setting in SETTINGS.items():
            if setting.older is not ALWAYS_RECORDED:
                spec.setdefault(name, setting.older)
            elif name not in spec:
                raise KeyError(name)
    for data in [document.get("data", {}), *document.get("other_data", ())]:
        if names := data.get("features"):
            data["columns"] = [{"name": name} for name in names]
    restore_nans(document)
    if (history := document.get("history")) and "step" not in history[0]:
        spec = document["spec"]
        per_epoch = -(-(spec.get("kept_images") or spec["train_images"]) // spec["batch_size"])
        for row in history:
            row["step"] = row["epoch"] * per_epoch
    unknown = dict.fromkeys(name for spec in specs_in(document) for name in _unknown_settings(spec))
    return document | {"format": FORMAT, "unknown_settings": list(unknown)}


def restore_nans(document: Document) -> None:
    """Turn a history's null validation scores back into NaN, which JSON cannot hold."""
    for row in document.get("history", ()):
        for values in (row, row.get("measures", {})):
            values |= {k: math.nan for k, v in values.items() if v is None and "validation" in k}


def _unknown_settings(spec: Document) -> list[str]:
    """Return the settings whose name or value this version does not know."""
    unknown = [name for name in spec if name not in Spec.__struct_fields__]
    for name, setting in SETTINGS.items():
        choices = () if name == "preset" else setting.kind.choices
        if choices and spec[name] not in choices and not is_code(spec[name]):
            unknown.append(f"{name} {spec[name]}")
    try:
        SETTINGS["convolutions"].parse(spec["convolutions"])
    except SettingError:  # No shape can be worked out past a layer of an unknown kind.
        unknown.append(f"convolutions {as_text(spec['convolutions'])}")
        spec["convolutions"] = ()
    return unknown
