"""The training images that the form asks for, and the test images of the run being inspected."""

from typing import Any, NamedTuple

import numpy as np

from digitlab.analysis.answers import changes
from digitlab.arrays import Flags, Indices
from digitlab.data.dataset import DataInfo
from digitlab.data.split import split
from digitlab.studies.design.layout import Cell
from digitlab.views import digits
from digitlab.views.tables import commonest_class
from digitlab.web.lab.open_study import OpenStudy
from digitlab.web.lab.page_state import PageState

PAGE = 40


def values(page: PageState) -> dict[str, Any] | None:
    if page.opened is None or page.cell is None:
        return None
    page.require_test_images()
    return _test_images(page, page.opened, page.cell)


def _paged(matching: Flags, wanted: int) -> tuple[Indices, dict[str, int]]:
    found = np.flatnonzero(matching)
    pages = max(1, -(-len(found) // PAGE))
    number = min(wanted, pages - 1)
    paging = {"matches": len(found), "page_number": number, "pages": pages}
    return found[number * PAGE : (number + 1) * PAGE], paging


def _equal(numbers: Indices, wanted: int | None, data: DataInfo) -> Flags:
    """Filter by a class, unless it was chosen for another data set and this one lacks it."""
    if wanted is None or wanted >= len(data.class_names):
        return np.ones(len(numbers), bool)
    return np.asarray(numbers == wanted)


def training_images(page: PageState) -> dict[str, Any]:
    data, spec, view = page.data, page.experiment.spec, page.view
    if page.opened and (run := page.opened.study[page.filmed_cell]) and run.has_data:
        data, spec = run.dataset, run.record.spec
    train = split(data, spec).train
    matching = _equal(data.pool.labels[train], view.sample_label, data.info)
    shown, paging = _paged(matching, view.sample_page)
    if data.info.bundled:
        page.host.require(pool=train[shown])
    tiles = [
        digits.tile(data.info, i, data.pool.images[i], data.pool.labels[i]) for i in train[shown]
    ]
    return {"data": data.info, "tiles": tiles, **paging}


class Filtered(NamedTuple):
    """The inspected run's test images, as the visitor has filtered them."""

    against: Cell | None  # the run that newly wrong and repaired images are counted against
    kinds: dict[str, Flags]  # among those of the chosen class and answer
    show: str


def _filtered(page: PageState, opened: OpenStudy, cell: Cell) -> Filtered:
    view, labels = page.view, opened.run(cell).test_labels()
    answers = opened.tested(cell, view.checkpoint, page.removed)[1].argmax(axis=1)
    kinds = {"all": np.ones(len(labels), bool), "wrong": answers != labels}
    # A preview is set against the same run with all its branches.
    if (against := cell if page.removed else opened.baseline(cell)) is not None:
        theirs = opened.tested(against, view.checkpoint, ())[1].argmax(axis=1)
        kinds["newly wrong"], kinds["repaired"] = changes(labels, answers, theirs)
    data = opened.run(cell).record.data
    in_cell = _equal(labels, view.label, data) & _equal(answers, view.answer, data)
    kinds = {kind: flags & in_cell for kind, flags in kinds.items()}
    return Filtered(against, kinds, view.show if view.show in kinds else "all")


def chosen_image(page: PageState) -> int:
    """Return the place among the test images of the one clicked, or else of the filter's first."""
    assert page.opened
    assert page.cell is not None
    _, kinds, show = _filtered(page, page.opened, page.cell)
    is_clicked = page.opened.run(page.cell).test_indices() == page.view.image
    choices = kinds[show] & is_clicked, kinds[show], is_clicked
    return next((int(flags.argmax()) for flags in choices if flags.any()), 0)


def _test_images(page: PageState, opened: OpenStudy, cell: Cell) -> dict[str, Any]:
    view, run = page.view, opened.run(cell)
    data, labels = run.record.data, run.test_labels()
    score, chances = opened.tested(cell, view.checkpoint, page.removed)
    against, kinds, show = _filtered(page, opened, cell)
    other_score, other = (
        (None, None) if against is None else opened.tested(against, view.checkpoint, ())
    )
    (shown, paging), chosen = _paged(kinds[show], view.page), chosen_image(page)
    return {
        "data": data,
        "run": run.record,
        "has_data": run.has_data,
        "title": opened.label(cell),
        "against": None if against is None else opened.label(against),
        "score": score,
        "baseline": commonest_class(run),
        "other_score": other_score,
        "show": show,
        "counts": {kind: int(flags.sum()) for kind, flags in kinds.items()},
        "tiles": [digits.tile_at(run, place, chances) for place in shown.tolist()],
        "chosen": digits.tile_at(run, chosen, chances),
        "bars": digits.bars(data, chances[chosen], None if other is None else other[chosen]),
        "confusion": digits.confusion_view(data, labels, chances.argmax(axis=1)),
        **paging,
    }
