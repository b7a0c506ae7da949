"""Runs the digitlab command in a process of its own, and measures all of it."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str


def measure(*arguments: str, home: str | None = None, package: str | None = None) -> Usage:
    """Without a home, the command gets an empty store. `package` holds another version."""
    with tempfile.TemporaryDirectory() as empty:
        command = [sys.executable, "-m", "digitlab", *arguments]
        env, started = os.environ | {"DIGITLAB_HOME": home or empty}, time.perf_counter()
        env |= {"PYTHONPATH": package} if package else {}
        with subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise subprocess.CalledProcessError(status, command)
        unit = 1 if sys.platform == "darwin" else 1024
        return Usage(time.perf_counter() - started, usage.ru_maxrss * unit / 1e6, output)
