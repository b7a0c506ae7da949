"""Reads the visitor's own drawing or picture."""

from typing import Any

from digitlab.arrays import Pixels
from digitlab.data.dataset import DataInfo
from digitlab.data.new_images import input_for
from digitlab.pictures.strokes import NoDigit
from digitlab.training import scoring
from digitlab.views import digits
from digitlab.web.lab.page_state import PageState


def own_image(page: PageState, data: DataInfo) -> tuple[Pixels | None, str | None]:
    """The network's input for the visitor's picture, or why there is none."""
    if page.picture is None:
        return None, None
    try:
        return input_for(page.picture.array(), data, prepare=page.view.prepare), None
    except NoDigit as error:
        return None, str(error)


def values(page: PageState) -> dict[str, Any] | None:
    opened, cell = page.opened, page.cell
    if opened is None or cell is None or opened.running:
        return None
    if not opened.run(cell).is_self_contained:
        return None
    model = opened.model(cell, page.view.checkpoint)
    data = model.record.data
    image, problem = own_image(page, data)
    found = {"record": model.record, "title": opened.label(cell), "problem": problem, "bars": None}
    if image is None:
        return found
    chances = scoring.probabilities(model.logits(image.reshape(1, -1), page.removed))[0]
    return found | {"picture": digits.picture(data, image), "bars": digits.bars(data, chances)}
