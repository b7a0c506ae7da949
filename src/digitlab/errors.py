"""The errors that digitlab raises on purpose. Each message names the cause and the remedy."""

import contextlib
import difflib
import sys
import traceback
from collections.abc import Iterable, Iterator
from pathlib import Path


class DigitlabError(Exception):
    """Something went wrong that the user can act on."""


class InputError(DigitlabError, ValueError):
    """An unusable setting, ID or file. Nothing was changed.

    `script`, if there is one, is Python that would make the input usable.
    """

    def __init__(self, message: str, script: str = "") -> None:
        super().__init__(message, script)
        self.message, self.script = message, script

    def __str__(self) -> str:
        return f"{self.message}:\n\n{self.script}" if self.script else self.message


class SettingError(InputError):
    """One named setting cannot be used."""

    def __init__(self, setting: str, problem: str) -> None:
        super().__init__(f"{setting} {problem}")
        self.args = (setting, problem)  # These make it again when it is unpickled.
        self.setting, self.problem = setting, problem


class CannotBeSent(InputError):
    """The user's code holds something that no other process can have."""


class EngineError(DigitlabError):
    """An engine cannot run here, or gave wrong answers when it was checked."""


class CodeError(DigitlabError):
    """The user's own code raised an exception."""

    def __init__(self, message: str, trace: str) -> None:
        super().__init__(message, trace)
        self.message, self.trace = message, trace

    @classmethod
    def of(cls, error: BaseException) -> "CodeError":
        """Wrap an exception, with a traceback that begins at the user's own first frame."""
        told = traceback.TracebackException.from_exception(error)
        ours = (str(Path(__file__).parent), contextlib.__file__)
        frames = [frame for frame in told.stack if not frame.filename.startswith(ours)]
        first = next((at for at, f in enumerate(frames) if "site-packages" not in f.filename), 0)
        told.stack[:] = frames[first:]
        summary = str(error).partition("\n")[0]
        return cls(f"your code raised {type(error).__name__}: {summary}", "".join(told.format()))

    def __str__(self) -> str:
        return f"{self.message}\n\n{self.trace}".rstrip()


class StoreError(DigitlabError):
    """A stored file cannot be read or written."""


class DamagedError(StoreError):
    """A stored file is not as digitlab wrote it."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message, cause)
        self.message, self.cause = message, cause

    def __str__(self) -> str:
        return self.message


def suggestion(typed: str, known: Iterable[str]) -> str:
    """Return a "did you mean" to end a message with, or nothing if no name is close."""
    close = difflib.get_close_matches(typed.lower(), list(known), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def how_to_install(extra: str) -> str:
    """Return advice on installing an extra. It names no path, since a record may keep it."""
    if Path(sys.prefix, "uv-receipt.toml").exists():  # Each tool of uv's has one.
        return f'repeat your `uv tool install` of digitlab, adding: --with "digitlab[{extra}]"'
    return f'in digitlab\'s folder, run: python -m pip install ".[{extra}]"'


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into advice on installing it."""
    try:
        yield
    except ImportError as error:
        problem = f"{purpose} needs {error.name}, which is not installed"
        raise InputError(f"{problem}; {how_to_install(extra)}") from error
