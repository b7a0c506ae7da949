"""What a study judges by: a measure at a checkpoint."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from digitlab.measures import MEASURES, Measure
from digitlab.store.run import StoredAnswers, StoredRun
from digitlab.studies.stats.statistics import Interval
from digitlab.training.record import Record


class Criterion(NamedTuple):
    checkpoint: str
    measure: Measure

    @classmethod
    def named(cls, name: str) -> "Criterion":
        measure = MEASURES[name.removeprefix("final-").replace("-", "_")]
        return cls("final" if name.startswith("final-") else "selected", measure)

    def possible(self, difference: Interval) -> Interval:
        """Clip a difference's interval to the range that this measure allows."""
        return difference.within(self.measure.most, lowest=-self.measure.most)

    def on_test(self, record: Record) -> float:
        assert record.test
        return record.test[self.checkpoint][self.measure.name]

    def on_validation(self, record: Record) -> float:
        epoch = record.history[-1] if self.checkpoint == "final" else record.selected
        return epoch[f"validation_{self.measure.name}"]

    def by_image(self, run: StoredRun) -> NDArray[np.float64]:
        return np.asarray(self.measure.by_image(StoredAnswers(run, self.checkpoint)), np.float64)
