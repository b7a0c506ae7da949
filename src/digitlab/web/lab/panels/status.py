"""What is training or open, and how it went."""

from collections import Counter
from typing import Any

from digitlab.settings.options import STORED
from digitlab.studies import resuming
from digitlab.studies.record import StudyRuns
from digitlab.views.findings import look_in_words
from digitlab.web.lab.form import FIELDS, fields_of
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.questions import QUESTIONS


def values(page: PageState) -> dict[str, Any] | None:
    opened = page.opened
    if opened is None:
        return {"questions": QUESTIONS}
    study = opened.study.snapshot()
    records, session = study.run_records(), opened.session
    is_idle = not (opened.running or opened.is_elsewhere)
    first = records[0] if records else None
    if first is None and session:
        first = next((each.new_record() for each in session.runner.requests), None)
    return {
        "questions": QUESTIONS,
        "record": study.record,
        "engines": list({each.backend: each for each in records or filter(None, [first])}.values()),
        "fields": (fields := fields_of(study.record.design))
        and dict.fromkeys(FIELDS, "")
        | fields
        | {"data": "" if study.record.data.bundled else STORED + study.record.data.id},
        "has_data": study.has_data,
        "obstacle": is_idle and not study.is_finished and resuming.obstacle(opened.subject),
        "resumable": is_idle and not resuming.obstacle(opened.subject),
        "command_to_resume": is_idle
        and resuming.code_needed(opened.subject)
        and resuming.command_to_resume(opened.subject),
        "headline": None if opened.running else _headline(opened.study),
        "states": Counter(map(study.state, study.layout.cells())),
        "trouble": next((r.message for r in records if r.status in ("diverged", "failed")), None),
        "look": session and session.look and look_in_words(session.look),
    }


def _headline(study: StudyRuns) -> str | None:
    tests = [record.test for record in study.run_records() if record.test]
    if not tests:
        return None
    worst, best = (f"{pick(test.selected.accuracy for test in tests):.2%}" for pick in (min, max))
    return (
        f"Test accuracy: {best}." if worst == best else f"Test accuracy ran from {worst} to {best}."
    )
