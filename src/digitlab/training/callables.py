"""Names a Python callable and records its source and values, so that variants can be told apart."""

import contextlib
import dis
import functools
import gc
import hashlib
import inspect
import logging
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from digitlab.signatures import parameters_of
from digitlab.training import imports

SIMPLE = (bool, int, float, str, bytes, type(None))
UNKNOWN = "# digitlab cannot see all of this code, so its runs are never reused"
DEEPEST = 100


def name_of(given: Any) -> str:
    """Name a callable, with the plain values that it has been bound to."""
    values: dict[str, Any] = {}
    unnamed: tuple[Any, ...] = ()
    if isinstance(given, functools.partial):
        unnamed, values, given = given.args, dict(given.keywords), given.func
    if inspect.isfunction(given):
        defaults = _defaults(given) if given.__name__ == "<lambda>" else {}
        closed = {**inspect.getclosurevars(given).nonlocals, **defaults}
        values |= {name: value for name, value in closed.items() if _is_plain(value)}
    elif not (inspect.isclass(given) or inspect.isroutine(given)):
        for name, default in _defaults(type(given)).items():
            if _is_plain(value := getattr(given, name, default)) and value != default:
                values[name] = value
    name = str(getattr(given, "__name__", type(given).__name__)).strip("<>")
    bound = [*map(_shown, unnamed), *(f"{key}={_shown(value)}" for key, value in values.items())]
    return f"{name}({' '.join(bound)})"[:150] if bound else name


def _defaults(function: Any) -> dict[str, Any]:
    try:
        parameters = parameters_of(function).values()
    except (TypeError, ValueError):
        return {}
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _is_plain(value: object) -> bool:
    return (
        all(map(_is_plain, value)) if isinstance(value, list | tuple) else isinstance(value, SIMPLE)
    )


def _shown(value: object) -> str:
    return repr(value).replace(", ", ",") if _is_plain(value) else name_of(value)


def source_of(given: Any) -> tuple[str, set[str]]:
    """Return a callable's source text, and the names of the other modules that it uses.

    The text includes the user's code that it names, and a hash of every value that they use.
    """
    walk = _Walk(_home_of(given))
    walk.visit(given, 0)
    digest = hashlib.sha256("\n".join(walk.values).encode()).hexdigest()[:16]
    remarks = [f"# {name_of(given)}; the values that it uses have the hash {digest}."]
    remarks += [f"{UNKNOWN}: {what}." for what in dict.fromkeys(walk.unseen)]
    return "\n\n".join([*walk.texts, "\n".join(remarks)]), walk.modules


def hash_of_values(given: Any, modules: Iterable[str]) -> str:
    """Hash the values in a callable and in these modules, or return "" if some are unseen."""
    walk = _Walk.through(given, modules)
    return "" if walk.unseen else hashlib.sha256("\n".join(walk.values).encode()).hexdigest()


def hashes_of_modules(modules: Iterable[str]) -> dict[str, str]:
    """Hash the text of the user's modules, and their values, which a script may have changed."""
    texts = imports.hashes_of(modules)
    # A script may also have put another of the user's modules, or its code, into one of these.
    if imports.hashes_of(more := _Walk.through(None, texts).modules).keys() - texts.keys():
        return hashes_of_modules({*texts, *more})
    for name in texts.keys() & sys.modules.keys():
        texts[name] += f" {hash_of_values(None, [name])[:16] or UNKNOWN}"
    return texts


def held_by(given: Any, modules: Iterable[str]) -> list[Any]:
    """List the objects that a callable and these modules hold, however indirectly."""
    return [value for _, value in _WalkOfReferences.through(given, modules).visited.values()]


def _home_of(given: Any) -> str:
    given = given.func if isinstance(given, functools.partial) else given
    return str(getattr(given, "__module__", ""))


class _Walk:
    """Visits all that a callable refers to. Code from other modules is noted by its name alone."""

    def __init__(self, *homes: str, reads_source: bool = True) -> None:
        self.homes = {"__main__", *(each for each in homes if not each.startswith("torch."))}
        self._reads_source = reads_source
        self._hidden = ("_",) if reads_source else ("__", "_abc")  # among a class's attributes
        self.texts: list[str] = []
        self.values: list[str] = []
        self.unseen: list[str] = []
        self.modules: set[str] = set()
        # Each object has its number. Holding it keeps it alive, so that no ID comes twice.
        self.visited: dict[int, tuple[int, Any]] = {}

    @classmethod
    def through(cls, given: Any, modules: Iterable[str]) -> "_Walk":
        """Visit a callable, and all that is in those of these modules that have been imported."""
        names = sorted(sys.modules.keys() & set(modules))
        walk = cls(_home_of(given), *names, reads_source=False)
        walk.visit(given, 0)
        for name in names:
            held = vars(sys.modules[name])
            walk.visit({key: held[key] for key in sorted(held) if not key.startswith("__")}, 0)
        return walk

    def visit(self, value: Any, depth: int) -> None:
        if isinstance(value, SIMPLE):
            self.values.append(repr(value))
        elif depth > DEEPEST:
            self.unseen.append("some values lie too deep")
        elif id(value) in self.visited:
            self.values.append(f"object {self.visited[id(value)][0]} again")
        else:
            # Python may or may not share equal tuples, so each one counts as new.
            if not isinstance(value, tuple):
                self.visited[id(value)] = len(self.visited), value
            self.values.append(type(value).__name__)
            try:
                for part in self._parts(value):
                    self.visit(part, depth + 1)
            except Exception:  # The user's objects can raise anything, as a closed file does.
                self.unseen.append(f"it uses a {type(value).__name__}")

    def _parts(self, value: Any) -> Iterator[Any]:
        if inspect.ismodule(value):
            self.modules.add(value.__name__)
            yield value.__name__
        elif isinstance(value, logging.Logger):  # Its cache changes as it is used.
            yield value.name
        elif inspect.ismethod(value):
            yield from (value.__func__, value.__self__)
        elif inspect.isclass(value) or inspect.isroutine(value):
            yield from self._code(value)
        elif isinstance(value, types.CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, functools.partial):
            yield from (value.func, value.args, value.keywords)
        elif isinstance(value, Mapping):
            yield from value.items()
        elif isinstance(value, list | tuple | set | frozenset):
            yield from sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        elif hasattr(value, "__array__"):
            array = np.asarray(value.detach().cpu().double() if hasattr(value, "detach") else value)
            yield from (array.shape, hashlib.sha256(array.tobytes()).hexdigest())
        elif hasattr(value, "__dict__"):
            yield from (type(value), vars(value))
        else:
            yield self._contents(value)

    def _contents(self, value: Any) -> object:
        """Return what an object with no dictionary holds, such as slots or a generator's state."""
        with contextlib.suppress(Exception):  # Not everything can be pickled.
            return value.__reduce_ex__(4)
        if " at 0x" in repr(value):
            self.unseen.append(f"it uses a {type(value).__name__}")
            return None
        return repr(value)

    def _code(self, code: Any) -> Iterator[Any]:
        home = getattr(code, "__module__", "")
        yield f"{home}.{getattr(code, '__qualname__', '')}"
        if home not in self.homes:
            self.modules.add(str(home))
            if inspect.isfunction(code) and imports.is_own(Path(code.__code__.co_filename)):
                yield inspect.getclosurevars(code).nonlocals  # Its module does not hold these.
            return
        try:
            text = inspect.getsource(code) if self._reads_source else ""
            if not any(text in earlier for earlier in self.texts):
                self.texts.append(text)
        except (OSError, TypeError):
            # In a notebook, Python has the source of a class's methods, but not of the class.
            # Special methods may be generated, as those of a dataclass are.
            if not (inspect.isclass(code) or code.__name__.startswith("__")):
                self.unseen.append(f"Python does not have the source of {code.__qualname__}")
        if inspect.isclass(code):
            yield code.__bases__
            for name, member in vars(code).items():
                if inspect.isfunction(member) or not name.startswith(self._hidden):
                    yield from (name, member.fget if isinstance(member, property) else member)
        elif inspect.isfunction(code):
            self.modules.update(imported_in(code.__code__))
            used = {
                n: code.__globals__[n] for n in _names_in(code.__code__) if n in code.__globals__
            }
            yield from (used, dict(inspect.getclosurevars(code).nonlocals), _defaults(code))
            yield code.__code__  # Two lambdas on one line share their text.
        elif hasattr(code, "__wrapped__"):  # It is a cache, a static method or a class method.
            yield code.__wrapped__


class _WalkOfReferences(_Walk):
    """Reads no values, but also looks inside compiled objects, such as generators and files."""

    def _parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, types.ModuleType | types.FunctionType | type | logging.Logger):
            yield from super()._parts(value)
        elif value is not sys.stdout and value is not sys.stderr:
            yield from gc.get_referents(value)


def imported_in(code: types.CodeType) -> Iterator[str]:
    """Yield what the import statements inside a function name."""
    module = ""
    if imports.BY_NAME & set(code.co_names):
        yield from imports.named_in(code.co_consts)
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
        elif isinstance(instruction.argval, types.CodeType):
            yield from imported_in(instruction.argval)


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_in(inner)
