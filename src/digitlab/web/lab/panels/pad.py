"""Reads the visitor's own drawing or picture, with the built-in reader or with their own run."""

from typing import Any, NamedTuple

from digitlab.analysis.model import Model
from digitlab.data import mnist
from digitlab.data.new_images import answer_for
from digitlab.pictures.finding.pieces import NoDigit
from digitlab.pictures.reading import BUILT_IN_CLASSIFIER, Answer, Symbol
from digitlab.views import digits
from digitlab.web.lab.page_state import PageState


class OwnPicture(NamedTuple):
    answer: Answer = Answer([], 0)
    shape: tuple[int, ...] = ()

    def chosen(self, number: int) -> Symbol | None:
        """Return the mark with that number, or else the first."""
        symbols = self.answer.symbols
        return next(iter(symbols[number:] or symbols), None)


def own_picture(page: PageState, model: Model | None) -> OwnPicture:
    """Read what is on the pad. Without a model, the built-in reader does."""
    if page.picture is None:
        return OwnPicture()
    try:
        picture = page.picture.array()
    except NoDigit as error:
        return OwnPicture(Answer([], 0, str(error)))
    data, probabilities = mnist.INFO, BUILT_IN_CLASSIFIER.probabilities
    if model:
        data = model.record.data
        probabilities = model.probabilities
    answer = answer_for(picture, data, probabilities, prepare=page.view.prepare)
    return OwnPicture(answer, picture.shape)


def values(page: PageState) -> dict[str, Any] | None:
    opened, cell, title, model, has_choice = page.opened, page.cell, None, None, False
    if opened and cell is not None and not opened.running and opened.run(cell).is_self_contained:
        # The built-in reader knows digits alone, so it is no choice beside a run of other classes.
        title, has_choice = opened.label(cell), opened.run(cell).record.data.has_digits
        takes_pictures = not opened.run(cell).record.data.scaling
        title = title if takes_pictures else None
        if takes_pictures and (page.view.reader == "run" or not has_choice):
            model = opened.model(cell, page.view.checkpoint)
    data, own = model.record.data if model else mnist.INFO, own_picture(page, model)
    found = {
        "data": data,
        "record": model and model.record,
        "title": title,
        "has_choice": has_choice,
        "own": own,
        "answer": own.answer,
        "chosen": (chosen := own.chosen(page.view.digit)),
    }
    if chosen is None:
        return found
    return found | {
        "picture": digits.picture(data, chosen.image),
        "bars": digits.bars(data, chosen.probabilities),
        "likeliest": data.class_names[chosen.probabilities.argmax()],
    }
