"""The panel that shows what is training or open, and how it went."""

from collections import Counter
from typing import Any

from digitlab.store.run import StoredRun
from digitlab.studies import resuming
from digitlab.studies.design.layout import Cell
from digitlab.studies.record import StudyRuns
from digitlab.studies.repeating import command_for
from digitlab.views.tables import commonest_class
from digitlab.views.verdicts import look_in_words
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.shelf import title_of


def values(page: PageState) -> dict[str, Any] | None:
    opened = page.opened
    if opened is None:
        latest = page.shelf.own[0] if page.shelf.own and not page.busy else None
        if latest is None:
            return {"latest": None} if page.problem or page.busy else None
        is_training = latest.record.id in page.store.in_training()
        status = "training elsewhere" if is_training else latest.record.status
        return {"latest": latest.record.id, "title": title_of(latest), "status": status}
    study = opened.study.snapshot()
    records, session = study.run_records(), opened.session
    is_idle = not (opened.running or opened.is_elsewhere)
    first = records[0] if records else None
    if first is None and session:
        first = next((each.new_record() for each in session.runner.requests), None)
    return {
        "is_idle": is_idle,
        "record": study.record,
        "title": title_of(study),
        "description": study.stored_record.description,
        "command": command_for(study.record),
        "only": records[0] if study.record.size == 1 and records and records[0].test else None,
        "baseline": next((commonest_class(run) for _, run in study.placed()), ""),
        "engines": list({each.backend: each for each in records or filter(None, [first])}.values()),
        "fields": page.fields_for(study),
        "has_data": study.has_data,
        "obstacle": is_idle and not study.is_finished and resuming.obstacle(study),
        "resumable": is_idle and not resuming.obstacle(study),
        "command_to_resume": is_idle
        and resuming.code_needed(study)
        and resuming.command_to_resume(study),
        "states": Counter(map(study.state, study.layout.cells())),
        "trouble": next(filter(None, (_trouble(study, *each) for each in study.placed())), None),
        "look": session and session.look and look_in_words(session.look),
    }


def _trouble(study: StudyRuns, cell: Cell, run: StoredRun) -> str | None:
    record = run.record
    if record.status == "stopped" or not (text := record.message or record.dead_layers):
        return None
    return f"{study.layout.title(cell)}: {text}" if study.record.size > 1 else text
