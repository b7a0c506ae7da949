"""Each kind of command that digitlab prints, run in a store that holds only what it names."""

import html
import json
import re
import shlex
import shutil

import numpy as np
import pytest
from classroom import Student
from conftest import QUICK, QUICK_FLAGS, hashes, quick, quick_study
from PIL import Image

import digitlab
from digitlab.training.record import Epoch

MODEL = """
from torch import nn
def make(height, width, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(height * width, classes))
"""


@pytest.fixture
def elsewhere(home, tmp_path, monkeypatch, command):
    """Run a printed line in a new store, and return the last output."""

    def run(line):
        other = tmp_path / "elsewhere"
        shutil.rmtree(other, ignore_errors=True)
        for folder in home.glob("[!.]*/*"):
            if folder.name in line:
                shutil.copytree(folder, other / folder.relative_to(home))
        monkeypatch.setenv("DIGITLAB_HOME", str(other))
        for each in line.split(" && "):
            program, *arguments = shlex.split(each)
            output = command(*arguments)
            assert (program, output.status) == ("digitlab", 0), output.err
        return output

    return run


def printed(output, lead):
    return re.search(f"{lead}: (.*)", output.out)[1]


def in_the_lab(home, panel, box, **state):
    shown = Student(home).sees(panel, **state)
    return html.unescape(re.search(f'<pre id="{box}">(.*?)</pre>', shown)[1])


def own_images():
    (images, labels), _ = digitlab.mnist()
    return images[:400, ::2, ::2], labels[:400]


def own_features():
    values = np.random.default_rng(0).normal(50, 20, (200, 5))
    return values, (values[:, 0] > 50).astype(int)


@pytest.mark.parametrize(
    "options",
    [
        lambda: QUICK | {"preset": "small", "drop_branches": [3, 1], "drop_rate": [0.1, 0.4]},
        lambda: QUICK | {"optimizer": "sgd", "lr": 0.001, "seed": 7, "distortion": 0.5},
        lambda: {"data": own_images(), "epochs": 2},
        lambda: {"data": own_images(), "epochs": 2, "select": "accuracy", "test_images": 30},
        lambda: {"data": own_features()},
        lambda: {"data": own_features(), "epochs": 15, "lr": 0.001, "init": "auto"},
        lambda: QUICK | {"start_from": quick(activation="tanh").id, "activation": "relu"},
        lambda: QUICK | {"start_from": quick().id, "keep": "7=0.5", "select": "loss"},
    ],
)
def test_the_command_of_a_single_run_repeats_it(options, home, elsewhere):
    run = digitlab.train(**options())
    elsewhere(in_the_lab(home, "status", "its-command", id=run.id))
    (again,) = digitlab.load().runs
    assert (again.spec, again.weights_sha256) == (run.spec, run.weights_sha256)


def test_the_forms_command_trains_what_run_does(home, elsewhere):
    data = f"stored:{digitlab.train(data=own_images(), epochs=1).record.data.id}"
    form = {"data": data, "epochs": "2", "seeds": "2", "vary": "dropout", "values": "0,0.3"}
    study = digitlab.load(json.loads(Student(home).ask("start", form).body)["id"])
    elsewhere(in_the_lab(home, "experiment", "command", **form))
    assert hashes(digitlab.load()) == hashes(study)


@pytest.mark.parametrize("data", ["a file", "arrays"])
def test_the_command_of_a_study_on_own_data_repeats_it(data, tmp_path, command, elsewhere):
    np.savez(file := tmp_path / "my data.npz", **dict(zip("xy", own_images(), strict=True)))
    given = file if data == "a file" else own_images()
    study = digitlab.study(data=given, epochs=1, seeds=2, vary={"widths": [[8], [8, 8]]})
    elsewhere(printed(command("show", study.id), "To repeat it"))
    assert hashes(digitlab.load()) == hashes(study)


def test_a_question_that_was_asked_of_own_models_names_them(tmp_path, command, elsewhere):
    (tmp_path / "mine.py").write_text(MODEL)
    model = f"{tmp_path / 'mine.py'}:make"
    command("study", *QUICK_FLAGS, "--vary", f"model=built-in,{model}", "--seeds", 2, "--jobs", 1)
    asked = command("show", "--under", "noise=0.3", "--model", model)
    verdicts = digitlab.load(under="noise=0.3", model=model).verdicts
    elsewhere(printed(asked, "To repeat it"))
    assert digitlab.load(under="noise=0.3", model=model).verdicts == verdicts


def test_the_commands_that_resume_a_run_and_list_its_history(command, elsewhere):
    def stop(event):
        if isinstance(event, Epoch):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quick(epochs=40, on_event=stop)
    elsewhere(printed(command("show"), "To resume it"))
    assert digitlab.load().weights_sha256 == quick(epochs=40).weights_sha256
    whole = printed(command("show"), "For all")
    assert len(command(*shlex.split(whole)[1:]).out.splitlines()) == 1 + 40


def test_every_command_with_json_prints_one_document(tmp_path, command):
    (images, labels), _ = digitlab.mnist()
    pairs = [np.hstack([images[at, :, :20], images[at + 1, :, 6:]]) for at in range(0, 60, 2)]
    (folder := tmp_path / "touching").mkdir()
    for at, pair in enumerate(pairs):
        Image.fromarray(255 - pair).resize((168, 112)).save(folder / f"{at}.png")
    run, study = quick(), quick_study(seeds=2, vary={"lr": [0.01, 1e9]})
    for arguments in (
        ("train", *QUICK_FLAGS),
        ("study", *QUICK_FLAGS, "--seeds=2"),
        ("runs",),
        ("show", run.id),
        ("show", study.id, "--under=turn=10"),
        ("evaluate", run.id, "--measure=weight-norm"),
        ("evaluate", study.id, "--under=noise=0,0.2"),
        ("compare", run.id, study.id),
        ("import", run.export(tmp_path / "run.digitlab")),
        ("predict", folder, "--run", run.id),
    ):
        assert command(*arguments, "--json").json
    read = command("predict", folder, "--json").json
    right = [f"{labels[2 * int(each['file'].split('/')[-1][:-4])]}" for each in read]
    assert (
        sum(
            (each["label"] or "").startswith(digit) for each, digit in zip(read, right, strict=True)
        )
        > 20
    )
