"""Everything that one request's panels are drawn from."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from digitlab.data.dataset import Dataset
from digitlab.lab.form import Experiment
from digitlab.lab.opened import Opened
from digitlab.lab.session import Session
from digitlab.store import Store

Count = Annotated[int, msgspec.Meta(ge=0, le=10**9)]


class View(msgspec.Struct, frozen=True):
    """What the visitor is looking at. With the form, it is all of the page's state and its URL."""

    id: str = ""  # the open study or run
    run: str = ""  # the run being inspected
    checkpoint: Literal["selected", "final"] = "selected"
    removed: str = ""
    show: Literal["all", "wrong", "newly wrong", "repaired"] = "all"
    label: Count | None = None
    answer: Count | None = None
    page: Count = 0
    image: Count | None = None
    earlier: Count = 6


@dataclass
class Scene:
    store: Store
    data: Dataset  # the form's
    experiment: Experiment
    view: View
    session: Session | None  # the latest, which need not be the open one
    opened: Opened | None
    problem: str | None  # why nothing is open

    @property
    def busy(self) -> bool:
        return bool(self.session and self.session.running)

    @property
    def slot(self) -> int | None:
        """Of the run being inspected."""
        return self.opened.inspected(self.view.run) if self.opened else None

    @property
    def removed(self) -> tuple[int, ...]:
        if self.opened is None or self.slot is None:
            return ()
        branches = self.opened.run(self.slot).record.spec.branches
        return tuple(branch for branch in branches if str(branch) in self.view.removed.split(","))
