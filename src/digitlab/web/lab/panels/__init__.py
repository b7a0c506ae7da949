"""The page's panels. Each is a template, and a module whose `values` gathers what it shows."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from markupsafe import escape

from digitlab.errors import DigitlabError
from digitlab.views import html
from digitlab.web.lab.host import ImagesMissing
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.panels import (
    curves,
    digits,
    earlier,
    experiment,
    explain,
    method,
    network,
    pad,
    results,
    status,
)

FOLDER = Path(__file__).parents[1]
PANELS: dict[str, Callable[[PageState], dict[str, Any] | None]] = {  # None hides the panel.
    "experiment": experiment.values,
    "status": status.values,
    "network": network.values,
    "curves": curves.values,
    "results": results.values,
    "digits": digits.values,
    "explain": explain.values,
    "pad": pad.values,
    "earlier": earlier.values,
    "method": method.values,
}


def render(name: str, page: PageState) -> str:
    try:
        values = PANELS[name](page)
    except ImagesMissing as error:
        return f'<p>{error} <button type="button" data-retry="all">Try again</button></p>'
    except DigitlabError as error:  # a damaged file must not take the whole page with it
        return f'<p class="notice">{escape(error)}</p>'
    if values is None:
        return ""
    template = html.environment(FOLDER / "templates").get_template(f"{name}.html")
    return template.render(page=page, view=page.view, opened=page.opened, **values)


def empty_page(transport: str) -> str:
    """The page before any panel is filled. `transport` is the script that reaches the lab."""
    return (
        html.environment(FOLDER / "templates").get_template("page.html").render(transport=transport)
    )
