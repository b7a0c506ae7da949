"""The run that `predict` uses when none is named."""

import math

from digitlab.api.settings import TrainOptions
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies.catalogue import READER

GOOD_ENOUGH = 0.99  # validation accuracy
FEWEST_VALIDATION_IMAGES = 1_000
# A little more than `sprint`, and taught the strokes of other people's pens.
RECIPE: TrainOptions = {
    "name": READER,
    "preset": "sprint",
    "widths": (512, 256),
    "epochs": 12,
    "lr": 0.004,
    "distortion": 0.9,
    "thickness": 0.8,
    "upstrokes": 0.08,
}
WHY_TRAINING = (
    f"No stored MNIST run reaches {GOOD_ENOUGH:.0%} on validation, so one is being trained "
    "and kept. That takes a few seconds."
)


def best_reader(store: Store) -> StoredRun | None:
    """Of those that are good enough, one that knows upstrokes reads more people's handwriting."""

    def merit(run: StoredRun) -> tuple[bool, float]:
        """By the low end of Agresti and Coull's interval, so a few lucky images win nothing."""
        count = run.record.spec.validation_images
        adjusted = (run.record.selected.validation_accuracy * count + 2) / (count + 4)
        assured = adjusted - 2 * math.sqrt(adjusted * (1 - adjusted) / (count + 4))
        return run.record.spec.upstrokes > 0, assured

    return max(filter(_is_good_enough, reversed(store.runs().found)), key=merit, default=None)


def _is_good_enough(run: StoredRun) -> bool:
    record = run.record
    is_usable = record.test and record.data.bundled and run.is_self_contained
    return bool(
        is_usable
        and not record.imported
        and record.spec.validation_images >= FEWEST_VALIDATION_IMAGES
        and record.selected.validation_accuracy >= GOOD_ENOUGH
    )
