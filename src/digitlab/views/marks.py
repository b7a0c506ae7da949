"""A teacher's table: a row for each student and lesson."""

from collections import Counter
from collections.abc import Iterable, Sequence

from digitlab import wording
from digitlab.studies.coursework import HandIn, LessonMark, marks
from digitlab.views.sheets import ResultSheet, Row
from digitlab.views.tables import Table


def result_of(mark: LessonMark) -> str:
    answer = mark.attempt.answer
    if answer is None or answer.is_right is None:
        return "undecided"
    if mark.attempt.guess:
        return "right" if answer.is_right else "wrong"
    return "goal met" if answer.is_right else "goal not met"


def _row(mark: LessonMark) -> Row:
    hand_in, study, attempt, earlier_written, other_names, _ = mark
    answer = attempt.answer
    cost = answer.cost if answer else None
    return {
        "student": hand_in.student,
        "lesson": attempt.lesson,
        "title": attempt.title,
        "guess": attempt.guess,
        "right_guess": answer.right if answer else "",
        "result": result_of(mark),
        "cost": int(cost) if cost is not None and float(cost).is_integer() else cost,
        "found": answer.text if answer else "",
        "written_answer": hand_in.written,
        "earlier_written_answers": "\n\n".join(earlier_written),
        "handed_in": hand_in.created.isoformat(timespec="seconds"),
        "also_handed_in_as": "; ".join(other_names),
        "sender": hand_in.sender,
        "study": study,
    }


def _shared_senders(found: Sequence[LessonMark]) -> list[str]:
    """Say which names came from one browser or login, and which handed in the very same work."""
    notes = []
    for mark in found:
        for others, fact in (
            (mark.other_names, "handed in from one browser or login"),
            (mark.shared_with, "handed in the same attempt at a lesson"),
        ):
            if others:
                notes.append(f"{wording.listed(sorted([mark.hand_in.student, *others]))} {fact}.")
    return list(dict.fromkeys(notes))


def sheet_of(
    hand_ins: Iterable[HandIn], without_lessons: Sequence[str] = (), problems: Sequence[str] = ()
) -> ResultSheet:
    found = marks(hand_ins)
    rows = list(map(_row, found))
    cells = [
        [row["student"], row["title"], row["result"], row["guess"] or row["found"]] for row in rows
    ]
    table = Table(
        "Lessons handed in", ["Student", "Lesson", "Result", "Guess or try"], cells, "<<<<"
    )
    senders = Counter(name for name, _ in {(row["student"], row["sender"]) for row in rows})
    notes = [
        f"{name} came from {count} computers or browsers; the CSV’s column sender tells them apart."
        for name, count in sorted(senders.items())
        if count > 1
    ]
    notes += _shared_senders(found)
    if without_lessons:
        notes.append(f"These hold no lesson: {wording.some(without_lessons, 30)}.")
    notes += [f"Left out: {problem}." for problem in problems]
    # Without a byte order mark, Excel would garble names in other scripts.
    return ResultSheet(table, rows, {}, notes, "utf-8-sig")
