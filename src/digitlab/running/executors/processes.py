"""Trains runs in another process, since in one process PyTorch's runs on the CPU take turns."""

import contextlib
import multiprocessing.resource_tracker
import os
import signal
import sys
import time
from collections.abc import Hashable, Iterator, Sequence
from multiprocessing.connection import Connection

from digitlab.data.dataset import Dataset
from digitlab.running.executors import sending
from digitlab.running.trying import first_step
from digitlab.training import loop
from digitlab.training.callables import hash_of_values_in, modules_behind
from digitlab.training.loop import Event, Stopped
from digitlab.training.record import Result
from digitlab.training.request import RunRequest

WORTHWHILE_SECONDS = 0.2  # A batch that is over sooner starts no process.
POLL_SECONDS = 0.02
TRY, TRAIN, STOP = range(3)


class Worker:
    """A process that starts when it is first needed, and then serves one run after another."""

    def __init__(self) -> None:
        self._pipe: Connection | None = None
        self._is_ready = False

    def wait_until_ready(self, is_needless: Stopped) -> bool:
        due = time.monotonic() + WORTHWHILE_SECONDS
        while not is_needless():
            if self._pipe is None and time.monotonic() >= due:
                self.start()
            if self._pipe and (self._is_ready or self._pipe.poll()):
                with contextlib.suppress(EOFError, OSError):
                    self._is_ready = self._is_ready or self._pipe.recv()
                return self._is_ready
            time.sleep(POLL_SECONDS)
        return False

    def start(self) -> None:
        from loky.backend import get_context

        # Unlike multiprocessing's, loky's processes do not run the user's script again.
        context = get_context("loky")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with _interrupt_blocked():
            self._process.start()
        theirs.close()
        self._is_ready, self._data_sent = False, set[str]()
        self._agreed: dict[Hashable, bool] = {}

    def close(self) -> None:
        if self._pipe:
            self._process.terminate()
            self._process.join()
            self._pipe.close()
            self._pipe = None

    def agrees_on(self, request: RunRequest) -> bool:
        """Whether the user's code is the same there: its modules' values, and a small step.

        It may not be, if it cannot be pickled or relies on something that was set up here.
        """
        assert self._pipe
        if (code := tuple(request.spec.all_code.items())) not in self._agreed:
            try:
                self._send(TRY, request, modules := _own_modules(request))
                theirs = self._pipe.recv()
                self._agreed[code] = bool(theirs) and theirs == _fingerprint(request, modules)
            except Exception:  # Pickling the user's objects can raise anything.
                self._agreed[code] = False
        return self._agreed[code]

    def train(self, request: RunRequest, stopped: Stopped) -> Iterator[Event]:
        assert self._pipe
        event, is_told = None, False
        try:
            self._send(TRAIN, request)
            while not isinstance(event, Result):
                yield (event := self._pipe.recv())
                if not is_told and (is_told := stopped()):
                    self._pipe.send((STOP, b"", "", None, ()))
        except (EOFError, OSError):
            self.close()
            result = Result(request.new_record())
            result.record.message = (
                "Failed, as its process died. If memory ran out, use fewer jobs."
            )
            yield result

    def _send(self, command: int, request: RunRequest, modules: Sequence[str] = ()) -> None:
        assert self._pipe
        info = request.data.info
        is_there = info.bundled or info.id in self._data_sent
        data = None if is_there else request.data
        self._pipe.send((command, sending.packed(request), info.id, data, modules))
        self._data_sent.add(info.id)


@contextlib.contextmanager
def _interrupt_blocked() -> Iterator[None]:
    """Block Ctrl-C in this thread, so that a new process does not hear it while it starts."""
    if sys.platform == "win32":
        yield
        return
    from loky.backend import resource_tracker

    resource_tracker.ensure_running()  # Starting these would unblock the signal again.
    multiprocessing.resource_tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _serve(pipe: Connection) -> None:
    # Ctrl-C and the terminal's other signals are for the study, which then says STOP.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "setsid"):
        os.setsid()
    sys.stdout = sys.stderr  # What the user's code prints must not spoil `--json`.
    import torch

    torch.optim.SGD([torch.zeros(1)])  # Loading and the first optimiser take seconds.

    datasets: dict[str, Dataset] = {}
    with contextlib.suppress(EOFError, OSError):
        pipe.send(True)
        while True:
            command, packed, data_id, data, modules = pipe.recv()
            if data:
                datasets[data_id] = data
            if command == TRY:
                pipe.send(_tried(packed, datasets.get(data_id), modules))
            elif command == TRAIN:
                for event in loop.train(sending.unpacked(packed, datasets.get(data_id)), pipe.poll):
                    pipe.send(event)


def _own_modules(request: RunRequest) -> list[str]:
    all_code = request.all_code.values()
    names = {name for code in all_code for name in (*code.imports, *modules_behind(code.given))}
    return sorted(names & sys.modules.keys())


def _fingerprint(request: RunRequest, modules: Sequence[str]) -> object:
    # A copy brings its modules' values with it.
    values, weights = hash_of_values_in(() if request.snapshot else modules), first_step(request)
    return weights and (values, weights)


def _tried(packed: bytes, data: Dataset | None, modules: Sequence[str]) -> object:
    try:
        return _fingerprint(sending.unpacked(packed, data), modules)
    except Exception:  # The run then trains in the study's process, which tells what is wrong.
        return None
