"""Writes the command that repeats a stored study, whichever version's defaults it was run with."""

import re
from typing import Any

import msgspec

from digitlab.errors import InputError
from digitlab.running.datasets import data_options
from digitlab.settings.kinds import LONGEST_NAME
from digitlab.settings.resolving import settings_for
from digitlab.settings.spec import SETTINGS
from digitlab.studies.design import Design
from digitlab.studies.design.data_choices import by_stored_ids
from digitlab.studies.design.parsing import SHARED
from digitlab.studies.design.plans import lay_out
from digitlab.studies.record import StudyRecord


def command_for(record: StudyRecord) -> str:
    design = record.design
    # Its files would now be converted in another way, so the command names their stored copies.
    if any(each.has_old_conversion for each in record.datasets):
        design = by_stored_ids(design, record.data_by_choice)
    if drift := _drift(design, record):
        shared = msgspec.structs.replace(design, settings=design.settings | drift)
        design, drift = shared, _drift(shared, record)
    if drift != {} or _was_tuned_by_old_search(record):
        design = _spelt_out(design, record)
    if record.declared:
        design = msgspec.structs.replace(design, **msgspec.structs.asdict(record.declared))
    is_usual = record.backend in ("auto", "native", "webgpu")
    return design.command(**{} if is_usual else {"backend": record.backend})


def _drift(design: Design, record: StudyRecord) -> dict[str, Any] | None:
    """Return the stored settings that differ from the design's today, or None if its plan does."""
    try:
        today = lay_out(design, *record.data_by_choice).configurations
    except (InputError, KeyError):  # It may name a preset that is gone.
        return None
    if len(today) != len(record.layout.configurations):
        return None
    return {
        name: getattr(stored.spec, name)
        for stored, new in zip(record.layout.configurations, today, strict=True)
        for name, setting in SETTINGS.items()
        if name not in stored.tuned and not setting.unmet(stored.spec)
        if getattr(stored.spec, name) != getattr(new.spec, name)
    }


def _was_tuned_by_old_search(record: StudyRecord) -> bool:
    """Whether version 0.2 tuned it. Today's search might choose different values."""
    stored = any(trial.runs for tuning in record.tunings for trial in tuning.trials)
    return stored and {each.setting for each in record.tunings} == {*record.layout.ranges}


def _spelt_out(design: Design, record: StudyRecord) -> Design:
    """Return a design that names each configuration with all the settings that it trained with."""
    named: dict[str, dict[str, Any]] = {}
    for at, each in enumerate(record.layout.configurations):
        name = re.sub(r"[\s=,]+", "-", each.label)[: LONGEST_NAME - 6]
        data = data_options(design.configurations.get(each.name, {}))
        data |= {"data": design.vary["data"][each.data]} if "data" in design.vary else {}
        own = settings_for(each.spec, record.data_of(at).size) | data
        named[f"{name}-{at + 1}" if name in named else name] = own
    shared = {name: own.pop(name) for own in named.values() for name in SHARED if name in own}
    return msgspec.structs.replace(
        design, settings=shared, configurations=named, vary={}, tune={}, plan="single", order=()
    )
