"""Builds the static site, in which the lab runs inside the visitor's tab."""

import functools
import gzip
import io
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from digitlab.data import mnist
from digitlab.data.mnist import pieces
from digitlab.engines import kernel
from digitlab.errors import DigitlabError, InputError
from digitlab.exports.writing import digest, replace_files, write
from digitlab.web.lab import downloads, panels
from digitlab.web.lab.lessons import Lesson

PYODIDE, PYTHON = "pyodide@314.0.8", "3.14"
PYODIDE_FILES = (
    *("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm"),
    *("python_stdlib.zip", "pyodide-lock.json"),
)
PLOTLY, PLOTLY_FILE = "plotly.js-cartesian-dist-min@4.1.1", "plotly-cartesian.min.js"
WHEELS = ("numpy==2.6.0", "msgspec==0.23.0", "jinja2==3.1.6", "markupsafe==3.0.4")
# MarkupSafe has no wheel for Pyodide, but falls back to the pure Python in any other.
PLATFORMS = ("pyemscripten_2026_0_wasm32", "musllinux_1_2_x86_64")
NEVER_LOADED = re.compile(
    r"/tests/|\.(pyi|pxd|h|a|c)$|_tests?\.cpython|^numpy/(f2py|typing/mypy|_pyinstaller|random/_examples)"
)
DIGESTS = ".digitlab-site.json"  # what was written, so that a rebuild replaces nothing else
# Version 0.1 wrote no such list. These are the digests of its files whose names are still in use.
FIRST_RELEASE = {
    "index.html": "e1ff03da24d36351fcd0d144868a3676fda29d9c82b0e8535cdeb67c6adb0842",
    "NOTICES.txt": "e84d59daaac31064f3a470566ac72ef2583c1081919699caac39aa74e475ab33",
}
KEEP_THE_ADDRESS = (
    "build in this same folder, since at another address visitors would not see their runs"
)
NOTICES = f"""This site is digitlab (MIT licence). With it come, under their own licences:

- {PYODIDE} (MPL-2.0, https://pyodide.org), which holds CPython (PSF licence)
- {", ".join(WHEELS)} (BSD; the archive of wheels holds their licences)
- {PLOTLY} (MIT)
- Idiomorph (0BSD)
- {mnist.CREDIT}
"""
NOT_FOR_THE_PAGE = ("http.js", "report.css")
Files = dict[str, bytes]


def build(folder: Path, lessons: Mapping[str, Lesson] = {}) -> int:
    """Write the site, replacing any earlier one, and return its size in bytes."""
    earlier = _earlier_files(folder)
    files = _site(lessons)
    replace_files(folder, files, earlier, f"move it out and {KEEP_THE_ADDRESS}")
    digests = {name: digest(content) for name, content in files.items()}
    write(folder / DIGESTS, [msgspec.json.encode(digests)])
    return sum(map(len, files.values()))


def _earlier_files(folder: Path) -> dict[str, str]:
    """Return the digest of each file of an earlier site, and refuse a folder of other things."""
    try:
        return msgspec.json.decode((folder / DIGESTS).read_bytes(), type=dict[str, str])
    except (OSError, msgspec.DecodeError):
        if any(folder.glob("python/digitlab-*.zip")):
            return FIRST_RELEASE
        if (folder / "NOTICES.txt").exists() and (folder / "offline.js").exists():
            problem = f"{folder} has lost {DIGESTS}, which tells the site's files from yours"
            raise InputError(f"{problem}; move them all out and {KEEP_THE_ADDRESS}") from None
        if folder.is_file() or any(folder.glob("[!.]*")):
            raise InputError(f"{folder} holds other files; name a new or an empty folder") from None
        return {}


def _site(lessons: Mapping[str, Lesson]) -> Files:
    """Return the site's files. All but the page are named by hash, so no cache is ever stale."""
    with tempfile.TemporaryDirectory() as scratch:
        runtime = _from_npm(PYODIDE, PYODIDE_FILES, Path(scratch))
        runtime |= _from_npm(PLOTLY, [PLOTLY_FILE], Path(scratch))
        runtime["wheels.zip"] = _wheels(Path(scratch))
    runtime["python_stdlib.zip"] = _plain_zip(_members(runtime["python_stdlib.zip"]))
    catalogue, images = pieces.cut(mnist.load())
    runtime["digitlab.zip"] = _package(catalogue, lessons)
    packed, manifest = _packed(runtime)
    return _with_page(packed | images, manifest)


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


def _from_npm(package: str, names: Sequence[str], scratch: Path) -> Files:
    npm = shutil.which("npm")
    if npm is None:
        raise DigitlabError(
            "building the site fetches Pyodide with npm, which is missing; install Node.js"
        )
    _fetch(package, [npm, "pack", package], scratch)
    with tarfile.open(scratch / f"{package.replace('@', '-')}.tgz") as archive:
        found = {name: archive.extractfile(f"package/{name}") for name in names}
        return {name: file.read() for name, file in found.items() if file}


def _members(archive: bytes) -> Files:
    with zipfile.ZipFile(io.BytesIO(archive)) as opened:
        return {name: opened.read(name) for name in opened.namelist()}


def _plain_zip(files: Files) -> bytes:
    """Zip files with no dates and no compression, since gzip does better on the whole archive."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, each in files.items():
            archive.writestr(zipfile.ZipInfo(name), each)
    return content.getvalue()


def _wheels(scratch: Path) -> bytes:
    options = [
        "--no-deps",
        "--only-binary=:all:",
        f"--python-version={PYTHON}",
        *(f"--platform={name}" for name in PLATFORMS),
    ]
    _fetch("The wheels", [sys.executable, "-m", "pip", "download", *options, *WHEELS], scratch)
    wheels = [_members(wheel.read_bytes()) for wheel in sorted(scratch.glob("*.whl"))]
    return _plain_zip(
        {n: each for wheel in wheels for n, each in wheel.items() if not NEVER_LOADED.search(n)}
    )


def _package(catalogue: pieces.Catalogue, lessons: Mapping[str, Lesson]) -> bytes:
    if not kernel.WEBASSEMBLY.exists():
        raise DigitlabError("this installation has no WebAssembly kernel; reinstall digitlab")
    files = downloads.source_files() | {
        f"digitlab/engines/libraries/{kernel.WEBASSEMBLY.stem}.so": kernel.WEBASSEMBLY.read_bytes(),
        "digitlab/web/tab/mnist.json": msgspec.json.encode(catalogue),
        "digitlab/web/tab/lessons.json": msgspec.json.encode(lessons),
        "plotly/__init__.py": b"",  # the worker adds plotly.min.js when a report needs it
        "plotly/package_data/": b"",
    }
    return _plain_zip(files)


def _packed(runtime: Files) -> tuple[Files, bytes]:
    """Gzip the runtime's files, and return them with the script that says where each is.

    A server may compress nothing, unzip a file that ends in .gz, or refuse one that ends in .mjs.
    """
    packed, places = {}, {}
    with ThreadPoolExecutor() as pool:
        contents = pool.map(functools.partial(gzip.compress, mtime=0), runtime.values())
    for name, content in zip(runtime, contents, strict=True):
        packed[path := f"runtime/{digest(content)[:16]}.bin"] = content
        places[name] = {"path": path, "size": len(content)}
    plotly = json.dumps(places.pop(PLOTLY_FILE)["path"])
    return (
        packed,
        f"export const RUNTIME = {json.dumps(places)};\nexport const PLOTLY = {plotly};\n".encode(),
    )


def _with_page(large: Files, manifest: bytes) -> Files:
    scripts = {"web/tab/static/manifest.js": manifest} | {
        path.relative_to(downloads.PACKAGE).as_posix(): path.read_bytes()
        for path in sorted(downloads.PACKAGE.glob("**/static/**/*"))
        if path.suffix in (".js", ".css", ".svg") and path.name not in NOT_FOR_THE_PAGE
    }
    root = f"app-{digest(b''.join(scripts.values()))[:12]}/"
    page = {root + name: content for name, content in scripts.items()}
    html = panels.empty_page("web/tab/static/main.js", root)
    built = json.dumps({"html": html, "page": list(page), "all": [*page, *large]})
    offline = (downloads.PACKAGE / "web/tab/offline.js").read_text("utf-8")
    return (
        large
        | page
        | {
            "offline.js": offline.replace('"__BUILD__"', json.dumps(built)).encode(),
            "NOTICES.txt": NOTICES.encode(),
            ".nojekyll": b"",  # or GitHub Pages would rewrite the site
            "index.html": html.encode(),
        }
    )
