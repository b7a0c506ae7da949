import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from digitlab.studies import statistics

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
def test_intervals_and_tests_agree_with_scipy(sample):
    assume(len(set(sample)) > 1)
    expected, found = stats.ttest_1samp(sample, 0), statistics.interval(sample)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), abs=1e-10)
    assert statistics.p_value(sample) == pytest.approx(expected.pvalue, abs=1e-8)


def test_three_seeds_use_the_textbook_critical_value():
    assert statistics.critical_t(0.05, 2) == pytest.approx(4.302653, abs=1e-6)


def test_one_seed_and_exact_ties_give_no_test():
    assert statistics.interval([0.5]) == statistics.Interval(0.5, None, None, 1)
    assert statistics.p_value([0.5]) is None
    assert statistics.p_value([0.9 - 0.8, 0.3 - 0.2, 0.1], floor=1e-4) is None
    tied = statistics.interval([0.1, 0.1, 0.1], floor=0.01)
    assert tied.high - tied.mean == pytest.approx(4.302653 * 0.01 / 3**0.5)


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.005]) == pytest.approx([0.06, 0.03, 0.06, 0.02])
    assert statistics.holm([0.02, None, 0.9]) == [pytest.approx(0.06), None, 1.0]


@pytest.mark.parametrize(("seeds", "family"), [(3, 1), (3, 4), (10, 1), (30, 4)])
def test_the_detectable_difference_is_detected_about_four_times_in_five(seeds, family):
    shift = statistics.detectable(1.0, seeds, family) * np.sqrt(seeds)
    power = stats.nct.sf(stats.t.isf(0.025 / family, seeds - 1), seeds - 1, shift)
    assert 0.68 < power < 0.82
    difference = statistics.detectable(1.0, seeds, family)
    assert statistics.seeds_needed(difference, 1.0, 2, family) == seeds
    assert statistics.seeds_needed(0.0, 1.0, seeds, family) is None
