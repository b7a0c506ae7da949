"""Pickles work for a process that shares no memory with this one, here or on a cluster.

The user's own modules go by value, with all that they hold now, so none of their code runs again.
"""

import contextlib
import functools
import inspect
import io
import marshal
import pickle
import random
import sys
import threading
import types
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from digitlab.data import mnist
from digitlab.data.dataset import Dataset
from digitlab.engines.protocol import Backend
from digitlab.engines.selection import backend_named
from digitlab.errors import CannotBeSent
from digitlab.training import imports
from digitlab.training.callables import imported_in
from digitlab.training.code import Code

MODULE_FACTS = ("__name__", "__file__", "__path__", "__package__")
_packing = threading.Lock()  # cloudpickle has one list of modules for all threads.


def packed(work: object) -> bytes:
    """Pickle some work, or say what in the user's code prevents that."""
    with _packing, contextlib.ExitStack() as registrations:
        pickler = _Pickler(file := io.BytesIO(), registrations)
        try:
            pickler.dump(work)
            while pickler.imported_later:
                pickler.dump(sys.modules[pickler.imported_later.pop()])
        except Exception as error:  # The user's objects can raise anything.
            problem = f"your code cannot be sent to each run's own process: {error}"
            remedy = "make or open that inside your function, or use logging"
            raise CannotBeSent(f"{problem}; {remedy}") from error
    return file.getvalue()


def unpacked(content: bytes) -> Any:
    """Rebuild the work. It replaces the user's modules, so do this only in a run's own process."""
    unpickler = pickle.Unpickler(file := io.BytesIO(content))
    work = unpickler.load()
    while file.tell() < len(content):
        unpickler.load()
    return work


@dataclass
class _Namespace:
    """Stands for a module's dictionary, so that it and its functions share it on arrival."""

    module: types.ModuleType


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, registrations: contextlib.ExitStack) -> None:
        super().__init__(file)
        self._registrations, self._is_own = registrations, functools.cache(self._register)
        self._shared = {id(each): at for at, each in enumerate(_one_in_each_process())}
        self.imported_later: list[str] = []  # the user's modules that functions import as they run

    def _register(self, name: object) -> bool:
        """Have a module pickled by value if it is the user's, and return whether it is."""
        module = sys.modules.get(str(name))
        file = Path(str(getattr(module, "__file__", "")))
        if module is None or name == "__main__" or file.suffix != ".py" or not imports.is_own(file):
            return False
        if name not in cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(module)
            self._registrations.callback(cloudpickle.unregister_pickle_by_value, module)
        self.globals_ref[id(vars(module))] = _Namespace(module)
        return True

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._shared:
            return _local_one, (self._shared[id(value)],)
        match value:
            case Code(given=None):
                return Code, (value.reference, value.source, value.imports, value.function)
            case Backend():
                return backend_named, (value.name, value.instruction_set)
            case Dataset() if value.info.bundled:
                return mnist.with_info, (value.info,)
            case types.CodeType():  # cloudpickle would drop the file's name, which tracebacks need.
                return marshal.loads, (marshal.dumps(value),)
            case io.TextIOWrapper() | io.BufferedWriter() | io.BufferedRandom() | io.FileIO():
                raise TypeError(f"it holds the open file {getattr(value, 'name', '')}")
        return self._reduced_code(value) or super().reducer_override(value)

    def _reduced_code(self, value: Any) -> Any:
        """Reduce the user's modules and caches, and note which modules their functions need."""
        if isinstance(value, _Namespace):
            return _namespace_of, (_facts_of(value.module),)
        if inspect.ismodule(value) and self._is_own(value.__name__):
            # Its contents come after it, since modules may import each other.
            held = {name: each for name, each in vars(value).items() if not name.startswith("__")}
            return _module_with, (_facts_of(value),), held
        is_cache = isinstance(value, functools._lru_cache_wrapper)
        if not (is_cache or inspect.isfunction(value) or inspect.isclass(value)):
            return None
        if self._is_own(value.__module__) or value.__module__ == "__main__":
            if is_cache:
                return _cached, (value.__wrapped__, value.cache_parameters())
            if inspect.isfunction(value):
                self.imported_later += filter(self._is_own, imported_in(value.__code__))
        return None


def _facts_of(module: types.ModuleType) -> dict[str, Any]:
    return {name: vars(module)[name] for name in MODULE_FACTS if name in vars(module)}


def _module_with(facts: dict[str, Any]) -> types.ModuleType:
    if (name := facts["__name__"]) not in _received:
        sys.modules[name] = _received[name] = types.ModuleType(name)
        vars(_received[name]).update(facts)
    return _received[name]


def _namespace_of(facts: dict[str, Any]) -> dict[str, Any]:
    return vars(_module_with(facts))


def _cached(function: Any, options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _one_in_each_process() -> list[object]:
    """List the output streams, and the global generators, which each run seeds."""
    torch = sys.modules.get("torch")
    generators = random.random.__self__, np.random.rand.__self__  # type: ignore[attr-defined]
    return [sys.stdout, sys.stderr, *generators, *([torch.default_generator] if torch else [])]


def _local_one(at: int) -> object:
    return _one_in_each_process()[at]


_received: dict[str, types.ModuleType] = {}
