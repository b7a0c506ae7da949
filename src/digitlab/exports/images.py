"""A figure as SVG, PDF or PNG, drawn by Kaleido in whichever browser is installed."""

import re
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

from digitlab.exports.printing import NoBrowser, find_browser, folder_for
from digitlab.views.figures import Figure
from digitlab.views.figures.paper import PIXELS_PER_INCH, plot_for_paper

SUFFIXES = (".svg", ".pdf", ".png")
DOTS_PER_INCH = 300


def drawn(figure: Figure, suffix: str, inches: tuple[float, float] | None) -> bytes:
    from unittest.mock import patch

    # One of Kaleido's libraries parses the command line as it loads, and exits on our --log.
    with patch("sys.argv", sys.argv[:1]):
        import kaleido

    plot, browser = plot_for_paper(figure, inches), find_browser()
    options = {
        "format": suffix.removeprefix("."),
        "width": plot["layout"]["width"],
        "height": plot["layout"]["height"],
        "scale": DOTS_PER_INCH / PIXELS_PER_INCH if suffix == ".png" else 1,
    }
    # Without MathJax, Kaleido loads nothing from the network.
    html = kaleido.PageGenerator(mathjax=False).generate_index()
    try:
        with folder_for(browser) as folder:
            page = _staged(html, Path(folder))
            setup = {"path": browser, "page_generator": page, "tmp_dir": folder}
            return bytes(kaleido.calc_fig_sync(plot, options, kopts=setup))
    except (OSError, RuntimeError) as error:
        raise NoBrowser(f"{browser} could not draw the figure ({type(error).__name__})") from error


def _staged(html: str, folder: Path) -> Path:
    """Write Kaleido's page beside copies of its scripts, since a snap cannot read every folder."""
    from urllib.request import url2pathname  # It is slow to import.

    def copy(address: re.Match[str]) -> str:
        return Path(shutil.copy(url2pathname(urlsplit(address[0]).path), folder)).name

    (page := folder / "index.html").write_text(re.sub(r'file:[^"]+', copy, html), "utf-8")
    return page
