"""The lessons, the one that is being taken, handing them in, and what others have handed in."""

from itertools import groupby
from typing import Any

from digitlab.studies import coursework
from digitlab.studies.coursework import Attempt
from digitlab.studies.record import StudyRuns
from digitlab.views import marks as views
from digitlab.views.figures import style_of
from digitlab.views.sheets import ResultSheet
from digitlab.web.lab.form import fields_of
from digitlab.web.lab.lessons import charts
from digitlab.web.lab.lessons.answering import needs_answer, record_answer
from digitlab.web.lab.page_state import PageState


def _attempt(page: PageState, name: str) -> StudyRuns | None:
    """Store any missing answers of a student's attempts, and return the attempt that counts."""
    for study in page.shelf.attempts(page.student_key).get(name, ()):
        record = study.record
        # A study that the command line resumed has no answer yet.
        if needs_answer(study, page.lessons) and record.id not in page.store.in_training():
            page.host.require_for(study.layout.specs(), record.data)
            record_answer(StudyRuns.read(page.store, record), page.lessons, page.store)
    return page.shelf.attempt(page.student_key, name, page.lessons.get(name))


def done(page: PageState) -> dict[str, Attempt]:
    """Return the attempt that counts for each lesson that has an answer, by its study's ID."""
    names = dict.fromkeys([*page.lessons, *page.shelf.attempts(page.student_key)])
    records = [study.record for name in names if (study := _attempt(page, name))]
    return {each.id: each.lesson for each in records if each.lesson and each.lesson.answer}


def student(page: PageState) -> dict[str, Any] | None:
    """Say whose lessons these are, and offer the others who have worked here."""
    used = [
        (draft, len(attempts))
        for draft in page.drafts
        if (attempts := page.shelf.attempts(draft.student_key)) or draft.student or draft.written
    ]
    others = [each for each in used if each[0] is not page.drafts[0]]
    return {"draft": page.drafts[0], "is_used": used != others, "others": others} if used else None


def listing(page: PageState) -> dict[str, Any] | None:
    attempts = {name: _attempt(page, name) for name in page.lessons}
    taken = {name: study.record for name, study in attempts.items() if study}
    return {"lessons": page.lessons, "taken": taken}


def lesson(page: PageState) -> dict[str, Any] | None:
    name, opened = page.view.lesson, page.opened
    asked, own = page.lessons.get(name), _attempt(page, name) if name else None
    shown = opened and opened.study.record.lesson
    shown = shown if shown and shown.lesson == name else None
    is_theirs = bool(
        opened and shown and (opened.study.record.imported or shown.student != page.student_key)
    )
    # Someone else's attempt, or one of an earlier version, is shown while its study is open.
    is_other = is_theirs or bool(shown and not (asked and asked.was_asked_in(shown)))
    study = opened.study if opened and is_other else own
    attempt = study.record.lesson if study else None
    if asked is None and attempt is None:
        return None
    answer = attempt.answer if attempt else None
    return {
        "lesson": asked,
        "about": attempt or asked,
        "is_a_goal": bool(asked and asked.goal and not is_other),
        "is_theirs": is_theirs,
        "is_other": is_other,
        "own_id": own.record.id if own else "",
        "attempt": attempt,
        "answer": answer,
        "record": study and study.record,
        "is_training": study and study.record.id in page.store.in_training(),
        "latest": shown and shown.answer,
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
        study = page.shelf.attempt(page.student_key, name, page.lessons[name])
        return name, page.lessons[name].title, study.record.id if study else ""
    return None


def handing_in(page: PageState) -> dict[str, Any] | None:
    attempts, draft = done(page), page.drafts[0]
    return {"done": len(attempts), "draft": draft} if attempts or draft.written else None


def marks_sheet(page: PageState) -> ResultSheet:
    return views.sheet_of(coursework.list_hand_ins(page.store).found)


def marks(page: PageState) -> dict[str, Any] | None:
    listing = coursework.list_hand_ins(page.store)
    rows = coursework.marks(listing.found)
    return {
        "students": [list(own) for _, own in groupby(rows, lambda mark: mark.hand_in.author)],
        "result_of": views.result_of,
        "problems": listing.problems,
    }
