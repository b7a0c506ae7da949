"""PDF and SVG, made by whichever Chrome, Chromium or Edge is installed."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import msgspec
from markupsafe import Markup

from digitlab.errors import DigitlabError
from digitlab.views import report
from digitlab.views.figures import Figure

COLUMN_WIDTH, COLUMN_HEIGHT, POINT_SIZE = 326, 240, 10  # CSS pixels: 3.4 by 2.5 inches, and 7.5 pt
TIMEOUT_SECONDS = 120
COMMANDS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "microsoft-edge",
    "msedge",
)
MAC_APPLICATIONS = ("Google Chrome", "Chromium", "Microsoft Edge")
WINDOWS_PROGRAMS = (
    r"Google\Chrome\Application\chrome.exe",
    r"Microsoft\Edge\Application\msedge.exe",
)


class NoBrowser(DigitlabError):
    """Nothing that can print is installed."""


def find_browser() -> str:
    roots = [os.environ.get(name) for name in ("PROGRAMFILES", "PROGRAMFILES(X86)", "LOCALAPPDATA")]
    places = [
        *COMMANDS,
        *(f"/Applications/{name}.app/Contents/MacOS/{name}" for name in MAC_APPLICATIONS),
        *(str(Path(root, program)) for root in roots if root for program in WINDOWS_PROGRAMS),
    ]
    named = os.environ.get("DIGITLAB_BROWSER")
    if found := next(filter(None, map(shutil.which, [named] if named else places)), None):
        return found
    raise NoBrowser("no Chrome, Chromium or Edge was found (DIGITLAB_BROWSER can name one)")


def _browse(html: str, *, pdf: bool) -> bytes:
    """The page as a PDF, or its document once its scripts have run."""
    browser = find_browser()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        page, printed = Path(folder, "page.html"), Path(folder, "page.pdf")
        page.write_text(html, "utf-8")
        options = [
            *("--headless", "--disable-gpu", "--no-first-run", "--window-size=1400,1000"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *("--virtual-time-budget=20000", f"--user-data-dir={Path(folder, 'profile')}"),
            *([f"--print-to-pdf={printed}", "--no-pdf-header-footer"] if pdf else ["--dump-dom"]),
        ]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.append("--no-sandbox")  # Chromium will not start as root without it
        try:
            done = subprocess.run(
                [browser, *options, page.as_uri()],
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                check=True,
            )
            return printed.read_bytes() if pdf else done.stdout
        except (OSError, subprocess.SubprocessError) as error:
            raise NoBrowser(f"{browser} could not print ({type(error).__name__})") from error


def to_pdf(html: str) -> bytes:
    return _browse(html, pdf=True)


def for_a_column(figure: Figure, suffix: str) -> bytes:
    """The figure at the width of a paper's column, as .svg or .pdf."""
    height = max(COLUMN_HEIGHT, int(0.75 * figure.layout["height"]))
    layout: dict[str, Any] = figure.layout | {
        "height": height,
        "font": figure.layout["font"] | {"size": POINT_SIZE},
    }
    for name in ("xaxis", "yaxis"):
        layout[name] = layout[name] | {
            "title": layout[name]["title"] | {"font": {"size": POINT_SIZE}}
        }
    if figure.name.startswith(
        ("validation", "train")
    ):  # without its heading, the axis must say which
        layout["yaxis"]["title"]["text"] = (
            f"{figure.title.split(',')[0]} {layout['yaxis']['title']['text'].split()[-1]}"
        )
    plot = msgspec.json.encode(figure._replace(layout=layout).plot).decode()
    body = Markup('<div data-figure="{}" data-svg-width="{}"></div>').format(plot, COLUMN_WIDTH)
    size = f"{COLUMN_WIDTH}px {height + 1}px"
    styles = (
        f"@page {{ size: {size}; margin: 0 }} body "
        f"{{ margin: 0; width: {COLUMN_WIDTH}px; color: #000 }}"
    )
    html = report.document(figure.title, body, styles)
    if suffix == ".pdf":
        return to_pdf(html)
    drawn = re.search(rb'data-svg="(%3Csvg[^"]*)"', _browse(html, pdf=False))
    if drawn is None:
        raise NoBrowser("the browser did not draw the figure")
    return unquote(drawn[1].decode()).encode()
