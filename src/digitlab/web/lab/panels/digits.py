"""The training images that the form asks for, and the test images of the run being inspected."""

from typing import Any

import numpy as np

from digitlab.analysis.answers import changes
from digitlab.arrays import Flags, Indices
from digitlab.data.split import split
from digitlab.studies.design.layout import Cell
from digitlab.views import digits
from digitlab.web.lab.open_study import OpenStudy
from digitlab.web.lab.page_state import PageState, View

PAGE = 40


def values(page: PageState) -> dict[str, Any] | None:
    if page.opened is None or page.cell is None:
        return None
    page.require_test_images()
    return _test_images(page, page.opened, page.cell)


def _paged(matching: Flags, view: View) -> tuple[Indices, dict[str, int]]:
    found = np.flatnonzero(matching)
    pages = max(1, -(-len(found) // PAGE))
    number = min(view.page, pages - 1)
    paging = {"matches": len(found), "page_number": number, "pages": pages}
    return found[number * PAGE : (number + 1) * PAGE], paging


def _equal(numbers: Indices, wanted: int | None) -> Flags:
    return np.ones(len(numbers), bool) if wanted is None else np.asarray(numbers == wanted)


def training_images(page: PageState) -> dict[str, Any]:
    data, train = page.data, split(page.data, page.experiment.spec).train
    shown, paging = _paged(_equal(data.pool.labels[train], page.view.label), page.view)
    if data.info.bundled:
        page.host.require(pool=train[shown])
    tiles = [
        digits.tile(data.info, i, data.pool.images[i], data.pool.labels[i]) for i in train[shown]
    ]
    return {"data": data.info, "tiles": tiles, **paging}


def chosen_image(page: PageState) -> int:
    """Return the place among the run's test images of the one clicked, or else of the first."""
    assert page.opened
    assert page.cell is not None
    places = np.flatnonzero(page.opened.run(page.cell).test_indices() == page.view.image)
    return int(places[0]) if len(places) else 0


def _test_images(page: PageState, opened: OpenStudy, cell: Cell) -> dict[str, Any]:
    view, run, removed = page.view, opened.run(cell), page.removed
    data, labels = run.record.data, run.test_labels()
    score, chances = opened.tested(cell, view.checkpoint, removed)
    # A preview is set against the same run with all its branches.
    against = cell if removed else opened.baseline(cell)
    other_score, other = (
        (None, None) if against is None else opened.tested(against, view.checkpoint, ())
    )

    answers = chances.argmax(axis=1)
    kinds = {"all": np.ones(len(labels), bool), "wrong": answers != labels}
    if other is not None:
        kinds["newly wrong"], kinds["repaired"] = changes(labels, answers, other.argmax(axis=1))
    show = view.show if view.show in kinds else "all"
    in_cell = _equal(labels, view.label) & _equal(answers, view.answer)
    shown, paging = _paged(kinds[show] & in_cell, view)
    chosen = chosen_image(page)

    return {
        "data": data,
        "run": run.record,
        "has_data": run.has_data,
        "title": opened.label(cell),
        "against": None if against is None else opened.label(against),
        "score": score,
        "other_score": other_score,
        "show": show,
        "counts": {kind: int((flags & in_cell).sum()) for kind, flags in kinds.items()},
        "tiles": [digits.tile_at(run, place, chances) for place in shown.tolist()],
        "chosen": digits.tile_at(run, chosen, chances),
        "bars": digits.bars(data, chances[chosen], None if other is None else other[chosen]),
        "confusion": digits.confusion_view(data, labels, answers),
        **paging,
    }
