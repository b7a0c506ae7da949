"""What a study judges by: a measure, at a checkpoint, under a condition."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from digitlab.measures import RECORDED, Measure
from digitlab.settings.kinds import is_code
from digitlab.studies.stats.statistics import Interval
from digitlab.training.record import Record, measure_named


class Measurement(msgspec.Struct, frozen=True, omit_defaults=True):
    """A run's value at one checkpoint, of a measure that its own record does not hold."""

    test: float | None = None
    validation: float | None = None  # only if tuning or a grid selects by it
    problem: str | None = None  # why there is no value


class Criterion(NamedTuple):
    checkpoint: str
    measure: Measure  # Its name includes any condition.
    measured: Mapping[str, Measurement] = {}

    @property
    def is_recorded(self) -> bool:
        """Whether each run holds its own values, so that nothing needs to be computed."""
        return self.measure.name in RECORDED

    def key(self, record: Record) -> str:
        """Return the key of a run's measurement. Checkpoints with equal weights share a key."""
        is_one = record.selected_weights_sha256 == record.weights_sha256
        return f"{record.id}.{'final' if is_one else self.checkpoint}"

    def measurement(self, record: Record) -> Measurement:
        return self.measured.get(self.key(record), Measurement())

    def possible(self, difference: Interval) -> Interval:
        """Clip a difference's interval to the range that this measure allows."""
        return difference.within(self.measure.most, lowest=-self.measure.most)

    def on_test(self, record: Record) -> float:
        """Return a run's value, or NaN if it has none."""
        assert record.test
        if self.is_recorded:
            return record.test[self.checkpoint][self.measure.name]
        return _or_nan(self.measurement(record).test)

    def on_validation(self, record: Record) -> float:
        if self.is_recorded:
            return record.row_at(self.checkpoint)[f"validation_{self.measure.name}"]
        return _or_nan(self.measurement(record).validation)


def _or_nan(value: float | None) -> float:
    return math.nan if value is None else value


class Question(msgspec.Struct, frozen=True, kw_only=True):
    """The options that say what verdicts judge, as the user gave them."""

    measure: str = "accuracy"  # A built-in one may begin with "final-".
    under: str = ""
    better: str | None = None
    checkpoint: str | None = None
    margin: float | None = None  # in the measure's unit

    @property
    def measure_name(self) -> str:
        return self.measure if is_code(self.measure) else self.measure.removeprefix("final-")

    @property
    def sign(self) -> int:
        if self.better:
            return +1 if self.better == "higher" else -1
        return measure_named(self.measure_name).sign

    @property
    def criterion(self) -> Criterion:
        usual = "selected" if self.measure == self.measure_name else "final"
        measure = measure_named(self.measure_name)._replace(sign=self.sign)
        name = measure.name + (self.under and f" under {self.under}")
        return Criterion(self.checkpoint or usual, measure._replace(name=name))

    @property
    def stored_margin(self) -> float:
        """The margin on the scale of the records, where an accuracy is a fraction."""
        measure = self.criterion.measure
        return (self.margin or measure.usual_margin) / measure.scale

    @property
    def question(self) -> "Question":
        return Question(**{name: getattr(self, name) for name in Question.__struct_fields__})
