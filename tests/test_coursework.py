"""Guesses that are kept, goals, hand-ins, and the teacher's table."""

import csv
import json
import zipfile
from io import BytesIO

import msgspec
import pytest
from classroom import LESSONS, NAMES, TWICE, Student
from conftest import quick, quick_study

import digitlab
from digitlab.store import Store
from digitlab.studies import coursework
from digitlab.web.lab.lessons import Goal, Lesson
from digitlab.web.lab.shelf import Shelf


def saved(reply, path):
    assert reply.status == 200, reply.body
    path.write_bytes(reply.body)
    return path


def test_thirty_files_give_a_row_for_each_student_and_lesson(handed_in, tmp_path, command):
    files, expected = handed_in
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    quick().export(tmp_path / "stray.digitlab")
    paths, table = sorted(tmp_path.glob("*.digitlab")), tmp_path / "marks.csv"
    assert len(files) == 30
    assert "These hold no lesson: stray.digitlab" in command("compare", *paths, "-o", table).out
    rows = list(csv.DictReader(table.read_text("utf-8-sig").splitlines()))
    found = [tuple(row[key] for key in ("student", "title", "guess", "result")) for row in rows]
    inert = {"=1+1": "'=1+1", "@home": "'@home"}
    assert sorted(found) == sorted((inert.get(name, name), *rest) for name, *rest in expected)
    written = {row["student"]: row["written_answer"] for row in rows}
    assert (written[TWICE[0]], written[NAMES[-1]]) == ("'=On two", "'=On one")

    assert command("import", *paths).status == 0
    assert digitlab.import_file(paths[0]).records() == digitlab.compare(*paths).records()


@pytest.mark.quick
def test_the_first_guess_counts_and_is_kept_with_the_study(home, tmp_path):
    student = Student(home)
    first = student.take("one", 0)
    assert student.take("one", 1) == first
    attempt = digitlab.load(first).lesson
    assert (attempt.guess, attempt.answer.right, attempt.answer.is_right) == ("No", "Yes", False)

    file = digitlab.export(first, tmp_path / "study.digitlab")
    teacher = Student(tmp_path / "teacher", lessons={})
    teacher.lab.import_file(BytesIO(file.read_bytes()), file.name)
    shown = teacher.ask("view", {"id": first, "lesson": "one"}, panels=["lesson"]).body.decode()
    assert "Their guess: <strong>No" in shown
    assert attempt.answer.text in shown


def test_each_name_keeps_what_it_handed_in_and_namesakes_stay_apart(tmp_path):
    one, other = Student(tmp_path / "one"), Student(tmp_path / "other")
    for student in (one, other):
        student.take("one", 1)
    handed = [(one, "Ben", "Mine"), (one, "Anna", "Hers"), (other, "Anna", "")]
    paths = [
        saved(student.hand_in(name, written), tmp_path / f"{at}.digitlab")
        for at, (student, name, written) in enumerate(handed)
    ]
    table = digitlab.compare(*paths[::-1])
    columns = ("student", "written_answer", "also_handed_in_as")
    rows = {tuple(map(row.get, columns)) for row in table.records()}
    assert rows == {("Ben", "Mine", "Anna"), ("Anna", "Hers", "Ben"), ("Anna", "", "")}
    assert "Anna and Ben handed in from one browser or login." in str(table)
    assert "Anna and Ben handed in the same attempt at a lesson." in str(table)
    assert "Anna came from 2 computers" in str(table)


def test_the_next_student_starts_afresh_and_the_first_can_come_back(home, tmp_path):
    lab = Student(home)
    assert lab.sees("whose") == ""
    anns = lab.take("one", 0)
    lab.ask("draft", {}, typed={"written": "\nNot handed in <yet>"})
    lab.ask("draft", {}, typed={"student": "Ann"})
    assert "These lessons are <strong><bdi>Ann" in Student(home).sees("whose")

    lab.ask("student", {})
    assert "Ann (1 lesson)" in lab.sees("whose")
    assert "Done" not in lab.sees("lessons")
    assert lab.sees("handin") == ""
    assert "Their guess" in lab.sees("lesson", lesson="one", id=anns)
    assert lab.take("one", 1) != anns
    lab.take("two", 1)
    paths = [saved(lab.hand_in("Bo"), tmp_path / "bo.digitlab")]
    # A tab that was left open still hands in the work of the student whom it shows.
    paths.append(
        saved(lab.ask("download", {"student": ""}, subject="hand-in"), tmp_path / "ann.digitlab")
    )
    table = digitlab.compare(*paths)
    rows = [(row["student"], row["guess"], row["also_handed_in_as"]) for row in table.records()]
    assert rows == [("Ann", "No", "Bo"), ("Bo", "Yes", "Ann"), ("Bo", "Yes", "Ann")]
    assert "the same attempt" not in str(table)

    lab.ask("start", {"lesson": "two", "guess": "0", "student": ""}, subject="lesson")
    assert "Ann (2 lessons)" in lab.sees("whose")
    lab.ask("student", {}, subject=coursework.drafts(Store())[1].id)
    assert lab.take("one", 1) == anns
    assert ">\n\nNot handed in &lt;yet&gt;</textarea>" in lab.sees("handin")


@pytest.mark.parametrize("separator", ",;\t")
def test_no_part_of_a_written_answer_is_a_formula_at_any_separator(separator, home, tmp_path):
    student = Student(home)
    student.take("one", 1)
    text = 'x;=1+1; +A1\t@SUM(1)\n-2+3;"=4"'
    file = saved(student.hand_in("Ada;=7", text), tmp_path / "a.digitlab")
    with digitlab.compare(file).export(tmp_path / "marks.csv").open(encoding="utf-8-sig") as table:
        cells = [cell for row in csv.reader(table, delimiter=separator) for cell in row]
    assert [cell for cell in cells if cell.lstrip(' "').startswith(("=", "+", "-", "@"))] == []
    assert any("=1+1" in cell for cell in cells)


def test_a_stopped_lesson_promises_no_answer_while_another_trains(home):
    student, waiting = Student(home), []
    student.lab.on_start = waiting.append
    student.take("one", 1)
    assert "The answer comes when" in student.sees("lesson", lesson="one")
    student.lab.stop()
    all(iter(waiting[0].advance, False))
    student.take("two", 1)
    shown = student.sees("lesson", lesson="one")
    assert "The answer comes when" not in shown
    assert "Its training did not finish. Something else is training" in shown
    all(iter(waiting[1].advance, False))


@pytest.mark.parametrize(("name", "says"), [(" ", "type your name"), ("x" * 101, "100 characters")])
def test_a_hand_in_needs_a_name_and_a_lesson(name, says, home):
    student = Student(home)
    assert b"nothing to hand in" in student.hand_in("Ada").body
    student.take("one", 1)
    assert says in json.loads(student.hand_in(name).body)["error"]


def test_an_edited_hand_in_is_refused(home, tmp_path):
    student = Student(home)
    student.take("one", 0)
    with (
        zipfile.ZipFile(BytesIO(student.hand_in("Ada").body)) as original,
        zipfile.ZipFile(tmp_path / "edited.digitlab", "w") as edited,
    ):
        for name in original.namelist():
            edited.writestr(name, original.read(name).replace(b": false", b": true"))
    with pytest.raises(digitlab.InputError, match="does not match its hash"):
        digitlab.compare(tmp_path / "edited.digitlab")


def test_the_smallest_try_that_meets_a_goal_counts(home, tmp_path):
    settings = {"train_images": 2000, "epochs": 3, "test_images": 100}
    goal = Lesson(title="Small", question="?", goal=Goal(at_least=70), settings=settings)
    student = Student(home, {"small": goal})
    for widths in ("32", "16", "1"):
        student.ask("start", {"lesson": "small", "widths": widths, "train_images": "all"})
    assert {run.spec.train_images for run in digitlab.runs()} == {2000}
    (row,) = digitlab.compare(saved(student.hand_in("Ada"), tmp_path / "a.digitlab")).records()
    assert (row["result"], row["cost"]) == ("goal met", 785 * 16 + 17 * 10)


def test_a_lesson_that_the_command_line_finished_is_answered(home, tmp_path):
    student, waiting = Student(home), []
    student.lab.on_start = waiting.append
    id = student.take("one", 1)
    student.lab.stop()
    all(iter(waiting[0].advance, False))
    assert digitlab.resume(id).lesson.answer is None
    (row,) = digitlab.compare(saved(student.hand_in("Ada"), tmp_path / "a.digitlab")).records()
    assert (row["title"], row["result"]) == (LESSONS["one"].title, "right")


def test_a_name_that_was_added_later_arrives(tmp_path, monkeypatch):
    run = quick()
    first = run.export(tmp_path / "first.digitlab")
    second = digitlab.rename(run.id, "Zoë").export(tmp_path / "second.digitlab")
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "teacher"))
    assert [digitlab.import_file(each).name for each in (first, second, first)] == [
        None,
        "Zoë",
        "Zoë",
    ]


def test_a_later_file_keeps_what_was_written_before(home, tmp_path):
    student = Student(home)
    student.take("one", 1)
    texts = ["Week one", "Week two", "Week two, and more"]
    paths = [
        saved(student.hand_in("Ali", t), tmp_path / f"{n}.digitlab") for n, t in enumerate(texts)
    ]
    (row,) = digitlab.compare(*paths).records()
    assert (row["written_answer"], row["earlier_written_answers"]) == (texts[2], texts[0])


def test_new_words_keep_a_lesson_done_and_a_new_experiment_does_not(home):
    first, lesson = Student(home).take("one", 0), LESSONS["one"]
    reworded = msgspec.structs.replace(lesson, question="Does it learn at all?", title="Learning")
    assert Student(home, lessons={"one": reworded}).take("one", 1) == first
    longer = msgspec.structs.replace(lesson, settings=lesson.settings | {"epochs": 3})
    assert Student(home, lessons={"one": longer}).take("one", 1) != first


def test_until_a_goal_is_met_the_closest_try_counts(home, tmp_path):
    settings = {"train_images": 2000, "epochs": 3, "test_images": 100}
    goal = Lesson(title="Small", question="?", goal=Goal(at_least=99), settings=settings)
    student = Student(home, {"small": goal})
    for widths in ("2", "32", "1"):
        student.ask("start", {"lesson": "small", "widths": widths})
    (row,) = digitlab.compare(saved(student.hand_in("Ada"), tmp_path / "a.digitlab")).records()
    assert (row["result"], row["cost"]) == ("goal not met", 785 * 32 + 33 * 10)


def test_a_second_guess_after_deleting_does_not_count_nor_a_damaged_file_hold_up(home, tmp_path):
    student = Student(home)
    first = student.take("one", 0)
    paths = [saved(student.hand_in("Ann"), tmp_path / "1.digitlab")]
    digitlab.delete(first)
    student.take("one", 1)
    paths.append(saved(student.hand_in("Ann"), tmp_path / "2.digitlab"))
    (tmp_path / "cut.digitlab").write_bytes(paths[0].read_bytes()[:50])
    table = digitlab.compare(*paths, tmp_path / "cut.digitlab")
    assert [(row["guess"], row["result"]) for row in table.records()] == [("No", "wrong")]
    assert f"Left out: {tmp_path / 'cut.digitlab'}" in str(table)


def test_a_run_stays_on_the_shelf_when_a_study_reuses_it(home):
    run = quick()
    study = quick_study(seeds=2)
    assert study.runs[0].id == run.id
    assert {each.record.id for each in Shelf(Store()).studies} == {run.id, study.id}
