"""Chooses the model that reads pictures when no run is named."""

import math

from digitlab.store import Store
from digitlab.store.run import StoredRun

BUILT_IN_ACCURACY = 0.995  # on MNIST's validation images; a test checks this figure


def better_reader(store: Store) -> StoredRun | None:
    """Return the user's best run, if it is significantly better than the built-in reader."""
    candidates = filter(_may_read, reversed(store.runs().found))
    best = max(candidates, key=_assured_accuracy, default=None)
    return best if best and _assured_accuracy(best) > BUILT_IN_ACCURACY else None


def _may_read(run: StoredRun) -> bool:
    """Whether a run can be the default. It needs upstrokes, or it takes a European 1 for a 7."""
    record = run.record
    is_usable = (
        record.test
        and record.data.bundled
        and record.spec.validation_images
        and run.is_self_contained
    )
    return bool(is_usable and record.spec.upstrokes and not record.imported)


def _assured_accuracy(run: StoredRun) -> float:
    """Return the Agresti-Coull lower bound, so that luck on a small validation set cannot win."""
    count = run.record.spec.validation_images
    adjusted = (run.record.selected.validation_accuracy * count + 2) / (count + 4)
    return adjusted - 2 * math.sqrt(adjusted * (1 - adjusted) / (count + 4))
