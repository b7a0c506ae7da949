"""The same settings give the same bits in every version, or else NUMERICS must rise."""

import pytest
from conftest import quick
from datafiles import digits

from digitlab._version import NUMERICS
from digitlab.data import own
from digitlab.engines import kernel

pytestmark = pytest.mark.quick

SETTINGS = {
    "plain": {"preset": "classic"},
    "residual with dropping": {"preset": "small", "drop_branches": "all"},
    "both kinds of dropping, with Adam": {
        "preset": "tiny",
        "drop_branches": [1, 3],
        "dropout": 0.1,
        "optimizer": "adam",
        "lr": 0.002,
    },
    "augmented": {"preset": "elastic"},
}
# The builds that fuse a multiplication with its addition all give the same bits. SSE2 rounds twice.
FUSED = {
    "plain": "715bae4081a4d102b8b5d4a43ac5dd2c",
    "residual with dropping": "357e41b1157ff14934e1651d301f17fe",
    "both kinds of dropping, with Adam": "937a0796ace711137b93db1afdb90fa6",
    "augmented": "fb37fc1f0b086120445bd5f349dd6d1b",
}
UNFUSED = {
    "plain": "1b22385af472be9536fdec722d8578ec",
    "residual with dropping": "66a78a08a0d86349732af31afc56c5f0",
    "both kinds of dropping, with Adam": "a69a679498dd76d0e751e848f925f5b4",
    "augmented": "f947e23c5829f818cd7ef3501e60223a",
}


@pytest.mark.parametrize("instruction_set", kernel.instruction_sets())
@pytest.mark.parametrize("name", SETTINGS)
def test_short_runs_end_in_their_pinned_weights(name, instruction_set, monkeypatch):
    monkeypatch.setenv("DIGITLAB_INSTRUCTION_SET", instruction_set)
    pinned = UNFUSED if instruction_set == "sse2" else FUSED
    run = quick(backend="native", **SETTINGS[name])
    assert (NUMERICS, run.weights_sha256[:32]) == (1, pinned[name])


def test_the_same_data_keeps_the_hash_by_which_its_runs_are_reused():
    assert own.load(digits(60)).info.sha256[:32] == "3cc0b5e89f5aa5b7d521afebd9d48741"
