"""Compiles the kernel, once per instruction set, while the package is built.

DIGITLAB_TARGET names another platform to build for, such as `windows-x86_64`.
"""

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL = Path(__file__).parent / "kernel"
LIBRARIES = "digitlab/engines/libraries"

# Platform: Zig's name for it, and the wheel's tag. The Linux libraries need no C library at all.
TARGETS = {
    "linux-x86_64": ("x86_64-linux-none", "manylinux2014_x86_64.musllinux_1_1_x86_64"),
    "linux-aarch64": ("aarch64-linux-none", "manylinux2014_aarch64.musllinux_1_1_aarch64"),
    "darwin-x86_64": ("x86_64-macos.11.0", "macosx_11_0_x86_64"),
    "darwin-aarch64": ("aarch64-macos.11.0", "macosx_11_0_arm64"),
    "windows-x86_64": ("x86_64-windows-gnu", "win_amd64"),
    "windows-aarch64": ("aarch64-windows-gnu", "win_arm64"),
}
INSTRUCTION_SETS = {
    "x86_64": {"avx512": "x86_64_v4-prefer_256_bit", "avx2": "x86_64_v3", "sse2": "x86_64"},
    "aarch64": {"neon": "generic"},
}
WASM_FEATURES = "mvp+simd128+mutable_globals+bulk_memory+sign_ext+nontrapping_fptoint"
FLAGS = [
    *("-std=c23", "-O3", "-g0", "-fPIC", "-ffreestanding", "-fvisibility=hidden"),
    *("-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fno-stack-protector"),
    *("-Wall", "-Wextra", "-Werror"),
]
LINKING = {
    "linux": (".so", ["-nostdlib", "-Wl,-z,defs"]),
    "darwin": (".dylib", []),
    # Zig would otherwise compile MinGW's runtime first. See kernel/windows.c.
    "windows": (".dll", ["-nostdlib"]),
}


def this_platform() -> str:
    """That of this Python, which under emulation is not the machine's."""
    system, _, rest = sysconfig.get_platform().partition("-")
    machine = rest.rpartition("-")[2]
    if machine == "universal2":
        machine = platform.machine()
    system = {"win": "windows", "macosx": "darwin"}.get(system, system)
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)
    return f"{system}-{machine}"


def zig(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "ziglang", *arguments], check=True)


def compile_native(target: str, instruction_set: str, folder: Path) -> Path:
    system, machine = target.split("-")
    suffix, linking = LINKING[system]
    library = folder / f"{instruction_set}{suffix}"
    cpu = INSTRUCTION_SETS[machine][instruction_set]
    options = [f"--target={TARGETS[target][0]}", f"-mcpu={cpu}", *FLAGS, *linking]
    zig("cc", "-shared", *options, *sorted(KERNEL.glob("*.c")), "-o", library)
    return library


def compile_webassembly(folder: Path) -> Path:
    """A side module for Pyodide. Every wheel has it, so any installation can build the site."""
    library = folder / "simd128.wasm"
    with tempfile.TemporaryDirectory() as scratch:
        compiled = Path(scratch, "kernel.o")
        zig(
            "cc",
            "-c",
            "--target=wasm32-emscripten",
            f"-mcpu={WASM_FEATURES}",
            *FLAGS,
            KERNEL / "kernel.c",
            "-o",
            compiled,
        )
        zig("wasm-ld", "--experimental-pic", "-shared", compiled, "-o", library)
    return library


def compile_all(target: str, folder: Path) -> list[Path]:
    folder.mkdir(exist_ok=True)
    names = INSTRUCTION_SETS[target.split("-")[1]]
    with ThreadPoolExecutor() as pool:
        libraries = pool.map(lambda name: compile_native(target, name, folder), names)
        return [compile_webassembly(folder), *libraries]


class KernelHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        target = os.environ.get("DIGITLAB_TARGET") or this_platform()
        if target not in TARGETS:
            if "DIGITLAB_TARGET" in os.environ:
                raise ValueError(f"DIGITLAB_TARGET must be one of {', '.join(TARGETS)}")
            self.app.display_warning(f"No kernel for {target}; only the NumPy engine will run.")
        elif version == "editable":
            compile_all(target, Path(self.root, "src", LIBRARIES))
        else:
            for library in compile_all(target, Path(self.scratch.name)):
                build_data["force_include"][str(library)] = f"{LIBRARIES}/{library.name}"
            build_data["force_include"][str(KERNEL)] = (
                "digitlab/kernel"  # the lab offers its source
            )
            build_data.update(tag=f"py3-none-{TARGETS[target][1]}", pure_python=False)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
