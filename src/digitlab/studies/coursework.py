"""What a student did in a lesson, and the file in which they hand their lessons in."""

import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec

from digitlab.errors import InputError
from digitlab.store import OWN_FILES, Listing, Store, files
from digitlab.training.record import FORMAT, Moment, new_id, now

(RECORD,) = OWN_FILES["handins"]
LONGEST_STUDENT, LONGEST_WRITTEN = 100, 20_000  # characters
Id = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{10}\Z")]


class Bar(msgspec.Struct, frozen=True):
    label: str
    configuration: int  # which gives it its colour
    share: float  # of the track
    text: str


class Answer(msgspec.Struct, frozen=True, kw_only=True):
    right: str = ""  # the guess that the results bear out, if they decide
    is_right: bool | None = None  # whether the student guessed that, or met the goal
    cost: float | None = None  # of a goal: the number that is to be as small as it can
    shortfall: float | None = None  # of a goal: by how much it was missed, unless the run diverged
    text: str
    why: str = ""
    bars: list[Bar] = []


class Attempt(msgspec.Struct, frozen=True, kw_only=True):
    """A lesson as it was taken. It is stored with its study, and so opens without the lesson."""

    lesson: str  # its name
    title: str
    question: str
    experiment: str  # a hash of what the lesson trains and judges, without its words
    guess: str = ""  # It is made before any training. A lesson with a goal has none.
    curves: tuple[str, ...] = ()
    answer: Answer | None = None  # once every run has ended


class HandIn(msgspec.Struct, kw_only=True):
    """A student's lessons at one moment, without any weights."""

    format: int = FORMAT
    id: Id = msgspec.field(default_factory=new_id)
    sender: Id  # the same in all the files from one store
    student: Annotated[str, msgspec.Meta(max_length=LONGEST_STUDENT)]
    written: Annotated[str, msgspec.Meta(max_length=LONGEST_WRITTEN)] = ""
    created: Moment = msgspec.field(default_factory=now)
    imported: Moment | None = None
    attempts: dict[Id, Attempt]  # by the ID of the study


class Mark(NamedTuple):
    hand_in: HandIn
    study: str
    attempt: Attempt
    earlier_names: tuple[str, ...]  # under which the same work was handed in
    earlier_written: tuple[str, ...]  # that student's answers which this file's does not repeat


def read_hand_in(folder: Path) -> HandIn:
    return files.read_record(folder / RECORD, HandIn)


def list_hand_ins(store: Store) -> Listing[HandIn]:
    return store.listing("handins", read_hand_in)


def own_hand_in(store: Store) -> HandIn | None:
    """Return the last one that was made here, which remembers the student's name."""
    return next((each for each in list_hand_ins(store).found if not each.imported), None)


def hand_in(store: Store, student: str, written: str, attempts: dict[str, Attempt]) -> HandIn:
    """Make a hand-in, and keep its name and its written answer for the next."""
    student, written = unicodedata.normalize("NFC", " ".join(student.split())), written.strip()
    if not student or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in student):
        raise InputError("type your name, so that your teacher knows whose work this is")
    if len(student) > LONGEST_STUDENT or len(written) > LONGEST_WRITTEN:
        most = f"{LONGEST_STUDENT} characters, and a written answer {LONGEST_WRITTEN:,}"
        raise InputError(f"a name may have {most}")
    if not attempts:
        raise InputError("there is nothing to hand in until a lesson is done")
    sender = last.sender if (last := own_hand_in(store)) else new_id()
    made = HandIn(sender=sender, student=student, written=written, attempts=attempts)
    store.save_hand_in(sender, msgspec.structs.replace(made, id=sender, attempts={}))
    return made


def marks(hand_ins: Iterable[HandIn]) -> list[Mark]:
    """Return a row for each student and lesson, from the latest file that has it.

    A study that a later file holds again is the same work, even under another name.
    """
    latest: dict[str, Mark] = {}
    written: dict[tuple[str, str], list[str]] = {}
    for each in sorted(hand_ins, key=lambda each: each.created):
        student = each.student.casefold(), each.sender
        earlier = [text for text in written.get(student, ()) if text not in each.written]
        written[student] = [*earlier, each.written]
        for study, attempt in each.attempts.items():
            before = latest.pop(study, None)
            names = (*before.earlier_names, before.hand_in.student) if before else ()
            others = (name for name in names if name.casefold() != each.student.casefold())
            latest[study] = Mark(each, study, attempt, tuple(dict.fromkeys(others)), tuple(earlier))
    by_lesson: dict[tuple[str, str, str], Mark] = {}
    for mark in latest.values():
        key = mark.hand_in.student.casefold(), mark.hand_in.sender, mark.attempt.lesson
        first = by_lesson.get(key)
        # Whoever deletes a lesson's study can guess again, but has seen the result by then.
        if first and first.attempt.guess and first.attempt.experiment == mark.attempt.experiment:
            mark = mark._replace(study=first.study, attempt=first.attempt)
        by_lesson[key] = mark
    return [by_lesson[key] for key in sorted(by_lesson, key=lambda key: key[:2])]
