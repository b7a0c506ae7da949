"""The table of measures: one entry reaches history, tables, curves, verdicts and lessons."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import quick, quick_study

import digitlab
from digitlab.measures import RECORDED
from digitlab.store.run import StoredAnswers

ENTRY = 'Measure("top_two", lambda a: (a.probabilities.argsort()[:, -2:].T == a.labels).any(0), 1),'
TRIAL = """
import digitlab
from digitlab.web.lab.lessons.quantities import CURVES, usual_tests

sizes = dict(train_images=1000, validation_images=100, test_images=200, epochs=2)
study = digitlab.study(vary={"lr": [0.01, 1e-7]}, seeds=4, measure="top-two", **sizes)
run = digitlab.load(study.records()[0]["run"])
(first, *_), (_, last) = run.records(), run.records("history")
assert first["accuracy"] < first["top_two"] and last["train_accuracy"] < last["train_top_two"]
assert study.verdicts[0].outcome == "worse"
assert "top two" in study.report("a.html").read_text("utf-8")
assert "Test top two" in study.export("a.md", table="results").read_text("utf-8")
assert run.figure("validation-top-two").data[0].y[-1] == 100 * last["validation_top_two"]
assert "top_two" in usual_tests("") and "validation_top_two" in CURVES
"""


def test_a_new_measure_takes_one_line(tmp_path):
    shutil.copytree(Path(digitlab.__file__).parent, tmp_path / "digitlab")
    table = tmp_path / "digitlab/measures.py"
    place = 'Measure("loss"'
    table.write_text(table.read_text("utf-8").replace(place, ENTRY + place), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-c", TRIAL], cwd=tmp_path, env=environment, check=True)


@pytest.mark.parametrize("name", RECORDED)
def test_a_measure_is_the_mean_of_its_images(name):
    run = quick()
    by_image = RECORDED[name].by_image(StoredAnswers(run, "final"))
    assert np.mean(by_image) == pytest.approx(run.test.final[name], 1e-5)


def test_a_study_can_judge_by_calibration():
    study = quick_study(
        preset="classic", vary={"label_smoothing": [0, 0.6]}, seeds=3, measure="calibration-error"
    )
    (verdict,) = study.verdicts
    rows = [row["calibration_error"] for row in study.records() if row["checkpoint"] == "selected"]
    assert verdict.outcome == "worse"
    assert verdict.difference.mean == pytest.approx(np.mean(rows[3:]) - np.mean(rows[:3]), 1e-4)


def test_scores_and_epochs_can_be_keys():
    run = quick()
    again = digitlab.load(run.id)
    assert len({*run.history, *again.history, run.test.final, again.test.final}) == 3


def test_the_weight_norm_is_the_tracked_one_whatever_the_calibration():
    run = quick(calibrate=True, select="last", track="weight-norm")
    assert abs(run.record.temperatures.final - 1) > 0.2
    measured = run.evaluate(measure="weight-norm")["weight_norm"]
    assert measured == pytest.approx(run.history[-1]["weight_norm"], rel=1e-6)
