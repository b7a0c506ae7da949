"""Finds out whether the user's code remembers its calls, as a loss that counts its steps does.

One run would otherwise begin where the last one ended, and its seed would not decide its result.
"""

import contextlib
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from digitlab.training.callables import Walk, home_of

GENERATORS = ("Generator", "RandomState", "Random")  # of NumPy, PyTorch and Python


class _StateWalk(Walk):
    """Also reads random generators and iterators, but not what has been appended to a list."""

    def __init__(self, homes: Iterable[str], lists: dict[int, tuple[list[Any], int]]) -> None:
        super().__init__("__main__")
        self.homes.update(home for home in homes if not home.startswith("torch."))
        self._lists = lists

    def parts(self, value: Any) -> Iterator[Any]:
        if isinstance(value, list):
            yield from value[: self._lists.setdefault(id(value), (value, len(value)))[1]]
            return
        if type(value).__name__ in GENERATORS or isinstance(value, Iterator):
            with contextlib.suppress(Exception):  # Some iterators cannot be pickled.
                yield value.get_state() if hasattr(value, "get_state") else pickle.dumps(value)
            return
        yield from super().parts(value)


def is_changed_by(
    action: Callable[[], object], functions: Iterable[Any], modules: set[str]
) -> bool:
    """Whether an action changes any value that these functions, or these modules, hold."""
    functions, lists = list(functions), dict[int, tuple[list[Any], int]]()
    held = [vars(sys.modules[name]) for name in sorted(modules & sys.modules.keys())]

    def state() -> list[str]:
        walk = _StateWalk({*map(home_of, functions), *modules}, lists)
        walk.visit(tuple(functions), 0)
        for names in held:
            walk.visit({key: each for key, each in names.items() if not key.startswith("__")}, 0)
        return walk.values

    before = state()
    action()
    return state() != before
