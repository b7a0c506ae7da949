"""Reads lessons from TOML, and refuses one that could not be answered."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from digitlab import wording
from digitlab.analysis.conditions import conditions_in
from digitlab.data import mnist
from digitlab.errors import InputError, SettingError, suggestion
from digitlab.measures import MEASURE_NAMES
from digitlab.settings.kinds import is_code
from digitlab.settings.options import QUESTION
from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.studies.design.parsing import parse_question
from digitlab.web.lab.form import FIELDS, NO_CODE, read_form
from digitlab.web.lab.lessons import EFFECT, PLACEHOLDER, Goal, Lesson
from digitlab.web.lab.lessons.quantities import CURVES, FROM_RECORDS, GRADIENTS, Test

FOLDER = Path(__file__).parent
LESSON_SETTINGS = [
    name for name in FIELDS if name not in ("data", "vary", "values", "configurations")
]
FOR_A_QUESTION = ("configurations", "effect", "guesses", "answer")
FIXED_BY = {"parameters": "widths", "images": "train_images", "steps": "steps"}
Problems = Iterator[str]  # Each names its key, and only the first is read.


def built_in() -> dict[str, Lesson]:
    """Load the built-in lessons, in the order of the numbers that begin their files' names."""
    return {path.stem.partition("-")[2]: _decoded(path) for path in sorted(FOLDER.glob("*.toml"))}


def from_files(paths: Iterable[Path]) -> dict[str, Lesson]:
    """Load a teacher's lessons, each named after its file."""
    lessons: dict[str, Lesson] = {}
    for path in (file for each in paths for file in (sorted(each.glob("*.toml")) or [each])):
        if path.is_dir():
            raise InputError(f"{path} holds no .toml file")
        lesson = _decoded(path)
        problems = ["another lesson has that name"] if path.stem in lessons else _problems(lesson)
        for problem in problems:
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


def _problems(lesson: Lesson) -> Problems:
    for key in sorted(lesson.settings.keys() & {*Lesson.__struct_fields__}):
        yield f"{key} is no setting; move it above [settings]"
    for key in FOR_A_QUESTION:
        if bool(getattr(lesson, key)) == bool(lesson.goal):
            yield f"{key} is not for a lesson with a goal" if lesson.goal else f"{key} is missing"
    for name in sorted(lesson.given.keys() - {*LESSON_SETTINGS}):
        yield f"settings: a lesson has no setting {name}{suggestion(name, LESSON_SETTINGS)}"
    if "range" in lesson.given and "tune" not in lesson.given:
        yield "settings: range needs tune, which names the setting to choose within it"
    for name, test in lesson.quantities.items():
        yield from (f"quantities.{name}: {each}" for each in _test_problems(name, test))
    try:
        parse_question({name: lesson.given[name] for name in lesson.given.keys() & QUESTION.keys()})
    except SettingError as error:
        yield f"settings.{error.setting}: {error.problem}"
    if is_code(lesson.given.get("measure")):
        yield f"settings.measure: {NO_CODE}"
    if "under" in lesson.given and not lesson.tests.keys() & {*lesson.deciding}:
        deciding = wording.listed(dict.fromkeys(lesson.deciding or ["the effect"]))
        yield f"settings.under: changes only the test, not {deciding}; judge by accuracy instead"
    form = read_form(lesson.fields, mnist.INFO, Store())
    for name in sorted(lesson.given.keys() & form.overridden.keys()):
        yield f"settings: {name} has no effect, as it is tuned or every configuration sets its own"
    for name, problem in form.errors.items():
        key = name if name == "configurations" else f"settings.{name}".removesuffix(".")
        if name == "under" and name not in lesson.given:  # It comes from the deciding quantity.
            key = f"{lesson.deciding[0]} cannot be measured"
        yield f"{key}: {problem}"
    assert form.layout
    for name in sorted(set(lesson.curves) - {*CURVES, GRADIENTS}):
        yield f"curves: {name} is none of {', '.join([*CURVES, GRADIENTS])}"
    specs = {each.label: each.spec for each in form.layout.configurations}
    if lesson.goal:
        yield from _goal_problems(lesson, lesson.goal, form.spec)
    else:
        yield from _question_problems(lesson, specs)


def _test_problems(name: str, test: Test) -> Problems:
    if not re.fullmatch(r"\w+", name):
        yield "its name may hold letters, digits and _"
    if test.measure.replace("_", "-") not in MEASURE_NAMES:
        yield f"measure must be one of {', '.join(MEASURE_NAMES)}"
    if test.of_class is not None and str(test.of_class) not in mnist.INFO.class_names:
        yield "class must be a digit"
    if test.of_class is not None and test.measure != "accuracy":
        yield "class is for the measure accuracy"
    try:
        if conditions_in(test.under)[1:]:
            yield "under must be one condition"
    except SettingError as error:
        yield str(error)


def _goal_problems(lesson: Lesson, goal: Goal, spec: Spec) -> Problems:
    if goal.at_least is None and goal.at_most is None:
        yield "goal needs at_least or at_most"
    if re.search("[{}]", lesson.why):
        yield "why cannot quote numbers in a lesson with a goal"
    for key, name in (("quantity", goal.quantity), ("fewest", goal.fewest)):
        yield from (f"goal.{key}: {each}" for each in _quantity_problems(lesson, name, spec))
    bounds = [each for each in (goal.at_least, goal.at_most) if each is not None]
    if bounds != sorted(bounds):
        yield "goal.at_least is above at_most"
    if lesson.quantity(goal.quantity).form.endswith("%") and (
        0 < (goal.at_least or 0) < 1 or max(bounds) > 100
    ):
        yield f"goal: {goal.quantity} is in percent, up to 100; for nine in ten, write 90"
    if FIXED_BY.get(goal.fewest) in lesson.given:
        yield f"goal.fewest: settings.{FIXED_BY[goal.fewest]} leaves no choice of {goal.fewest}"


def _question_problems(lesson: Lesson, specs: dict[str, Spec]) -> Problems:
    if not (effect := EFFECT.fullmatch(lesson.effect)):
        yield "effect must be NAME.QUANTITY, or one of those less another"
        return
    *bounded, last = lesson.guesses
    bounds = [guess.below for guess in bounded if guess.below is not None]
    if not bounded or len({guess.text for guess in lesson.guesses}) <= len(bounded):
        yield "guesses must be two or more, each with a text of its own"
    if sorted(set(bounds)) != [guess.below for guess in bounded] or last.below is not None:
        yield "guesses: each but the last needs below, and those must rise"
    if sum(guess.usual for guess in lesson.guesses) > 1:
        yield "guesses: only one may be usual"
    if effect.group(1, 2) == effect.group(3, 4):
        yield "effect takes a quantity from itself"
    used = [("effect", *effect.group(at, at + 1)) for at in (1, 3) if effect[at]]
    used += [("bars", name, quantity) for quantity in lesson.bars for name in specs]
    for key, text in (("answer", lesson.answer), ("why", lesson.why)):
        if re.search("[{}]", PLACEHOLDER.sub("", text)):
            yield f"{key}: braces must hold just NAME.QUANTITY, as in {{plain.accuracy}}"
        used += [(key, *each) for each in PLACEHOLDER.findall(text)]
    for key, name, quantity in used:
        if name not in specs:
            yield f"{key}: there is no configuration {name}, only {wording.listed(specs)}"
        problems = _quantity_problems(lesson, quantity, specs[name])
        yield from (f"{key}: {name}.{each}" for each in problems)
    if len({lesson.quantity(q).form.endswith("%") for q in effect.group(2, 4) if q}) > 1:
        yield "effect takes a share and a number of another kind from each other"


def _quantity_problems(lesson: Lesson, name: str, spec: Spec) -> Problems:
    if name not in (known := [*lesson.tests, *FROM_RECORDS]):
        yield f"{name} is none of the quantities {', '.join(known)}"
    try:
        for condition in conditions_in(lesson.tests[name].under) if name in lesson.tests else ():
            condition.check(spec, mnist.INFO)
    except SettingError as error:
        yield f"{name} cannot be measured: {error.problem}"
