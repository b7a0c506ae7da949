"""The panel that chooses the run to inspect, and shows its layers' health."""

from typing import Any

from digitlab.views import film
from digitlab.web.lab.page_state import PageState


def chooser(page: PageState) -> dict[str, Any] | None:
    opened = page.opened
    placed = opened.study.snapshot().placed() if opened else ()
    return {"runs": [(at, run.record.id) for at, run in placed if run.record.test]}


def layers(page: PageState) -> dict[str, Any] | None:
    if page.opened is None or page.cell is None:
        return None
    record = page.opened.run(page.cell).record
    return {"charts": film.health_of(record), "record": record} if record.layers else None
