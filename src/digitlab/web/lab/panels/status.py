"""What is training or open, and how it went."""

from collections import Counter
from typing import Any

from digitlab.settings.options import STORED
from digitlab.studies.record import StudyRuns
from digitlab.web.lab.form import FIELDS, fields_of
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.questions import QUESTIONS


def values(page: PageState) -> dict[str, Any] | None:
    opened = page.opened
    if opened is None:
        return {"questions": QUESTIONS}
    study = opened.study
    first = next((run.record for run in study.slots if run), None)
    if first is None and opened.session:
        first = next(iter(opened.session.runner.requests.values())).new_record()
    return {
        "questions": QUESTIONS,
        "record": study.record,
        "engine": first,
        "fields": (fields := fields_of(study.record.design))
        and dict.fromkeys(FIELDS, "")
        | fields
        | {"data": "" if study.record.data.bundled else STORED + study.record.data.id},
        "headline": None if opened.running else _headline(opened.study),
        "states": Counter(map(study.state, range(len(study.slots)))),
        "trouble": next(
            (
                r.record.message
                for r in study.slots
                if r and r.record.status in ("diverged", "failed")
            ),
            None,
        ),
    }


def _headline(study: StudyRuns) -> str | None:
    tests = [run.record.test for run in study.slots if run and run.record.test]
    if not tests:
        return None
    worst, best = (f"{pick(test.selected.accuracy for test in tests):.2%}" for pick in (min, max))
    return (
        f"Test accuracy: {best}." if worst == best else f"Test accuracy ran from {worst} to {best}."
    )
