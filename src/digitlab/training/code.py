"""The user's own model, optimiser or loss: how it is named, loaded and recorded."""

import contextlib
import functools
import hashlib
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from digitlab.errors import CodeError, InputError, SettingError
from digitlab.settings.kinds import CODE
from digitlab.training import imports
from digitlab.training.callables import hash_of_values, hashes_of_modules, name_of, source_of

LONGEST_SOURCE = 1_000_000  # characters


@dataclass(frozen=True)
class Code:
    reference: str  # as the Spec holds it: FILE.py:NAME, or python:NAME
    source: str
    imports: dict[str, str]  # a hash of each module of the user's that it imports, by its name
    given: Callable[..., Any] | None = None  # if it came as a callable, and not as a file

    @classmethod
    def of_callable(cls, given: Callable[..., Any]) -> "Code":
        source, modules = source_of(given)
        return cls(f"python:{name_of(given)}", source, hashes_of_modules(modules), given)

    @classmethod
    def in_file(cls, setting: str, reference: str) -> "Code":
        """Load code by running its file. Call this only for a file that the user just named."""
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
        code = cls(reference, source, _module(match["file"], source)[1])
        try:
            found = code.function
        except AttributeError:
            found = None
        if not callable(found):
            raise SettingError(setting, f"{match['file']} has no function {match['name']}")
        return code

    @property
    def function(self) -> Any:
        """The callable. A file's is rebuilt from its source, so a worker needs no copy of it."""
        if self.given:
            return self.given
        file, _, name = self.reference.rpartition(":")
        return functools.reduce(getattr, name.split("."), _module(file, self.source)[0])

    @property
    def is_from_a_file(self) -> bool:
        return not self.reference.startswith("python:")


def state_of(code: Mapping[str, Code]) -> list[str] | None:
    """Hash the values that some code holds now, or return None if some cannot be seen."""
    hashes = [hash_of_values(each.function, each.imports) for each in code.values()]
    return hashes if all(hashes) else None


def forget_files() -> None:
    """Let each file run again when it is next used, so that its code begins unused."""
    _module.cache_clear()


@functools.cache
def _module(file: str, source: str) -> tuple[types.ModuleType, dict[str, str]]:
    """Run a file, and hash its imports. As for a script, the modules beside it can be imported."""
    path = Path(file).expanduser().absolute()
    digest = hashlib.sha256(f"{path}{source}".encode()).hexdigest()
    module = types.ModuleType(f"{path.stem}_{digest[:8]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    try:
        with _importing_from(path.parent):
            exec(compile(source, path, "exec"), module.__dict__)
            return module, hashes_of_modules(imports.imported_by(source))
    except (Exception, SystemExit) as error:
        failure = CodeError.of(error)
        raise InputError(f"{file} cannot be loaded, as {failure.message}", failure.trace) from error


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Import from this folder, so that a copied folder's files get their own neighbours."""
    for name, module in list(sys.modules.items()):
        file, top = getattr(module, "__dict__", {}).get("__file__"), name.partition(".")[0]
        others = [other for other in _folders if other != folder and _holds(other, top)]
        if file and _holds(folder, top) and any(Path(file).is_relative_to(o) for o in others):
            del sys.modules[name]
    _folders.add(folder)
    sys.path.insert(0, str(folder))
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _holds(folder: Path, module: str) -> bool:
    return (folder / f"{module}.py").is_file() or (folder / module).is_dir()


_folders: set[Path] = set()  # that the user's files have been loaded from
