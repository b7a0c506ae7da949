"""The list of lessons, and the one that is being taken."""

from typing import Any

from digitlab.data import mnist
from digitlab.studies.design.layout import Layout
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
    """Whether the study differs from the lesson's in anything but its seeds."""
    asked = read_form(taken.fields, mnist.INFO, page.store).layout
    is_same = asked is not None and _question(asked) == _question(study.layout)
    return not (is_same and study.record.is_on_mnist)


def _question(layout: Layout) -> object:
    """Return a layout's specs and ranges, without its seeds and the values that tuning chose."""
    specs = [
        each.spec.changed(**dict.fromkeys(("seed", *each.tuned))) for each in layout.configurations
    ]
    return specs, layout.ranges
