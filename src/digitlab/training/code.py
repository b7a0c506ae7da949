"""The user's own model, optimiser or loss: how it is named, loaded and recorded."""

import functools
import hashlib
import inspect
import re
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from digitlab.errors import CodeError, InputError, SettingError
from digitlab.settings.kinds import CODE

LONGEST_SOURCE = 1_000_000  # characters
SIMPLE = (bool, int, float, str, tuple, type(None))


@dataclass(frozen=True)
class Code:
    reference: str  # as the Spec holds it: FILE.py:NAME, or python:NAME
    source: str
    given: Callable[..., Any] | None = None  # if it came as a callable, and not as a file

    @classmethod
    def of_callable(cls, given: Callable[..., Any]) -> "Code":
        return cls(f"python:{_name_of(given)}", "\n\n".join(_sources(given, set())), given)

    @classmethod
    def in_file(cls, setting: str, reference: str) -> "Code":
        """Runs the file, so call it only for one that the user has named just now."""
        match = CODE.fullmatch(reference)
        if not (match and match["file"]):
            problem = f"{reference} was given as a Python object; give it again in Python"
            raise SettingError(setting, f"{problem}, or as FILE.py:NAME")
        try:
            source = Path(match["file"]).expanduser().read_text("utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            cause = getattr(error, "strerror", "it is not UTF-8 text")
            raise SettingError(setting, f"{match['file']} cannot be read: {cause}") from error
        if len(source) > LONGEST_SOURCE:
            raise SettingError(setting, f"{match['file']} has over {LONGEST_SOURCE:,} characters")
        code = cls(reference, source)
        try:
            found = code.function
        except AttributeError:
            found = None
        if not callable(found):
            raise SettingError(setting, f"{match['file']} has no function {match['name']}")
        return code

    @property
    def function(self) -> Any:
        """A file's is found from its source text, so a cluster's worker needs no copy of it."""
        if self.given:
            return self.given
        file, _, name = self.reference.rpartition(":")
        return functools.reduce(getattr, name.split("."), _module(file, self.source))


@functools.cache
def _module(file: str, source: str) -> types.ModuleType:
    """As for a script, the modules beside it can be imported."""
    path = Path(file).expanduser().absolute()
    digest = hashlib.sha256(f"{path}{source}".encode()).hexdigest()
    module = types.ModuleType(f"{path.stem}_{digest[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        failure = CodeError.of(error)
        raise InputError(f"{file} cannot be loaded, as {failure.message}", failure.trace) from error
    return module


def _name_of(given: Any) -> str:
    """With the plain values that it has been bound to, so that variants can be told apart."""
    bound: list[str] = []
    if isinstance(given, functools.partial):
        bound = [*map(_shown, given.args), *(f"{k}={_shown(v)}" for k, v in given.keywords.items())]
        given = given.func
    if inspect.isfunction(given):
        closed = dict(inspect.getclosurevars(given).nonlocals)
        defaults = {
            name: parameter.default
            for name, parameter in inspect.signature(given).parameters.items()
            if given.__name__ == "<lambda>"
        }
        bound += [f"{k}={v!r}" for k, v in (closed | defaults).items() if isinstance(v, SIMPLE)]
    name = str(getattr(given, "__name__", type(given).__name__)).strip("<>")
    return f"{name}({' '.join(bound)})"[:150] if bound else name


def _shown(value: object) -> str:
    return repr(value) if isinstance(value, SIMPLE) else _name_of(value)


def _sources(given: Any, seen: set[int]) -> Iterator[str]:
    """Its own text, and that of the functions and classes of its module that it names."""
    given = given.func if isinstance(given, functools.partial) else given
    if not (inspect.isfunction(given) or inspect.isclass(given)):
        # An address would differ from one process to the next.
        yield "# " + re.sub(r" at 0x\w+", "", repr(given))
        given = type(given)
    if id(given) in seen or given.__module__.partition(".")[0] in ("torch", "builtins"):
        return
    seen.add(id(given))
    try:
        text = inspect.getsource(given)
    except (OSError, TypeError):
        yield f"# Python does not have the source of {given.__qualname__}."
        return
    yield text
    namespace = getattr(sys.modules.get(given.__module__), "__dict__", {})
    if inspect.isfunction(given):
        namespace = given.__globals__ | dict(inspect.getclosurevars(given).nonlocals)
    for word in dict.fromkeys(re.findall(r"\w+", text)):
        named = namespace.get(word)
        is_code = inspect.isfunction(named) or inspect.isclass(named)
        if is_code and named.__module__ == given.__module__:
            yield from _sources(named, seen)
