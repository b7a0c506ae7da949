"""What this computer has to offer."""

import contextlib
import functools
import os
import platform
import sys
from pathlib import Path

CGROUP, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """Return how many cores this process may keep busy, which a control group can limit."""
    if sys.platform == "emscripten":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = _limits("", "cpu.max") + _limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return max(1, int(min([cores or 1, *(each[0] / each[1] for each in quotas if each[1:])])))


def available_memory() -> int:
    import psutil

    limits = _limits("", "memory.max") + _limits("memory", "memory.limit_in_bytes")
    return int(min([psutil.virtual_memory().available, *(each[0] for each in limits if each)]))


@functools.cache
def name() -> str:
    """Describe the processor and the system, to tell timings apart without naming the host."""
    model = platform.machine()
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        models = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
        model = next(models, model)
    return f"{model}, {os.cpu_count() or 1} cores, {platform.system()}"


def _limits(controller: str, *files: str) -> list[list[int]]:
    """Return the positive numbers in these files, for this process's control group and each above.

    Version 1 of Linux's control groups has a tree for each controller. Version 2 has one, unnamed.
    """
    own = Path()
    with contextlib.suppress(OSError):
        for line in OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            own = Path(path.lstrip("/")) if controller in controllers.split(",") else own
    found = []
    for group in (own, *own.parents):
        with contextlib.suppress(OSError):
            text = " ".join((CGROUP / controller / group / name).read_text() for name in files)
            found.append([int(word) for word in text.split() if word.isdigit()])
    return found
