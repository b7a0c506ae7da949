"""What a study asks, as the user gave it; and the command that asks it again."""

import os
import shlex
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from digitlab import wording
from digitlab.errors import InputError, SettingError, suggestion
from digitlab.settings.description import as_flags, as_text, flag, in_words
from digitlab.settings.kinds import is_code
from digitlab.settings.options import DATA_SETTINGS, STORED, STUDY_SETTINGS
from digitlab.settings.resolving import parse_settings
from digitlab.settings.spec import CODE_SETTINGS, SETTINGS

UNVARIABLE = {
    "seed": "every configuration already runs on each seed; use seeds",
    "code_version": "it only names the state of your code",
    "test_images": "configurations must be tested on the same images",
}
VARIABLE = tuple(name for name in SETTINGS if name not in UNVARIABLE)
OTHER_OPTIONS = (
    *STUDY_SETTINGS,
    *DATA_SETTINGS,
    "vary",
    "backend",
    "jobs",
    "threads",
    "fresh",
    "scheduler",
)


class Design(msgspec.Struct, frozen=True, kw_only=True):
    settings: dict[str, Any]
    plan: str = "single"
    order: tuple[int, ...] = ()
    vary: dict[str, list[Any]] = {}
    seeds: int = 3
    measure: str = "accuracy"
    data: dict[str, str | bool] = {}  # the options that name a user's own

    def options(self) -> dict[str, Any]:
        """The keyword arguments that make this design again."""
        own = {"plan": self.plan, "order": self.order, "vary": self.vary, "seeds": self.seeds}
        if self.measure != "accuracy":
            own["measure"] = self.measure
        return self.data | self.settings | {name: value for name, value in own.items() if value}

    def description(self) -> str:
        settings = dict(self.settings)
        preset = settings.pop(
            "preset", "" if "preset" in self.vary or settings.get("residual") else "classic"
        )
        if self.plan != "single" and settings.get("drop_branches") == "all":
            del settings["drop_branches"]
        plan = "" if self.plan == "single" else f"{self.plan} plan"
        varied = f"varying {wording.listed(self.vary)}" if self.vary else ""
        parts = (in_words(preset, settings), plan, varied)
        return ", ".join(filter(None, (*parts, wording.counted(self.seeds, "seed"))))

    def command(self, **computing: object) -> str:
        options: dict[str, Any] = self.options() | computing
        varied = [
            f"{name}={as_values(name, values)}" for name, values in options.pop("vary", {}).items()
        ]
        words = [*as_flags(options), *(word for text in varied for word in (flag("vary"), text))]
        return shlex.join(["digitlab", "study", *words])


def as_values(name: str, values: Iterable[object]) -> str:
    texts = [as_text(value) for value in values]
    has_lists = SETTINGS[name].kind.is_list or any("," in text for text in texts)
    return ("/" if has_lists else ",").join(texts)


def parse_design(options: Mapping[str, object]) -> Design:
    """Reads the settings and a study's own options, each by itself."""
    given = {name: value for name, value in options.items() if value is not None}
    vary = _parse_vary(given.pop("vary", {}))
    own = {name: s.parse(given.pop(name)) for name, s in STUDY_SETTINGS.items() if name in given}
    settings = parse_settings(given, OTHER_OPTIONS)
    if "order" in own and own.setdefault("plan", "order") != "order":
        raise SettingError("order", f"belongs to the plan order, not to {own['plan']}")
    if own.get("order") == "all":
        del own["order"]
    if both := vary.keys() & settings.keys():
        raise SettingError(
            "vary", f"gives values for {min(both)}, which is also set; leave one out"
        )
    if "drop_branches" in vary and own.get("plan", "single") != "single":
        raise SettingError(
            "vary", "cannot change drop_branches, which this plan sets; use the plan single"
        )
    return Design(settings=settings, vary=vary, **own)


def _parse_vary(vary: Any) -> dict[str, list[Any]]:
    """From a mapping of names to values, or from texts like "dropout=0,0.2"."""
    if isinstance(vary, Mapping):
        pairs = list(vary.items())
    else:
        texts = vary if isinstance(vary, list | tuple) else [vary]
        if not all(isinstance(text, str) for text in texts):
            raise SettingError(
                "vary", "must be one table of names and values, or texts like dropout=0,0.2"
            )
        pairs = [text.partition("=")[::2] for text in texts]
    parsed = {}
    for typed, values in pairs:
        name = str(typed).strip().lower().lstrip("-").replace("-", "_")
        if name in UNVARIABLE:
            raise SettingError("vary", f"cannot change {name}: {UNVARIABLE[name]}")
        if name not in VARIABLE:
            known = ", ".join(VARIABLE)
            raise SettingError(
                "vary", f"knows no setting {name!r}{suggestion(name, VARIABLE)}; use {known}"
            )
        if name in parsed:
            raise SettingError("vary", f"names {name} twice; give its values together")
        parsed[name] = _parse_values(name, values)
    return parsed


def _split_values(name: str, text: str) -> list[str]:
    """Commas separate values, unless those are lists, or there is a slash outside a path."""
    kind = SETTINGS[name].kind
    by_slash = kind.is_list or ("/" in text and ".py:" not in text)
    return text.split("/" if by_slash else ",")


def _parse_values(name: str, values: Any) -> list[Any]:
    if isinstance(values, str):
        values = [text.strip() for text in _split_values(name, values) if text.strip()]
    try:
        parsed = [
            SETTINGS[name].parse(v) for v in (values if isinstance(values, Iterable) else [values])
        ]
    except SettingError as error:
        raise SettingError("vary", str(error)) from None
    if len(set(parsed)) < 2:
        example = (
            f"{name}=A/B, since each is a list" if SETTINGS[name].kind.is_list else f"{name}=A,B"
        )
        raise SettingError(
            "vary", f"needs two different values or nothing differs; write {example}"
        )
    return list(dict.fromkeys(parsed))


def with_study_file(path: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """A TOML file's options, except where the given ones set or vary the same setting."""
    stored = _read_toml(path)
    try:
        theirs = _parse_vary(stored.pop("vary", {}))
        parse_settings(
            {name: value for name, value in stored.items() if name not in OTHER_OPTIONS},
            OTHER_OPTIONS,
        )
    except InputError as error:
        layout = "settings go above [vary], and lists of values below it"
        raise InputError(f"{path}: {error} ({layout})") from error
    for name in stored.keys() & {"data", "test_data"}:
        if not str(stored[name]).startswith(STORED):
            stored[name] = path.parent / Path(str(stored[name])).expanduser()
    for name in stored.keys() & {"labels", "test_labels", "class_names"}:
        if os.path.isfile(beside := path.parent / str(stored[name])):  # noqa: PTH113
            stored[name] = beside
    for name in CODE_SETTINGS:
        if name in stored:
            stored[name] = _code_beside(path, stored[name])
        if name in theirs:
            theirs[name] = [_code_beside(path, value) for value in theirs[name]]
    ours = _parse_vary(given.get("vary", {}))
    vary = {name: values for name, values in theirs.items() if name not in given} | ours
    return {name: value for name, value in stored.items() if name not in ours} | {
        **given,
        "vary": vary,
    }


def _code_beside(study_file: Path, value: str) -> str:
    return str(study_file.parent / Path(value).expanduser()) if is_code(value) else value


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"the study file {path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    options = {name.lower().replace("-", "_"): value for name, value in table.items()}
    if not options:
        raise InputError(f'{path} holds no settings; start with a line like preset = "small"')
    if len(options) < len(table):
        raise InputError(f"{path} gives one setting twice, under two spellings; keep one")
    if isinstance(options.get("plain"), bool):
        options["residual"] = not options.pop("plain")
    return options
