"""Copies the user's code with all that it holds, so that no run begins where another ended.

A loss may count its steps in an attribute, a closure, a global or another module of the user's.
`copy.deepcopy` leaves functions, classes and modules as they are, so cloudpickle does it.
"""

import contextlib
import functools
import inspect
import io
import pickle
import sys
import threading
import types
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from digitlab.errors import InputError
from digitlab.training.callables import modules_behind
from digitlab.training.code import Code

# Compiled code never changes, and cloudpickle would drop the file name that tracebacks need.
SHARED = io.IOBase | np.memmap | types.CodeType
_registering = threading.Lock()


class Snapshot:
    """Several pieces of code as they now are. Whatever they share, their copies share too."""

    def __init__(self, code: Mapping[str, Code]) -> None:
        self._code, file = code, io.BytesIO()
        functions = {setting: each.function for setting, each in code.items()}
        modules = {name for each in code.values() for name in each.modules}
        modules.update(*map(modules_behind, functions.values()))
        with _by_value(modules):
            pickler = _Pickler(file, {"__main__", *modules})
            try:
                pickler.dump(functions)
            except Exception as error:  # The user's objects can raise anything.
                raise self._refusal(str(error)) from error
        self.content, self._shared = file.getvalue(), pickler.shared

    def check_complete(self) -> "Snapshot":
        """Refuse code whose copies would share a Python generator, which remembers its place."""
        if any(map(inspect.isgenerator, self._shared)):
            raise self._refusal("it holds a Python generator; make that inside a function")
        return self

    def copy(self) -> dict[str, Code]:
        try:
            functions = _Unpickler(io.BytesIO(self.content), self._shared).load()
        except Exception as error:
            raise self._refusal(str(error)) from error
        return {name: replace(each, given=functions[name]) for name, each in self._code.items()}

    def _refusal(self, cause: str) -> InputError:
        names = ", ".join(each.reference for each in self._code.values())
        return InputError(f"{names} cannot be copied for each run: {cause}")


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out what cannot be copied, such as a lock or an open file. Copies share those."""

    def __init__(self, file: io.BytesIO, modules: set[str]) -> None:
        super().__init__(file)
        self._modules, self.shared = modules, list[object]()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, functools._lru_cache_wrapper) and value.__module__ in self._modules:
            return _with_new_cache, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)

    def persistent_id(self, value: object) -> int | None:
        if not (isinstance(value, SHARED) or self._is_unpicklable(value)):
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def _is_unpicklable(self, value: object) -> bool:
        kind = type(value)
        is_plain = kind in (str, bytes, bytearray, int, float, tuple, list, dict, set)
        if is_plain or kind in self.dispatch_table or kind is pickle.PickleBuffer:
            return False
        if inspect.isclass(value) or inspect.isfunction(value):
            return False
        try:
            value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        except Exception:
            return True
        return False


def _with_new_cache(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[object]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, place: int) -> object:
        return self._shared[place]

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not (module.startswith("cloudpickle") and name.startswith("_make_skeleton_")):
            return found
        # Given a class's ID, cloudpickle would overwrite the user's own class with the copy.
        return lambda *arguments: found(*arguments[:-2], None, arguments[-1])


@contextlib.contextmanager
def _by_value(names: set[str]) -> Iterator[None]:
    """Let cloudpickle copy these modules' contents, where it would otherwise only name them."""
    with _registering:
        new = (names & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
        modules = [sys.modules[name] for name in new]
        modules = [each for each in modules if str(vars(each).get("__file__")).endswith(".py")]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
