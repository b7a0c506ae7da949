"""Finds the user's own files that their code imports, so that a change to one is noticed."""

import ast
import hashlib
import importlib.util
import pkgutil
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

BY_NAME = {"import_module", "__import__"}
MODULE_NAME = re.compile(r"\.?[^\W\d][\w.]*")
PACKAGE = Path(__file__).parents[1]

# Each module's spec with the text that it first had, which runs whatever its file says now.
_texts: dict[int, tuple[ModuleSpec, bytes]] = {}


def hashes_of(modules: Iterable[str]) -> dict[str, str]:
    """Hash those of these modules that are the user's own, and whatever they import in turn."""
    hashes, waiting, tried = {}, list(modules), set()
    while waiting:
        if (name := waiting.pop()) in tried:
            continue
        tried.add(name)
        if (spec := _own_module(name)) and spec.origin:
            if id(spec) not in _texts:
                _texts[id(spec)] = spec, Path(spec.origin).read_bytes()
            _, text = _texts[id(spec)]
            hashes[name] = hashlib.sha256(text).hexdigest()[:16]
            waiting += imported_by(
                text, name if spec.submodule_search_locations else name.rpartition(".")[0]
            )
        waiting += filter(None, [name.rpartition(".")[0]])
    return dict(sorted(hashes.items()))


def imported_by(source: str | bytes, package: str | None = None) -> Iterator[str]:
    """Yield every name that may be a module which this source imports, inside functions too."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # It is a compiled extension.
        return
    if BY_NAME & {getattr(node, "attr", None) or getattr(node, "id", None) for node in nodes}:
        texts = (node.value for node in nodes if isinstance(node, ast.Constant))
        yield from named_in(texts, package)
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def named_in(constants: Iterable[object], package: str | None = None) -> Iterator[str]:
    """Yield the modules that code which imports by name may mean by these constants."""
    for text in constants:
        if isinstance(text, str) and MODULE_NAME.fullmatch(text):
            name = f"{package}{text}" if text.startswith(".") else text
            yield name.rstrip(".")
            # The name is completed as it runs, so any module of the package may be meant.
            if name.endswith(".") and (spec := _own_module(name.rstrip("."))):
                inside = pkgutil.iter_modules(list(spec.submodule_search_locations or ()))
                yield from (name + module.name for module in inside)


def _own_module(name: str) -> ModuleSpec | None:
    """Find a module without running any, unless it is part of Python, a library or digitlab."""
    parent, _, last = name.rpartition(".")
    spec: ModuleSpec | None = getattr(sys.modules.get(name), "__spec__", None)
    if spec is None and parent:
        package = _own_module(parent)
        folders = list(package.submodule_search_locations or ()) if package else []
        spec = PathFinder.find_spec(last, folders)
    elif spec is None and name not in sys.modules:
        spec = importlib.util.find_spec(name) if name else None
    if spec is None or name == "__main__":
        return None
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    return spec if any(place and is_own(Path(place)) for place in places) else None


def is_own(path: Path) -> bool:
    """Whether a file or a folder is the user's, and no part of Python, a library or digitlab."""
    libraries = sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()
    return path.exists() and not any(
        path.is_relative_to(str(each)) for each in (*libraries, PACKAGE)
    )
