"""Renders templates. Every value is escaped unless a template says otherwise."""

import functools
import importlib.util
import re
from pathlib import Path
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup, escape

from digitlab import wording
from digitlab._version import VERSION
from digitlab.settings.description import as_text

FOLDER = Path(__file__).parent


def percent(fraction: float, digits: int = 1) -> str:
    """Format a fraction as a percentage, never rounding up to 100%."""
    return f"{min(fraction, 1 - 0.1 ** (digits + 2)) if fraction < 1 else 1:.{digits}%}"


def variables(equation: str) -> Markup:
    """Mark each lone letter of an equation as a variable, with any digits as its subscript."""
    letter = r"(?<![A-Za-z&#;])([a-zW])(\d*)(?![A-Za-z])"
    marked = re.sub(letter, r"<var>\1</var><sub>\2</sub>", str(escape(equation)))
    return Markup(marked.replace("<sub></sub>", ""))


@functools.cache
def environment(*folders: Path) -> jinja2.Environment:
    """Return a Jinja environment for these folders' templates and the shared ones."""
    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*folders, FOLDER / "templates"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.filters |= {
        "percent": percent,
        "number": "{:,}".format,
        "text": as_text,
        "variables": variables,
    }
    made.filters |= {
        name: getattr(wording, name)
        for name in ("counted", "duration", "listed", "loss", "roughly")
    }
    made.globals.update(version=VERSION, query=lambda **values: urlencode(values))
    return made


def plotly_script() -> Path:
    """Find the plotly.js that the plotly package ships, without importing the package."""
    package = importlib.util.find_spec("plotly")
    assert package
    assert package.origin
    return Path(package.origin).parent / "package_data" / "plotly.min.js"
