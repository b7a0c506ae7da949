"""Turns non-pixel values, such as a table's columns or a signal, into float32 inputs."""

from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.arrays import Floats
from digitlab.data.colour import Stack, sample_of
from digitlab.data.dataset import Coding, Column, Scaling

SAMPLED_VALUES = 2_000_000
MOST_COLUMNS = 4_096  # More share one scale and lose their names, to keep records small.


def sample(values: Stack) -> Floats:
    return sample_of(values, max(50, SAMPLED_VALUES // values[0].size), np.float64)


def without_outliers(values: Floats, axis: int | None = None) -> Floats:
    """Clip the highest and the lowest 0.5% of the values."""
    return np.asarray(values.clip(*np.quantile(values, [0.005, 0.995], axis, method="nearest")))


def with_medians(columns: Sequence[Column], values: Stack) -> tuple[Column, ...]:
    """Record each numeric column's median, and whether it has missing values."""
    fitted, places = list(columns), [at for at, each in enumerate(columns) if each.is_used]
    for at, own in zip(places, values[:, 0].T, strict=False):
        if not columns[at].words:
            known = own[~np.isnan(own)]
            median = float(np.median(known)) if len(known) else 0.0
            has_gaps = len(known) < len(own)
            fitted[at] = msgspec.structs.replace(columns[at], median=median, marks_gaps=has_gaps)
    return tuple(fitted)


def coded(values: Stack, columns: Sequence[Column]) -> Stack:
    """Fill and flag missing values, and one-hot encode words."""
    if not columns:
        return values
    _, sources, fills, codes = map(np.array, Coding.of(columns))
    inputs = values.take(sources, axis=-1)
    inputs = np.where(np.isnan(inputs), fills, inputs)
    return np.where(np.isnan(codes), inputs, inputs == codes)


def scaling_for(inputs: Stack, columns: Sequence[Column], share_a_scale: bool = False) -> Scaling:
    """Fit standard scores to the numbers, ignoring outliers. One-hot inputs stay 0 and 1."""
    rows = sample(inputs).reshape(-1, inputs[0].size)
    is_picture = min(inputs.shape[-2:]) > 1
    if share_a_scale or is_picture or (rows.shape[1] > MOST_COLUMNS and not columns):
        rows, columns = rows.reshape(-1, 1), ()
    if _are_principal_components(rows):
        return Scaling(scales=(float(rows.std()),))
    usual = without_outliers(rows, axis=0)
    centres = usual.mean(axis=0)
    # A column that is nearly always the same must not become huge where it differs.
    spreads = np.where(np.ptp(usual, axis=0) > 0, usual.std(axis=0), np.ptp(rows, axis=0))
    if (np.abs(centres) < spreads).all() and (np.abs(spreads - 1) < 0.5).all():
        return Scaling()  # They are standardised already, as a whole if not column by column.
    is_number = np.isnan(Coding.of(columns).codes) if columns else True
    scales = np.where(is_number & (spreads > 0), spreads, 1)
    return Scaling(tuple(np.where(is_number, centres, 0).tolist()), tuple(scales.tolist()))


def _are_principal_components(rows: Floats) -> bool:
    """Whether the columns are centred and fall in spread, so that the last ones matter least.

    The last ones may rest on a few rows, so no outlier is clipped, and a few may be out of order.
    """
    spreads = rows.std(axis=0)
    is_ranked = len(spreads) > 4 and np.mean(spreads[1:] <= 1.3 * spreads[:-1]) > 0.9
    is_centred = np.abs(rows.mean(axis=0)).max() < spreads[0] / 4
    return bool(is_ranked and is_centred and spreads[0] > 1.3 * spreads[-1])


def scaled(values: NDArray[Any], scaling: Scaling) -> Floats:
    """Scale values, and only then round to float32, so that timestamps keep their precision."""
    rows = (values.reshape(len(values), -1) - np.array(scaling.offsets)) / scaling.scales
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(rows, np.float32).reshape(values.shape)


def unscaled(rows: Floats, scaling: Scaling) -> Floats:
    """Return a model's inputs as the values that were given."""
    return np.asarray(rows * np.array(scaling.scales) + np.array(scaling.offsets), np.float32)
