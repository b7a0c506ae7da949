"""Brings what a process prints and logs to the process that started it."""

import io
import logging
import logging.handlers
import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple


class Printed(NamedTuple):
    stream: str  # stdout or stderr
    text: str

    def repeat(self) -> None:
        getattr(sys, self.stream).write(self.text)


class Logged(NamedTuple):
    logger: str  # whose handlers it reached
    record: logging.LogRecord

    def repeat(self) -> None:
        for handler in logging.getLogger(self.logger).handlers:
            if self.record.levelno >= handler.level:
                handler.handle(self.record)


Output = Printed | Logged
Send = Callable[[Output], None]
Loggers = dict[str, tuple[int, bool, bool]]  # each one's level, propagation, and if it has handlers


def loggers() -> Loggers:
    """Describe how logging is set up here, for another process to copy."""
    named = logging.root.manager.loggerDict.items()
    return {
        name: (each.level, each.propagate, bool(each.handlers))
        for name, each in [("", logging.root), *named]
        if isinstance(each, logging.Logger) and (each.level or each.handlers or not each.propagate)
    }


def forward(send: Send, setup: Loggers) -> None:
    """Redirect this process's printing, and the loggers in `setup`, to its parent by `send`."""
    for stream in ("stdout", "stderr"):
        text = io.TextIOWrapper(_Stream(stream, send), "utf-8", "replace", "", line_buffering=True)
        setattr(sys, stream, text)
    for name, (level, propagates, has_handlers) in setup.items():
        logger = logging.getLogger(name)
        logger.setLevel(level)
        logger.propagate, logger.handlers = propagates, [_Handler(name, send)] * has_handlers


class _Stream(io.BytesIO):
    def __init__(self, name: str, send: Send) -> None:
        self.name, self._send = name, send

    def write(self, content: Any) -> int:
        self._send(Printed(self.name, bytes(content).decode(errors="replace")))
        return len(content)


class _Handler(logging.handlers.QueueHandler):
    def __init__(self, logger: str, send: Send) -> None:
        logging.Handler.__init__(self)
        self._logger, self._send = logger, send

    def enqueue(self, record: logging.LogRecord) -> None:
        for name, value in vars(record).items():
            try:
                pickle.loads(pickle.dumps(value))
            except Exception:  # It came as an `extra`, which may be any object.
                setattr(record, name, str(value))
        self._send(Logged(self._logger, record))
