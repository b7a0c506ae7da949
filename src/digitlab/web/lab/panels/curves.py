"""The learning curves, and a study's comparisons."""

from typing import Any

from digitlab.views import figures
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    opened = page.opened
    if opened is None or not (opened.running or any(opened.histories())):
        return None
    layout = opened.study.layout
    series = figures.study_series(layout, opened.histories())
    by_epoch = figures.curves(series, max(c.spec.epochs for c in layout.configurations))
    for figure in by_epoch:
        figure.layout["height"] = 250
    return {
        "by_epoch": by_epoch,
        "comparisons": figures.comparisons(opened.summary, page.view.checkpoint),
    }
