"""The lessons, the one that is being taken, handing them in, and what others have handed in."""

from itertools import groupby
from typing import Any

from digitlab.studies import coursework
from digitlab.studies.coursework import Attempt
from digitlab.studies.record import StudyRuns
from digitlab.views import marks as views
from digitlab.views.figures import style_of
from digitlab.views.sheets import Sheet
from digitlab.web.lab.form import fields_of
from digitlab.web.lab.lessons import charts
from digitlab.web.lab.lessons.answering import record_answer
from digitlab.web.lab.page_state import PageState


def _attempt(page: PageState, name: str) -> StudyRuns | None:
    study = page.shelf.attempt(name, page.lessons.get(name))
    attempt = study and study.record.lesson
    if study and attempt and not attempt.answer and study.is_finished and not page.busy:
        # The command line has resumed it, and knows no lessons.
        page.host.require_for(study.layout.specs(), study.record.data)
        record_answer(StudyRuns.read(page.store, study.record), page.lessons, page.store)
    return study


def done(page: PageState) -> dict[str, Attempt]:
    """Return the attempt that counts for each lesson that has an answer, by its study's ID."""
    names = dict.fromkeys([*page.lessons, *page.shelf.attempts()])
    records = [study.record for name in names if (study := _attempt(page, name))]
    return {each.id: each.lesson for each in records if each.lesson and each.lesson.answer}


def listing(page: PageState) -> dict[str, Any] | None:
    taken = {name: study.record for name in page.lessons if (study := _attempt(page, name))}
    return {"lessons": page.lessons, "taken": taken}


def lesson(page: PageState) -> dict[str, Any] | None:
    name, opened = page.view.lesson, page.opened
    asked, own = page.lessons.get(name), _attempt(page, name) if name else None
    is_open = opened and opened.study.record.lesson and opened.study.record.lesson.lesson == name
    shown = opened.study if opened and is_open else None
    # Someone else's attempt, or one of an earlier wording, is shown while its study is open.
    is_other = (
        shown
        and shown.record.lesson
        and (shown.record.imported or not (asked and asked.was_asked_in(shown.record.lesson)))
    )
    study = shown if is_other else own
    attempt = study.record.lesson if study else None
    if asked is None and attempt is None:
        return None
    answer = attempt.answer if attempt else None
    return {
        "lesson": asked,
        "about": attempt or asked,
        "is_a_goal": bool(asked and asked.goal and not is_other),
        "attempt": attempt,
        "answer": answer,
        "record": study and study.record,
        "latest": shown and shown.record.lesson and shown.record.lesson.answer,
        "fields": study and _fields_to_change(study),
        "charts": charts.charts_of(attempt.curves, study) if study and attempt and answer else [],
        "colour": lambda configuration: style_of(configuration)[0],
        "following": _following(page) if asked else None,
    }


def _fields_to_change(study: StudyRuns) -> dict[str, str] | None:
    """Return the form for the last configuration alone, since only one network can be edited."""
    runs = [run for cell, run in study.placed() if not cell.seed]
    if runs and study.record.size > 1:
        study = StudyRuns.of_run(runs[-1])
    return fields_of(study.record.design)


def _following(page: PageState) -> tuple[str, str, str] | None:
    """Return the next lesson's name and title, and the ID of its study if it has one."""
    names = list(page.lessons)
    for name in names[names.index(page.view.lesson) + 1 :][:1]:
        study = page.shelf.attempt(name, page.lessons[name])
        return name, page.lessons[name].title, study.record.id if study else ""
    return None


def handing_in(page: PageState) -> dict[str, Any] | None:
    attempts = done(page)
    return {"done": len(attempts), "last": coursework.own_hand_in(page.store)} if attempts else None


def marks_sheet(page: PageState) -> Sheet:
    return views.sheet_of(coursework.list_hand_ins(page.store).found)


def marks(page: PageState) -> dict[str, Any] | None:
    listing = coursework.list_hand_ins(page.store)
    rows = coursework.marks(listing.found)
    by_student = groupby(rows, lambda mark: (mark.hand_in.student.casefold(), mark.hand_in.sender))
    students = [list(own) for _, own in by_student]
    return {
        "students": [
            (max((m.hand_in for m in own), key=lambda h: h.created), own) for own in students
        ],
        "result_of": views.result_of,
        "problems": listing.problems,
    }
