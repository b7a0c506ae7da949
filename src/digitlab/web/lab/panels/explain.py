"""The explanation of the run that is being inspected."""

from typing import Any

import numpy as np

from digitlab.analysis.conditions import BRANCHES, Condition
from digitlab.analysis.evaluation import evaluate
from digitlab.settings.kinds import NONE
from digitlab.views import explanation
from digitlab.views.explanation import Explanation
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.panels.digits import chosen_image
from digitlab.web.lab.panels.pad import own_picture


def values(page: PageState) -> dict[str, Any] | None:
    opened, cell, view = page.opened, page.cell, page.view
    if opened is None or cell is None or opened.running:
        return None
    page.require_test_images()
    if not (run := opened.run(cell)).is_self_contained:
        run.check_runnable()
        return {"e": None, "record": run.record, "title": opened.label(cell)}
    model, removed = opened.model(cell, view.checkpoint), page.removed
    chosen = own_picture(page, model).chosen(view.digit) if view.explain == "picture" else None
    own = None if chosen is None else chosen.image
    if is_blank := own is None and not run.has_data:
        own = np.zeros(model.network.inputs, np.uint8)
    if own is None:
        shown = Explanation.of_test_image(model, chosen_image(page), removed)
    else:
        shown = Explanation(model, own, removed)
    found: dict[str, Any] = {"e": shown, "title": opened.label(cell), "has_data": run.has_data}
    found["is_blank"] = is_blank
    is_wrong = opened.tested(cell, view.checkpoint, removed)[1].argmax(axis=1) != run.test_labels()
    wrong = run.test_indices()[is_wrong].tolist() if run.has_data else []
    later = [number for number in wrong if shown.tile and number > shown.tile.number]
    found["mistake"] = next(iter(later + wrong), None)
    if view.part == 4:
        found["test"] = explanation.results_view(
            model.run, opened.tested(cell, view.checkpoint, removed)[1]
        )
    elif view.part == 5:
        found["figures"] = explanation.training_figures(model.record)
    elif view.part == 6:
        is_told = chosen is not None and view.truth in range(model.network.classes)
        found["truth"] = view.truth if is_told else None
    else:
        found["unit"] = None if view.unit is None else shown.unit(view.layer, view.unit)
        if found["unit"] and run.has_data:
            found["switched"] = _switched_off(page, shown, f"{view.layer + 1}:{view.unit}")
    return found


def _switched_off(page: PageState, shown: Explanation, unit: str) -> dict[str, Any]:
    """Return each class's accuracy with and without the units that are switched off."""
    model, widths = shown.model, shown.network.hidden_units
    units = {f"{at}:{each}" for at, width in enumerate(widths, 1) for each in range(width)}
    off = [each for each in dict.fromkeys(page.view.off.split(",")) if each in units]
    toggled = [each for each in off if each != unit] if unit in off else [*off, unit]
    found: dict[str, Any] = {"off": off, "is_off": unit in off, "toggled": ",".join(toggled)}
    if off:
        for name, text in (("before", NONE), ("after", ",".join(off))):
            condition = Condition.of({BRANCHES: page.removed, "remove-units": text})
            found[name] = evaluate(model, condition).evaluation
        chances = condition.model_from(model).probabilities(shown.image[None])[0]
        found |= {"answer": shown.data.class_names[chances.argmax()], "chance": chances.max()}
    return found
