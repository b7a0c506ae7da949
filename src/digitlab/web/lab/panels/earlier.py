"""Stored studies, and the runs that are in none of them."""

from typing import Any

from digitlab import wording
from digitlab.studies.record import StudyRecord, list_studies
from digitlab.training.record import Record
from digitlab.web.lab.page_state import PageState


def values(page: PageState) -> dict[str, Any] | None:
    studies, runs = list_studies(page.store), page.store.runs()
    ids, training = {study.id for study in studies.found}, page.store.in_training()
    listed = {id for study in studies.found for id in study.run_ids}
    alone = [
        run.record
        for run in runs.found
        if run.record.id not in listed and run.record.study not in ids
    ]
    by_id = {run.record.id: run.record for run in runs.found}
    our_own = page.session.study.record.id if page.session and page.busy else None
    records: list[Record | StudyRecord] = [*studies.found, *alone]
    records.sort(key=lambda record: record.imported or record.created, reverse=True)
    entries = [
        (
            record,
            _outcome(record, by_id),
            "training elsewhere" if record.id in training else record.status,
        )
        for record in records
        if record.id != our_own
    ]
    return {"entries": entries, "problems": studies.problems + runs.problems}


def _outcome(record: Record | StudyRecord, runs: dict[str, Record]) -> str:
    if isinstance(record, StudyRecord):
        # Version 0.2's lab stored a single run as a study.
        if record.size > 1 or (only := runs.get(record.slots[0][0].run or "")) is None:
            return wording.counted(record.size, "run")
        record = only
    return f"{record.test.selected.accuracy:.2%}" if record.test else "1 run"
