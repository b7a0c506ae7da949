"""Takes any measure of any model, under any condition."""

import contextlib
import random
import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from digitlab.analysis.conditions import Condition
from digitlab.analysis.model import Model
from digitlab.analysis.parameters import state_dict_of
from digitlab.arrays import Floats, Images
from digitlab.data.dataset import Part
from digitlab.data.pixels import as_floats
from digitlab.engines.protocol import TURNS
from digitlab.errors import CodeError, InputError
from digitlab.measures import Measure
from digitlab.model.weights import Weights
from digitlab.training import scoring
from digitlab.training.code import Code
from digitlab.training.record import Record, measure_named

if TYPE_CHECKING:
    from torch import nn

Values = NDArray[Any]  # one for each image, or one alone
LARGEST = 1e50  # An interval needs the fourth powers of a measure's values.
BRIGHTEST = 4  # Floats far beyond 1 are pixels that were not divided by 255.


class MeasuredModel:
    """The model that a measure gets. It takes images in the form in which the measure got them."""

    def __init__(self, model: Model) -> None:
        self._model, self.spec = model, model.record.spec

    def weights(self) -> Any:
        """Return a copy of each layer's weight and bias, or of your own model's state_dict."""
        return self._model.users_weights()

    def matrices(self) -> list[Floats]:
        """Return a copy of each layer's weights as trained, without biases or calibration."""
        return list(map(np.copy, self._model.matrices()))

    def with_weights(self, weights: Any) -> "MeasuredModel":
        return MeasuredModel(self._model.with_state_dict(state_dict_of(weights)))

    def logits(self, images: ArrayLike) -> Floats:
        return self._model.logits(self._rows(images))

    def probabilities(self, images: ArrayLike) -> Floats:
        return self._model.probabilities(self._rows(images))

    def activations(self, images: ArrayLike) -> list[Floats]:
        return self._model.activations(self._rows(images))

    def module(self) -> "nn.Module":
        return self._model.module()

    def _rows(self, images: ArrayLike) -> Images:
        array, data = np.asarray(images), self._model.record.data
        rows = array.reshape(-1, data.size.inputs)
        if array.dtype == np.uint8 and not data.scaling:
            return rows
        if not data.scaling and rows.max() > BRIGHTEST:
            raise InputError("in a measure, the model takes pixels as bytes, or from 0 to 1")
        return rows.astype(np.float32, copy=False)


def values_of(measure: Measure, model: Model, part: Part, condition: Condition) -> Values:
    """Take a measure. If the user's function fails, raise a CodeError that says why."""
    if measure.by_image:
        return measure.by_image(scoring.Answers.of(condition.logits(model, part), part.labels))
    assert measure.function
    model = condition.model_from(model)
    _ = model.can_answer or model.engine  # Missing code is no fault of the measure's.
    # The function gets copies, so that it cannot spoil the data.
    images = np.concatenate([as_floats(each) for each in condition.images_for(model, part)])
    arguments = images.reshape(-1, *model.record.data.shape), part.labels.astype(np.int64)
    try:
        with TURNS, _same_draws():
            returned = measure.function(MeasuredModel(model), *arguments)
    except CodeError:
        raise
    except (Exception, SystemExit) as error:
        raise CodeError.of(error) from error
    return _checked(returned, len(images))


@contextlib.contextmanager
def _same_draws() -> Iterator[None]:
    """Seed the global generators for a while, so that a measure draws alike for every model."""
    with contextlib.ExitStack() as restoring:
        restoring.callback(random.setstate, random.getstate())
        restoring.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(0)
        np.random.seed(0)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            restoring.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(0)
        yield


def _checked(returned: Any, images: int) -> Values:
    wanted = f"one number, or one for each of the {images:,} images"
    try:
        values = np.asarray(returned.detach().cpu() if hasattr(returned, "detach") else returned)
    except (TypeError, ValueError, RuntimeError):
        values = np.array(None)
    if values.dtype.kind not in "biuf":
        raise CodeError(f"it returned {type(returned).__name__}, and must return {wanted}", "")
    if values.size != 1 and values.squeeze().shape != (images,):
        raise CodeError(f"it returned the shape {values.shape}, and must return {wanted}", "")
    if not np.isfinite(values).all():
        raise CodeError(f"it returned {values[~np.isfinite(values)][0]}, which is not finite", "")
    if values.dtype.kind == "f" and (most := float(np.abs(values).max())) > LARGEST:
        raise CodeError(f"it returned {most:.3g} in size, and the limit is {LARGEST:g}", "")
    return values.ravel() if values.dtype == bool else values.ravel().astype(np.float64)


def tracked_value(
    name: str,
    setting: str,
    code: Mapping[str, Code],
    record: Record,
    weights: Weights,
    validation: Part,
) -> float:
    """Take a measure of a run that is training, in an engine of its own."""
    model = Model.trained(record, weights, "final", code.get("model"))
    measure = measure_named(name, code.get(setting))
    return float(values_of(measure, model, validation, Condition()).mean())
