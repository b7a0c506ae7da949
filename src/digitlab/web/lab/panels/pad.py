"""Reads the visitor's own drawing or picture."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from digitlab.analysis.model import Model
from digitlab.data.new_images import readings_of
from digitlab.pictures.reading import Reading, as_text
from digitlab.pictures.strokes import NoDigit
from digitlab.views import digits
from digitlab.web.lab.page_state import PageState


class OwnPicture(NamedTuple):
    rows: Sequence[list[Reading]] = ()
    shape: tuple[int, ...] = ()
    problem: str | None = None

    @property
    def readings(self) -> list[Reading]:
        return [each for row in self.rows for each in row]

    def chosen(self, number: int) -> Reading | None:
        """That one if it was read, or else the first that was."""
        candidates = self.readings[number : number + 1] + self.readings
        return next((each for each in candidates if each.image is not None), None)


def own_picture(page: PageState, model: Model) -> OwnPicture:
    if page.picture is None:
        return OwnPicture()
    classify = functools.partial(model.probabilities, removed=page.removed)
    try:
        picture = page.picture.array()
        rows = readings_of(picture, model.record.data, classify, prepare=page.view.prepare)
    except NoDigit as error:
        return OwnPicture(problem=str(error))
    return OwnPicture(rows, picture.shape)


def values(page: PageState) -> dict[str, Any] | None:
    opened, cell = page.opened, page.cell
    if opened is None or cell is None or opened.running:
        return None
    if not opened.run(cell).is_self_contained:
        return None
    model = opened.model(cell, page.view.checkpoint)
    data, own = model.record.data, own_picture(page, model)
    found = {"record": model.record, "title": opened.label(cell), "own": own, "chosen": None}
    chosen = own.chosen(page.view.digit)
    if chosen is None or chosen.image is None or chosen.probabilities is None:
        return found
    return found | {
        "chosen": chosen,
        "text": as_text(own.rows, data.class_names),
        "picture": digits.picture(data, chosen.image),
        "bars": digits.bars(data, chosen.probabilities),
    }
