"""The code and the starting weights that settings name. A Spec holds only their names."""

import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from digitlab.engines import gpus
from digitlab.errors import SettingError, how_to_install
from digitlab.measures import MEASURE_NAMES, Measure
from digitlab.running.given_weights import START
from digitlab.running.starts import Starts
from digitlab.settings.kinds import CODE, is_code
from digitlab.settings.options import QUESTION
from digitlab.settings.spec import CODE_SETTINGS, MEASURE, TRACK
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.training.code import Code, forget_files
from digitlab.training.record import measure_named

TAKES_A_FUNCTION = {
    "model": (
        "state_dict",
        "a function that makes a new module, as make_model(height, width, classes)",
    ),
    "optimizer": (
        "zero_grad",
        "a function of the module and the rate, as make_optimizer(model, lr)",
    ),
}


class UserObjects:
    """The code and starting weights of one API call. Code runs only through `code_for`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._code: dict[str, Code] = {}
        self.starts = Starts(store)

    def named(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the same options, with a name in place of each Python object."""
        named = {setting: self._name(setting, value) for setting, value in options.items()}
        if isinstance(vary := options.get("vary"), Mapping):
            named["vary"] = {
                setting: [self._name(setting, value) for value in values]
                if isinstance(values, list | tuple)
                else values
                for setting, values in vary.items()
            }
        if isinstance(configurations := options.get("configurations"), Mapping):
            named["configurations"] = {
                name: self.named(own) if isinstance(own, Mapping) else own
                for name, own in configurations.items()
            }
        return named

    def _name(self, setting: str, value: Any) -> Any:
        if setting == TRACK and isinstance(value, list | tuple):
            return [self._name(setting, each) for each in value]
        takes_code = setting in (*CODE_SETTINGS, MEASURE, TRACK)
        if takes_code and callable(value):
            return self._name_callable(setting, value)
        if takes_code and (match := CODE.fullmatch(str(value))) and match["file"]:
            return f"{os.path.normpath(match['file'])}:{match['name']}"
        if setting != START or isinstance(value, str | None):
            return value
        if isinstance(value, StoredRun) and value.unstored:
            return self.starts.name_weights(value.weights())  # type: ignore[attr-defined]
        if hasattr(value, "record"):  # It is a run or a study.
            return value.record.id
        return self.starts.name_weights(value)

    def name_of_code(self, given: object) -> str:
        """Name a model, an optimiser or a loss, without knowing which it is."""
        if callable(given):
            return self._name_callable("code", given)
        return str(self._name("model", given))

    def _name_callable(self, setting: str, given: Callable[..., Any]) -> str:
        attribute, wanted = TAKES_A_FUNCTION.get(setting, ("", ""))
        is_module_class = setting == "model" and isinstance(getattr(given, "func", given), type)
        is_loss_class = setting == "loss" and isinstance(given, type)
        if is_loss_class or (
            hasattr(getattr(given, "func", given), attribute) and not is_module_class
        ):
            raise SettingError(
                setting, f"must be {wanted or 'a function or an instance, not a class'}"
            )
        code = Code.of_callable(given)
        numbered = (f"{code.reference}#{count}" for count in itertools.count(2))
        for reference in itertools.chain([code.reference], numbered):
            if self._code.setdefault(reference, replace(code, reference=reference)).given == given:
                break
        return reference

    def measure(self, given: object, sign: int = +1) -> Measure:
        """Return a measure that was named or given, with any code that it needs."""
        name = QUESTION[MEASURE].parse(self._name(MEASURE, given))
        if is_code(name):
            return measure_named(name, self.code_for({MEASURE: name})[MEASURE], sign)
        if name not in MEASURE_NAMES:
            raise SettingError(MEASURE, "takes no final- here; use checkpoint instead")
        return measure_named(name)

    def measures(self, given: object) -> list[Measure]:
        """Return a list of measures, given a list, one measure or None."""
        found = list(
            map(self.measure, given if isinstance(given, list | tuple) else [given] * bool(given))
        )
        if len({each.name for each in found}) < len(found):
            raise SettingError(MEASURE, "gives two measures one name; rename one")
        return found

    def code_for(self, references: Mapping[str, str]) -> dict[str, Code]:
        """Return the code for each setting. This runs any file that is named."""
        for setting, reference in references.items():
            if setting in CODE_SETTINGS and not gpus.has_torch():
                problem = "needs PyTorch, which is not installed"
                raise SettingError(setting, f"{problem}; {how_to_install('gpu')}")
            if reference not in self._code:
                if not any(each.is_from_a_file for each in self._code.values()):
                    forget_files()
                self._code[reference] = Code.in_file(setting.split()[0], reference)
        return {setting: self._code[reference] for setting, reference in references.items()}
