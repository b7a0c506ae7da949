"""Reads a study's options from a TOML file. Paths in it are relative to its folder."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from digitlab.data.given import label_choice
from digitlab.data.names import names_file
from digitlab.errors import InputError
from digitlab.settings.kinds import is_code
from digitlab.settings.options import MNIST, STORED
from digitlab.settings.resolving import parse_settings
from digitlab.settings.spec import CODE_SETTINGS, SETTINGS
from digitlab.studies.design.parsing import (
    OTHER_OPTIONS,
    parse_configurations,
    parse_tune,
    parse_vary,
)


def with_study_file(path: Path, given: Mapping[str, Any]) -> dict[str, Any]:
    """Merge a file's options with the given ones, which win wherever both name a setting."""
    stored = _read_toml(path)
    try:
        vary, tune = parse_vary(stored.pop("vary", {})), parse_tune(stored.pop("tune", {}))
        configurations = parse_configurations(stored.pop("configurations", {}))
        parse_settings({k: v for k, v in stored.items() if k not in OTHER_OPTIONS}, OTHER_OPTIONS)
    except InputError as error:
        layout = "shared settings go above every [table], and lists of values under [vary]"
        raise InputError(f"{path}: {error} ({layout})") from error
    if "data" in vary:
        vary["data"] = [_data_beside(path, value) for value in vary["data"]]
    for settings in (stored, *configurations.values()):
        _resolve_data_paths(path, settings)
        settings.update(
            {n: _code_beside(path, settings[n]) for n in CODE_SETTINGS if n in settings}
        )
    if "measure" in stored:
        stored["measure"] = _code_beside(path, stored["measure"])
    if "track" in stored:
        tracked = SETTINGS["track"].parse(stored["track"])
        stored["track"] = [_code_beside(path, each) for each in tracked]
    for name in vary.keys() & CODE_SETTINGS:
        vary[name] = [_code_beside(path, value) for value in vary[name]]

    our_vary, our_tune = parse_vary(given.get("vary", {})), parse_tune(given.get("tune", {}))
    replaced = {*given, *our_vary, *our_tune}
    if str(given.get("seeds", "auto")).lower() != "auto":
        replaced.add("max_seeds")

    def kept(options: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in options.items() if name not in replaced}

    return (
        kept(stored)
        | dict(given)
        | {
            "vary": kept(vary) | our_vary,
            "tune": kept(tune) | our_tune,
            "configurations": configurations
            | parse_configurations(given.get("configurations", {})),
        }
    )


def _resolve_data_paths(path: Path, stored: dict[str, Any]) -> None:
    for name in stored.keys() & {"data", "test_data"}:
        stored[name] = _data_beside(path, stored[name])
    for name in stored.keys() & {"labels", "test_labels"}:
        data = stored.get("test_data") if name == "test_labels" else None
        file, column = label_choice(
            str(stored[name]), data or stored.get("data", path), path.parent
        )
        if file:
            stored[name] = f"{file}:{column}" if column else file
    names = stored.get("class_names")
    if isinstance(names, str):
        beside = path.parent / Path(names).expanduser()
        if names_file(beside):
            stored["class_names"] = beside
        elif names_file(names):
            raise InputError(f"{path}: class_names is taken from its folder, which has no {names}")


def _data_beside(study_file: Path, value: object) -> str:
    text = str(value)
    beside = study_file.parent / Path(text).expanduser()
    is_named = text.startswith(STORED) or (text.lower() == MNIST and not beside.exists())
    return text if is_named else str(beside)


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
