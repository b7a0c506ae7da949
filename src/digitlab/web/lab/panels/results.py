"""The verdicts, the tables and the list of runs."""

from typing import Any

from digitlab.views import tables
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    opened = page.opened
    if opened is None or not opened.ended:
        return None
    summary, checkpoint = opened.summary, page.view.checkpoint
    more = (
        tables.differences(summary, checkpoint),
        tables.class_changes(summary, checkpoint),
        tables.by_droppable_branches(summary),
    )
    return {
        "study": opened.study,
        "summary": summary,
        "configurations": tables.configurations(summary, checkpoint),
        "more": [table for table in more if table.rows],
    }
