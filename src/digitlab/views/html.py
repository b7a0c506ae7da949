"""Renders templates. Every value is escaped unless a template says otherwise."""

import functools
import importlib.util
from pathlib import Path
from urllib.parse import urlencode

import jinja2

from digitlab import wording
from digitlab._version import VERSION
from digitlab.settings import as_text

FOLDER = Path(__file__).parent


def percent(fraction: float, digits: int = 1) -> str:
    """Never rounds up to a certainty that is not there."""
    return f"{min(fraction, 1 - 0.1 ** (digits + 2)) if fraction < 1 else 1:.{digits}%}"


@functools.cache
def environment(*folders: Path) -> jinja2.Environment:
    """Over the shared templates and any others."""
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, FOLDER / "templates"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters |= {"percent": percent, "number": "{:,}".format, "text": as_text}
    made.filters |= {
        name: getattr(wording, name)
        for name in ("counted", "duration", "listed", "loss", "roughly")
    }
    made.globals.update(version=VERSION, query=lambda **values: urlencode(values))
    return made


def plotly_script() -> Path:
    """The plotly.js that the plotly package ships, found without importing the package."""
    package = importlib.util.find_spec("plotly")
    assert package
    assert package.origin
    return Path(package.origin).parent / "package_data" / "plotly.min.js"
