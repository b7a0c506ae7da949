"""The page's panels. Each is a template, and a module whose `values` gathers what it shows."""

from collections.abc import Callable
from typing import Any

from markupsafe import escape

from digitlab.errors import DigitlabError
from digitlab.views import html
from digitlab.web.lab.form import without_flags
from digitlab.web.lab.host import FOLDER, ImagesMissing
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.panels import (
    bar,
    breaking,
    curves,
    digits,
    earlier,
    experiment,
    explain,
    inspected,
    method,
    network,
    pad,
    results,
    status,
    teaching,
    tries,
    watch,
)

PANELS: dict[str, Callable[[PageState], dict[str, Any] | None]] = {  # None hides the panel.
    "experiment": experiment.values,
    "bar": bar.values,
    "resume": bar.resuming,
    "status": status.values,
    "whose": teaching.student,
    "lesson": teaching.lesson,
    "lessons": teaching.listing,
    "handin": teaching.handing_in,
    "marks": teaching.marks,
    "tries": tries.values,
    "breaking": breaking.values,
    "together": earlier.together,
    "watch": watch.values,
    "training": digits.training_images,
    "inspected": inspected.chooser,
    "layers": inspected.layers,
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
        return f'<p class="notice">{escape(without_flags(str(error)))}</p>'
    if values is None:
        return ""
    template = html.environment(FOLDER / "templates").get_template(f"{name}.html")
    return template.render(
        item=(page.opened.study.record.data if page.opened else page.data.info).item,
        page=page,
        view=page.view,
        opened=page.opened,
        plain=without_flags,
        **values,
    )


def empty_page(transport: str, root: str = "") -> str:
    """Render the page with empty panels. `transport` is the script that reaches the lab."""
    template = html.environment(FOLDER / "templates").get_template("page.html")
    return template.render(
        transport=transport, root=root, icon=(FOLDER / "static/icon.svg").read_text("utf-8")
    )
