"""All the stored work, as the page lists it: studies, and the runs that none of them trained."""

import math
from collections import Counter
from collections.abc import Iterator

from digitlab import wording
from digitlab.settings.options import STORED
from digitlab.store import Store
from digitlab.studies import catalogue
from digitlab.studies.coursework import list_hand_ins
from digitlab.studies.network_text import describe
from digitlab.studies.record import StudyRecord, StudyRuns, list_studies
from digitlab.web.lab.lessons import Lesson


class Shelf:
    def __init__(self, store: Store) -> None:
        studies, runs = list_studies(store), store.runs()
        self.problems = studies.problems + runs.problems
        by_id = {run.record.id: run for run in runs.found}
        ids = {study.id for study in studies.found}
        listed = {id for study in studies.found for id in study.run_ids}
        slots = [slot for study in studies.found for row in study.slots for slot in row]
        trained = {slot.run for slot in slots if not slot.reused}
        listed -= {slot.run for slot in slots if slot.run not in trained}
        self.studies = [
            StudyRuns(study, [[by_id.get(slot.run or "") for slot in row] for row in study.slots])
            for study in studies.found
        ]
        self.studies += [
            StudyRuns.of_run(run)
            for id, run in by_id.items()
            if id not in listed and run.record.study not in ids
        ]
        self.studies.sort(
            key=lambda each: each.record.imported or each.record.created, reverse=True
        )
        self.own = [study for study in self.studies if not study.record.imported]

    def tries(self, data: str, student_key: str) -> Iterator[StudyRuns]:
        """Yield the visitor's single runs on the data with this hash, newest first."""
        for study in self.own:
            record, attempt = study.record, study.record.lesson
            has_ended = record.status in ("completed", "diverged")
            is_one_run = record.size == 1 and study.run_records()
            is_a_try = not attempt or (not attempt.guess and attempt.student == student_key)
            if is_one_run and has_ended and is_a_try and record.data.sha256 == data:
                yield study

    def attempts(self, student_key: str) -> dict[str, list[StudyRuns]]:
        """Return a student's studies for each lesson's name, oldest first."""
        found: dict[str, list[StudyRuns]] = {}
        for study in reversed(self.own):
            attempt = study.record.lesson
            if attempt and attempt.student == student_key:
                found.setdefault(attempt.lesson, []).append(study)
        return found

    def attempt(self, student_key: str, name: str, lesson: Lesson | None) -> StudyRuns | None:
        """Return the attempt that counts: the first guess, or the best try at a goal."""
        own = [
            each
            for each in self.attempts(student_key).get(name, ())
            if each.record.lesson and (lesson is None or lesson.was_asked_in(each.record.lesson))
        ]
        return min(own, key=lambda study: _rank(study.record), default=None)


def _rank(record: StudyRecord) -> tuple[float, ...]:
    assert record.lesson
    answer, age = record.lesson.answer, record.created.timestamp()
    if record.lesson.guess:
        return 0, age
    if answer is None or answer.shortfall is None:
        return math.inf, answer is None, -age
    return answer.shortfall, answer.cost or 0, age


def title_of(study: StudyRuns) -> str:
    """Name a run or a study as its owner did, or else by its lesson, its shape or its design."""
    record, first = study.record, study.layout.configurations[0].spec
    if record.name or (record.lesson and record.lesson.guess):
        return record.name or (record.lesson.title if record.lesson else "")
    return describe(first, record.data).name if record.size == 1 else record.description


def outcome_of(study: StudyRuns, checkpoint: str) -> str:
    """Give the test accuracy, or the range of the configurations' means."""
    means = [
        sum(values) / len(values)
        for at in range(len(study.layout.configurations))
        if (
            values := study.values(
                [at], lambda run: run.test[checkpoint].accuracy if run.test else 0
            )
        )
    ]
    if not means or study.record.other_data:  # Accuracies on different data have no range.
        return ""
    return " to ".join(dict.fromkeys(f"{each:.2%}" for each in (min(means), max(means))))


def what_goes(store: Store, id: str) -> str:
    """Ask whether to delete something, and name all that would go with it."""
    folders, data = catalogue.to_delete(store, id), {d.id: d.name for d in store.datasets()}
    if id.startswith(STORED):
        return f"Delete the data {data.get(folders[0].name, id)} for good?"
    if folders[0].parent.name == "handins":
        student = next(each.student for each in list_hand_ins(store).found if each.id == id)
        return f"Delete all that {student} has handed in, for good?"
    study, counts = catalogue.find(store, id), Counter(each.parent.name for each in folders[1:])
    runs = f"{wording.counted(counts['runs'], 'run')} with"
    parts = [f"{'its' if study.single_run else runs} weights and results"]
    if (attempt := study.record.lesson) and not study.record.imported:
        parts.append(
            "your guess in that lesson" if attempt.guess else "this try at a lesson’s goal"
        )
    parts += [f"the stored copy of {data[each.name]}" for each in folders if each.name in data]
    return f"Delete “{title_of(study)}” for good? That removes {wording.listed(parts)}."
