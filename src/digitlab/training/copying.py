"""Copies the user's code with all that it holds, so that no run begins where another ended.

A loss may count its steps in an attribute, a closure, a global or another module of the user's.
`copy.deepcopy` leaves functions, classes and modules as they are, so cloudpickle does it. A copy is
not always true to its original, so only code that is seen to change is copied.
"""

import contextlib
import functools
import inspect
import io
import pickle
import random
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

# Of compiled code, cloudpickle would drop the file name that tracebacks need.
SHARED = io.IOBase | np.memmap | types.CodeType
_registering = threading.Lock()


class Snapshot:
    """Several pieces of code as they now are. Whatever they share, their copies share too."""

    def __init__(self, code: Mapping[str, Code]) -> None:
        self._code, file = code, io.BytesIO()
        functions = {setting: each.function for setting, each in code.items()}
        modules = {name for each in code.values() for name in each.modules}
        modules.update(*map(modules_behind, functions.values()))
        with _by_value(modules) as copied:
            pickler = _Pickler(file, copied)
            try:
                pickler.dump(functions)
                self._obstacle = _obstacle_among(pickler.shared)
            except Exception as error:  # The user's objects can raise anything.
                self._obstacle = f"it cannot be pickled ({error})"
        self._content, self._shared = file.getvalue(), pickler.shared

    @property
    def is_outdated(self) -> bool:
        """Whether the code has since changed a value that it holds, or may have done so unseen."""
        return bool(self._obstacle) or Snapshot(self._code)._content != self._content

    def check_can_be_copied(self) -> None:
        if self._obstacle:
            raise self.refusal(self._obstacle)

    def copy(self) -> dict[str, Code]:
        self.check_can_be_copied()
        try:
            functions = _Unpickler(io.BytesIO(self._content), self._shared).load()
        except Exception as error:
            raise self.refusal(str(error)) from error
        return {name: replace(each, given=functions[name]) for name, each in self._code.items()}

    def refusal(self, cause: str) -> InputError:
        names = ", ".join(each.reference for each in self._code.values())
        problem = f"{names} may keep state from run to run, and cannot be copied for each run"
        return InputError(f"{problem}, as {cause}; keep such state in the model, or log to a file")


def _obstacle_among(shared: list[object]) -> str:
    """Say whether copies would share an iterator, which remembers its place."""
    if any(isinstance(each, Iterator) and not isinstance(each, io.IOBase) for each in shared):
        return "it holds a Python generator or an iterator"
    return ""


def _global_generators() -> list[object]:
    """List the generators that each run seeds, which `from random import random` holds too."""
    torch = sys.modules.get("torch")
    ours = random.random.__self__, np.random.rand.__self__  # type: ignore[attr-defined]
    return [*ours, *([torch.default_generator] if torch else [])]


def _global_generator(at: int) -> object:
    return _global_generators()[at]


class CodePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles code so that it draws from the global generators of whichever process loads it."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._generators = {id(each): at for at, each in enumerate(_global_generators())}

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._generators:
            return _global_generator, (self._generators[id(value)],)
        return super().reducer_override(value)


class _Pickler(CodePickler):
    """Leaves out what cannot be copied, such as a lock or an open file. Copies share those."""

    def __init__(self, file: io.BytesIO, modules: set[str]) -> None:
        super().__init__(file)
        self._modules, self.shared = modules, list[object]()

    def reducer_override(self, value: Any) -> Any:
        if inspect.ismodule(value) and value.__name__ in self._modules:
            # Its contents come after it, since modules may import each other.
            held = {name: each for name, each in vars(value).items() if not name.startswith("__")}
            return types.ModuleType, (value.__name__,), held
        is_cached = isinstance(value, functools._lru_cache_wrapper)
        if is_cached and value.__module__ in {"__main__", *self._modules}:
            entries = value.cache_info().currsize
            return _with_new_cache, (value.__wrapped__, value.cache_parameters(), entries)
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
        if inspect.isclass(value) or inspect.isfunction(value) or id(value) in self._generators:
            return False
        try:
            value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        except Exception:
            return True
        return False


def _with_new_cache(function: Any, options: dict[str, Any], _entries: int) -> Any:
    """Give a function an empty cache. The count of its entries only shows that one has filled."""
    return functools.lru_cache(**options)(function)


def _anew(value: Any) -> Any:
    """Copy compiled code, to which `torch.compile` ties its globals, and leave anything else."""
    if not isinstance(value, types.CodeType):
        return value
    return value.replace(co_consts=tuple(map(_anew, value.co_consts)))


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, shared: list[object]) -> None:
        super().__init__(file)
        self._shared = shared

    def persistent_load(self, place: int) -> object:
        return _anew(self._shared[place])

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if not (module.startswith("cloudpickle") and name.startswith("_make_skeleton_")):
            return found
        # Given a class's ID, cloudpickle would overwrite the user's own class with the copy.
        return lambda *arguments: found(*arguments[:-2], None, arguments[-1])


@contextlib.contextmanager
def _by_value(names: set[str]) -> Iterator[set[str]]:
    """Let cloudpickle copy these modules' contents, where it would otherwise only name them."""
    with _registering:
        new = (names & sys.modules.keys()) - cloudpickle.list_registry_pickle_by_value()
        modules = [sys.modules[name] for name in new]
        modules = [each for each in modules if str(vars(each).get("__file__")).endswith(".py")]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            yield {module.__name__ for module in modules}
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)
