"""Every setting, declared once: validation, help and the lab's controls all follow from here.

A parser takes a value as typed or as Python gives it, and raises ValueError if it will not do.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from digitlab.errors import InputError, SettingError, suggestion

MAX_EPOCHS = 2_000
MAX_IMAGES = 2_000_000  # times MAX_EPOCHS, an image's number still fits the generator's 32 bits
MAX_LAYERS = 64
MAX_WIDTH = 65_536
MAX_SEED = 2**32 - 1
MAX_RUNS = 10_000

PRESET_NAMES = ("classic", "elastic", "tiny", "small", "equal", "wide", "full")
BACKENDS = ("auto", "native", "reference", "torch", "webgpu")


@dataclass(frozen=True)
class Kind:
    allowed: str
    parse: Callable[[Any], Any]
    choices: tuple[str, ...] = ()


def whole(low: int, high: int) -> Kind:
    def parse(value: object) -> int:
        text = str(value).strip()
        if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
            text = text.replace(",", "")
        number = float(text)
        if not (low <= number <= high and number.is_integer()):
            raise ValueError
        return int(number)

    return Kind(f"a whole number from {low:,} to {high:,}", parse)


def real(allowed: str, holds: Callable[[float], bool]) -> Kind:
    def parse(value: object) -> float:
        number = float(str(value)) + 0.0  # the sum turns -0 into 0
        if not holds(number):
            raise ValueError
        return number

    return Kind(allowed, parse)


def one_of(*choices: str) -> Kind:
    def parse(value: object) -> str:
        return choices[choices.index(str(value).strip().lower())]

    return Kind(f"one of {', '.join(choices)}", parse, choices)


def or_all(kind: Kind) -> Kind:
    def parse(value: object) -> object:
        return "all" if str(value).strip().lower() == "all" else kind.parse(value)

    return Kind(f"{kind.allowed}, or all", parse)


def _items(value: object) -> list[object]:
    if isinstance(value, str):
        return list(re.split(r"\s*,\s*|\s+", text)) if (text := value.strip("[](), ")) else []
    return list(value) if isinstance(value, Iterable) else [value]


def _widths(value: object) -> tuple[int, ...]:
    widths = tuple(map(whole(1, MAX_WIDTH).parse, _items(value)))
    if not 1 <= len(widths) <= MAX_LAYERS:
        raise ValueError
    return widths


def _branches(value: object) -> tuple[int, ...]:
    if str(value).strip().lower() == "none":
        return ()
    return tuple(map(whole(0, MAX_WIDTH).parse, _items(value)))


def _switch(value: object) -> bool:
    spellings = ("false", "true", "no", "yes", "off", "on", "0", "1")
    return bool(spellings.index(str(value).strip().lower()) % 2)


SWITCH = Kind("true or false", _switch)
RATE = real("a number from 0 up to, but not including, 1", lambda rate: 0 <= rate < 1)
WIDTHS = Kind(f"1 to {MAX_LAYERS} whole numbers from 1 to {MAX_WIDTH:,}, such as 300,100", _widths)
BRANCHES = or_all(Kind("branch numbers such as 1,3, or none", _branches))
IMAGES = whole(1, MAX_IMAGES)


@dataclass(frozen=True)
class Setting:
    name: str
    kind: Kind
    help: str

    def parse(self, value: object) -> Any:
        try:
            return self.kind.parse(value)
        except ValueError:
            typed = str(value)[:60]
            hint = suggestion(typed, self.kind.choices)
            problem = f"must be {self.kind.allowed}, not {typed!r}{hint}"
            raise SettingError(self.name, problem) from None


def table(*settings: Setting) -> dict[str, Setting]:
    return {setting.name: setting for setting in settings}


SETTINGS = table(
    Setting("preset", one_of(*PRESET_NAMES), "The network and recipe to start from."),
    Setting("widths", WIDTHS, "The hidden layers' widths, such as 300,100."),
    Setting("residual", SWITCH, "Whether each layer after the first is a branch with a bypass."),
    Setting("epochs", whole(1, MAX_EPOCHS), "Passes over the training images."),
    Setting(
        "lr", real("a number above 0, up to 1e30", lambda lr: 0 < lr <= 1e30), "Learning rate."
    ),
    Setting("optimizer", one_of("sgd", "adam"), "SGD with momentum 0.9, or Adam."),
    Setting("batch_size", whole(1, 65_536), "Images per step."),
    Setting("seed", whole(0, MAX_SEED), "Fixes the initial weights, image order and every draw."),
    Setting("dropout", RATE, "Unit dropout: the chance that a hidden unit is silenced."),
    Setting("drop_branches", BRANCHES, "Stochastic depth: the branches to drop, as 1,3 or all."),
    Setting("drop_rate", RATE, "The chance that a droppable branch sits out a minibatch."),
    Setting("augment", SWITCH, "Whether to distort each training image anew whenever it is used."),
    Setting("schedule", one_of("constant", "one-cycle"), "How the learning rate changes."),
    Setting("train_images", or_all(IMAGES), "How many images to train on, or all."),
    Setting("validation_images", IMAGES, "How many images to hold out for choosing the epoch."),
    Setting("test_images", or_all(IMAGES), "How many test images, balanced over classes, or all."),
    Setting("select", one_of("accuracy", "loss"), "The validation measure that selects the epoch."),
)

STUDY_SETTINGS = table(
    Setting(
        "plan",
        one_of("single", "baseline", "order", "subsets"),
        "Which sets of branches to make droppable.",
    ),
    Setting(
        "order", BRANCHES, "For the plan order: the branches to add one at a time, as 4,1,3,2."
    ),
    Setting("seeds", whole(1, 1_000), "How many seeds each configuration runs on; 3 by default."),
    Setting(
        "measure",
        one_of("accuracy", "loss", "final-accuracy", "final-loss"),
        "The test measure that verdicts judge.",
    ),
)


def _image_size(value: object) -> tuple[int, int]:
    sides = _items(re.sub("[xX×]", ",", value) if isinstance(value, str) else value)
    height, width = map(whole(1, 512 * 512).parse, sides * 2 if len(sides) == 1 else sides)
    if height * width > 512 * 512:
        raise ValueError
    return height, width


def _labels(value: object) -> object:
    if not isinstance(value, str | int | os.PathLike):
        raise ValueError
    return str(value) if isinstance(value, int) else value


STORED = "stored:"  # before the ID of a data set in the store
AS_GIVEN = Kind("a path", lambda value: value)
LABELS = Kind("a file or a column", _labels)
DATA_SETTINGS = table(
    Setting(
        "data", AS_GIVEN, "Your own data: IDX, CSV, .npy, .npz, Parquet, a folder or an archive."
    ),
    Setting(
        "test_data", AS_GIVEN, "Its test part, if that comes apart. Without one, some is held out."
    ),
    Setting(
        "labels", LABELS, "Where the labels are: a FILE, a COLUMN's name or number, or FILE:COLUMN."
    ),
    Setting("test_labels", LABELS, "The same, for the test part."),
    Setting(
        "class_names",
        AS_GIVEN,
        "Names for the labels in rising order (cat,dog), by label (3=cat,5=dog), or in a file.",
    ),
    Setting(
        "image_size",
        Kind("a height and a width such as 16x8, of at most 262,144 pixels", _image_size),
        "Height x width, for rows that make no square, or to size pictures to.",
    ),
    Setting("transpose", SWITCH, "Whether the images are stored column by column."),
    Setting("preparation", one_of("digit", "drawing", "resize"), "How pictures become images."),
)

# These say how or where to compute, not what.
BACKEND = Setting(
    "backend", one_of(*BACKENDS), "The engine; auto takes the fastest that qualifies."
)
THREADS = Setting("threads", whole(1, 256), "Threads for one run. They never change a result.")
PORT = Setting("port", whole(0, 65_535), "By default 8784, or a free one if that is taken.")
FRESH = Setting("fresh", SWITCH, "Whether to train every run again, reusing none.")
JOBS = Setting("jobs", whole(1, 1_024), "Runs side by side; by default, one for each core.")
FORMAT = Setting(
    "format",
    one_of("json", "csv", "markdown", "latex", "safetensors", "onnx", "pytorch"),
    "By default, as the suffix says.",
)
FIGURE = Setting(
    "figure", Kind("a name", str), "One chart as .svg or .pdf, such as validation-loss."
)
TABLE = Setting(
    "table", one_of("results", "history"), "For CSV: a row per checkpoint, or per epoch."
)
CHECKPOINT = Setting("checkpoint", one_of("selected", "final"), "Which epoch's weights to use.")
REMOVE_BRANCHES = Setting(
    "remove_branches", BRANCHES, "Branches to leave out, as 2,3 or all; each tries every set."
)


def parse_settings(given: Mapping[str, object], also: Iterable[str] = ()) -> dict[str, Any]:
    """Checks each setting by itself. None means not given. `also` has other names to suggest."""
    known = [*SETTINGS, *also]
    for name in given:
        if name not in SETTINGS:
            raise InputError(
                f"no setting is called {name!r}{suggestion(name, known)}; use {', '.join(known)}"
            )
    return {name: SETTINGS[name].parse(value) for name, value in given.items() if value is not None}


def as_text(value: object) -> str:
    """A value as a person would type it, which its parser reads back unchanged."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or "none"
    return str(value).lower().removesuffix(".0")


def flag(name: str, on: bool = True) -> str:
    """A setting's name on the command line, or the name that switches it off."""
    if not on:
        name = "plain" if name == "residual" else f"no-{name}"
    return "--" + name.replace("_", "-")


def as_flags(options: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in options.items():
        words += (
            [flag(name, value)]
            if isinstance(value, bool)
            else [flag(name), value if isinstance(value, str) else as_text(value)]
        )
    return words
