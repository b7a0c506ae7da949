"""Turns Ctrl-C, `kill` and a closed terminal into a request to stop, so that work is saved."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Windows has no SIGHUP.
SIGNALS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]
USUAL_HANDLERS = (signal.default_int_handler, signal.SIG_DFL)


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Defer stop signals until the block ends, and yield a function that says if one came.

    A signal that the program handles or ignores, as under nohup, is left alone.
    """
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {each: signal.getsignal(each) for each in SIGNALS if is_main}
    deferred = {each: handler for each, handler in handlers.items() if handler in USUAL_HANDLERS}
    received: list[int] = []

    def defer(number: int, _: object) -> None:
        received.append(number)
        # A second Ctrl-C does not wait. A closing terminal sends its signal twice by itself.
        if number == signal.SIGINT:
            signal.signal(number, deferred[signal.SIGINT])

    for each in deferred:
        signal.signal(each, defer)
    try:
        yield lambda: bool(received)
    finally:
        for each, handler in deferred.items():
            signal.signal(each, handler)
    if received:
        signal.raise_signal(received[0])
