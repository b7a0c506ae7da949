"""A lesson's answer against its own study's verdict, whatever the lesson's settings."""

import json

import msgspec
import pytest
from classroom import Student

import digitlab
from digitlab.web.lab.lessons import EFFECT, files

SMALL = "epochs = 4\nlr = 0.06\ntrain_images = 1500\nvalidation_images = 300\ntest_images = 500\n"
QUESTION = """
title = "Does distortion help?"
question = "Guess."
configurations = ["plain", "bent distortion=1.5"]
effect = "bent.accuracy - plain.accuracy"
guesses = [{ text = "It hurts", below = 0 }, { text = "It helps" }]
answer = "{bent.accuracy} against {plain.accuracy}"
"""
GOAL = """
title = "Turned"
question = "Reach 60%."
goal = { quantity = "accuracy", at_least = 60 }
"""


@pytest.fixture
def student_of(home, tmp_path):
    def with_lesson(text, settings=""):
        (file := tmp_path / "mine.toml").write_text(f"{text}\n[settings]\n{SMALL}{settings}")
        return Student(home, files.from_files([file]))

    return with_lesson


@pytest.mark.parametrize(
    ("quantity", "settings", "asked"),
    [
        ("accuracy", "", {}),
        ("accuracy", 'under = "turn=30"', {}),
        ("accuracy", 'under = "Shift=3, noise=0.2"', {}),
        ("accuracy", 'under = "attack=0.05"\nmeasure = "accuracy"\nlabel_noise = 0.6', {}),
        ("accuracy", 'under = "prune=0.8"\nseeds = "auto"\nmax_seeds = 4\nmargin = 2', {}),
        ("accuracy", 'measure = "loss"\nlabel_noise = 0.6', {"measure": "accuracy"}),
        ("accuracy", 'tune = "dropout"\nrange = "0..0.3"\nseeds = 2', {}),
        ("loss", 'under = "turn=30"', {}),
        ("calibration_error", "calibrate = true", {}),
        ("worst_class_accuracy", 'under = "noise=0.3"', {}),
        ("weight_norm", "calibrate = true", {}),
        ("own", '[quantities]\nown = { under = "shift=2" }', {}),
        ("own", 'under = "turn=30"\n[quantities]\nown = { measure = "loss" }', {}),
        ("own", 'under = "turn=30"\n[quantities]\nown = { under = "none" }', {}),
        (
            "without_branches",
            'preset = "tiny"\nunder = "turn=30"',
            {},
        ),
    ],
)
def test_a_teachers_lesson_has_the_numbers_of_its_studys_verdict(
    quantity, settings, asked, student_of
):
    student = student_of(QUESTION.replace(".accuracy", f".{quantity}"), settings)
    study = digitlab.load(student.take("mine", 1), **asked)
    (verdict,), answer = study.verdicts, study.lesson.answer
    form = "{:.1%} against {:.1%}" if study.criterion.measure.is_share else "{:.2f} against {:.2f}"
    assert answer.text == form.format(*verdict.scores)
    assert answer.is_right == (verdict.difference.mean >= 0)


@pytest.mark.parametrize("name", [name for name in files.built_in() if name != "smallest"])
def test_a_built_in_lesson_has_the_numbers_of_its_study(name, home):
    lesson = files.built_in()[name]
    study = digitlab.load(Student(home, {}).take(name, 0))
    answer, names = study.lesson.answer, [each.label for each in study.configurations]
    for configuration, quantity in (
        EFFECT.fullmatch(lesson.effect).group(1, 2),
        (names[0], "accuracy"),
    ):
        test = lesson.tests.get(quantity)
        if test and not test.of_class and f"{{{configuration}.{quantity}}}" in lesson.answer:
            scores = study.ask(under=test.under or "none").configurations[
                names.index(configuration)
            ]
            runs = [
                run for run in study.runs if run.spec == scores.spec.changed(seed=run.spec.seed)
            ]
            found = [run.evaluate((), "final", under=test.under or None).accuracy for run in runs]
            pooled = {"highest": max, "lowest": min}.get(quantity, lambda v: sum(v) / len(v))
            assert f"{pooled(found):.1%}" in answer.text
    if len(set(lesson.deciding)) == 1 and len(names) == 2 and name != "rare":
        changed, baseline = study.verdicts[0].scores
        effect = 100 * (changed - baseline) * (1 if lesson.effect.startswith(names[1]) else -1)
        assert answer.right == lesson.right_guess(effect).text
    assert answer.right == next(guess.text for guess in lesson.guesses if guess.usual)


def test_a_goal_is_judged_under_its_own_condition_and_never_the_students(student_of):
    student = student_of(GOAL, 'under = "turn=45"')
    id = json.loads(student.ask("start", {"lesson": "mine", "under": "turn=1"}).body)["id"]
    (run,), answer = digitlab.load(id).runs, digitlab.load(id).lesson.answer
    turned = run.evaluate((), "final", under="turn=45").accuracy
    assert run.test.final.accuracy > 0.6 > turned
    assert not answer.is_right
    assert f"with turn 45: {turned:.2%}" in answer.text
    assert "lesson=mine" in student.sees("tries")
    student.ask("student", {})
    assert student.sees("tries") == ""


def test_a_condition_that_could_not_decide_the_lesson_is_refused(student_of):
    with pytest.raises(digitlab.InputError, match="changes only the test, not peak"):
        student_of(GOAL.replace('"accuracy"', '"peak"'), 'under = "turn=45"')


def test_other_quantities_make_a_new_lesson_and_another_title_does_not(student_of):
    text = QUESTION.replace(".accuracy", ".noisy")
    own = 'seeds = 1\n[quantities]\nnoisy = {{ under = "noise={}", title = "{}" }}'
    first = student_of(text, own.format(0.1, "Noisy")).take("mine", 0)
    assert student_of(text, own.format(0.1, "Grainy")).take("mine", 0) == first
    changed = student_of(text, own.format(0.9, "Noisy"))
    assert "Done" not in changed.sees("lessons")
    assert "The lesson has changed" in changed.sees("lesson", lesson="mine", id=first)
    assert changed.take("mine", 0) != first


def test_an_answer_that_an_earlier_version_stored_is_judged_again(student_of, home):
    student = student_of(QUESTION, 'under = "turn=30"\nseeds = 1')
    id = student.take("mine", 1)
    right, path = digitlab.load(id).lesson, home / "studies" / id / "study.json"
    stored = json.loads(path.read_text())
    del stored["lesson"]["quantities"], stored["lesson"]["student"]
    stored["lesson"]["answer"] |= {"text": "On clean images", "is_right": not right.answer.is_right}
    path.write_text(json.dumps(stored))
    assert "Done" in student.sees("lessons")
    assert msgspec.to_builtins(digitlab.load(id).lesson) == msgspec.to_builtins(right)
