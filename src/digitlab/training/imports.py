"""Finds the user's own files that their code imports, so that a change to one is noticed."""

import ast
import hashlib
import importlib.util
import site
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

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
            waiting += imported_by(text, spec.parent)
        waiting += filter(None, [name.rpartition(".")[0]])
    return dict(sorted(hashes.items()))


def imported_by(source: str | bytes, package: str | None = None) -> Iterator[str]:
    """Yield every name that may be a module which this source imports, inside functions too."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # It is a compiled extension.
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _own_module(name: str) -> ModuleSpec | None:
    """Find a module, unless it is missing or is part of Python, of a library or of digitlab."""
    parent = name.rpartition(".")[0]
    if parent and not _own_module(parent):  # Looking inside a library would import it.
        return None
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError, AttributeError):
        return None
    if spec is None or name == "__main__":
        return None
    places = [spec.origin] if spec.has_location else spec.submodule_search_locations or ()
    libraries = (
        *(sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()),
        PACKAGE,
    )
    is_own = any(
        place
        and Path(place).exists()
        and not any(Path(place).is_relative_to(str(each)) for each in libraries)
        for place in places
    )
    return spec if is_own else None
