"""digitlab's training as a scikit-learn estimator."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from digitlab.arrays import Floats, Images
from digitlab.data import colour, numbers, pixels
from digitlab.data.dataset import DataInfo, Dataset, Part, Scaling
from digitlab.data.readers.formats.arrays import as_stack
from digitlab.data.readers.source import DataError, Source, shape_of
from digitlab.data.split import with_kept_images
from digitlab.engines.selection import engine_for
from digitlab.errors import DigitlabError, SettingError, needs_extra
from digitlab.running.executors import LocalExecutor
from digitlab.running.prepare import prepare
from digitlab.running.trainer import Batch
from digitlab.settings.options import BACKEND, THREADS
from digitlab.settings.resolving import enough_epochs, spec_for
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
    selected by loss, since a few validation rows tie on accuracy. By default, a small set
    gets more epochs than the preset has, and up to 32 features get Glorot's weights and a rate
    of 0.003.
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
        steps: int | None = None,
        lr: float | None = None,
        optimizer: str | None = None,
        momentum: float | None = None,
        schedule: str | None = None,
        batch_size: int | None = None,
        focus: bool | None = None,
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
        keep: Mapping[Any, float] | str | None = None,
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
        shape = shape or _square_or_line(rows)
        self.low_, self.span_ = _range_of(rows.reshape(-1, *shape))
        request = self._request(Part(self._inputs(rows), labels.astype(np.int32)), shape)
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
        return scoring.probabilities(engine.logits(self._inputs(rows), gains))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        answers = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[answers])

    def _request(self, pool: Part, shape: tuple[int, ...]) -> RunRequest:
        is_scaled = bool(np.ndim(self.span_))
        info = DataInfo(
            name="arrays",
            sha256="",
            height=shape[-2],
            width=shape[-1],
            channels=shape[0] if len(shape) == 3 else 1,
            floats=pool.images.dtype != np.uint8,
            scaling=Scaling() if is_scaled else None,
            centre=0.0 if is_scaled else colour.centre_of(pool.images.reshape(-1, *shape)),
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
        if self.epochs is None and not spec.steps:
            spec = spec.changed(epochs=enough_epochs(spec))
        # The loop ends in a test, whose score is of no use here.
        data = Dataset(info, pool, pool.take(np.arange(1)))
        return prepare(with_kept_images(data, spec), data, backend)

    def _inputs(self, rows: NDArray[Any]) -> Images:
        if np.ndim(self.span_):
            return numbers.scaled(rows, Scaling(tuple(self.low_), tuple(self.span_)))
        return pixels.as_inputs(rows, (self.low_, self.low_ + self.span_))


def _as_rows(given: Any) -> tuple[Any, tuple[int, ...] | None]:
    """Flatten a stack of images into rows, and return the shape that they had."""
    if getattr(given, "ndim", None) not in (3, 4):
        return given, None
    images = as_stack("X", np.asarray(given)).pixels
    return images.reshape(len(images), -1), images.shape[1:]


def _square_or_line(rows: NDArray[Any]) -> tuple[int, int]:
    square = shape_of(rows.shape[1], None)
    is_square = square and numbers.were_pictures(rows.reshape(-1, *square))
    return square if square and is_square else (1, rows.shape[1])


def _range_of(images: NDArray[Any]) -> tuple[Any, Any]:
    """Return the values that become 0, and their distances to those that become 1."""
    with contextlib.suppress(DataError):  # Pixels with a stray among them are numbers too.
        if numbers.are_pixels(images):
            black, white = pixels.pixel_range(Source("X", images))
            return black, white - black
    scaling = numbers.scaling_for(images)
    return np.array(scaling.offsets), np.array(scaling.scales)
