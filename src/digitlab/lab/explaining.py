"""The panels that explain the inspected run, and that read the visitor's own picture."""

from typing import Any

from digitlab.arrays import Pixels
from digitlab.data.dataset import DataInfo
from digitlab.data.new_images import input_for
from digitlab.lab.gallery import chosen_image
from digitlab.lab.scene import Scene
from digitlab.pictures.strokes import NoDigit
from digitlab.training import scoring
from digitlab.views import digits, explanation
from digitlab.views.explanation import Explanation


def _own_image(scene: Scene, data: DataInfo) -> tuple[Pixels | None, str | None]:
    """The network's input for the visitor's picture, or why there is none."""
    if scene.picture is None:
        return None, None
    try:
        return input_for(scene.picture.array(), data, prepare=scene.view.prepare), None
    except NoDigit as error:
        return None, str(error)


def explain_panel(scene: Scene) -> dict[str, Any] | None:
    opened, slot, view = scene.opened, scene.slot, scene.view
    if opened is None or slot is None or opened.running:
        return None
    scene.require_test_images()
    model, removed = opened.model(slot, view.checkpoint), scene.removed
    own = _own_image(scene, model.record.data)[0] if view.explain == "picture" else None
    if own is None:
        shown = Explanation.of_test_image(model, chosen_image(scene), removed)
    else:
        shown = Explanation(model, own, removed)
    values: dict[str, Any] = {"e": shown, "title": opened.label(slot)}
    if view.part == 4:
        values["test"] = explanation.results_view(
            model.run, opened.tested(slot, view.checkpoint, removed)[1]
        )
    elif view.part == 5:
        values["figures"] = explanation.training_figures(model.record)
    else:
        values["unit"] = None if view.unit is None else shown.unit(view.layer, view.unit)
    return values


def pad_panel(scene: Scene) -> dict[str, Any] | None:
    opened, slot = scene.opened, scene.slot
    if opened is None or slot is None or opened.running:
        return None
    model = opened.model(slot, scene.view.checkpoint)
    data = model.record.data
    image, problem = _own_image(scene, data)
    values = {"record": model.record, "title": opened.label(slot), "problem": problem, "bars": None}
    if image is None:
        return values
    chances = scoring.probabilities(model.logits(image.reshape(1, -1), scene.removed))[0]
    return values | {"picture": digits.picture(data, image), "bars": digits.bars(data, chances)}
