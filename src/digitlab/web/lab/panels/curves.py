"""The learning curves, and a study's comparisons."""

from typing import Any

from digitlab.views.figures import curves, studies
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    opened = page.opened
    if opened is None or not (opened.running or any(opened.histories().values())):
        return None
    study, findings = opened.findings(page.view.checkpoint)
    by_epoch = curves.curves(studies.series_of(study.layout, opened.histories()))
    for figure in by_epoch:
        figure.layout["height"] = 250
    return {
        "by_epoch": by_epoch,
        "comparisons": studies.comparisons(study, findings, page.view.checkpoint),
    }
