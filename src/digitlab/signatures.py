"""Reads the signatures of the user's functions, which get the keywords that they name."""

import inspect
from collections.abc import Callable
from typing import Any


def takes(function: Callable[..., Any], keyword: str) -> bool:
    """Whether a function, or a module's `forward`, names this argument and leaves it unbound."""
    if keyword in getattr(function, "keywords", ()):
        return False
    is_module = hasattr(function, "forward") and not isinstance(function, type)
    try:
        return keyword in inspect.signature(function.forward if is_module else function).parameters  # type: ignore[attr-defined]
    except ValueError:  # Some compiled functions have no signature.
        return False


def takes_channels(make_model: Callable[..., Any]) -> bool:
    """Whether a model's maker asks for the images' channels, and not for a layer's, such as 32."""
    if not takes(make_model, "channels"):
        return False
    parameter = inspect.signature(make_model).parameters["channels"]
    return parameter.default in (parameter.empty, None, 1, 3)
