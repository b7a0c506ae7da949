"""Reads the signatures of the user's functions, which get the keywords that they name."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any


def parameters_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """Return a function's parameters, leaving their annotations unevaluated."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.STRING).parameters
    return inspect.signature(function).parameters


def takes(function: Callable[..., Any], keyword: str) -> bool:
    """Whether a function, or a module's `forward`, names this argument and leaves it unbound."""
    if keyword in getattr(function, "keywords", ()):
        return False
    is_module = hasattr(function, "forward") and not isinstance(function, type)
    try:
        return keyword in parameters_of(function.forward if is_module else function)  # type: ignore[attr-defined]
    except ValueError:  # Some compiled functions have no signature.
        return False


def takes_channels(make_model: Callable[..., Any]) -> bool:
    """Whether a model's maker asks for the images' channels, and not for a layer's, such as 32."""
    if not takes(make_model, "channels"):
        return False
    parameter = parameters_of(make_model)["channels"]
    return parameter.default in (parameter.empty, None, 1, 3)
