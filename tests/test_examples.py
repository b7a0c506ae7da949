"""The examples, run small."""

import runpy
from pathlib import Path

import pytest
from conftest import QUICK, hashes

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "runs"), [("muon", 4), ("lottery_ticket", 4), ("double_descent", 16)]
)
def test_an_example_reaches_a_verdict(name, runs):
    study = runpy.run_path(EXAMPLES / f"{name}.py")["main"](seeds=2, **QUICK)
    assert (study.status, len(set(hashes(study)))) == ("completed", runs)
    assert study.verdicts[0].outcome != "withheld"
