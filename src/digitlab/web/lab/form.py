"""The experiment form: its fields' text in, a design or a message beside each bad field out."""

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from digitlab.data.dataset import DataInfo
from digitlab.errors import InputError, SettingError
from digitlab.settings.description import as_text
from digitlab.settings.kinds import is_code
from digitlab.settings.options import BACKEND, STORED, STUDY_SETTINGS
from digitlab.settings.resolving import preset_for, resolve
from digitlab.settings.spec import SETTINGS, Spec
from digitlab.store import Store
from digitlab.studies.design import Design, as_values, parse_design
from digitlab.studies.plans import Layout, lay_out
from digitlab.studies.supplied import Supplied

# A setting without a title is not for the lab. `vary` is a setting's name, with its `values`.
IN_FORM = {name: setting for name, setting in SETTINGS.items() if setting.title}
PARSED = IN_FORM | STUDY_SETTINGS | {"backend": BACKEND}
FIELDS = (*PARSED, "data", "vary", "values")
NO_CODE = "names code, which the lab never runs; use the command line or Python"
UPLOAD_FIELDS = {  # The title of each data setting, by which the upload's refusals name it too.
    "test_data": "Test data",
    "labels": "Labels",
    "test_labels": "Test labels",
    "class_names": "Class names",
    "image_size": "Image size",
    "transpose": "Transpose",
    "preparation": "Preparation",
}


@dataclass
class Experiment:
    """A blank field means the preset's value."""

    values: dict[str, str]
    preset: Spec  # for placeholders
    spec: Spec  # the network to draw, as far as the fields make sense
    supplied: Supplied
    errors: dict[str, str] = field(default_factory=dict)  # by field, or "" for the whole form
    design: Design | None = None
    layout: Layout | None = None
    residual: bool = False

    @property
    def backend(self) -> str:
        return self.values["backend"] or "auto"

    @property
    def computing(self) -> dict[str, str]:
        return {} if self.backend in ("auto", "webgpu") else {"backend": self.backend}

    @property
    def drops(self) -> bool:
        """Whether any run will drop a branch, so that the drop rate matters."""
        asked = self.values["plan"] not in ("", "single") or self.values["drop_branches"]
        return self.residual and bool(asked or self.values["vary"] == "drop_branches")

    def command(self) -> str:
        return self.design.command(**self.computing, fresh=True) if self.design else ""

    def python(self) -> str:
        options = self.design.options() | self.computing if self.design else {}
        arguments = ", ".join(f"{name}={value!r}" for name, value in options.items())
        return f"digitlab.study({arguments}, fresh=True)"


def read_form(
    given: Mapping[str, str],
    data: DataInfo,
    store: Store,
    known_errors: Mapping[str, str] = {},
    check: Callable[[Layout], None] = lambda _: None,
) -> Experiment:
    values = {name: given.get(name, "").strip() for name in FIELDS}
    parsed, errors = {}, dict(known_errors)
    for name, setting in PARSED.items():
        try:
            if values[name]:
                parsed[name] = setting.parse(values[name])
        except SettingError as error:
            errors[name] = error.problem
    preset = resolve(_only(parsed, "preset", "optimizer"), data.size)
    experiment = Experiment(values, preset, preset, Supplied(store), errors)
    experiment.residual = parsed.get("residual", preset.residual) and parsed.get("widths") != ()
    options = _options(experiment, parsed)
    try:
        experiment.spec = resolve(_only(options, "preset", "widths", "residual"), data.size)
        # New widths can take branches, and so their boxes, away.
        if isinstance(ticked := options.get("drop_branches"), tuple):
            options["drop_branches"] = tuple(b for b in ticked if b in experiment.spec.branches)
        design = parse_design(options)
        settings, vary = experiment.supplied.pinned(design.settings, design.vary)
        origin: dict[str, str | bool] = {} if data.bundled else {"data": STORED + data.id}
        design = msgspec.structs.replace(design, settings=settings, vary=vary, data=origin)
        layout = lay_out(design, data.size)
        for configuration in layout.configurations:
            if code := configuration.spec.code:
                raise SettingError(min(code), NO_CODE)
            experiment.supplied.start_for(configuration.spec, data)
        check(layout)
    except SettingError as error:
        at_values = error.setting in ("vary", values["vary"])
        problem = re.sub(r"write \w+=", "write ", error.problem)  # the name has a field of its own
        errors.setdefault("values" if at_values else error.setting, problem)
    except InputError as error:
        errors[""] = str(error)
    if not errors:
        experiment.design, experiment.layout = design, layout
        experiment.spec = layout.configurations[-1].spec
    return experiment


def _only(settings: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}


def _options(experiment: Experiment, parsed: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the fields that the form hides or disables, whatever they still hold."""
    values = experiment.values
    idle = {"backend", values["vary"]}
    if not experiment.residual:
        idle |= {"plan", "order", "drop_branches"}
    if not experiment.drops:
        idle.add("drop_rate")
    if parsed.get("plan") != "order":
        idle.add("order")
    for name in idle - {"backend"}:
        experiment.errors.pop(name, None)
    options = {name: value for name, value in parsed.items() if name not in idle}
    return options | ({"vary": {values["vary"]: values["values"]}} if values["vary"] else {})


def fields_of(design: Design) -> dict[str, str] | None:
    """The form that asks for this design, if one can."""
    options = design.options()
    named = [*design.settings.values(), *itertools.chain(*design.vary.values())]
    if len(design.vary) > 1 or any(map(is_code, named)):
        return None
    fields = {"preset": preset_for(design.settings).preset, "drop_branches": ""}
    fields |= {name: as_text(value) for name, value in options.items() if name in PARSED}
    for name, values in design.vary.items():
        fields |= {"vary": name, "values": as_values(name, values)}
    return fields
