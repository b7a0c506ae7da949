"""A lesson's answer, from the results of the visitor's own study."""

import functools
import math
from collections.abc import Mapping

import msgspec

from digitlab.errors import InputError
from digitlab.running.user_objects import UserObjects
from digitlab.store import Store
from digitlab.studies.coursework import AnswerBar, LessonAnswer
from digitlab.studies.record import StudyRuns
from digitlab.web.lab.lessons import EFFECT, PLACEHOLDER, Goal, Lesson

DIVERGED = "no score (it diverged)"


def needs_answer(study: StudyRuns, lessons: Mapping[str, Lesson]) -> bool:
    """Whether a finished study of a lesson lacks an answer that can be trusted.

    One that was stored without a hash of its quantities may have ignored the lesson's condition.
    """
    attempt = study.record.lesson
    if attempt is None or (attempt.answer and attempt.quantities) or study.record.imported:
        return False
    lesson = lessons.get(attempt.lesson)
    return bool(lesson and lesson.can_judge(attempt) and study.is_finished)


def record_answer(study: StudyRuns, lessons: Mapping[str, Lesson], store: Store) -> None:
    """Store the answer with a lesson's study, if it needs one."""
    if (attempt := study.record.lesson) and needs_answer(study, lessons):
        lesson = lessons[attempt.lesson]
        study.record.lesson = msgspec.structs.replace(
            lesson.attempt(attempt.lesson, attempt.guess, attempt.student),
            answer=answer(lesson, study, store, attempt.guess),
        )
        store.save_study(study.record.id, study.contents())


class _Values:
    """Each configuration's quantities. One that has no completed run has None."""

    def __init__(self, lesson: Lesson, study: StudyRuns, store: Store) -> None:
        self._lesson, self._study, self._objects = lesson, study, UserObjects(store)
        self.names = [each.label for each in study.layout.configurations]
        self.of = functools.cache(self._value)

    def _value(self, name: str, quantity: str) -> float | None:
        if name not in self.names:
            raise InputError(
                f"this lesson has changed since it was trained, and its study lacks {name}"
            )
        asked = self._lesson.quantity(quantity)
        values = asked.by_seed(self._study, self._objects, self.names.index(name))
        value = asked.scale * asked.of_seeds(values) if values else math.nan
        return value if math.isfinite(value) else None

    def written(self, name: str, quantity: str, *, finely: bool = False) -> str:
        """Write a value; `finely`, so that a near miss does not read as the goal itself."""
        found, form = self.of(name, quantity), self._lesson.quantity(quantity).form
        return (
            DIVERGED
            if found is None
            else form.replace(".1f", ".2f" if finely else ".1f").format(found)
        )

    def filled_in(self, text: str) -> str:
        return PLACEHOLDER.sub(lambda found: self.written(found[1], found[2]), text)


def answer(lesson: Lesson, study: StudyRuns, store: Store, guess: str = "") -> LessonAnswer:
    values = _Values(lesson, study, store)
    if lesson.goal:
        return _of_goal(lesson, lesson.goal, values)
    effect = EFFECT.fullmatch(lesson.effect)
    assert effect
    first = values.of(*effect.group(1, 2))
    less = values.of(*effect.group(3, 4)) if effect[3] else 0
    text, bars = values.filled_in(lesson.answer), _bars(lesson, values)
    runs = study.run_records()
    if diverged := sum(run.status == "diverged" for run in runs):
        text += f" Of its {len(runs)} runs, {diverged} diverged and have no part in these numbers."
    compared = [values.names.index(name) for name in effect.group(1, 3) if name]
    if first is None or less is None or study.lost_runs(compared):  # as a verdict is withheld
        return LessonAnswer(text=text, bars=bars)
    right = lesson.right_guess(first - less)
    is_usual = right.usual or not any(each.usual for each in lesson.guesses)
    why = values.filled_in(lesson.why) if is_usual else ""
    return LessonAnswer(
        right=right.text, is_right=guess == right.text, text=text, why=why, bars=bars
    )


def _of_goal(lesson: Lesson, goal: Goal, values: _Values) -> LessonAnswer:
    (name,) = values.names
    reached = values.of(name, goal.quantity)
    shortfall = None if reached is None else goal.shortfall(reached)
    is_met = shortfall == 0
    text = " ".join(
        f"{lesson.quantity(each).title}: {values.written(name, each, finely=True)}."
        for each in (goal.quantity, goal.fewest)
    )
    cost = values.of(name, goal.fewest)
    return LessonAnswer(
        is_right=is_met, cost=cost, shortfall=shortfall, text=text, why=lesson.why * is_met
    )


def _bars(lesson: Lesson, values: _Values) -> list[AnswerBar]:
    bars, names = [], values.names
    for quantity in lesson.bars:
        asked, found = lesson.quantity(quantity), [values.of(n, quantity) or 0 for n in names]
        full_scale = 100 if asked.form.endswith("%") else max(found) or 1
        for at, name in enumerate(names):
            label = (
                f"{name}: {asked.title[0].lower()}{asked.title[1:]}" if names[1:] else asked.title
            )
            bars.append(
                AnswerBar(label, at, found[at] / full_scale, values.written(name, quantity))
            )
    return bars
