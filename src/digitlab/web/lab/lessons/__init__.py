"""Lessons: a question, a guess, a short study, and an answer from its results, all in TOML."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import msgspec

from digitlab import wording
from digitlab.data import mnist
from digitlab.errors import InputError, suggestion
from digitlab.settings.description import as_text
from digitlab.store import Store
from digitlab.web.lab.form import FIELDS, read_form, set_by_every_configuration
from digitlab.web.lab.host import DIFFERING_FIELDS
from digitlab.web.lab.lessons.quantities import CURVES, QUANTITIES

FOLDER = Path(__file__).parent
USUAL_FIELDS = {"preset": "starter", "seeds": "3", "measure": "final-accuracy", **DIFFERING_FIELDS}
LESSON_SETTINGS = [name for name in FIELDS if name not in ("data", "vary", "values")]
REFERENCE = r"([^\s.{}]+)\.(\w+)"  # a configuration's name, and one of its quantities
PLACEHOLDER = re.compile(rf"\{{{REFERENCE}\}}")
EFFECT = re.compile(rf"\s*{REFERENCE}(?:\s+[-\u2013\u2212]\s+{REFERENCE})?\s*")


class Guess(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    text: str
    below: float | None = None  # It is right if the effect is below this, and no earlier one is.
    usual: bool = False  # whether it is what nearly every seed shows


class Lesson(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    question: str
    configurations: Annotated[list[str], msgspec.Meta(min_length=1)]
    effect: str
    guesses: Annotated[list[Guess], msgspec.Meta(min_length=2)]
    answer: str
    why: str = ""  # is shown only when the usual guess is right
    bars: tuple[str, ...] = ("accuracy",)
    curves: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] = ("validation_accuracy",)
    settings: dict[str, str | float | int | bool | list[int | float]] = {}

    @property
    def given(self) -> dict[str, str]:
        """The settings as they would be typed."""
        return {name.replace("-", "_"): as_text(value) for name, value in self.settings.items()}

    @property
    def fields(self) -> dict[str, str]:
        """The lab's form for this lesson. A usual value gives way to whatever the lesson says."""
        lines = "\n".join(self.configurations)
        decided = set_by_every_configuration(lines)
        if "max_seeds" in self.given:
            decided.add("seeds")
        usual = {name: "" if name in decided else text for name, text in USUAL_FIELDS.items()}
        return usual | self.given | {"configurations": lines}

    def right_guess(self, effect: float) -> Guess:
        return next(
            (g for g in self.guesses if g.below is not None and effect < g.below), self.guesses[-1]
        )


def built_in() -> dict[str, Lesson]:
    """Load the built-in lessons, in the order of the numbers that begin their files' names."""
    return {path.stem.partition("-")[2]: _decoded(path) for path in sorted(FOLDER.glob("*.toml"))}


def from_files(paths: Iterable[Path]) -> dict[str, Lesson]:
    """Load a teacher's lessons, each named after its file, and refuse any that could not run."""
    lessons: dict[str, Lesson] = {}
    for path in (file for each in paths for file in (sorted(each.glob("*.toml")) or [each])):
        lesson = _decoded(path)
        if problem := "another lesson has that name" if path.stem in lessons else _problem(lesson):
            raise InputError(f"{path}: {problem}")
        lessons[path.stem] = lesson
    return lessons


def _decoded(path: Path) -> Lesson:
    try:
        return msgspec.toml.decode(path.read_text("utf-8-sig"), type=Lesson)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except msgspec.ValidationError as error:
        raise InputError(f"{path} has a key that is wrong or missing: {error}") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error


def _problem(lesson: Lesson) -> str | None:
    if misplaced := sorted(lesson.settings.keys() & {*Lesson.__struct_fields__}):
        return f"{misplaced[0]} is no setting; move it above [settings]"
    if re.search("[{}]", PLACEHOLDER.sub("", lesson.answer + lesson.why)):
        return "braces must hold just NAME.QUANTITY, as in {plain.accuracy}"
    if unknown := sorted(lesson.given.keys() - {*LESSON_SETTINGS}):
        return f"a lesson has no setting {unknown[0]}{suggestion(unknown[0], LESSON_SETTINGS)}"
    if "range" in lesson.given and "tune" not in lesson.given:
        return "range needs tune, which names the setting to choose within it"
    form = read_form(lesson.fields, mnist.INFO, Store())
    if idle := sorted(lesson.given.keys() & form.overridden.keys()):
        return f"{idle[0]} has no effect, since it is tuned or every configuration sets its own"
    if form.layout is None:
        return " ".join(map(form.sentence, form.errors)).removesuffix(".")
    if not (effect := EFFECT.fullmatch(lesson.effect)):
        return "effect must be NAME.QUANTITY, or one of those less another"
    bounds = [guess.below for guess in lesson.guesses[:-1] if guess.below is not None]
    if sorted(set(bounds)) != [g.below for g in lesson.guesses[:-1]] or lesson.guesses[-1].below:
        return "each guess but the last needs below, and those must rise"
    if strange := set(lesson.curves) - set(CURVES):
        return f"{min(strange)} is none of the curves {', '.join(CURVES)}"
    names = [each.label for each in form.layout.configurations]
    used = [
        effect.group(1, 2),
        effect.group(3, 4),
        *PLACEHOLDER.findall(lesson.answer + lesson.why),
    ]
    for name, quantity in [*used, *((names[0], each) for each in lesson.bars)]:
        if name and name not in names:
            return f"it has no configuration {name}, only {wording.listed(names)}"
        if (
            quantity == "without_branches"
            and not form.layout.configurations[names.index(name)].spec.branches
        ):
            return f"{name} has no branches to do without; choose a residual preset"
        if quantity and quantity not in QUANTITIES:
            return f"{quantity} is none of the quantities {', '.join(QUANTITIES)}"
    return None
