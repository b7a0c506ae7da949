"""A class of students, each with a store of their own, and the files that they hand in."""

import json
import shutil

import msgspec

from digitlab.store import Store
from digitlab.web.lab import Lab
from digitlab.web.lab.lessons import Guess, Lesson

NAMES = [
    *("Zoë Müller", "李明", "محمد علي", "Иван 2", "=1+1", "<b>Ada</b>", "20271234", "प्रिया"),
    *("علی\u200cرضا", 'O\'Neil, "Pat"', "latest", "@home"),  # noqa: RUF001
    *(f"Student {number}" for number in range(12)),
]
TWICE = NAMES[:6]
LESSONS = {
    name: Lesson(
        title=f"Lesson {name}",
        question="Does it learn?",
        configurations=["only"],
        effect="only.accuracy",
        guesses=[Guess("No", below=20), Guess("Yes")],
        answer="It reads {only.accuracy}.",
        settings={"seeds": 1, "epochs": 1, "train_images": 1000, "test_images": 100, "lr": 0.1},
    )
    for name in ("one", "two")
}


class Student:
    def __init__(self, folder, lessons=LESSONS):
        self.lab = Lab(Store(folder), lambda work: all(iter(work.advance, False)), lessons=lessons)

    def ask(self, action, state, **request):
        return self.lab.handle(action, msgspec.json.encode({"state": state, **request}))

    def take(self, lesson, guess):
        state = {"lesson": lesson, "guess": str(guess)}
        return json.loads(self.ask("start", state, subject="lesson").body)["id"]

    def hand_in(self, name, written="", **state):
        saved = self.ask("draft", state, typed={"student": name, "written": written})
        return saved if saved.status != 200 else self.ask("download", state, subject="hand-in")

    def sees(self, panel, **state):
        return json.loads(self.ask("view", state, panels=[panel]).body)["panels"][panel]


def handed_in(folder):
    """Return thirty files by their names, and the rows of student, lesson, guess and result."""
    files, rows = {}, []
    for number, name in enumerate(NAMES):
        student, guess = Student(folder / "student"), number % 2
        for lesson in ("one", "two")[: 1 + (name in TWICE)]:
            student.take(lesson, guess)
            # A later file sorts before an earlier one.
            files[f"{99 - len(files)}.digitlab"] = student.hand_in(name, f"=On {lesson}").body
            rows.append((name, f"Lesson {lesson}", ["No", "Yes"][guess], ["wrong", "right"][guess]))
        shutil.rmtree(folder / "student")
    return files, rows
