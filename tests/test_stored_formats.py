"""What any version has stored must open, whole, in this one. Add a folder for each new format."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import digitlab


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name
)
def test_a_stored_study_opens_with_its_runs_and_data(stored, home, tmp_path):
    shutil.copytree(stored, home)
    study = digitlab.load("latest")
    assert (study.status, len(study.runs), study.data.class_names) == (
        "completed",
        2,
        ("left", "right"),
    )
    assert study.comparisons[0].accuracy_difference.seeds == 1
    for run in study.runs:
        assert run.evaluate(checkpoint="final").loss == pytest.approx(run.test.final.loss, rel=1e-4)
        assert np.mean(run.answers() == run.test_labels()) == run.test.selected.accuracy
        assert run.id in run.report(tmp_path / "report.html").read_text()
