"""What any version has stored must open, whole, in this one. Add a folder for each new format."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

import digitlab
from digitlab.engines import kernel

pytestmark = pytest.mark.parametrize(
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


def test_a_stored_studys_command_reuses_its_runs(stored, home, command):
    shutil.copytree(stored, home)
    # A run is reused only by the build of the kernel that trained it.
    for path in home.glob("runs/*/run.json"):
        path.write_text(path.read_text().replace("avx512", kernel.instruction_sets()[0]))
    study = digitlab.load("latest")
    again = command(*shlex.split(study.command)[1:], "--json").json
    assert [(run["id"], run["reused"]) for run in again["runs"]] == [
        (run.id, True) for run in study.runs
    ]
