"""The one table of measures. History, tables, curves, verdicts, tuning and lessons all read it.

The settings list these names, so this file imports NumPy only inside the functions that need it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Array = NDArray[Any]

CALIBRATION_BANDS = 15


class LabelledOutputs(Protocol):
    """What a model said of some labelled images."""

    @property
    def labels(self) -> "Array": ...
    @property
    def probabilities(self) -> "Array": ...  # (images, classes)
    @property
    def is_right(self) -> "Array": ...
    @property
    def losses(self) -> "Array": ...


class Measure(NamedTuple):
    """A number that says something of a model: one alone, or the mean of one for each image.

    Those with `by_image` follow from its answers, and every run records them. The others are
    taken only when they are asked for, by `function(model, images, labels)`, as the user's are.
    """

    name: str
    by_image: Callable[[LabelledOutputs], "Array"] | None = None
    sign: int = +1  # +1 if higher is better, and otherwise -1
    # The unit of a difference. In points, it is a share that people read as a percentage.
    unit: str = "points"
    usual_margin: float = 0.2  # the difference that counts as none, in that unit
    is_count: bool = False  # whether each image's value is 0 or 1
    always_shown: bool = True  # Otherwise tables and charts have it only if a study judges by it.
    overall: Callable[[LabelledOutputs], float] | None = None  # a direct way to its mean
    function: Callable[..., Any] | None = None

    @classmethod
    def of_model(cls, name: str, function: Callable[..., Any] | None, sign: int = +1) -> "Measure":
        """Return a measure that has no unit, and so no usual margin."""
        return cls(name, None, sign, "", 0, always_shown=False, function=function)

    @property
    def title(self) -> str:
        return self.name.replace("_", " ")

    @property
    def is_share(self) -> bool:
        return self.unit == "points"

    @property
    def scale(self) -> int:
        """The factor from a stored value to one that people read."""
        return 100 if self.is_share else 1

    @property
    def most(self) -> float:
        return 1 if self.is_share else float("inf")

    @property
    def least(self) -> float:
        return 0 if self.unit else -float("inf")

    @property
    def style(self) -> str:
        """The format of a value that people read."""
        return ".2f" if self.is_share else ".3f" if self.unit else ".4g"

    @property
    def value_unit(self) -> str:
        return "%" if self.is_share else self.unit

    def with_unit(self, title: str, *, of_difference: bool = False) -> str:
        unit = self.unit if of_difference else self.value_unit
        return f"{title} ({unit})" if unit else title

    def of(self, answers: LabelledOutputs) -> float:
        assert self.by_image
        return self.overall(answers) if self.overall else float(self.by_image(answers).mean())


class Calibration(NamedTuple):
    """The answers in each band of confidence that holds any."""

    images: "Array"
    confidence: "Array"
    accuracy: "Array"

    @classmethod
    def of(cls, confidence: "Array", is_right: "Array") -> "Calibration":
        import numpy as np

        bands = _bands(confidence)
        images = np.bincount(bands)
        sums = (np.bincount(bands, each)[images > 0] for each in (confidence, is_right))
        return cls(images[images > 0], *(each / images[images > 0] for each in sums))

    @property
    def error(self) -> float:
        """The expected calibration error (Naeini and others, 2015)."""
        return float((abs(self.accuracy - self.confidence) * self.images).sum() / self.images.sum())


def _bands(confidence: "Array") -> "Array":
    return (confidence * CALIBRATION_BANDS).clip(max=CALIBRATION_BANDS - 1).astype(int)


def _confidence(answers: LabelledOutputs) -> "Array":
    confidence: Array = answers.probabilities.T.copy().max(axis=0)  # Short rows would be slow.
    return confidence


def _calibration_error(answers: LabelledOutputs) -> float:
    return Calibration.of(_confidence(answers), answers.is_right).error


def _miscalibration(answers: LabelledOutputs) -> "Array":
    """Return each image's part in the calibration error: its gap, signed as its band's is."""
    import numpy as np

    confidence = _confidence(answers)
    gaps, bands = answers.is_right - confidence.astype(np.float64), _bands(confidence)
    return np.asarray(gaps * np.sign(np.bincount(bands, gaps))[bands])


def _worst_class_accuracy(model: Any, images: "Array", labels: "Array") -> float:
    is_right = model.logits(images).argmax(axis=1) == labels
    return float(min(is_right[labels == label].mean() for label in set(labels.tolist())))


def _weight_norm(model: Any, images: "Array", labels: "Array") -> float:
    return float(sum((each.astype(float) ** 2).sum() for each in model.matrices()) ** 0.5)


MEASURES = {
    measure.name: measure
    for measure in (
        Measure("accuracy", lambda answers: answers.is_right, +1, is_count=True),
        Measure("loss", lambda answers: answers.losses, -1, "nats", usual_margin=0.01),
        Measure(
            "calibration_error", _miscalibration, -1, always_shown=False, overall=_calibration_error
        ),
        Measure("worst_class_accuracy", always_shown=False, function=_worst_class_accuracy),
        Measure.of_model("weight_norm", _weight_norm, -1),
    )
}
MEASURE_NAMES = [name.replace("_", "-") for name in MEASURES]  # as they are typed
RECORDED = {name: measure for name, measure in MEASURES.items() if measure.by_image}


def shown() -> list[Measure]:
    """Return the measures that every table and chart has."""
    return [each for each in MEASURES.values() if each.always_shown]
