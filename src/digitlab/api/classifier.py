"""digitlab's training as a scikit-learn estimator."""

import contextlib
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from digitlab.arrays import Floats, Images
from digitlab.data import colour, converting, numbers, pixels
from digitlab.data.dataset import Column, DataInfo, Dataset, Part, Scaling
from digitlab.data.readers.formats.arrays import as_stack
from digitlab.data.readers.formats.column_types import warn_of_doubts
from digitlab.data.readers.labels.contents import as_images
from digitlab.data.readers.source import DataError, ReadOptions, Source
from digitlab.data.split import with_kept_images
from digitlab.engines.selection import engine_for
from digitlab.errors import DigitlabError, SettingError, needs_extra
from digitlab.model.weights import layers_of, named
from digitlab.running.executors import LocalExecutor
from digitlab.running.prepare import prepare
from digitlab.running.trainer import Batch
from digitlab.settings.options import BACKEND, THREADS
from digitlab.settings.resolving import spec_for
from digitlab.training import scoring
from digitlab.training.record import Result
from digitlab.training.request import RunRequest

with needs_extra("sklearn", "Classifier"):
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

ANY_CELLS = {"dtype": None, "ensure_all_finite": "allow-nan"}
NO_LABELS = ReadOptions(needs_labels=False, labels_come_apart=True)


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A fully connected network. It stores nothing, and takes images or a table's rows.

    Each parameter is a setting of `digitlab.train`, and None is the value that `train` would take.
    Gaps are filled, and a DataFrame's columns of words become inputs.
    """

    columns_: tuple[Column, ...] = ()
    low_: Any  # the values that are scaled to 0: one for pixels, or else one for each column
    span_: Any  # the ranges above those that are scaled to 1

    def __init__(
        self,
        widths: Sequence[int] | int | str | None = None,
        *,
        preset: str | None = None,
        convolutions: Sequence[str] | str | None = None,
        residual: bool | None = None,
        activation: str | None = None,
        norm: str | None = None,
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
        select: str | None = None,
        calibrate: bool | None = None,
        backend: str = "auto",
        threads: int | None = None,
    ) -> None:
        # scikit-learn reads the parameters from this signature, and needs each stored unchanged.
        given = locals()
        for name in given.keys() - {"self"}:
            setattr(self, name, given[name])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on the rows. By default a tenth of them is held out for validation."""
        _, y = validate_data(self, _as_rows(X), y, ensure_min_samples=2, **ANY_CELLS)
        check_classification_targets(y)
        self.classes_, labels = np.unique(np.asarray(y), return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("there is only one class to learn")
        images, fields = self._described(as_images("X", X, NO_LABELS))
        pool = Part(images.reshape(len(images), -1), labels.astype(np.int32))
        request = self._request(pool, images.shape[1:], fields)
        executor = LocalExecutor(threads=self.threads and THREADS.parse(self.threads))
        *_, (_, result, _, _) = Batch([request], executor).run()
        assert isinstance(result, Result)
        if result.weights is None:
            raise DigitlabError(result.record.message)
        self.network_, self.weights_ = result.record.network, layers_of(result.weights.selected)
        self.history_ = result.record.history
        return self

    def _described(self, source: Source) -> tuple[Images, dict[str, Any]]:
        """Decide how values become inputs, and return these inputs with DataInfo's fields."""
        with contextlib.suppress(DataError):  # Pixels with a stray among them are numbers too.
            if converting.are_pixels(source):
                black, white = pixels.pixel_range(source)
                self.columns_, self.low_, self.span_ = (), black, white - black
                images = pixels.as_inputs(source.pixels, (black, white))
                return images, {"centre": colour.centre_of(images)}
        images, fields = converting.number_inputs(source)
        self.columns_, scaling = fields["columns"], fields["scaling"]
        self.low_, self.span_ = np.array(scaling.offsets), np.array(scaling.scales)
        for column in (each for each in self.columns_ if not each.is_used):
            reason = column.left_out or "the name of a label"
            warnings.warn(f"The column {column.name} is left out: {reason}.", stacklevel=3)
        return images, fields

    def predict_proba(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        engine = engine_for(self.network_, named(self.weights_))
        inputs, gains = self._inputs(X), self.network_.gains_without()
        return scoring.probabilities(engine.logits(inputs, gains))

    def _inputs(self, X: ArrayLike) -> Images:
        """Convert new rows as the training rows were, and warn of new words and odd units."""
        rows = validate_data(self, _as_rows(X), reset=False, **ANY_CELLS)
        source = Source("X", rows)
        if self.columns_:
            given = X if hasattr(X, "columns") else rows
            source = as_images("X", given, NO_LABELS._replace(columns=self.columns_))
        rows = numbers.coded(source.pixels, self.columns_).reshape(len(rows), -1)
        pixels.finite_ends(Source("X", rows[:, None]))
        if not np.ndim(self.span_):
            return pixels.as_inputs(rows, (self.low_, self.low_ + self.span_))
        inputs = numbers.scaled(rows, Scaling(tuple(self.low_), tuple(self.span_)))
        converting.note_odd_units(source, inputs, self.columns_)
        warn_of_doubts(source)
        return inputs

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        answers = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[answers])

    def _request(self, pool: Part, shape: tuple[int, ...], fields: dict[str, Any]) -> RunRequest:
        info = DataInfo(
            name="arrays",
            sha256="",
            height=shape[-2],
            width=shape[-1],
            channels=shape[0] if len(shape) == 3 else 1,
            floats=pool.images.dtype != np.uint8,
            class_names=tuple(map(str, self.classes_)),
            pool_images=len(pool.labels),
            test_images=1,
            bundled=False,
            **fields,
        )
        settings = self.get_params()
        backend, _ = BACKEND.parse(settings.pop("backend")), settings.pop("threads")
        spec = spec_for(settings, info.size)
        if spec.code:
            raise SettingError("optimizer", "must be built in; for your own, use digitlab.train")
        # The training loop needs a test set, but its score is not used here.
        data = Dataset(info, pool, pool.take(np.arange(1)))
        return prepare(with_kept_images(data, spec), data, backend)


def _as_rows(given: Any) -> Any:
    """Flatten a stack of images into rows."""
    if getattr(given, "ndim", None) not in (3, 4):
        return given
    return as_stack("X", np.asarray(given)).pixels.reshape(len(given), -1)
