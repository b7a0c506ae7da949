"""Writes a call as Python source, with a variable in place of each object that it was given."""

import keyword
import re
from collections.abc import Mapping

GIVEN_IN_PYTHON = ("python:", "weights:")  # These begin the names that stand for such objects.
# A callable's name shows its bound strings, which may include a secret key or a path.
QUOTED = re.compile(r"""b?('[^']*('|$)|"[^"]*("|$))""")
HARMLESS = re.compile(r"""b?['"][^/\\]{0,15}['"]""")


def without_secrets(name: str) -> str:
    return QUOTED.sub(lambda text: text[0] if HARMLESS.fullmatch(text[0]) else "…", name)


def call_text(function: str, *arguments: object, **options: object) -> str:
    """Write the call. A comment explains each variable that is not simply a function's name."""
    variables: dict[str, str] = {}

    def variable_for(name: str) -> str:
        plain = name.removeprefix("python:")
        if plain.isidentifier() and not keyword.iskeyword(plain):
            return plain
        stem = re.split(r"\W", plain)[0]
        return variables.setdefault(plain, f"{stem}_{len(variables) + 1}")

    def written(value: object) -> str:
        if isinstance(value, str) and value.startswith(GIVEN_IN_PYTHON):
            return variable_for(value)
        if isinstance(value, Mapping):
            return "{" + ", ".join(f"{key!r}: {written(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(written, value))}]"
        return repr(value)

    words = [*map(written, arguments), *(f"{k}={written(value)}" for k, value in options.items())]
    meanings = "; ".join(f"{variable} is your {name}" for name, variable in variables.items())
    return f"{function}({', '.join(words)})" + (f"  # {meanings}" if meanings else "")
