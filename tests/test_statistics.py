import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from digitlab.studies.stats import statistics
from digitlab.studies.stats.differences import Differences

pytestmark = pytest.mark.quick

samples = st.lists(
    st.integers(-500, 500).map(lambda count: count / 10_000), min_size=2, max_size=60
)


@given(st.floats(-60, 60), st.integers(1, 999))
def test_p_values_agree_with_scipy(t, degrees):
    assert statistics.two_sided_p(t, degrees) == pytest.approx(
        2 * stats.t.sf(abs(t), degrees), abs=1e-8
    )


@given(st.floats(1e-5, 0.9), st.integers(1, 999))
def test_critical_values_agree_with_scipy(p, degrees):
    assert statistics.critical_t(p, degrees) == pytest.approx(stats.t.isf(p / 2, degrees), rel=1e-7)


@given(samples)
def test_intervals_agree_with_scipy(sample):
    assume(len(set(sample)) > 1)
    expected, found = stats.ttest_1samp(sample, 0), statistics.interval(sample)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), abs=1e-10)


def test_three_seeds_use_the_textbook_critical_value():
    assert statistics.critical_t(0.05, 2) == pytest.approx(4.302653, abs=1e-6)


def test_one_seed_gives_no_interval_and_a_count_has_a_least_spread():
    assert statistics.interval([0.5]) == statistics.Interval(0.5, None, None, 1)
    tied = statistics.interval([0.1, 0.1, 0.1], floor=0.01)
    assert tied.high - tied.mean == pytest.approx(4.302653 * 0.01 / 3**0.5)


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert statistics.holm([0.02, None, 0.9]) == [pytest.approx(0.06), None, 1.0]


@given(st.integers(2, 9), st.integers(2, 40), st.floats(0, 2), st.integers(0, 99))
def test_the_two_way_variance_agrees_with_least_squares(seeds, images, image_effect, draw):
    random = np.random.default_rng(draw)
    d = random.normal(size=(seeds, images)) + image_effect * random.normal(size=images)
    by_seed, by_image = (
        np.kron(np.eye(seeds), np.ones((images, 1))),
        np.tile(np.eye(images), (seeds, 1)),
    )

    def unexplained(*factors):
        design = np.hstack(factors)
        return np.sum((d.ravel() - design @ np.linalg.lstsq(design, d.ravel())[0]) ** 2)

    residual = unexplained(by_seed, by_image)
    image_square = (unexplained(by_seed) - residual) / (images - 1)
    v_image = max(0, image_square - residual / (seeds - 1) / (images - 1)) / seeds / images
    v_seed = stats.sem(d.mean(axis=1)) ** 2
    floored = max(v_seed, residual / (seeds - 1) / (images - 1) / seeds / images)
    degrees = (floored + v_image) ** 2 / (floored**2 / (seeds - 1) + v_image**2 / (images - 1))

    differences = Differences(images, resolution=1e-9)
    for row in d:
        differences.add(row)
    estimate = differences.estimate()
    assert (estimate.seed_variance, estimate.image_variance) == pytest.approx((v_seed, v_image))
    expected = stats.t.interval(0.95, int(degrees + 1e-9), d.mean(), np.sqrt(v_seed + v_image))
    assert (estimate.interval(0.05).low, estimate.interval(0.05).high) == pytest.approx(expected)
