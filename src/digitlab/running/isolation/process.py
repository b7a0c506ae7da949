"""Starts a process for one piece of work: a fork of this one where that is safe, or a fresh one."""

import contextlib
import functools
import gc
import io
import itertools
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import IO, Any, NamedTuple

from digitlab.engines.protocol import JOB, TURNS
from digitlab.running.isolation import output

Work = Callable[[Callable[[], bool]], Iterable[Any]]  # Its argument says whether to stop.
FRESH_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as p; p.serve_stdin()"
FILES = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom, io.FileIO}


class Task(NamedTuple):
    work: Work | bytes  # packed for a fresh process
    job: int  # its number among those that run side by side
    loggers: output.Loggers
    is_trial: bool  # If so, a fork leaves alone the files that are open for writing.


class Ended(NamedTuple):
    """A process's last message, with any exception that its work raised."""

    error: BaseException | None = None
    has_died: bool = False


def can_fork() -> bool:
    """Whether a fork is safe. It is not on macOS, nor once PyTorch has a GPU."""
    torch = sys.modules.get("torch")
    is_allowed = sys.platform == "linux" and os.environ.get("DIGITLAB_FORK") != "0"
    return is_allowed and hasattr(os, "fork") and not (torch and torch.cuda.is_available())


def open_files() -> list[Any]:
    objects = gc.get_objects()  # With PyTorch they are many, so the loop is left to C.
    return list(itertools.compress(objects, map(FILES.__contains__, map(type, objects))))


def _flush(files: Iterable[Any]) -> None:
    for file in files:
        with contextlib.suppress(OSError, ValueError):  # It may be closed.
            file.flush()


class Process:
    """Does the work, and passes each thing that it yields, prints or logs to `receive`."""

    _wait: Callable[[], object]

    def __init__(self, task: Task, receive: Callable[[Any], None], files: list[Any] | None) -> None:
        """Fork if given this process's open `files`, and otherwise send the task to a fresh one."""
        content, self._is_sent = b"", threading.Event()
        if files is None:
            from digitlab.running.isolation import sending

            content = pickle.dumps(task._replace(work=sending.packed(task.work)))
            self._start_fresh()
        else:
            self._fork(task, files)
        self.listener = threading.Thread(target=self._listen, args=(content, receive), daemon=True)
        self.listener.start()  # It ends when the process is gone.

    def _start_fresh(self) -> None:
        # Ctrl-C is for this process, which then asks the other to stop.
        process = subprocess.Popen(
            [sys.executable, "-c", FRESH_START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        assert process.stdin
        assert process.stdout
        self._to, self._from, self._wait = process.stdin, process.stdout, process.wait

    def _fork(self, task: Task, files: list[Any]) -> None:
        _flush(files)  # Otherwise both processes would write what is buffered.
        # With TURNS, no other thread is inside PyTorch, or forks while these pipes are open.
        with TURNS, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            (child_reads, parent_writes), (parent_reads, child_writes) = os.pipe(), os.pipe()
            pid = os.fork()
            for end in (child_reads, child_writes) if pid else (parent_reads, parent_writes):
                os.close(end)
        if pid == 0:
            try:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                _adopt(files, is_trial=task.is_trial)
                _serve(task, os.fdopen(child_reads, "rb"), os.fdopen(child_writes, "wb"), files)
            finally:
                os._exit(1)
        self._to, self._from = os.fdopen(parent_writes, "wb"), os.fdopen(parent_reads, "rb")
        self._wait = functools.partial(os.waitpid, pid, 0)

    def _listen(self, content: bytes, receive: Callable[[Any], None]) -> None:
        ended = Ended(has_died=True)
        with contextlib.suppress(Exception), self._from:
            self._to.write(content)
            self._to.flush()
            self._is_sent.set()
            while not isinstance(message := pickle.load(self._from), Ended):
                receive(message)
            ended = message
        with contextlib.suppress(OSError):
            self._to.close()
        receive(ended)
        with contextlib.suppress(OSError):
            self._wait()

    def stop(self) -> None:
        """Ask the work to stop, once it has all been sent."""
        if self._is_sent.is_set():
            self._is_sent.clear()
            with contextlib.suppress(OSError, ValueError):  # It may have ended.
                self._to.write(b".")
                self._to.flush()


def _adopt(files: list[Any], *, is_trial: bool) -> None:
    """Let a fork write whole lines to the files that it shares, and read at its own offsets."""
    for file in files:
        with contextlib.suppress(OSError, ValueError):
            if isinstance(file, io.TextIOWrapper) and file.writable():
                file.reconfigure(line_buffering=True)
            elif isinstance(file, io.FileIO) and file.seekable() and not file.writable():
                place, own = file.tell(), os.open(f"/proc/self/fd/{file.fileno()}", os.O_RDONLY)
                os.dup2(own, file.fileno())
                file.seek(place)
            elif isinstance(file, io.FileIO) and is_trial and not file.readable():
                with tempfile.TemporaryFile() as discarded:
                    os.dup2(discarded.fileno(), file.fileno())


def _unpacked(work: Work | bytes) -> Work:
    if not isinstance(work, bytes):
        return work
    from digitlab.running.isolation import sending

    unpacked: Work = sending.unpacked(work)
    return unpacked


def serve_stdin() -> None:
    """Run the task that the parent process writes to this process's standard input."""
    to_parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What compiled code prints must not get among the messages.
    _serve(pickle.load(sys.stdin.buffer), sys.stdin.buffer, to_parent, [])


def _serve(task: Task, from_parent: IO[bytes], to_parent: IO[bytes], files: list[Any]) -> None:
    gc.freeze()  # Only new objects are then collected, or searched for files.
    os.environ[JOB] = str(task.job)
    sending, stopping = threading.Lock(), threading.Event()

    def send(message: object) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        with sending:
            to_parent.write(content)
            to_parent.flush()

    def do_work() -> None:
        try:
            ended = Ended()
            try:
                # Unpacking imports libraries, which must make their own loggers first.
                work = _unpacked(task.work)
                output.forward(send, task.loggers)
                for message in work(stopping.is_set):
                    send(message)
            except Exception as error:
                ended = Ended(error)
            _flush([*files, *open_files()])
            send(ended)
        finally:
            os._exit(0)

    # OpenMP's threads belong to the thread that began them. A fork has lost them, and would wait
    # for them for ever, so the work gets a new thread.
    threading.Thread(target=do_work).start()
    while from_parent.read(1):
        stopping.set()
    os._exit(1)  # The parent is gone, and the work may never look whether to stop.
