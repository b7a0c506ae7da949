"""Builds the static site, in which the lab runs inside the visitor's tab."""

import shutil
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec

from digitlab.data import mnist
from digitlab.data.mnist import pieces
from digitlab.engines import kernel
from digitlab.errors import DigitlabError, InputError
from digitlab.exports.writing import digest, is_unchanged, write, write_together, zipped
from digitlab.views import html
from digitlab.web.lab import downloads, panels

PYODIDE, PYTHON = "pyodide@314.0.8", "3.14"
PYODIDE_FILES = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "python_stdlib.zip",
    "pyodide-lock.json",
)
WHEELS = ("numpy==2.6.0", "msgspec==0.23.0", "jinja2==3.1.6", "markupsafe==3.0.4")
# MarkupSafe has no wheel for Pyodide, but falls back to the pure Python in any other.
PLATFORMS = ("pyemscripten_2026_0_wasm32", "musllinux_1_2_x86_64")
MANIFEST = "runtime.json"
DIGESTS = ".digitlab-site.json"  # what was written, so that a rebuild replaces nothing else
NOTICES = f"""This site is digitlab (MIT licence). With it come, under their own licences:

- {PYODIDE} (MPL-2.0, https://pyodide.org), which holds CPython (PSF licence)
- {", ".join(WHEELS)} (BSD; each wheel in python/ holds its licence)
- plotly.js (MIT)
- {mnist.CREDIT}
"""
Files = Iterator[tuple[str, bytes]]


def build(folder: Path) -> int:
    """Writes the site, over an earlier one if that is there. Returns its size in bytes."""
    earlier = _earlier_files(folder)
    catalogue, images = pieces.cut(mnist.load())
    with tempfile.TemporaryDirectory() as scratch:
        runtime = dict([*_pyodide(Path(scratch)), *_wheels(Path(scratch)), _package(catalogue)])
    manifest = msgspec.json.encode({path: len(content) for path, content in runtime.items()})
    files = {MANIFEST: manifest, **runtime, **images, **dict(_page())}
    write_together(folder, files, set(earlier.values()))
    for name in earlier.keys() - files.keys():
        stale = folder / name
        if stale.resolve().is_relative_to(folder.resolve()) and is_unchanged(
            stale, [earlier[name]]
        ):
            stale.unlink()
    digests = {name: digest(content) for name, content in files.items()}
    write(folder / DIGESTS, [msgspec.json.encode(digests)])
    return sum(map(len, files.values()))


def _earlier_files(folder: Path) -> dict[str, str]:
    """The digest of each file of the site that is there. Refuses a folder of other things."""
    try:
        return msgspec.json.decode((folder / DIGESTS).read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError):
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise InputError(f"{folder} holds other files; name a new or an empty folder") from None
        return {}


def _fetch(what: str, command: list[str], folder: Path) -> None:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        cause = next(
            (line for line in done.stderr.splitlines() if "error" in line.lower()),
            done.stderr.strip(),
        )
        raise DigitlabError(
            f"{what} could not be fetched ({cause}); check the network, then try again"
        )


def _pyodide(scratch: Path) -> Files:
    npm = shutil.which("npm")
    if npm is None:
        raise DigitlabError(
            "building the site fetches Pyodide with npm, which is missing; install Node.js"
        )
    _fetch("Pyodide", [npm, "pack", PYODIDE], scratch)
    with tarfile.open(next(scratch.glob("pyodide-*.tgz"))) as archive:
        for name in PYODIDE_FILES:
            file = archive.extractfile(f"package/{name}")
            assert file
            # Stock nginx serves .mjs as binary, which no browser would run.
            yield f"pyodide/{name.replace('.mjs', '.js')}", file.read()


def _wheels(scratch: Path) -> Files:
    options = [
        "--no-deps",
        "--only-binary=:all:",
        f"--python-version={PYTHON}",
        *(f"--platform={name}" for name in PLATFORMS),
    ]
    _fetch("The wheels", [sys.executable, "-m", "pip", "download", *options, *WHEELS], scratch)
    for wheel in sorted(scratch.glob("*.whl")):
        yield f"python/{wheel.name}", wheel.read_bytes()


def _package(catalogue: pieces.Catalogue) -> tuple[str, bytes]:
    """Named by its hash, so that no cache can serve an older one."""
    if not kernel.WEBASSEMBLY.exists():
        raise DigitlabError("this installation has no WebAssembly kernel; reinstall digitlab")
    files = downloads.source_files() | {
        f"digitlab/engines/libraries/{kernel.WEBASSEMBLY.stem}.so": kernel.WEBASSEMBLY.read_bytes(),
        "digitlab/web/tab/mnist.json": msgspec.json.encode(catalogue),
        "plotly/__init__.py": b"",  # the worker adds plotly.min.js when a report needs it
        "plotly/package_data/": b"",
    }
    return f"python/digitlab-{digest(b''.join(files.values()))[:12]}.zip", zipped(files)


def _page() -> Files:
    yield "index.html", panels.empty_page("web/tab/static/main.js").encode()
    yield "plotly.min.js", html.plotly_script().read_bytes()
    yield "NOTICES.txt", NOTICES.encode()
    yield ".nojekyll", b""  # or GitHub Pages would rewrite the site
    for path in downloads.PACKAGE.glob("**/static/*"):
        yield path.relative_to(downloads.PACKAGE).as_posix(), path.read_bytes()
