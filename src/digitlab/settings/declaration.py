"""What a setting states about itself. Flags, the form, checks and descriptions follow from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from digitlab.errors import SettingError, suggestion
from digitlab.settings.kinds import Kind

ALWAYS_RECORDED = object()


class Prerequisite(NamedTuple):
    """A condition that a spec must meet for a setting to have any effect."""

    holds: Callable[[Any], bool]  # of a Spec
    when_unmet: str  # ends the sentence "It has no effect ..."


@dataclass(frozen=True)
class Setting:
    kind: Kind
    help: str
    name: str = ""
    title: str = ""  # in the lab's form
    group: str = ""  # in the form and in --help
    older: object = ALWAYS_RECORDED  # its value in records from before it existed
    needs: tuple[Prerequisite, ...] = ()

    def parse(self, value: object) -> Any:
        try:
            return self.kind.parse(value)
        except SettingError:
            raise
        except ValueError:
            typed = str(value)[:60] + ("…" if len(str(value)) > 60 else "")
            hint = suggestion(typed, self.kind.choices)
            problem = f"must be {self.kind.allowed}, not {typed!r}{hint}"
            raise SettingError(self.name, problem) from None

    def unmet(self, spec: object) -> Prerequisite | None:
        return next((condition for condition in self.needs if not condition.holds(spec)), None)


def by_name(*settings: Setting) -> dict[str, Setting]:
    return {setting.name: setting for setting in settings}
