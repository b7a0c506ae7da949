"""What a study judges by: a quantity at a checkpoint."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from digitlab.store.run import StoredRun
from digitlab.studies.stats.statistics import Interval
from digitlab.training.record import Record

USUAL_MARGINS = {"accuracy": 0.2, "loss": 0.01}  # in points and in nats
LEAST_LOSS_ERROR = 1e-9


class Measure(NamedTuple):
    checkpoint: str
    quantity: str  # accuracy or loss

    @classmethod
    def named(cls, name: str) -> "Measure":
        return cls("final" if name.startswith("final") else "selected", name.removeprefix("final-"))

    @property
    def sign(self) -> int:
        """Of a change for the better."""
        return 1 if self.quantity == "accuracy" else -1

    @property
    def scale(self) -> int:
        """From a stored value to one that people read: points or nats."""
        return 100 if self.quantity == "accuracy" else 1

    def resolution(self, images: int) -> float:
        return 1 / images if self.quantity == "accuracy" else LEAST_LOSS_ERROR

    def possible(self, difference: Interval) -> Interval:
        """Cut the interval of a difference off at what this measure can differ by."""
        return difference.within(1, lowest=-1) if self.quantity == "accuracy" else difference

    def on_test(self, record: Record) -> float:
        assert record.test
        return float(getattr(record.test[self.checkpoint], self.quantity))

    def on_validation(self, record: Record) -> float:
        epoch = record.history[-1] if self.checkpoint == "final" else record.selected
        return float(getattr(epoch, f"validation_{self.quantity}"))

    def by_image(self, run: StoredRun) -> NDArray[np.float64]:
        if self.quantity == "loss":
            return run.losses(self.checkpoint).astype(np.float64)
        return np.asarray(run.answers(self.checkpoint) == run.test_labels(), np.float64)
