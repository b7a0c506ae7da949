"""What any version has stored must open, whole, in this one. Add a folder for each new format."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import quick, quick_study
from datafiles import digits

import digitlab
from digitlab.engines import kernel
from digitlab.errors import InputError
from digitlab.settings import spec
from digitlab.store import Store

pytestmark = pytest.mark.quick

STORED = Path(__file__).with_name("stored")
every_store = pytest.mark.parametrize(
    "stored", sorted(STORED.iterdir()), ids=lambda path: path.name
)


@every_store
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


@every_store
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


def test_an_old_record_takes_the_older_values_and_its_files_stay(home, monkeypatch):
    shutil.copytree(STORED / "format-1", home)
    before = {path: path.read_bytes() for path in home.rglob("*.json")}
    monkeypatch.setitem(spec.SETTINGS, "momentum", replace(spec.SETTINGS["momentum"], older=0.25))
    assert {run.spec.momentum for run in digitlab.runs()} == {0.25}
    assert {path: path.read_bytes() for path in home.rglob("*.json")} == before


@pytest.mark.parametrize("later", [{"warm_up": 3}, {"activation": "swish"}], ids=str)
def test_a_run_with_a_setting_from_a_later_version_is_listed_but_never_reused_or_run(
    later, command
):
    run = quick()
    document = json.loads((run.folder / "run.json").read_text())
    document["spec"] |= later
    (run.folder / "run.json").write_text(json.dumps(document))
    assert run.id in command("runs").out
    assert command("show", run.id).status == 0
    with pytest.raises(InputError, match=next(iter(later))):
        digitlab.load(run.id).evaluate()
    assert quick_study(seeds=1).runs[0].id != run.id


@pytest.mark.parametrize("stored_as", ["sprint", "sprint-0.2"])
def test_a_study_of_an_earlier_recipe_spells_it_out_in_its_command(stored_as, command):
    study = quick_study(preset="sprint", focus=False, lr=0.006, widths=[16], seeds=1)
    path = Store().root / "studies" / study.id / "study.json"
    document = json.loads(path.read_text().replace('"sprint"', f'"{stored_as}"'))
    del document["design"]["settings"]["focus"], document["design"]["settings"]["lr"]
    path.write_text(json.dumps(document))
    opened = digitlab.load(study.id)
    assert "0.006" in opened.command
    again = command(*shlex.split(opened.command)[1:], "--json").json
    assert [(run["id"], run["reused"]) for run in again["runs"]] == [(study.runs[0].id, True)]


def test_a_study_that_the_earlier_search_tuned_repeats_with_its_values(command):
    study = quick_study(vary={"optimizer": ["sgd", "adam"]}, plan="baseline", seeds=1, epochs=1)
    document = json.loads((path := Store().root / "studies" / study.id / "study.json").read_text())
    for trial in (trial for each in document["tunings"] for trial in each["trials"]):
        trial["runs"] = ["0123456789"]
    path.write_text(json.dumps(document))
    again = command(*shlex.split(digitlab.load(study.id).command)[1:], "--json").json
    assert (again["tunings"], [run["id"] for run in again["runs"]]) == (
        [],
        [r.id for r in study.runs],
    )


def test_an_earlier_study_of_own_data_repeats_with_its_images_and_its_selection(tmp_path, command):
    images, labels = digits(300)
    np.savez(path := tmp_path / "own.npz", x=images, y=labels)
    named = {"a": {"select": "accuracy"}, "b": {"select": "loss"}}
    study = digitlab.study(data=path, configurations=named, seeds=1, epochs=1)
    document = json.loads((file := Store().root / "studies" / study.id / "study.json").read_text())
    document["data"]["unrounded"], document["design"]["configurations"]["a"] = False, {}
    file.write_text(json.dumps(document))
    path.unlink()
    again = command(*shlex.split(digitlab.load(study.id).command)[1:], "--json").json
    assert [run["id"] for run in again["runs"]] == [run.id for run in study.runs]
