"""A lesson: a question with a guess and a short study that answers it, or a goal to reach."""

import hashlib
import re
from typing import Annotated

import msgspec

from digitlab.settings.description import as_text
from digitlab.settings.options import QUESTION
from digitlab.studies.coursework import Attempt
from digitlab.studies.criterion import Question
from digitlab.web.lab.form import set_by_every_configuration
from digitlab.web.lab.host import DIFFERING_FIELDS
from digitlab.web.lab.lessons.quantities import EXTREMES, FROM_RECORDS, Quantity, Test, usual_tests

USUAL_FIELDS = {"preset": "starter", "seeds": "3", "measure": "final-accuracy", **DIFFERING_FIELDS}
REFERENCE = r"([^\s.:{}]+):?\.(\w+)"  # a configuration's name, and one of its quantities
PLACEHOLDER = re.compile(rf"\{{{REFERENCE}\}}")
EFFECT = re.compile(rf"\s*{REFERENCE}(?:\s*[-\u2013\u2212]\s*{REFERENCE})?\s*")
Text = Annotated[str, msgspec.Meta(min_length=1)]


class Guess(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    text: Text
    below: float | None = None  # It is right if the effect is below this, and no earlier one is.
    usual: bool = False  # whether it is what nearly every seed shows


class Goal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    quantity: str = "peak"
    at_least: float | None = None
    at_most: float | None = None
    fewest: str = "parameters"

    def shortfall(self, value: float) -> float:
        """Return how far a value is from meeting the goal, which is 0 if it does."""
        below = 0 if self.at_least is None else self.at_least - value
        return max(0, below, 0 if self.at_most is None else value - self.at_most)


class Lesson(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: Text
    question: Text
    configurations: list[str] = []
    effect: str = ""
    guesses: list[Guess] = []
    answer: str = ""
    why: str = ""  # is shown only when the usual guess is right, or the goal is met
    goal: Goal | None = None
    bars: tuple[str, ...] = ("accuracy",)
    curves: tuple[str, ...] = ("validation_accuracy",)
    quantities: dict[str, Test] = {}
    settings: dict[str, str | float | int | bool | list[int | float]] = {}

    @property
    def given(self) -> dict[str, str]:
        """The settings as they would be typed."""
        return {name.replace("-", "_"): as_text(value) for name, value in self.settings.items()}

    @property
    def fields(self) -> dict[str, str]:
        """The form's fields that it decides. Its own values override the defaults."""
        if self.goal:
            one_on_mnist = dict.fromkeys(("data", "configurations", "vary", "start_from"), "")
            return (
                one_on_mnist
                | {"plan": "single", "seeds": "1", "validation_images": "2000"}
                | self._settings
            )
        lines = "\n".join(self.configurations)
        decided = set_by_every_configuration(lines)
        if "max_seeds" in self.given:
            decided.add("seeds")
        usual = {name: "" if name in decided else text for name, text in USUAL_FIELDS.items()}
        return usual | self._settings | {"configurations": lines}

    @property
    def deciding(self) -> list[str]:
        """The names of the quantities that decide whether a guess is right, or a goal is met."""
        return (
            [self.goal.quantity]
            if self.goal
            else [q for _, q in re.findall(REFERENCE, self.effect)]
        )

    @property
    def _settings(self) -> dict[str, str]:
        """The given settings, plus the options that make verdicts judge the deciding quantity."""
        names = set(self.deciding)
        test = self.tests.get(names.pop()) if len(names) == 1 else None
        if test is None or test.of_class is not None:
            return self.given
        question = test.question(self.checkpoint)
        return {"measure": question.measure} | self.given | {"under": question.under}

    @property
    def checkpoint(self) -> str:
        """The checkpoint that its tests take, which is that of its study's verdicts."""
        measure = QUESTION["measure"].parse((USUAL_FIELDS | self.given)["measure"])
        return Question(measure=measure).criterion.checkpoint

    @property
    def tests(self) -> dict[str, Test]:
        under = self.given.get("under", "")
        own = {
            name: test if test.under is not None else msgspec.structs.replace(test, under=under)
            for name, test in self.quantities.items()
        }
        return usual_tests(under) | own

    def quantity(self, name: str) -> Quantity:
        if name not in self.tests:
            return FROM_RECORDS[name]
        quantity = self.tests[name].quantity(self.checkpoint)
        is_extreme = name in EXTREMES and name not in self.quantities
        return quantity._replace(of_seeds=EXTREMES[name]) if is_extreme else quantity

    def right_guess(self, effect: float) -> Guess:
        return next(
            (g for g in self.guesses if g.below is not None and effect < g.below), self.guesses[-1]
        )

    def attempt(self, name: str, guess: str = "", student: str = "") -> Attempt:
        bounds = [guess.below for guess in self.guesses]
        decided = self.configurations, sorted(self.given.items()), self.effect, bounds, self.goal
        untitled = [(n, t.measure, t.under, t.of_class) for n, t in sorted(self.quantities.items())]
        return Attempt(
            lesson=name,
            title=self.title,
            question=self.question,
            experiment=_hash(decided),
            quantities=_hash(untitled),
            student=student,
            guess=guess,
            curves=self.curves,
        )

    def can_judge(self, attempt: Attempt) -> bool:
        """Whether an attempt is of this experiment, and its guess is still among the choices."""
        is_offered = attempt.guess in ("", *(each.text for each in self.guesses))
        return is_offered and attempt.is_alike(self.attempt(attempt.lesson))

    def was_asked_in(self, attempt: Attempt) -> bool:
        """Whether an attempt is of this lesson, even if reworded, and not of a namesake."""
        is_alike = attempt.is_alike(self.attempt(attempt.lesson))
        return is_alike if attempt.answer else self.can_judge(attempt)


def _hash(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content)).hexdigest()[:16]
