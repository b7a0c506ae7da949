"""The list of lessons, and the one that is being taken."""

from typing import Any

from digitlab.data import mnist
from digitlab.studies.record import StudyRuns
from digitlab.web.lab.form import read_form
from digitlab.web.lab.lessons import Lesson, answering
from digitlab.web.lab.page_state import PageState


def listing(page: PageState) -> dict[str, Any] | None:
    return {"lessons": page.lessons}


def lesson(page: PageState) -> dict[str, Any] | None:
    if (taken := page.lessons.get(page.view.lesson)) is None:
        return None
    opened, later = (
        page.opened,
        list(page.lessons)[list(page.lessons).index(page.view.lesson) + 1 :],
    )
    is_ours = opened is not None and answering.is_about(taken, opened.study)
    is_answered = opened is not None and is_ours and not opened.running and opened.study.is_finished
    return {
        "lesson": taken,
        "is_begun": is_ours,
        "is_changed": opened and is_answered and _is_changed(taken, opened.study, page),
        "answer": answering.answer(taken, opened.study) if opened and is_answered else None,
        "following": later and (later[0], page.lessons[later[0]]),
    }


def _is_changed(taken: Lesson, study: StudyRuns, page: PageState) -> bool:
    """In anything but its seeds."""
    layouts = (read_form(taken.fields, mnist.INFO, page.store).layout, study.layout)
    asked, trained = (
        layout and [each.spec.changed(seed=0) for each in layout.configurations]
        for layout in layouts
    )
    return asked != trained or not study.record.data.bundled
