"""digitlab's training as a scikit-learn estimator."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from digitlab.analysis.model import engine_for
from digitlab.arrays import Floats, Pixels
from digitlab.data.dataset import DataInfo, Dataset, Part
from digitlab.data.readers.source import shape_of
from digitlab.errors import DigitlabError, SettingError, needs_extra
from digitlab.model.initializers import initial_weights
from digitlab.model.network import Network
from digitlab.model.weights import Linear, Weights
from digitlab.running.executors import LocalExecutor
from digitlab.running.prepare import prepare
from digitlab.running.trainer import Batch
from digitlab.settings.options import BACKEND, THREADS
from digitlab.settings.resolving import spec_for
from digitlab.settings.spec import Spec
from digitlab.training import scoring
from digitlab.training.record import Result
from digitlab.training.request import RunRequest

with needs_extra("sklearn", "Classifier"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

FLOATS_AND_BYTES = [np.float32, np.float64, np.uint8]


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fully connected network. It stores nothing, and takes images or any numeric features.

    Each parameter is a setting of `digitlab.train`, and None is the preset's value. The epoch is
    selected by loss, since a few validation rows tie on accuracy. Features are rounded to 256
    levels: over one range if they look like pixels, and otherwise each over its own.
    """

    def __init__(
        self,
        widths: Sequence[int] | int | str | None = None,
        *,
        preset: str | None = None,
        residual: bool | None = None,
        activation: str | None = None,
        init: str | None = None,
        deskew: bool | None = None,
        epochs: int | None = None,
        lr: float | None = None,
        optimizer: str | None = None,
        momentum: float | None = None,
        schedule: str | None = None,
        batch_size: int | None = None,
        seed: int | None = None,
        dropout: float | None = None,
        drop_branches: Sequence[int] | str | None = None,
        drop_rate: float | Sequence[float] | str | None = None,
        weight_decay: float | None = None,
        label_smoothing: float | None = None,
        augment: bool | None = None,
        distortion: float | None = None,
        thickness: float | None = None,
        upstrokes: float | None = None,
        label_noise: float | None = None,
        train_images: int | None = None,
        validation_images: int | None = None,
        select: str = "loss",
        calibrate: bool | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        # scikit-learn reads the parameters from this signature, and wants each kept as it came.
        given = locals()
        for name in given.keys() - {"self"}:
            setattr(self, name, given[name])

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on the rows, of which by default a tenth validates."""
        rows, shape = _as_rows(X)
        rows, y = validate_data(self, rows, y, dtype=FLOATS_AND_BYTES, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, labels = np.unique(np.asarray(y), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("there is only one class to learn")
        self.low_, self.span_ = _range_of(rows)
        pool = Part(self._as_bytes(rows), labels.astype(np.int32))
        request = self._request(pool, shape or shape_of(rows.shape[1], None) or (1, rows.shape[1]))
        executor = LocalExecutor(threads=self.threads and THREADS.parse(self.threads))
        *_, (_, result, _, _) = Batch([request], executor).run()
        assert isinstance(result, Result)
        if result.weights is None:
            raise DigitlabError(result.record.message)
        self.network_, self.weights_ = result.record.network, result.weights.selected
        self.history_ = result.record.history
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, _as_rows(X)[0], dtype=FLOATS_AND_BYTES, reset=False)
        engine, gains = engine_for(self.network_, self.weights_), self.network_.gains_without()
        return scoring.probabilities(engine.logits(self._as_bytes(rows), gains))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        answers = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[answers])

    def _request(self, pool: Part, shape: tuple[int, int]) -> RunRequest:
        info = DataInfo(
            name="arrays",
            sha256="",
            height=shape[0],
            width=shape[1],
            class_names=tuple(map(str, self.classes_)),
            pool_images=len(pool.labels),
            test_images=1,
            bundled=False,
        )
        settings = self.get_params()
        backend, _ = BACKEND.parse(settings.pop("backend")), settings.pop("threads")
        spec = spec_for(settings, info.size)
        if spec.code:
            raise SettingError("optimizer", "must be built in; for your own, use digitlab.train")
        # The loop ends in a test, whose score is of no use here.
        data = Dataset(info, pool, pool.take(np.arange(1)))
        start = (
            _standardizing(info.network(spec), spec, pool.images) if np.ndim(self.span_) else None
        )
        return prepare(spec, data, backend)._replace(start=start)

    def _as_bytes(self, rows: NDArray[Any]) -> Pixels:
        if rows.dtype == np.uint8 and np.ndim(self.span_) == 0 and self.span_ == 255:
            return np.ascontiguousarray(rows)
        images, factor = np.empty(rows.shape, np.uint8), 255 / self.span_
        for first in range(0, len(rows), 256):  # Such a piece stays in the cache.
            levels = (rows[first : first + 256] - self.low_) * factor
            images[first : first + 256] = np.rint(levels.clip(0, 255, out=levels), out=levels)
        return images


def _standardizing(network: Network, spec: Spec, rows: Pixels) -> Weights:
    """Return initial weights that standardise each feature, which bytes cannot hold."""
    (weight, bias), *others = initial_weights(network, spec.initializer, spec.seed)
    sample = rows[:: max(1, len(rows) // 2000)] / np.float32(255)
    weight = weight / np.maximum(sample.std(axis=0), np.float32(0.1))[:, None]
    return [Linear(weight, bias - sample.mean(axis=0) @ weight), *others]


def _as_rows(given: Any) -> tuple[Any, tuple[int, int] | None]:
    """Flatten a stack of images into rows, and return the shape that they had."""
    if getattr(given, "ndim", None) != 3:
        return given, None
    images = np.asarray(given)
    return images.reshape(len(images), -1), (images.shape[1], images.shape[2])


def _range_of(rows: NDArray[Any]) -> tuple[Any, Any]:
    """Return the value that becomes 0, and the distance to the one that becomes 255."""
    low, high = rows.min(axis=0).astype(np.float64), rows.max(axis=0).astype(np.float64)
    is_integral = (high == high.round()).all()
    # In a table of flags and one age, the columns do not share a scale as pixels do.
    has_one_scale = len(high) >= 64 and np.mean(high >= high.max() / 2) > 0.25
    is_in_range = low.min() == np.median(low) == 0 < high.max() <= (255 if is_integral else 1)
    if has_one_scale and is_in_range:
        return 0.0, 255.0 if high.max() > 32 else max(1.0, float(high.max()))
    return low, np.where(high > low, high - low, 1)
