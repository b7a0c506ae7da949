"""One study over several data sets, and classes that are thinned."""

import shlex

import numpy as np
import pytest
from conftest import hashes, quick

import digitlab
from digitlab.data.split import split
from digitlab.errors import InputError, SettingError

RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(3, size=400)
SIGNALS = RANDOM.normal(size=(400, 12)) + LABELS[:, None]
SMALL = {"widths": [8], "epochs": 2, "train_images": 200, "validation_images": 50, "seeds": 2}


@pytest.fixture
def signals(tmp_path):
    (tmp_path / "private folder").mkdir()
    np.savez(path := tmp_path / "private folder" / "signals.npz", x=SIGNALS, y=LABELS)
    return path


def test_each_data_set_has_its_own_tuning_and_verdicts(signals, command):
    vary = {"data": ["mnist", signals], "dropout": [0, 0.3]}
    study = digitlab.study(vary=vary, tune={"lr": (0.001, 0.1)}, test_images=60, **SMALL)
    assert [each.subject for each in study.verdicts] == [
        f"dropout=0.3 against dropout=0, on {name}" for name in ("MNIST", "signals.npz")
    ]
    assert len(study.tunings) == 4
    assert "there being 2 verdicts" in study.scope
    assert len(study.figures()["differences"].data[0].x) == 2
    again = command(*shlex.split(study.command)[1:], "--json").json
    assert all(run["reused"] for run in again["runs"])
    alone = digitlab.study(
        data=signals,
        vary={"dropout": [0, 0.3]},
        tune={"lr": (0.001, 0.1)},
        test_images=60,
        fresh=True,
        **SMALL,
    )
    assert hashes(alone) == hashes(study)[4:]


def test_configurations_and_study_files_name_their_own_data(signals):
    (file := signals.with_name("study.toml")).write_text(
        "[configurations.a]\n[configurations.b]\nlr = 0.1\n"
        '[configurations.c]\ndata = "signals.npz"\n'
    )
    study = digitlab.study(file, **SMALL)
    assert [each.subject for each in study.verdicts] == ["b against a, on MNIST"]
    assert [run.data.name for run in study.runs[::2]] == ["MNIST", "MNIST", "signals.npz"]


def test_it_resumes_and_is_handed_on_without_its_paths(signals, tmp_path, monkeypatch, command):
    options = {"vary": {"data": [(SIGNALS[:, :9], LABELS), signals], "lr": [0.01, 0.1]}, **SMALL}
    study = digitlab.study(**options)
    digitlab.delete(study.runs[-1].id)
    signals.unlink()
    assert hashes(digitlab.resume(study.id)) == hashes(study)
    study = digitlab.load(study.id)
    study.export(tmp_path / "s.digitlab", with_data=True)
    study.report(tmp_path / "s.html")
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "other"))
    imported = digitlab.import_file(tmp_path / "s.digitlab")
    assert imported.verdicts == study.verdicts
    assert "private" not in command("show", study.id).out + str(imported.to_dict())
    repeated = command(*shlex.split(imported.command)[1:], "--json").json
    assert [run["weights_sha256"] for run in repeated["runs"]] == hashes(study)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"vary": ["data=mnist"]}, "needs two data sets"),
        ({"vary": ["data=mnist,MNIST"]}, "same data twice"),
        ({"vary": ["data=mnist,x"], "data": "y"}, "also set"),
        ({"vary": {"data": ["mnist", (SIGNALS, LABELS)]}, "deskew": True}, r"pictures.*on arrays"),
    ],
)
def test_data_that_cannot_be_varied_is_refused(options, problem):
    with pytest.raises(InputError, match=problem):
        digitlab.study(**options)


def test_keep_thins_only_the_named_classes_of_the_training_images():
    whole, thinned = quick(), quick(keep="7=0.1, 3=0")
    before, after = (split(each.dataset, each.spec) for each in (whole, thinned))
    counts = np.bincount(whole.dataset.pool.labels[after.train])
    assert counts.tolist() == [60, 60, 60, 0, 60, 60, 60, 6, 60, 60]
    assert set(after.train) < set(before.train)
    assert np.array_equal(before.validation, after.validation)
    assert thinned.evaluate().per_class_accuracy["3"] == 0
    assert thinned.spec == quick(keep={3: 0, "7": "10%", 1: 1}).spec


def test_classes_are_learnt_in_turn_with_the_whole_output_layer():
    first = quick(keep=dict.fromkeys(range(5, 10), 0))
    second = quick(start_from=first, keep=dict.fromkeys(range(5), 0), lr=1e-12)
    assert np.allclose(second.weights()[-1].weight, first.weights()[-1].weight)


@pytest.mark.parametrize(
    ("keep", "problem"),
    [
        ("cat=0.5", "unknown class 'cat'"),
        ("7=2", "from 0 to 1"),
        (dict.fromkeys(range(10), 0), "no image"),
    ],
)
def test_shares_that_cannot_be_kept_are_refused(keep, problem):
    with pytest.raises(SettingError, match=problem):
        quick(keep=keep)
