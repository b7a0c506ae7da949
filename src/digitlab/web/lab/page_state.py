"""Everything that one request's panels are drawn from."""

import functools
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np

from digitlab.data.dataset import Dataset
from digitlab.pictures.filters import Array
from digitlab.pictures.finding.pieces import NoDigit
from digitlab.settings.options import STORED
from digitlab.store import Store
from digitlab.studies.coursework import HandIn, drafts
from digitlab.studies.design.layout import Cell
from digitlab.studies.record import StudyRuns
from digitlab.web.lab.films import Film
from digitlab.web.lab.form import Experiment, fields_of
from digitlab.web.lab.host import Host
from digitlab.web.lab.lessons import Lesson
from digitlab.web.lab.open_study import OpenStudy
from digitlab.web.lab.session import FILMED, Session
from digitlab.web.lab.shelf import Shelf

Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class View(msgspec.Struct, frozen=True):
    """What the visitor is looking at. With the form, it is all of the page's state and its URL."""

    tab: Literal["train", "lessons", "compare", "inspect", "draw"] = "train"
    lesson: str = ""
    guess: Count | None = None
    student: str | None = None  # the key of this tab's student, which links leave out
    id: str = ""  # the open study or run
    run: str = ""  # the run being inspected
    checkpoint: Literal["selected", "final"] = "selected"
    removed: str = ""
    show: Literal["all", "wrong", "newly wrong", "repaired"] = "all"
    label: Count | None = None
    answer: Count | None = None
    page: Count = 0
    image: Count | None = None
    sample_label: Count | None = None  # The training images have a filter of their own.
    sample_page: Count = 0
    earlier: Count = 8
    search: str = ""
    ticked: str = ""  # the IDs to set side by side
    condition: str = "shift"  # whose slider was last moved
    amount: float = 0
    off: str = ""  # the units that are switched off, as a condition names them
    part: Annotated[int, msgspec.Meta(ge=1, le=6)] = 1  # of the explanation
    explain: Literal["test", "picture"] = "test"
    layer: Count = 0
    unit: Count | None = None
    place: Count | None = None  # in a filter's map
    reader: Literal["built-in", "run"] = "built-in"  # of the pad
    prepare: bool = True
    digit: Count = 0  # of those in the picture
    truth: Count | None = None  # the class that the visitor says that digit is
    size: str = ""  # of a saved figure, in inches


class Picture(msgspec.Struct, frozen=True):
    """The pad's input: a dropped file, or the pixels of a drawing or of a browser-decoded file."""

    file: bytes | None = None
    width: Annotated[int, msgspec.Meta(ge=1)] = 1
    height: Annotated[int, msgspec.Meta(ge=1)] = 1
    rgba: bytes = bytes(4)

    def __post_init__(self) -> None:
        if len(self.rgba) != 4 * self.width * self.height:
            raise ValueError("a picture needs four bytes for each pixel")

    def array(self) -> Array:
        """The picture's pixels. A file that is no picture raises NoDigit."""
        if self.file is None:
            return np.frombuffer(self.rgba, np.uint8).reshape(self.height, self.width, 4)
        from digitlab.pictures.decode import UnreadablePicture, decode

        try:
            return decode(io.BytesIO(self.file)).picture
        except UnreadablePicture as error:
            raise NoDigit(f"that file was not read: {error}") from error


@dataclass
class PageState:
    host: Host
    store: Store
    data: Dataset  # the form's
    experiment: Experiment
    view: View
    session: Session | None  # the latest, which need not be the open one
    opened: OpenStudy | None
    problem: str | None  # why nothing is open
    lessons: Mapping[str, Lesson]
    picture: Picture | None = None

    @property
    def busy(self) -> bool:
        return bool(self.session and self.session.running)

    @functools.cached_property
    def shelf(self) -> Shelf:
        return Shelf(self.store)

    @functools.cached_property
    def drafts(self) -> list[HandIn]:
        """Every student's draft, beginning with this tab's, which by default is the latest."""
        return sorted(drafts(self.store), key=lambda each: each.student_key != self.view.student)

    @property
    def student_key(self) -> str:
        return self.drafts[0].student_key

    def fields_for(self, study: StudyRuns) -> dict[str, str] | None:
        """Return the form that repeats a study, if one can. A try at a goal reopens its lesson."""
        fields, attempt = fields_of(study.record.design), study.record.lesson
        lesson = self.lessons.get(attempt.lesson) if attempt else None
        goal = {"lesson": attempt.lesson} if attempt and lesson and lesson.goal else {}
        data = study.record.data
        return fields and fields | goal | {"data": "" if data.bundled else STORED + data.id}

    @property
    def cell(self) -> Cell | None:
        """The inspected run's position in the study."""
        return self.opened.inspected(self.view.run) if self.opened else None

    @property
    def filmed_cell(self) -> Cell:
        """The cell of the run to film: the visitor's choice, or else the first to train."""
        is_chosen = self.view.run and self.opened and not self.opened.running
        return self.cell if is_chosen and self.cell is not None else FILMED

    @property
    def film(self) -> Film | None:
        film = self.opened.films.get(self.filmed_cell) if self.opened else None
        return None if film is None or film.is_abandoned else film

    def require_test_images(self) -> None:
        """Raise ImagesMissing unless the inspected run's test images are here."""
        if self.opened and self.cell is not None and self.opened.run(self.cell).record.data.bundled:
            self.host.require(test=self.opened.run(self.cell).test_indices())

    @property
    def removed(self) -> tuple[int, ...]:
        if self.opened is None or self.cell is None:
            return ()
        run = self.opened.run(self.cell)
        branches = run.record.spec.branches if run.has_data else ()
        return tuple(branch for branch in branches if str(branch) in self.view.removed.split(","))
