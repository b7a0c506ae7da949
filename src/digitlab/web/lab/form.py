"""Parses the experiment form into a design, or into a message beside each bad field."""

import contextlib
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from digitlab import wording
from digitlab.data.dataset import DataInfo
from digitlab.errors import InputError, SettingError
from digitlab.running.user_objects import UserObjects
from digitlab.settings.description import as_text, flag
from digitlab.settings.kinds import is_code
from digitlab.settings.options import BACKEND, STORED, STUDY_SETTINGS
from digitlab.settings.resolving import preset_for, resolve
from digitlab.settings.spec import SETTINGS, Spec
from digitlab.store import Store
from digitlab.studies.design import Design, as_line, as_range, as_values
from digitlab.studies.design.layout import Layout
from digitlab.studies.design.parsing import parse_configurations, parse_design, with_pinned_starts
from digitlab.studies.design.plans import lay_out, most_runs
from digitlab.studies.tuning import USUAL_RATES

# A setting without a title is not for the lab. `vary` is a setting's name, with its `values`,
# and `tune` is one with its `range`.
IN_FORM = {name: setting for name, setting in SETTINGS.items() if setting.title}
# The view has a `checkpoint` of its own, and the measure's name says which one a verdict takes.
ASKED = {
    name: each for name, each in STUDY_SETTINGS.items() if name not in ("checkpoint", "better")
}
PARSED = IN_FORM | ASKED | {"backend": BACKEND}
FIELDS = (*PARSED, "data", "configurations", "vary", "values", "tune", "range")
SHAPE = ("convolutions", "widths", "residual", "norm")
# What the plan and the branches hold until they are edited. The command line has no such value.
SUGGESTED = "suggested"
SUGGESTIONS = {"plan": "baseline", "drop_branches": "all"}
TITLES = {name: setting.title for name, setting in IN_FORM.items()} | {
    "plan": "Run plan",
    "order": "Branch order",
    "seeds": "Seeds",
    "max_seeds": "Most seeds",
    "measure": "What verdicts judge",
    "margin": "The margin",
    "under": "The condition",
    "better": "The better direction",
    "checkpoint": "The checkpoint",
    "backend": "Computed by",
    "data": "That data",
    "configurations": "A named configuration",
    "values": "The varied setting",
    "range": "The tuned setting",
}
INTERNAL_NAME = re.compile(rf"\b({'|'.join(name for name in TITLES if '_' in name)}|lr)\b(?![=\'])")
NO_CODE = "names code, which the lab never runs; use the command line or Python"
NO_DATA = "names data, of which the lab takes one set at a time; use the command line or Python"
UPLOAD_FIELDS = {  # The title of each data setting, by which the upload's refusals name it too.
    "test_data": "Test data",
    "labels": "Labels",
    "test_labels": "Test labels",
    "ignore": "Columns to ignore",
    "class_names": "Class names",
    "image_size": "Image size",
    "signal": "Each row is a signal",
    "transpose": "Transpose",
    "preparation": "Preparation",
    "grey": "Colour",
}


def without_flags(text: str) -> str:
    """Name the lab's own controls where a message about data names the command line's options."""
    text = text.replace("--no-grey", "“Colour: Keep”")
    text = re.sub(r"export it with --with-data \(.*\)", "choose “Save with its images”", text)
    for setting, title in UPLOAD_FIELDS.items():
        text = text.replace(flag(setting), f"“{title}”")
    return text


def as_field(name: str, value: object) -> str:
    return f"{as_text(value)} for “{TITLES[name]}”"


@dataclass
class Experiment:
    """The experiment form, parsed. A blank field means the preset's value."""

    given: Mapping[str, str]
    values: dict[str, str]  # as the form shows them, and as the parser gets them
    preset: Spec  # for placeholders
    spec: Spec  # the network to draw, as far as the fields make sense
    objects: UserObjects
    errors: dict[str, str] = field(default_factory=dict)  # by field, or "" for the whole form
    design: Design | None = None
    layout: Layout | None = None
    fixed: Collection[str] = ()  # the fields that a lesson's goal decides

    @property
    def backend(self) -> str:
        return self.values["backend"] or "auto"

    @property
    def computing(self) -> dict[str, str]:
        return {} if self.backend in ("auto", "webgpu") else {"backend": self.backend}

    @property
    def overridden(self) -> dict[str, str]:
        return _overridden(self.values)

    @property
    def plan(self) -> str:
        """The chosen branch plan, or by default "order" if one is given and otherwise "single"."""
        return self.values["plan"] or ("order" if self.values["order"] else "single")

    @property
    def branches(self) -> tuple[int, ...]:
        """The branches of the deepest residual network among the configurations."""
        specs = [each.spec for each in self.layout.configurations] if self.layout else [self.spec]
        return max((spec.branches for spec in specs), key=len)

    @property
    def boxes(self) -> dict[str, bool]:
        """Whether each branch is ticked. A named one that is missing has a box too, to untick."""
        boxes = list(map(str, self.branches))
        text = self.values["drop_branches"]
        try:
            named = SETTINGS["drop_branches"].parse(text)
        except SettingError:
            named = (text,)
        ticked = (boxes or ["all"]) if named == "all" else list(map(str, named))
        return {box: box in ticked for box in boxes + ticked}

    @property
    def usual_range(self) -> str:
        return as_range(USUAL_RATES) if self.values["tune"] == "lr" else ""

    @property
    def size(self) -> str:
        """The number of runs that the experiment would train, in words."""
        if self.design is None or self.layout is None:
            return ""
        most = wording.counted(most_runs(self.design, self.layout), "run")
        return f"up to {most}" if self.design.is_automatic else most

    def sentence(self, field: str) -> str:
        """Return a field's error as a whole sentence, in the form's own words."""
        problem = self.errors[field]
        if field == "configurations" and re.match(r"\S+: ", problem):  # There the names are typed.
            return f"In {problem}."
        problem = INTERNAL_NAME.sub(lambda name: f"“{TITLES[name[0]]}”", problem)
        text = f"{TITLES[field]} {problem}" if field in TITLES else problem
        return f"{text[0].upper()}{text[1:]}."

    @property
    def layers(self) -> str:
        """The widths as they were read, in words, since "2,500" is two layers."""
        widths = self.spec.widths
        count = wording.counted(
            len(widths), "dense " * bool(self.spec.convolutions) + "hidden layer"
        )
        return (
            f"{count}, of {wording.listed(list(map(str, widths)))} units"
            if widths
            else "No hidden layer"
        )

    def command(self) -> str:
        return self.design.command(**self.computing, fresh=True) if self.design else ""

    def python(self) -> str:
        return self.design.call(**self.computing, fresh=True) if self.design else ""


def read_form(
    given: Mapping[str, str],
    data: DataInfo,
    store: Store,
    known_errors: Mapping[str, str] = {},
    check: Callable[[list[Spec], DataInfo, int], None] = lambda *_: None,
) -> Experiment:
    """Parse every value that the form shows with the command line's parser, keeping its errors."""
    values = _shown_values(given)
    parsed, errors = {}, dict(known_errors)
    for name, setting in PARSED.items():
        try:
            if values[name]:
                parsed[name] = setting.parse(values[name])
        except SettingError as error:
            errors[name] = error.problem
    recipe = {"preset": preset_for(parsed).preset} | _only(parsed, "optimizer")
    preset = resolve(recipe, data.size)
    experiment = Experiment(given, values, preset, preset, UserObjects(store), errors)
    options = _options(experiment, parsed)
    try:
        # The configurations may complete a network that makes no sense without them.
        with contextlib.suppress(SettingError):
            experiment.spec = resolve(_only(options, "preset", *SHAPE), data.size)
        design = with_pinned_starts(parse_design(options), experiment.objects.starts)
        if design.has_own_data:  # It would name a path on the server.
            raise SettingError("vary" if "data" in design.vary else "configurations", NO_DATA)
        if is_code(design.measure):
            raise SettingError("measure", NO_CODE)
        origin: dict[str, str | bool] = {} if data.bundled else {"data": STORED + data.id}
        design = msgspec.structs.replace(design, data=origin)
        layout = lay_out(design, data)
        for configuration in layout.configurations:
            if code := configuration.spec.all_code:
                raise SettingError("configurations" if configuration.name else min(code), NO_CODE)
            experiment.objects.starts.weights_for(configuration.spec, data)
        check([each.spec for each in layout.configurations], data, most_runs(design, layout))
    except SettingError as error:
        fields = {
            "vary": "values",
            values["vary"]: "values",
            "tune": "range",
            values["tune"]: "range",
        }
        problem = re.sub(r"write \w+=", "write ", error.problem)  # the name has a field of its own
        errors.setdefault(fields.get(error.setting, error.setting), problem)
    except InputError as error:
        errors[""] = str(error)
    if not errors:
        experiment.design, experiment.layout = design, layout
        experiment.spec = layout.configurations[-1].spec
    return experiment


def _only(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}


def _overridden(values: Mapping[str, str]) -> dict[str, str]:
    """Map each field that the form disables to the reason that it shows in its place."""
    reasons = {values["vary"]: "varied", values["tune"]: "tuned"}
    # Unlike the other fields, the list of presets cannot be left blank.
    if "preset" in set_by_every_configuration(values["configurations"]):
        reasons["preset"] = "set by each"
    return {name: reason for name, reason in reasons.items() if name in IN_FORM}


def set_by_every_configuration(lines: str) -> set[str]:
    """Return the settings that all these configurations set, or none if they cannot be read."""
    try:
        configurations = parse_configurations(lines).values()
    except SettingError:
        return set()
    return set.intersection(*map(set, configurations)) if configurations else set()


def _shown_values(given: Mapping[str, str]) -> dict[str, str]:
    """Return the fields' text, with disabled ones blank and suggestions where they fit."""
    values = {name: given.get(name, "").strip() for name in FIELDS}
    values |= dict.fromkeys(_overridden(values), "")
    for name, detail in (("vary", "values"), ("tune", "range")):
        if not values[name]:
            values[detail] = ""
    fits = _suggestions_fit(values)
    for name, suggestion in SUGGESTIONS.items():
        if values[name] == SUGGESTED:
            values[name] = suggestion if fits else ""
    return values


def _suggestions_fit(values: Mapping[str, str]) -> bool:
    """Whether the form has a residual network, and nothing else that decides on its branches."""
    if values["configurations"] or values["vary"] in ("drop_branches", "residual"):
        return False
    if values["order"] and values["plan"] == SUGGESTED:
        return False
    network = {}
    for name in ("preset", "residual", "widths"):
        with contextlib.suppress(SettingError):
            network[name] = SETTINGS[name].parse(values[name])
    return network.get("residual", preset_for(network).residual) and network.get("widths") != ()


def _options(experiment: Experiment, parsed: dict[str, Any]) -> dict[str, Any]:
    """Return the form's values as the options of `digitlab study`."""
    values = experiment.values
    options = {name: value for name, value in parsed.items() if name != "backend"}
    if values["vary"]:
        options["vary"] = {values["vary"]: values["values"]}
    if values["tune"]:
        options["tune"] = {values["tune"]: values["range"] or experiment.usual_range}
    return options | {"configurations": values["configurations"]}


def fields_of(design: Design) -> dict[str, str] | None:
    """Return the form's fields for this design, or None if the form cannot express it."""
    options = design.options()
    if (
        design.has_own_data
        or not design.settings.keys() <= IN_FORM.keys()
        or len(design.vary) > 1
        or len(design.tune) > 1
        or any(map(is_code, design.values()))
    ):
        return None
    fields = dict.fromkeys(FIELDS, "")
    fields |= {name: as_text(value) for name, value in options.items() if name in PARSED}
    if design.checkpoint:
        fields["measure"] = "final-" * (design.checkpoint == "final") + design.measure_name
    for name, values in design.vary.items():
        fields |= {"vary": name, "values": as_values(name, values)}
    for name, ends in design.tune.items():
        fields |= {"tune": name, "range": as_range(ends)}
    lines = (as_line(*each) for each in design.configurations.items())
    return fields | {"configurations": "\n".join(lines)}
