"""The explanation of the run that is being inspected."""

from typing import Any

import numpy as np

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
    if view.part == 4:
        found["test"] = explanation.results_view(
            model.run, opened.tested(cell, view.checkpoint, removed)[1]
        )
    elif view.part == 5:
        found["figures"] = explanation.training_figures(model.record)
    elif view.part == 6:
        wrong = run.test_indices()[run.answers(view.checkpoint) != run.test_labels()].tolist()
        later = [number for number in wrong if number > (view.image or 0)]
        is_told = chosen is not None and view.truth in range(model.network.classes)
        found["truth"] = view.truth if is_told else None
        found["mistake"] = next(iter(later + wrong), None) if run.has_data else None
    else:
        found["unit"] = None if view.unit is None else shown.unit(view.layer, view.unit)
    return found
