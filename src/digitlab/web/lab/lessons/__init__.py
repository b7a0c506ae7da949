"""A lesson: a question with a guess and a short study that answers it, or a goal to reach."""

import hashlib
import re
from typing import Annotated

import msgspec

from digitlab.settings.description import as_text
from digitlab.studies.coursework import Attempt
from digitlab.web.lab.form import set_by_every_configuration
from digitlab.web.lab.host import DIFFERING_FIELDS
from digitlab.web.lab.lessons.quantities import OTHERS, TESTS, Quantity, Test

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
        """The form's fields that it decides. A usual value gives way to whatever it says."""
        if self.goal:
            one_on_mnist = dict.fromkeys(("data", "configurations", "vary", "start_from"), "")
            return (
                one_on_mnist
                | {"plan": "single", "seeds": "1", "validation_images": "2000"}
                | self.given
            )
        lines = "\n".join(self.configurations)
        decided = set_by_every_configuration(lines)
        if "max_seeds" in self.given:
            decided.add("seeds")
        usual = {name: "" if name in decided else text for name, text in USUAL_FIELDS.items()}
        return usual | self.given | {"configurations": lines}

    @property
    def tests(self) -> dict[str, Test]:
        return TESTS | self.quantities

    def quantity(self, name: str) -> Quantity:
        return self.tests[name].quantity if name in self.tests else OTHERS[name]

    def right_guess(self, effect: float) -> Guess:
        return next(
            (g for g in self.guesses if g.below is not None and effect < g.below), self.guesses[-1]
        )

    @property
    def _experiment(self) -> str:
        bounds = [guess.below for guess in self.guesses]
        decided = self.configurations, sorted(self.given.items()), self.effect, bounds, self.goal
        return hashlib.sha256(msgspec.json.encode(decided)).hexdigest()[:16]

    def attempt(self, name: str, guess: str = "") -> Attempt:
        return Attempt(
            lesson=name,
            title=self.title,
            question=self.question,
            experiment=self._experiment,
            guess=guess,
            curves=self.curves,
        )

    def was_asked_in(self, attempt: Attempt) -> bool:
        """Whether an attempt is of this lesson, however worded, and not of another of its name."""
        can_be_judged = attempt.answer or attempt.guess in ("", *(g.text for g in self.guesses))
        return attempt.experiment == self._experiment and bool(can_be_judged)
