"""Whether there is a GPU for PyTorch, and if not, why."""

import functools
import importlib.util
import platform
import shutil
import subprocess
import sys

from digitlab.errors import how_to_install

# NVIDIA's oldest driver for each major version of CUDA. PyPI's build of PyTorch uses 13.
OLDEST_DRIVERS = {11: 450, 12: 525, 13: 580}


def has_nvidia_driver() -> bool:
    return bool(shutil.which("nvidia-smi"))


def has_apple_gpu() -> bool:
    return sys.platform == "darwin" and platform.machine() == "arm64"


def has_torch() -> bool:
    return importlib.util.find_spec("torch") is not None


@functools.cache
def driver_version() -> int | None:
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=10, check=True)
        return int(answer.stdout.partition(".")[0])
    except (OSError, subprocess.SubprocessError, ValueError):
        return None


def why_no_cuda() -> str | None:
    """Say why PyTorch cannot use CUDA, or return None if it can.

    PyTorch is imported only where NVIDIA's driver is installed too.
    """
    if not has_torch():
        return f"PyTorch is not installed; {how_to_install('gpu')}"
    if not has_nvidia_driver():
        return "no NVIDIA driver was found"
    import torch

    if torch.cuda.is_available():
        return None
    if torch.version.cuda is None:
        windows = " (PyPI's has none on Windows)" if platform.system() == "Windows" else ""
        return f"this build of PyTorch has no CUDA{windows}; install one from pytorch.org"
    needed, driver = OLDEST_DRIVERS.get(int(torch.version.cuda.partition(".")[0])), driver_version()
    if needed and driver and driver < needed:
        return (
            f"this build of PyTorch needs NVIDIA's driver {needed}, and {driver} is installed; "
            "update it, or install a build for an older CUDA from pytorch.org"
        )
    return "PyTorch sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES"
