"""The status bar, which is always in view."""

from collections import Counter
from typing import Any

from digitlab.studies.record import StudyRuns
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    if page.opened is None:
        return {}
    study = page.opened.study.snapshot()
    return {
        "record": study.record,
        "states": Counter(map(study.state, study.layout.cells())),
        "headline": _headline(study, page.view.checkpoint),
    }


def _headline(study: StudyRuns, checkpoint: str) -> str | None:
    scores = [record.test[checkpoint].accuracy for record in study.run_records() if record.test]
    if not scores:
        return None
    worst, best = f"{min(scores):.2%}", f"{max(scores):.2%}"
    return f"Test accuracy {best}" if worst == best else f"Test accuracy {worst} to {best}"
