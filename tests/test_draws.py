import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from digitlab.model.draws import Purpose, Stream, threefry, threshold
from digitlab.model.initializers import initial_weights
from digitlab.model.network import Network


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [  # Random123's known answers for Threefry-2x32-20
        ((0, 0), (0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_the_published_answers(key, counter, expected):
    words = threefry(key, *(np.array([word], np.uint32) for word in counter))
    assert tuple(int(word[0]) for word in words) == expected


@given(st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 2), st.integers(1, 70))
def test_a_cell_does_not_depend_on_what_else_is_drawn(seed, row, columns):
    stream = Stream(seed, Purpose.DROPOUT, 3)
    assert (stream.words([row + 1, row], 71)[1, :columns] == stream.words(row, columns)[0]).all()


def test_seed_purpose_and_layer_each_give_another_stream():
    streams = [Stream(s, p, layer) for s in (0, 1) for p in Purpose for layer in (0, 1)]
    assert len({stream.words(0, 4).tobytes() for stream in streams}) == len(streams)


def test_distributions():
    stream, rows = Stream(5, Purpose.WEIGHTS), np.arange(300)
    assert stats.kstest(stream.normal(rows, 301).ravel(), stats.norm.cdf).pvalue > 0.01
    assert stats.kstest(stream.symmetric(rows, 301).ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.01
    assert (stream.words(rows, 1000) < threshold(0.2)).mean() == pytest.approx(0.2, abs=0.003)
    assert sorted(stream.permutation(0, 1001)) == list(range(1001))


def test_layers_of_equal_shape_share_initial_weights_across_networks():
    shallow, deep = (
        initial_weights(Network((5, 6), widths, 4), "uniform", 1)
        for widths in [(20, 8), (20, 12, 8)]
    )
    assert (shallow["layer0.weight"] == deep["layer0.weight"]).all()
    assert ([*shallow.values()][-2] == [*deep.values()][-2]).all()
