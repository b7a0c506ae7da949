"""A report as PDF, printed by whichever Chrome, Chromium or Edge is installed."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from digitlab.errors import DigitlabError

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
    """No browser that can print or draw is installed, or the one that was found failed."""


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


def folder_for(browser: str) -> tempfile.TemporaryDirectory[str]:
    """Return a temporary folder that this browser can read and write.

    A snap has a /tmp of its own, and of the home it sees only the folders that are not hidden.
    """
    parent = Path.home() if _is_snap(Path(browser)) else None
    return tempfile.TemporaryDirectory(prefix="digitlab-", dir=parent, ignore_cleanup_errors=True)


def _is_snap(program: Path) -> bool:
    """Whether a program is a snap: a link to `snap`, or a script that runs one, as on Ubuntu."""
    with program.open("rb") as file:
        return program.resolve().name == "snap" or b"/snap/bin/" in file.read(4096)


def to_pdf(html: str) -> bytes:
    browser = find_browser()
    with folder_for(browser) as folder:
        page, printed = Path(folder, "page.html"), Path(folder, "page.pdf")
        page.write_text(html, "utf-8")
        options = [
            *("--headless", "--disable-gpu", "--no-first-run", "--window-size=1400,1000"),
            *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
            *("--virtual-time-budget=20000", f"--user-data-dir={Path(folder, 'profile')}"),
            *(f"--print-to-pdf={printed}", "--no-pdf-header-footer"),
        ]
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.append("--no-sandbox")  # Chromium will not start as root without it
        try:
            subprocess.run(
                [browser, *options, page.as_uri()],
                capture_output=True,
                timeout=TIMEOUT_SECONDS,
                check=True,
            )
            return printed.read_bytes()
        except (OSError, subprocess.SubprocessError) as error:
            raise NoBrowser(f"{browser} could not print ({type(error).__name__})") from error
