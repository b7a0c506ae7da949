"""Options that several commands share. Values stay text here, and settings/ parses them."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from typer.core import TyperCommand, TyperGroup

from digitlab.errors import SettingError
from digitlab.settings.declaration import Setting
from digitlab.settings.description import flag
from digitlab.settings.kinds import SWITCH
from digitlab.settings.options import ANY_CHECKPOINT

# `evaluate` takes these several times. Other commands refuse a repeat.
ASKED_ONCE = ("under", "measure")
Command = TypeVar("Command", bound=Callable[..., None])

Id = Annotated[
    str, typer.Argument(metavar="ID", help="A name, an ID, any unique prefix of one, or latest.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Checkpoint = Annotated[
    str | None, typer.Option(metavar="selected|final|initial", help=ANY_CHECKPOINT.help)
]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")]
OwnModels = Annotated[
    list[str] | None,
    typer.Option("--model", metavar="FILE.py:NAME", help="The code of each model of your own."),
]
OwnModel = Annotated[
    str | None,
    typer.Option("--model", metavar="FILE.py:NAME", help="For a run of your own model, its code."),
]


def _with_bare_switches(parameters: list[Any]) -> list[Any]:
    """Hide the type that Typer's --help would show beside an option that takes no value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class Verb(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = [each.partition("=")[0] for each in args]
        for parameter in self.params:
            is_repeated = parameter.name in ASKED_ONCE and named.count(parameter.opts[0]) > 1
            if is_repeated and not parameter.multiple:
                raise SettingError(
                    str(parameter.name), "is given twice, and a verdict has only one"
                )
        return super().parse_args(ctx, args)

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


class Verbs(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_switches(super().get_params(ctx))


def _parameter(setting: Setting, panel: str) -> inspect.Parameter:
    name, choices = flag(setting.name), setting.kind.choices
    kind: Any = str | None
    if setting.kind is SWITCH:
        name += f"/{flag(setting.name, on=False)}"
        kind = bool | None
    elif setting.kind.is_repeated:
        kind = list[str] | None
    text = f"{setting.help} One of {', '.join(choices)}." if choices else setting.help
    metavar = "NAME" if choices else "VALUE"
    if setting.kind.takes_code or setting.kind.is_repeated:
        text, metavar = f"{setting.help} It may be {setting.kind.allowed}.", "NAME"
    aliases = ["--learning-rate"] if setting.name == "lr" else []
    option = typer.Option(
        name,
        *aliases,
        help=text,
        metavar=metavar,
        show_default=False,
        rich_help_panel=setting.group or panel,
    )
    keyword = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(
        setting.name, keyword, default=None, annotation=Annotated[kind, option]
    )


def with_options(panel: str, settings: Iterable[Setting]) -> Callable[[Command], Command]:
    """Give a command an option for each setting, which it receives among its keyword arguments."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        added = [_parameter(setting, panel) for setting in settings]
        command.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        command.__annotations__ |= {parameter.name: parameter.annotation for parameter in added}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value not in (None, [])}


def start_loading(is_likely_needed: bool = True) -> None:
    """Unpack MNIST on another core, while this one imports the rest of the package."""
    if is_likely_needed:
        from digitlab.data import mnist

        mnist.load_in_background()
