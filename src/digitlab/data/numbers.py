"""Inputs that are no pixels, such as signals or a table's features, which stay float32."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab.arrays import Floats
from digitlab.data.colour import Stack, sample_of
from digitlab.data.dataset import Scaling

SAMPLED_VALUES = 2_000_000
MOST_SCALES = 4_096  # Any more columns share one, since every run's record holds them.
USUAL_SPREADS = (0.1, 5.0)  # with which a network's first weights and learning rates work
SMALLEST_PICTURE, FEWEST_IN_A_LINE = 5, 64  # pixels
CLEARLY_CLOSER, RUNNING_ON = 0.97, 0.9
NEAR_ZERO = 4  # scales
FAR_FROM_ZERO = 1024  # scales, beyond which float32 would blur a column before it is centred


def _sample(values: Stack) -> Floats:
    count = max(50, SAMPLED_VALUES // values[0].size)
    return np.nan_to_num(sample_of(values, count, np.result_type(values, np.float32)))


def _without_outliers(sample: Floats, axis: int | None = None) -> Floats:
    ends = np.quantile(sample, [0.005, 0.995], axis=axis, method="nearest")
    return np.asarray(sample.clip(*ends), np.float64)


def are_pixels(values: Stack) -> bool:
    """Whether these values are to be read as pixels. A short line is a table's features."""
    if min(values.shape[-2:]) > 2:
        return are_shades(values)
    return values[0].size >= FEWEST_IN_A_LINE and _are_bytes_of_full_range(values)


def were_pictures(folded: Stack) -> bool:
    """Whether rows that could be folded into these squares were pictures, and not lines.

    A picture's value is more like the one below it than one half a row along. A signal's may be
    too, if it repeats, but a signal runs on from the end of one row into the next.
    """
    if _are_bytes_of_full_range(folded.reshape(len(folded), 1, -1)):
        return True
    side = folded.shape[-1]
    usual = _deviations(_sample(folded)).reshape(-1, side * side)
    below, along = (np.square(usual[:, lag:] - usual[:, :-lag]).mean() for lag in (side, side // 2))
    likeness = (usual[:, 1:] * usual[:, :-1]).mean(axis=0)
    runs_on = 0 < RUNNING_ON * likeness.mean() < likeness[side - 1 :: side].mean()
    return bool(below < CLEARLY_CLOSER * along and not runs_on)


def _are_bytes_of_full_range(lines: Stack) -> bool:
    """Whether lines of values are bytes, or shares of 255, that reach both dark and light."""
    sample = _sample(lines)
    white = 1 if sample.max() <= 1 else 255
    return bool(sample.min() < white / 4 and sample.max() > white * 3 / 4) and are_shades(lines)


def are_shades(values: Stack) -> bool:
    """Whether these values are plainly shades between a black and a white.

    A few strays make no difference, so that they can then be refused.
    """
    is_flat = min(values.shape[-2:]) <= 2
    if values.dtype.kind in "bu" and values.itemsize == 1 and not is_flat:
        return True
    sample = _sample(values)
    peaks = np.abs(sample).reshape(len(sample), -1)
    usual_peak = np.quantile(peaks.max(axis=1), 0.75, method="nearest")
    reaching = np.mean(peaks.max(axis=0) >= usual_peak / 2)
    ground = np.quantile(sample, 0.05, method="nearest")
    is_ground = sample == ground
    marks = np.append(sample[~is_ground], ground)
    are_bytes = _share_of_bytes(marks * 255 if usual_peak <= 1 else marks)
    if has_levels := usual_peak <= 1 and len(np.unique(marks[:1000])) > 16:
        are_bytes = max(are_bytes, _share_of_bytes((marks + 1) * 127.5))
    # In a table of flags and one age, the columns do not share a scale as pixels do.
    if reaching > 0.25 and are_bytes >= (1 if is_flat else 0.9) and (ground >= 0 or has_levels):
        return True
    # In small pictures, neighbours are hardly alike, but the ground is plain.
    if not is_flat and reaching > 0.25 and 0.3 < is_ground.mean() < 1 and ground == sample.min():
        return True
    is_unsigned = np.mean(sample >= 0) > 0.99
    has_black = sample.min() < usual_peak / 2 and (is_unsigned or is_ground.mean() > 0.2)
    return bool(has_black and reaching >= 0.05 and _are_pictures(sample))


def _share_of_bytes(levels: Floats) -> float:
    return float(np.mean(np.abs(levels - levels.round().clip(0, 255)) < 1e-3))


def _deviations(sample: Floats) -> Floats:
    """Return how some of these images differ from their mean."""
    usual = _without_outliers(sample[:: 1 + sample.size // 200_000])
    return np.asarray(usual - usual.mean(axis=0))


def _are_pictures(sample: Floats) -> bool:
    """Whether each value is like its neighbours, both across and down."""
    if min(sample.shape[-2:]) < SMALLEST_PICTURE:
        return False
    usual = _deviations(sample)
    steps = [np.square(np.diff(usual, axis=axis)).mean() for axis in (-2, -1)]
    return bool(max(steps) < 1.5 * np.square(usual).mean())  # Unrelated values would give 2.


def scaling_for(values: Stack) -> Scaling:
    """Choose how to bring the values near a spread of 1. Those that are near it stay as they are.

    Each scale is a power of two, and each offset is near its values, so they keep their bits.
    """
    sample = _sample(values)
    rows = sample.reshape(len(sample), -1)
    if rows.shape[1] > MOST_SCALES or _are_pictures(sample):
        rows = rows.reshape(-1, 1)
    usual = _without_outliers(rows, axis=0)
    # A column that is nearly always the same must not become huge where it differs.
    reach = np.where(np.ptp(usual, axis=0) > 0, np.ptp(usual, axis=0), np.ptp(rows, axis=0))
    spreads, centres = np.maximum(usual.std(axis=0), reach / 10) * (reach > 0), usual.mean(axis=0)
    # Nor must a long tail squeeze the bulk of a column.
    bulk = np.ptp(np.quantile(rows, [0.16, 0.84], axis=0), axis=0)
    spreads = np.where(bulk > 0, bulk.clip(spreads / 16, spreads), spreads)
    varying = spreads[spreads > 0] if spreads.any() else np.ones(1)
    # The last of some principal components are small because they matter little.
    is_ranked = len(varying) > 4 and (varying[1:] < 1.3 * varying[:-1]).all()
    is_centred = (np.abs(centres) < spreads.max() / 4).all()
    if (is_ranked and is_centred) or varying.min() > varying.max() / 8:
        is_usual = USUAL_SPREADS[0] < varying.max() < USUAL_SPREADS[1]
        spreads = np.array([1.0 if is_usual else varying.max() / 2])
    scales = 2 ** np.log2(np.where(spreads > 0, spreads, varying.max())).round()
    offsets = _offsets(rows, centres, scales)
    return Scaling(tuple(offsets.tolist()) if offsets.any() else (0.0,), tuple(scales.tolist()))


def _offsets(rows: Floats, centres: Floats, scales: Floats) -> Floats:
    """Return whole multiples of the scales that centre each column which lies far from zero.

    Subtracting one is exact for every value that is at least half as large, so one that is as
    small as that is taken if it centres the column well enough.
    """
    nearest = np.maximum(0, (rows * np.sign(centres)).min(axis=0))
    centring, exact = np.floor(np.abs(centres) / scales + 0.5), np.floor(2 * nearest / scales)
    multiples = np.where(centring - exact > NEAR_ZERO, centring, np.minimum(centring, exact))
    return np.asarray(np.sign(centres) * scales * multiples * (multiples > 1) + 0.0)


def usual_range(values: Stack) -> tuple[float, float]:
    usual = _without_outliers(_sample(values))
    return float(usual.min()), float(usual.max())


def scaled(values: NDArray[Any], scaling: Scaling) -> Floats:
    """Return values as the model takes them, in their own shape."""
    rows = values.reshape(len(values), -1)
    offsets, scales = np.array(scaling.offsets), np.array(scaling.scales)
    with np.errstate(over="ignore"):
        # A value that is rounded first has the same hash under any scaling.
        is_far = np.abs(offsets) > FAR_FROM_ZERO * scales
        single = rows.astype(np.float32, copy=False)
        rows = np.where(is_far, rows, single) if is_far.any() else single
        if scaling != Scaling():
            exact = np.float64 if is_far.any() else np.float32
            rows = (rows - offsets.astype(exact)) / scales.astype(exact)
        return np.ascontiguousarray(rows, np.float32).reshape(values.shape)


def unscaled(rows: Floats, scaling: Scaling) -> Floats:
    """Return a model's inputs as the values that were given."""
    return np.asarray(rows * np.array(scaling.scales) + np.array(scaling.offsets), np.float32)
