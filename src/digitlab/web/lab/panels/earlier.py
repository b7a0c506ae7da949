"""Stored studies, and the runs that are in none of them."""

from typing import Any

from digitlab import wording
from digitlab.studies.record import list_studies
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    studies, runs = list_studies(page.store), page.store.runs()
    in_studies = {id for study in studies.found for id in study.run_ids}
    if page.session and page.busy:
        in_studies.update(page.session.run_ids)
    entries = [
        (
            study.created,
            study.id,
            study.description,
            wording.counted(study.size, "run"),
            study.status,
        )
        for study in studies.found
    ]
    for record in (run.record for run in runs.found if run.record.id not in in_studies):
        outcome = f"{record.test.selected.accuracy:.2%}" if record.test else "1 run"
        entries.append((record.created, record.id, record.description, outcome, record.status))
    problems = studies.problems + runs.problems
    return (
        {"entries": sorted(entries, reverse=True), "problems": problems}
        if entries or problems
        else None
    )
