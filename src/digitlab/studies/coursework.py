"""What a student did in a lesson, and the file in which they hand their lessons in."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from digitlab.errors import InputError
from digitlab.store import OWN_FILES, Listing, Store, files
from digitlab.training.record import FORMAT, Moment, new_id, now

(RECORD,) = OWN_FILES["handins"]
LONGEST_STUDENT, LONGEST_WRITTEN = 100, 20_000  # characters
Id = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{10}\Z")]


class AnswerBar(msgspec.Struct, frozen=True):
    label: str
    configuration: int  # which gives it its colour
    share: float  # of the chart's full width
    text: str


class LessonAnswer(msgspec.Struct, frozen=True, kw_only=True):
    right: str = ""  # the guess that the results support, if they are conclusive
    is_right: bool | None = None  # whether the student guessed that, or met the goal
    cost: float | None = None  # of a goal: the quantity to minimise
    shortfall: float | None = None  # of a goal: by how much it was missed, unless the run diverged
    text: str
    why: str = ""
    bars: list[AnswerBar] = []


class Attempt(msgspec.Struct, frozen=True, kw_only=True):
    """A lesson as it was taken. It is stored with its study, and so opens without the lesson."""

    lesson: str  # its name
    title: str
    question: str
    experiment: str  # a hash of what the lesson trains and judges, without its words
    quantities: str = ""  # a hash of the lesson's own quantities; version 0.3 stored none
    student: str = ""  # the `student_key` of whoever took it
    guess: str = ""  # It is made before any training. A lesson with a goal has none.
    curves: tuple[str, ...] = ()
    answer: LessonAnswer | None = None  # once every run has ended

    def is_alike(self, other: "Attempt") -> bool:
        """Whether two attempts trained and measured the same, as far as both recorded it."""
        hashes = {self.quantities, other.quantities} - {""}
        return self.experiment == other.experiment and len(hashes) < 2


class HandIn(msgspec.Struct, kw_only=True):
    """A student's lessons at one moment, without any weights.

    The store also keeps one without lessons for each student who has used it: their draft.
    """

    format: int = FORMAT
    id: Id = msgspec.field(default_factory=new_id)
    sender: Id  # the same in all the files from one store
    student: Annotated[str, msgspec.Meta(max_length=LONGEST_STUDENT)]
    written: Annotated[str, msgspec.Meta(max_length=LONGEST_WRITTEN)] = ""
    created: Moment = msgspec.field(default_factory=now)
    imported: Moment | None = None
    attempts: dict[Id, Attempt] = {}  # by the ID of the study

    @property
    def author(self) -> tuple[str, str]:
        """What tells students apart: the name in any letter case, together with the sender."""
        return self.student.casefold(), self.sender

    @property
    def student_key(self) -> str:
        """The key that links attempts to this student. It is empty for a store's first student."""
        return "" if self.id == self.sender else self.id


class LessonMark(NamedTuple):
    hand_in: HandIn
    study: str
    attempt: Attempt
    earlier_written: tuple[str, ...]  # the student's earlier answers, if the latest omits them
    other_names: tuple[str, ...]  # that came from the same sender
    shared_with: tuple[str, ...]  # those of them that handed in this very study too


def read_hand_in(folder: Path) -> HandIn:
    return files.read_record(folder / RECORD, HandIn)


def list_hand_ins(store: Store) -> Listing[HandIn]:
    return store.listing("handins", read_hand_in)


def drafts(store: Store) -> list[HandIn]:
    """Return the draft of each student who has used this store, the present student's first."""
    own = [each for each in list_hand_ins(store).found if not each.imported]
    first = new_id()
    return sorted(own, key=lambda each: each.created, reverse=True) or [
        HandIn(id=first, sender=first, student="")
    ]


def save_draft(store: Store, draft: HandIn, typed: Mapping[Any, str]) -> None:
    """Keep what has been typed as a student's name or written answer, and leave the other."""
    draft = msgspec.structs.replace(draft, **typed)
    if len(draft.student) > LONGEST_STUDENT or len(draft.written) > LONGEST_WRITTEN:
        most = f"{LONGEST_STUDENT} characters, and a written answer {LONGEST_WRITTEN:,}"
        raise InputError(f"a name may have {most}")
    store.save_hand_in(draft.id, draft)


def switch_student(store: Store, draft_id: str) -> None:
    """Make the student with this draft the present one, or else a new one. Nothing is deleted."""
    present, *others = drafts(store)
    store.save_hand_in(present.id, present)
    by_id = {each.id: each for each in (present, *others)}
    chosen = by_id.get(draft_id) or HandIn(sender=present.sender, student="")
    # The latest draft is the present student's, also if the clock has been set back.
    created = max(now(), present.created + timedelta(milliseconds=1))
    store.save_hand_in(chosen.id, msgspec.structs.replace(chosen, created=created))


def hand_in(draft: HandIn, attempts: dict[str, Attempt]) -> HandIn:
    """Make a hand-in of a student's draft and their lessons."""
    student = unicodedata.normalize("NFC", " ".join(draft.student.split()))
    if not student or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in student):
        raise InputError("type your name, so that your teacher knows whose work this is")
    if not attempts:
        raise InputError("there is nothing to hand in until a lesson is done")
    written = draft.written.strip()
    return HandIn(sender=draft.sender, student=student, written=written, attempts=attempts)


def marks(hand_ins: Iterable[HandIn]) -> list[LessonMark]:
    """Return a row for each student and lesson. Names from the same sender stay separate."""
    by_student: dict[tuple[str, str], list[HandIn]] = {}
    for each in sorted(hand_ins, key=lambda each: each.created):
        if each.attempts:
            by_student.setdefault(each.author, []).append(each)
    rows = []
    for (_, sender), own in sorted(by_student.items()):
        others = [e for (_, by), e in by_student.items() if by == sender and e is not own]
        names, earlier = tuple(each[-1].student for each in others), _earlier_written(own)
        for study, attempt in _counting_attempts(own):
            shared = (e[-1].student for e in others if any(study in file.attempts for file in e))
            rows.append(LessonMark(own[-1], study, attempt, earlier, names, tuple(shared)))
    return rows


def _counting_attempts(hand_ins: Sequence[HandIn]) -> list[tuple[str, Attempt]]:
    """Return one student's latest attempt at each lesson, but never a second guess."""
    by_lesson: dict[str, tuple[str, Attempt]] = {}
    for study, attempt in (pair for each in hand_ins for pair in each.attempts.items()):
        earlier_study, earlier = by_lesson.get(attempt.lesson, (study, attempt))
        # Whoever deletes a lesson's study can guess again, but has seen the result by then.
        if study == earlier_study or not (earlier.guess and earlier.is_alike(attempt)):
            by_lesson[attempt.lesson] = study, attempt
    return list(by_lesson.values())


def _earlier_written(hand_ins: Sequence[HandIn]) -> tuple[str, ...]:
    """Return one student's written answers that no later one repeats, apart from the latest."""
    texts = [each.written for each in hand_ins]
    return tuple(
        text for at, text in enumerate(texts[:-1]) if not any(text in t for t in texts[at + 1 :])
    )
