"""Stored studies, and the runs that are in none of them."""

from typing import Any

from digitlab import wording
from digitlab.studies.record import list_studies
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    studies, runs = list_studies(page.store), page.store.runs()
    ids, training = {study.id for study in studies.found}, page.store.studies_in_training()
    listed = {id for study in studies.found for id in study.run_ids}
    alone = [
        run.record
        for run in runs.found
        if run.record.id not in listed and run.record.study not in ids
    ]
    our_own = page.session.study.record.id if page.session and page.busy else None
    entries = [
        (
            study.created,
            study.id,
            study.description,
            wording.counted(study.size, "run"),
            "training elsewhere" if study.id in training else study.status,
        )
        for study in studies.found
        if study.id != our_own
    ]
    for record in alone:
        outcome = f"{record.test.selected.accuracy:.2%}" if record.test else "1 run"
        entries.append((record.created, record.id, record.description, outcome, record.status))
    problems = studies.problems + runs.problems
    return (
        {"entries": sorted(entries, reverse=True), "problems": problems}
        if entries or problems
        else None
    )
