"""The form that sets up a study. Any setting that it does not place goes under its group."""

from typing import Any

from digitlab import wording
from digitlab.settings.declaration import Setting
from digitlab.settings.description import as_text
from digitlab.settings.kinds import SWITCH
from digitlab.settings.options import CRITERION_NAMES, DATA_SETTINGS, STORED
from digitlab.settings.presets import PRESETS, PURPOSES
from digitlab.settings.spec import Spec
from digitlab.studies.criterion import Question
from digitlab.studies.design.parsing import TUNABLE, VARIABLE
from digitlab.web.lab.form import IN_FORM, UPLOAD_FIELDS
from digitlab.web.lab.page_state import PageState

# The template places these itself, in its first two folds.
BASIC = (
    "preset",
    "train_images",
    "convolutions",
    "widths",
    "epochs",
    "lr",
    "activation",
    "dropout",
)
COMPARING = (
    *("seeds", "seed", "max_seeds", "plan", "order", "drop_branches", "drop_rate"),
    *("vary", "values", "tune", "range", "configurations", "measure", "margin", "under"),
)
NO_PLAN = (("plan", ""), ("plan", "single"), ("drop_branches", ""))
BACKENDS = {
    "native": "native: digitlab’s own, on the processor",
    "reference": "reference: plain NumPy, slow",
    "torch": "torch: PyTorch, on a GPU if there is one",
    "webgpu": "webgpu: this device’s GPU",
}
Options = list[tuple[str, str]]  # each value, and its text


def _options(setting: Setting, preset: Spec) -> Options:
    """List a field's choices, if it is not typed in. A blank one stands for the preset's value."""
    value = getattr(preset, setting.name)
    if setting.kind is SWITCH:
        return [("", f"({'yes' if value else 'no'})"), ("true", "Yes"), ("false", "No")]
    choices = [(choice, choice) for choice in setting.kind.choices]
    return choices and [("", f"({as_text(value)})"), *choices]


def _datasets(page: PageState) -> Options:
    options = [("", "MNIST")]
    for data in page.store.datasets():
        classes = wording.counted(len(data.class_names), "class", "classes")
        options.append((STORED + data.id, f"{data.name} ({classes})"))
    return options


def values(page: PageState) -> dict[str, Any] | None:
    form, data = page.experiment, page.data.info
    specs = [each.spec for each in form.layout.configurations] if form.layout else []
    preset = PRESETS[form.preset.preset]
    folded: dict[str, list[str]] = {}
    for name, setting in IN_FORM.items():
        if name not in BASIC + COMPARING:
            folded.setdefault(setting.group, []).append(name)
    usual = page.host.first_experiment
    counts = [count for count in (10_000, 4_000, 1_000) if count < 0.9 * data.pool_images]
    return {
        "form": form,
        "settings": IN_FORM,
        "options": {name: _options(setting, preset) for name, setting in IN_FORM.items()},
        "basic": BASIC,
        "comparing": COMPARING,
        "folded": folded,
        "changed": {
            name
            for name, text in form.given.items()
            if text != usual.get(name, "") and (name, text) not in NO_PLAN
        },
        "criteria": [
            ("" if name == "accuracy" else name, _in_words(name)) for name in CRITERION_NAMES
        ],
        "measure": (form.design or Question()).criterion.measure,
        "presets": PRESETS.values(),
        "purposes": PURPOSES,
        "backends": [
            ("", "The fastest that suits it"),
            *((n, BACKENDS.get(n, n)) for n in page.host.backends),
        ],
        "download": page.host.bytes_to_download(specs, data) if specs else 0,
        "datasets": _datasets(page),
        "counts": [("", "All"), *((str(count), f"{count:,}") for count in counts)],
        "upload": UPLOAD_FIELDS,
        "preparations": DATA_SETTINGS["preparation"].kind.choices,
        "variable": [(name, name.replace("_", " ")) for name in VARIABLE if name in IN_FORM],
        "tunable": [(name, name.replace("_", " ")) for name in TUNABLE],
        "parameters": data.network(form.spec).parameters,
        "data": data,
    }


def _in_words(name: str) -> str:
    checkpoint, measure, _ = Question(measure=name).criterion
    return f"{measure.title.capitalize()}, {checkpoint} epoch"
