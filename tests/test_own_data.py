"""Users' data through the whole product, and their models out of it."""

import importlib.util
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import torch
from conftest import quick
from datafiles import digits, frame, write_csv, write_folders
from PIL import Image
from safetensors import safe_open

import digitlab
from digitlab.errors import StoreError

NAMES = ["<b>bold</b>", "=1+1", r"50% \relax", 'say "hi", """']


def shapes(count=300):
    """Small images of 9 by 14 in four awkwardly named classes."""
    images, labels = digits(count)
    return images[:, 1::3, ::2], labels % 4


@pytest.mark.quick
def test_any_size_and_names_through_a_study_its_report_and_its_exports(tmp_path, command):
    path = write_csv(tmp_path, *shapes())
    study = digitlab.study(
        data=path,
        image_size="9x14",
        class_names=NAMES,
        preset="tiny",
        plan="baseline",
        seeds=2,
        augment=True,
    )
    run = study.runs[0]
    assert (run.spec.train_images, run.spec.validation_images, run.spec.test_images) == (
        230,
        25,
        45,
    )
    path.unlink()
    for subject in (digitlab.load(study.id), digitlab.load(run.id)):
        html = subject.report(tmp_path / "r.html").read_text()
        assert "&lt;b&gt;bold" in html
        assert "<b>bold" not in html
    assert r"50\% \textbackslash{}relax" in study.export(tmp_path / "t.tex").read_text()
    assert list(run.evaluate().per_class_accuracy) == NAMES
    again = command(*shlex.split(study.command)[1:], "--json").json
    assert all(each["reused"] for each in again["runs"])


def test_the_stored_copy_is_shared_repaired_and_deleted_with_its_last_run(home):
    first, second = (digitlab.train(data=shapes(100), epochs=1, seed=seed) for seed in (0, 1))
    (copy,) = home.glob("data/*/data.npz")
    copy.write_bytes(b"damaged")
    with pytest.raises(StoreError, match="train on that data again"):
        first.evaluate()
    digitlab.delete(digitlab.train(data=shapes(100), epochs=1))
    digitlab.delete(first)
    assert second.evaluate().accuracy == second.test.selected.accuracy
    assert digitlab.delete(second) == [second.id, f"stored:{second.data.id}"]
    assert not copy.exists()


def test_the_command_says_what_it_read_and_writes_a_submission(tmp_path, command):
    trained = command("train", "--data", write_csv(tmp_path, *digits(500)), "--json")
    assert "500 images of 28 × 28 in 10 classes" in trained.err
    assert "labels from column 1 (label)" in trained.err
    run = digitlab.load(trained.json["id"])
    frame(*run.test_part()).drop(columns="label").to_csv(tmp_path / "test.csv", index=False)
    assert (
        command(
            "predict", tmp_path / "test.csv", "--run", run.id, "-o", tmp_path / "out.csv"
        ).status
        == 0
    )
    expected = {"ImageId": list(range(1, 76)), "Label": run.answers().tolist()}
    assert pd.read_csv(tmp_path / "out.csv").to_dict("list") == expected


@pytest.mark.parametrize("sizes", ["one size", "mixed sizes"])
def test_a_picture_is_predicted_as_the_training_pictures_were_prepared(tmp_path, sizes):
    images, labels = digits(40)
    sides = [32] * 40 if sizes == "one size" else range(60, 100)
    photos = [
        np.asarray(Image.fromarray(255 - image).resize((side, side)))
        for image, side in zip(images, sides, strict=True)
    ]
    folder = write_folders(tmp_path, photos, labels)
    run = digitlab.train(data=folder, test_data=folder, epochs=2)
    np.testing.assert_allclose(
        [p.probabilities for p in run.predict(photos)], run.probabilities(), atol=1e-6
    )


def script_at(path):
    spec = importlib.util.spec_from_file_location("exported", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.mark.parametrize("checkpoint", ["selected", "final"])
@pytest.mark.parametrize("preset", ["classic", "small"])
def test_exported_models_match_on_every_test_image(tmp_path, preset, checkpoint):
    dropping = {"drop_branches": "all"} if preset == "small" else {}
    run = quick(preset=preset, test_images="all", epochs=12, validation_images=20, **dropping)
    pixels = run.test_part().images.reshape(-1, 28, 28).astype(np.float32)
    expected = run.probabilities(checkpoint)
    assert (len(pixels), run.selected_epoch < 12) == (10_000, True)

    path = run.export(tmp_path / "out", "onnx", checkpoint=checkpoint)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    for count in (1, 10_000):
        assert (
            np.abs(session.run(None, {"pixels": pixels[:count]})[0] - expected[:count]).max() < 1e-4
        )
    assert (
        session.get_modelmeta().custom_metadata_map["input_polarity"]
        == "light marks on a dark ground"
    )

    model = script_at(run.export(tmp_path / "net.py", checkpoint=checkpoint)).load()
    assert np.abs(model(torch.tensor(pixels)).softmax(1).detach().numpy() - expected).max() < 1e-4
    with safe_open(run.export(tmp_path / "w.safetensors", checkpoint=checkpoint), "pt") as file:
        assert all(
            torch.equal(file.get_tensor(name), value) for name, value in model.state_dict().items()
        )
        assert json.loads(file.metadata()["class_names"]) == list("0123456789")


@pytest.mark.parametrize(
    "settings",
    [
        {"preset": "elastic", "batch_size": 32},
        {"preset": "tiny", "drop_branches": "all", "lr": 0.02},
    ],
)
def test_the_script_trains_by_the_same_recipe(tmp_path, settings, monkeypatch, capsys):
    (images, labels), (test_images, test_labels) = digits(2500), digits(1000, 2500)
    np.savez(
        tmp_path / "d.npz", x_train=images, y_train=labels, x_test=test_images, y_test=test_labels
    )
    run = digitlab.train(
        data=tmp_path / "d.npz", class_names=[*NAMES, *"abcdef"], epochs=8, **settings
    )
    script = run.export(tmp_path / "net.py")
    assert script_at(script).CLASS_NAMES[:4] == NAMES
    assert not re.search(r"(?m)^ *(from|import) digitlab", script.read_text())
    monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path / "d.npz"), "--train"])
    runpy.run_path(str(script), run_name="__main__")
    assert float(capsys.readouterr().out.split()[-3].strip("%,")) / 100 == pytest.approx(
        run.test.selected.accuracy, abs=0.04
    )


@pytest.mark.quick
def test_predict_py_stands_alone_and_answers_as_digitlab_does(tmp_path):
    run, (images, labels) = quick(preset="classic"), digits(12)
    photos = [
        np.asarray(Image.fromarray(200 - image // 2).resize((150, 170)))
        for image in [*images[:11], images[0] * 0]
    ]
    folder = write_folders(tmp_path, photos, labels)
    run.export(tmp_path / "first" / "digits.onnx")
    script = shutil.move(tmp_path / "first", tmp_path / "moved") / "predict.py"
    assert "digitlab." not in script.read_text()
    answers = json.loads(
        subprocess.run(
            [sys.executable, script, folder, "--json"], capture_output=True, check=True
        ).stdout
    )
    assert {a["file"]: a["label"] for a in answers} == {
        p.file: p.label for p in run.predict(folder)
    }
    assert sum(answer["label"] is None for answer in answers) == 1
