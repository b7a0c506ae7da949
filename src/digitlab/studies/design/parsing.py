"""Parses a study's options, typed or given in Python, into a Design."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from digitlab.analysis.conditions import conditions_in
from digitlab.errors import InputError, SettingError, suggestion
from digitlab.running.datasets import data_options, without_data
from digitlab.running.given_weights import START
from digitlab.running.starts import Starts
from digitlab.settings.kinds import LONGEST_NAME, SWITCH
from digitlab.settings.options import DATA_SETTINGS, QUESTION, STUDY_SETTINGS
from digitlab.settings.resolving import parse_settings
from digitlab.settings.spec import SETTINGS
from digitlab.studies.criterion import Question
from digitlab.studies.design import Design
from digitlab.studies.design.layout import Range
from digitlab.training.record import measure_named

SHARED = {
    "seed": "every configuration already runs on each seed; use seeds",
    "test_images": "configurations must be tested on the same images",
    "track": "every configuration is measured alike",
}
UNVARIABLE = SHARED | {"code_version": "it only names the state of your code"}
VARIABLE = tuple(name for name in SETTINGS if name not in UNVARIABLE)
TUNABLE = tuple(name for name in VARIABLE if SETTINGS[name].kind.number and "images" not in name)
OTHER_OPTIONS = (
    *(*STUDY_SETTINGS, *DATA_SETTINGS, "configurations", "vary", "tune"),
    *("backend", "jobs", "threads", "fresh", "scheduler", "name"),
)


def parse_design(options: Mapping[str, object]) -> Design:
    """Parse the settings and a study's own options, and check that they go together."""
    given = {name: value for name, value in options.items() if value is not None}
    configurations = parse_configurations(given.pop("configurations", {}))
    vary, tune = parse_vary(given.pop("vary", {})), parse_tune(given.pop("tune", {}))
    own = parse_question({name: given.pop(name) for name in QUESTION if name in given})
    own |= {name: s.parse(given.pop(name)) for name, s in STUDY_SETTINGS.items() if name in given}
    settings, own["data"] = parse_settings(without_data(given), OTHER_OPTIONS), _data_in(given)
    if "order" in own and own.setdefault("plan", "order") != "order":
        raise SettingError("order", f"belongs to the plan order, not to {own['plan']}")
    if own.get("order") == "all":
        del own["order"]
    if "max_seeds" in own and own.setdefault("seeds", "auto") != "auto":
        raise SettingError("max_seeds", "is for automatic seeds; set seeds to auto")
    design = Design(settings=settings, configurations=configurations, vary=vary, tune=tune, **own)
    _check_conflicts(design)
    check_question(design)
    return design


def parse_question(given: Mapping[str, object]) -> dict[str, Any]:
    """Parse those options that say what verdicts judge."""
    parsed = {name: QUESTION[name].parse(value) for name, value in given.items()}
    if "under" in parsed:
        condition, *others = conditions_in(parsed["under"] or None)
        if others:
            remedy = "combine changes as in 'shift=2 turn=10', or get a curve from evaluate"
            raise SettingError("under", f"must be one condition for a verdict; {remedy}")
        parsed["under"] = str(condition) if condition.has_effect else ""
    return parsed


def check_question(question: Question) -> None:
    measure = measure_named(question.measure_name)
    if question.better and measure.unit and question.sign != measure.sign:
        raise SettingError("better", f"is for your own measure, and cannot reverse {measure.title}")
    if question.checkpoint == "selected" and question.measure != question.measure_name:
        raise SettingError("checkpoint", f"is selected, but the measure is {question.measure}")
    if measure.is_share and (question.margin or 0) > 100:
        raise SettingError("margin", "must be a number of points, up to 100")


def _data_in(options: Mapping[str, object]) -> dict[str, Any]:
    return {name: _data_option(name, value) for name, value in data_options(options).items()}


def _data_option(name: str, value: object) -> object:
    """Return a data set's option as it was typed. Reading the data parses it."""
    if DATA_SETTINGS[name].kind is SWITCH:
        return DATA_SETTINGS[name].parse(value)
    if name == "ignore" and not any("," in each for each in DATA_SETTINGS[name].parse(value)):
        return ",".join(DATA_SETTINGS[name].parse(value))
    return str(value) if isinstance(value, os.PathLike) else value


def _check_conflicts(design: Design) -> None:
    everywhere = (design.settings, design.data, *design.configurations.values())
    fixed = {name for own in everywhere for name in own}
    if "data" in design.vary and any(map(data_options, design.configurations.values())):
        problem = "gives values for data, so a named configuration cannot say how it is read"
        raise SettingError("vary", f"{problem}; give each configuration its own data instead")
    if both := design.vary.keys() & fixed:
        raise SettingError(
            "vary", f"gives values for {min(both)}, which is also set; leave one out"
        )
    if both := design.tune.keys() & {*design.settings, *design.vary}:
        raise SettingError("tune", f"names {min(both)}, which is also set or varied; leave one out")
    for name in design.settings if design.configurations else ():
        if all(name in own for own in design.configurations.values()):
            raise SettingError(name, "has no effect, since every configuration sets its own")
    if design.plan == "single":
        return
    if "drop_branches" in design.vary:
        raise SettingError(
            "vary", "cannot change drop_branches, which this plan sets; use the plan single"
        )
    if design.configurations:
        problem = f"{design.plan} makes its own configurations, so it cannot go with named ones"
        raise SettingError("plan", f"{problem}; give those their drop_branches")


def setting_name(typed: object) -> str:
    name = str(typed).strip().lower().lstrip("-").replace("-", "_")
    return {"learning_rate": "lr", "optimiser": "optimizer", "gray": "grey"}.get(name, name)


def _by_setting(option: str, given: Any, allowed: tuple[str, ...], example: str) -> dict[str, Any]:
    """Read values by setting from a mapping, or from texts like NAME=VALUES."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        texts = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(text, str) for text in texts):
            raise SettingError(
                option, f"must be one table of names and values, or texts like {example}"
            )
        pairs = [text.partition("=")[::2] for text in texts]
    found = {}
    for typed, values in pairs:
        if (name := setting_name(typed)) in UNVARIABLE:
            raise SettingError(option, f"cannot change {name}: {UNVARIABLE[name]}")
        if name not in allowed:
            problem = (
                f"cannot take {name}"
                if name in SETTINGS or name in DATA_SETTINGS
                else f"knows no setting {name!r}{suggestion(name, allowed)}"
            )
            raise SettingError(option, f"{problem}; use {', '.join(allowed)}")
        if name in found:
            raise SettingError(option, f"names {name} twice; give its values together")
        found[name] = values
    return found


def _parsed(option: str, name: str, values: Any) -> list[Any]:
    try:
        return list(map(SETTINGS[name].parse, values if isinstance(values, Iterable) else [values]))
    except SettingError as error:
        is_list = option == "vary" and SETTINGS[name].kind.is_list
        raise SettingError(
            option, str(error) + "; separate its values with slashes" * is_list
        ) from None


def parse_vary(given: Any) -> dict[str, list[Any]]:
    vary = {}
    for name, values in _by_setting("vary", given, (*VARIABLE, "data"), "dropout=0,0.2").items():
        if name == "data":
            vary[name] = _datasets_in(values)
            continue
        parsed = _parsed("vary", name, _split(name, values) if isinstance(values, str) else values)
        vary[name] = list(dict.fromkeys(parsed))
        if len(vary[name]) < 2:
            example = "A/B, since each is a list" if SETTINGS[name].kind.is_list else "A,B"
            problem = "needs two different values or nothing differs"
            raise SettingError("vary", f"{problem}; write {name}={example}")
    return vary


def _datasets_in(values: Any) -> list[Any]:
    if isinstance(values, str):
        values = filter(None, map(str.strip, next(csv.reader([values], skipinitialspace=True), [])))
    found = [_data_option("data", each) for each in values] if isinstance(values, Iterable) else []
    if len(found) < 2:
        raise SettingError("vary", "needs two data sets or nothing differs; write data=mnist,PATH")
    return found


def _split(name: str, text: str) -> list[str]:
    """Split values at commas, or at slashes if they are lists or have a slash outside a path."""
    by_slash = SETTINGS[name].kind.is_list or ("/" in text and ".py:" not in text)
    return [value.strip() for value in text.split("/" if by_slash else ",") if value.strip()]


def parse_tune(given: Any) -> dict[str, Range]:
    tune = {}
    for name, typed in _by_setting("tune", given, TUNABLE, "lr=1e-4..1").items():
        ends = (
            [end for end in re.split(r"\.\.|,", typed) if end] if isinstance(typed, str) else typed
        )
        parsed = _parsed("tune", name, ends)
        are_numbers = all(isinstance(end, int | float) for end in parsed)
        if len(parsed) != 2 or not are_numbers or parsed[0] >= parsed[1]:
            raise SettingError(
                "tune", f"needs a low end and then a higher one; write {name}=LOW..HIGH"
            )
        tune[name] = (float(parsed[0]), float(parsed[1]))
    return tune


def configuration_pairs(given: Any) -> list[tuple[str, Any]]:
    """Return (name, unparsed settings) from a mapping, or lines like "sgd optimizer=sgd"."""
    if isinstance(given, Mapping):
        return [(str(name).strip(), settings) for name, settings in given.items()]
    lines = given.splitlines() if isinstance(given, str) else given
    if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
        raise SettingError(
            "configurations", "must be a table of names, each with a table of settings"
        )
    return [_read_line(line) for line in lines if line.strip()]


def _read_line(line: str) -> tuple[str, dict[str, Any]]:
    tight = re.sub(r"\s*([=,])\s*", r"\1", " ".join(line.split()))
    name, *words = next(csv.reader([tight], delimiter=" "))
    if "=" in name:
        raise SettingError("configurations", f"must begin with a name, as in: mine {tight}")
    settings: dict[str, Any] = {}
    for word in words:
        typed, equals, value = word.partition("=")
        setting = setting_name(typed)
        declared = (SETTINGS | DATA_SETTINGS).get(setting)
        is_switch = declared and declared.kind is SWITCH
        if setting in settings or not (equals or is_switch):
            problem = f"{name}: write each setting once, as in lr=0.01, and not {word!r}"
            raise SettingError("configurations", problem)
        settings[setting] = value if equals else True
    return name.removesuffix(":"), settings


def parse_configurations(given: Any) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for name, settings in configuration_pairs(given):
        if (
            name in found
            or not (name.isprintable() and 0 < len(name) <= LONGEST_NAME)
            or "=" in name
        ):
            rule = f"each needs a name of its own, of up to {LONGEST_NAME} characters, without ="
            raise SettingError(
                "configurations", f"cannot be called {name[:LONGEST_NAME]!r}: {rule}"
            )
        if not isinstance(settings, Mapping):
            raise SettingError("configurations", f"{name}: its settings must be a table")
        try:
            own = {setting_name(key): value for key, value in settings.items()}
            found[name] = _data_in(own) | parse_settings(without_data(own), DATA_SETTINGS)
        except InputError as error:
            raise SettingError("configurations", f"{name}: {error}") from None
        if shared := found[name].keys() & SHARED.keys():
            raise SettingError(
                "configurations", f"{name}: cannot set {min(shared)}, as {SHARED[min(shared)]}"
            )
    return found


def with_pinned_starts(design: Design, starts: Starts) -> Design:
    """Expand each starting run's ID in a design, and by default adopt its network."""
    settings, vary = starts.pinned(design.settings, design.vary)
    configurations = dict(design.configurations)
    for name, own in design.configurations.items():
        if START in own:
            merged, _ = starts.pinned(design.settings | own, design.vary)
            configurations[name] = {
                key: value
                for key, value in merged.items()
                if key in own or key not in design.settings
            }
    return msgspec.structs.replace(
        design, settings=settings, vary=vary, configurations=configurations
    )
