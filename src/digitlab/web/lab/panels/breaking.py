"""A slider for each condition: the altered image, its answer, and the accuracy along the slider."""

import contextlib
from time import perf_counter
from typing import Any

import numpy as np

from digitlab.analysis.conditions import BRANCHES, CHANGES, Change, Condition
from digitlab.data.dataset import Part
from digitlab.data.split import test_indices
from digitlab.errors import SettingError
from digitlab.training import scoring
from digitlab.training.record import Record
from digitlab.views import digits, sketches
from digitlab.views.figures import PALETTE, Key, style_of
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.panels.digits import chosen_image

IMAGES = 1_000
SECONDS_FOR_THE_CURVE = 0.015  # in one request; the page asks again until the curve is whole
MOST_POINTS = 21


def _sliders(record: Record) -> dict[str, Change]:
    """Return the conditions that have a slider, and suit this run's data."""
    found = {}
    for name, change in sorted(CHANGES.items(), key=lambda each: each[1].of_images is None):
        with contextlib.suppress(SettingError):
            if change.slider:
                Condition.of({name: change.slider[1]}).check(record.spec, record.data)
                found[name] = change
    return found


def values(page: PageState) -> dict[str, Any] | None:
    opened, cell, view = page.opened, page.cell, page.view
    if opened is None or cell is None or opened.running:
        return None
    if not ((run := opened.run(cell)).has_data and run.is_self_contained):
        return None
    page.require_test_images()
    sliders, data, model = (
        _sliders(run.record),
        run.record.data,
        opened.model(cell, view.checkpoint),
    )
    name = view.condition if view.condition in sliders else next(iter(sliders))
    low, high, step = sliders[name].slider or (0, 0, 0)
    notches = [round(low + step * n, 6) for n in range(round((high - low) / step) + 1)]
    wanted = view.amount if name == view.condition else 0
    amount = min(notches, key=lambda notch: abs(notch - wanted))
    sample = run.dataset.test.take(
        test_indices(run.dataset, min(IMAGES, run.record.spec.test_images))
    )

    def condition(value: float) -> Condition:
        return Condition.of({BRANCHES: page.removed, name: value})

    known = opened.under_conditions.setdefault((cell, view.checkpoint, page.removed, name), {})
    spread = notches[:: -(-len(notches) // MOST_POINTS)]
    missing = [each for each in dict.fromkeys([amount, 0, *spread, high]) if each not in known]
    # While the slider moves, only its current value is measured.
    due = perf_counter() + SECONDS_FOR_THE_CURVE * (amount in known)
    while missing and (missing[0] in (amount, 0) or perf_counter() < due):
        logits = condition(value := missing.pop(0)).logits(model, sample)
        known[value] = float(np.mean(logits.argmax(axis=1) == sample.labels))

    tile = digits.tile_at(run, chosen_image(page))
    original = run.dataset.test.take(np.array([tile.number]))
    changed = condition(amount).model_from(model)
    (altered,) = condition(amount).images_for(changed, Part(*original))
    chances = scoring.probabilities(changed.logits(altered))[0]
    return {
        "sliders": sliders,
        "name": name,
        "amount": amount,
        "original": tile,
        "altered": digits.tile(data, tile.number, altered[0], original.labels[0], chances),
        "bars": digits.bars(data, chances),
        "accuracy": known[amount],
        "unchanged": known[0],
        "images": len(sample.labels),
        "chart": _chart(sliders[name], dict(sorted(known.items())), amount),
        "is_unfinished": bool(missing),
    }


def _chart(change: Change, accuracies: dict[float, float], amount: float) -> sketches.Sketch:
    low, high, _ = change.slider or (0, 0, 0)
    lines = [
        sketches.Line(Key("", *style_of(0)), [*accuracies], [100 * a for a in accuracies.values()]),
        sketches.Line(Key("", PALETTE[1], "mark"), [amount], [100 * accuracies[amount]]),
    ]
    x = sketches.Axis(
        {
            each: f"{each:.2g}" if high < 2 else f"{each:g}"
            for each in (low, (low + high) / 2, high)
        },
        low,
        high,
    )
    return sketches.sketch("Accuracy", change.title, lines, x, sketches.plain_axis(0, 100, "%"))
