"""What this computer has to offer."""

import contextlib
import functools
import math
import os
import platform
import sys
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """Return how many cores this process may keep busy, which a container can limit."""
    if sys.platform == "emscripten":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _cgroup("cpu.max") or _cgroup("cpu/cpu.cfs_quota_us") + _cgroup("cpu/cpu.cfs_period_us")
    allowed = quota[0] / quota[1] if len(quota) == 2 else math.inf
    return max(1, int(min(cores or 1, allowed)))


def available_memory() -> int:
    import psutil

    limit = _cgroup("memory.max") or _cgroup("memory/memory.limit_in_bytes")
    return int(min([psutil.virtual_memory().available, *limit]))


@functools.cache
def name() -> str:
    """Describe the processor and the system, to tell timings apart without naming the host."""
    model = platform.machine()
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        models = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
        model = next(models, model)
    return f"{model}, {os.cpu_count() or 1} cores, {platform.system()}"


def _cgroup(limit: str) -> list[int]:
    """Return the positive numbers in a Linux control group's limit, or none if it has no limit."""
    with contextlib.suppress(OSError):
        return [int(word) for word in (CGROUP / limit).read_text().split() if word.isdigit()]
    return []
