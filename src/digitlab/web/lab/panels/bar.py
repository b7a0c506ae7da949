"""The status bar, which is always in view."""

from collections import Counter
from typing import Any

from digitlab.studies import resuming as studies
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.shelf import outcome_of, title_of


def values(page: PageState) -> dict[str, Any] | None:
    if page.opened is None:
        return {}
    study = page.opened.study.snapshot()
    return {
        "record": study.record,
        "states": Counter(map(study.state, study.layout.cells())),
        "headline": not page.opened.running and outcome_of(study, page.view.checkpoint),
    }


def resuming(page: PageState) -> dict[str, Any] | None:
    """Offer to resume what is open, or with nothing open the latest work."""
    if page.busy or not (page.opened or page.shelf.own):
        return None
    study = page.opened.study if page.opened else page.shelf.own[0]
    if studies.obstacle(study) or studies.code_needed(study):
        return None
    is_training = study.record.id in page.store.in_training()
    return None if is_training else {"id": study.record.id, "title": title_of(study)}
