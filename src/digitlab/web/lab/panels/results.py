"""The verdicts, the tables and the list of runs."""

from typing import Any

from digitlab.exports.documents import whole_bytes
from digitlab.views import study_tables
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    opened = page.opened
    if opened is None or not opened.study.run_records():
        return None
    study, findings = opened.findings(checkpoint := page.view.checkpoint)
    more = (
        study_tables.differences(findings, checkpoint),
        *study_tables.class_changes(findings, checkpoint),
        study_tables.by_droppable_branches(findings),
    )
    return {
        "study": study,
        "runs": sorted(study.placed(), key=lambda placed: placed[0].seed),
        "whole_megabytes": whole_bytes(study.run_records()) / 1e6,
        "summary": findings,
        "tuning": study_tables.tuning(findings, with_curves=False),
        "configurations": study_tables.configurations(findings, checkpoint),
        "more": [table for table in more if table.rows],
    }
