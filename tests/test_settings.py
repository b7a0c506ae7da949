"""Each textbook setting, in whole runs: it acts on every engine, and all else follows it."""

import multiprocessing
import os
import re
import runpy

import numpy as np
import onnxruntime
import pytest
import torch
from conftest import QUICK_FLAGS, quick, quick_study

import digitlab
from digitlab.errors import SettingError
from digitlab.model.upstrokes import with_upstrokes
from digitlab.model.weights import named, weights_sha256

BASE = {"preset": "tiny", "widths": [24, 16, 16], "drop_branches": "all", "lr": 0.003}
CHANGES = [
    {"widths": "none", "drop_branches": None},
    *({"activation": name} for name in ("sigmoid", "tanh", "gelu", "linear")),
    *({"init": name} for name in ("he", "glorot", "zeros")),
    {"momentum": 0},
    {"weight_decay": 0.1},
    {"label_smoothing": 0.1},
    {"label_noise": 0.3},
    {"drop_rate": "linear:0.5"},
    {"distortion": 0.5},
    {"thickness": 0.8},
    {"upstrokes": 0.5},
    {"deskew": True},
    {"calibrate": True},
]
(_, _), (IMAGES, _) = digitlab.mnist()
IMAGES = IMAGES[:50]


@pytest.mark.parametrize("change", CHANGES, ids=str)
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_setting_changes_the_weights_alike_on_every_engine(change, optimizer):
    def weights(backend, **more):
        run = quick(**BASE | more, optimizer=optimizer, backend=backend, epochs=1)
        return np.concatenate([array.ravel() for layer in run.weights() for array in layer])

    usual, expected = weights("reference"), weights("reference", **change)
    effect = np.abs(expected - usual).mean() if len(usual) == len(expected) else 1e-3
    assert effect > 1e-6
    for backend in ("native", "torch"):
        assert np.abs(weights(backend, **change) - expected).mean() < effect / 20


@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_every_export_gives_the_runs_own_logits(change, tmp_path):
    run = quick(**BASE | change)
    logits, pixels = run.logits(IMAGES), IMAGES[:, None] / np.float32(255)
    with torch.no_grad():
        np.testing.assert_allclose(run.module()(torch.tensor(pixels)), logits, atol=1e-4)
        script = runpy.run_path(run.export(tmp_path / "model.py"))
        np.testing.assert_allclose(script["load"]()(torch.tensor(IMAGES)), logits, atol=1e-4)
    session = onnxruntime.InferenceSession(run.export(tmp_path / "model.onnx"))
    (answers,) = session.run(["probabilities"], {"pixels": IMAGES.astype(np.float32)})
    np.testing.assert_allclose(answers, torch.tensor(logits).softmax(1), atol=1e-5)
    pixels, labels = torch.tensor(IMAGES), torch.arange(50) % 10
    assert script["train"](pixels, labels)(pixels).isfinite().all()


@pytest.mark.parametrize(
    ("settings", "shown", "absent"),
    [
        ({}, ["ReLU", "0.9 m"], ["sigmoid", "decay"]),
        ({"activation": "sigmoid"}, ["1 / (1 + exp(−z))"], ["ReLU", "relu("]),
        ({"widths": "none"}, ["template"], ["ReLU", "relu("]),
        ({"optimizer": "sgd", "momentum": 0}, ["w = w − 0.01 g"], ["SGD’s momentum", "Adam"]),
        ({"weight_decay": 0.05, "momentum": 0.8}, ["× 0.05) w", "0.8 m"], ["0.9 m"]),
        (
            {"label_smoothing": 0.1, "deskew": True, "calibrate": True},
            ["smooth", "upright", "calibrate it"],
            [],
        ),
    ],
    ids=str,
)
def test_the_explanation_follows_the_settings(settings, shown, absent, tmp_path):
    page = quick(preset="classic", **settings).report(tmp_path / "report.html").read_text()
    text = re.sub("<[^>]*>", "", page[page.index("<main") : page.index("</main>")])
    assert [phrase for phrase in shown if phrase not in text] == []
    assert [phrase for phrase in absent if phrase in text] == []


def test_settings_can_be_varied(command):
    vary = ["--vary=activation=relu,sigmoid", "--vary=widths=none/32", "--seeds=2", "--json"]
    study = command("study", *vary, *QUICK_FLAGS).json
    # Without a hidden layer the activation has no effect, so those two are one configuration.
    assert len({run["weights_sha256"] for run in study["runs"]}) == len(study["runs"]) == 6
    rates = quick_study(drop_branches="all", vary=["drop_rate=0.25/linear:0.4/0.4,0.3,0.2,0.1"])
    assert [run.spec.drop_rates[1] for run in rates.runs[::3]] == [0.25, 0.1, 0.4]


def test_zero_weights_leave_hidden_units_alike():
    run = quick(preset="classic", init="zeros", activation="sigmoid", dropout=0)
    first = run.weights("final")[0].weight
    assert first.any()
    assert (first == first[:, :1]).all()


def test_reported_losses_stay_plain_and_only_training_labels_are_noisy():
    run = quick(label_smoothing=0.5, label_noise=1, lr=1e-20, train_images=1000, epochs=1)
    assert run.history[0].batch_loss == pytest.approx(run.history[0].train_loss, rel=1e-5)
    clean = quick(lr=1e-20, train_images=1000, epochs=1)
    assert run.history[0].train_loss != clean.history[0].train_loss
    assert run.history[0].validation_loss == clean.history[0].validation_loss
    assert run.test == clean.test


def test_calibration_undoes_the_doubt_of_smoothing_and_changes_no_answer():
    settings = {"preset": "classic", "label_smoothing": 0.3, "train_images": 5000}
    plain, calibrated = quick(**settings), quick(**settings, calibrate=True)
    assert (plain.answers() == calibrated.answers()).all()
    accuracy = plain.test.selected.accuracy
    assert plain.probabilities().max(axis=1).mean() < accuracy - 0.15
    assert calibrated.probabilities().max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)
    assert calibrated.evaluate().loss == calibrated.test.selected.loss


def test_select_last_takes_the_final_epoch():
    run = quick(preset="classic", select="last", validation_images=20, lr=0.01, epochs=12)
    assert (run.selected_epoch, run.test.selected) == (12, run.test.final)


def test_logits_and_activations_are_the_networks_own():
    run = quick(preset="classic", activation="tanh")
    h = IMAGES.reshape(50, -1) / 255
    for (weight, bias), actual in zip(run.weights(), run.activations(IMAGES), strict=False):
        h = np.tanh(h @ weight + bias)
        np.testing.assert_allclose(actual, h, atol=1e-5)
    last = run.weights()[-1]
    for images in (IMAGES, IMAGES / 255, IMAGES.reshape(50, -1), torch.tensor(IMAGES[:, None])):
        np.testing.assert_allclose(run.logits(images), h @ last.weight + last.bias, atol=1e-4)


def test_a_run_starts_from_a_run_or_from_weights(command):
    first = quick(widths=[40, 20], activation="tanh", epochs=4)
    start = weights_sha256(first.named_weights())
    again = command("train", "--start-from", first.id[:6], "--json", *QUICK_FLAGS).json
    assert again["hashes"]["initial_weights"] == start
    assert [again["spec"][name] for name in ("start_from", "widths", "activation")] == [
        first.id,
        [40, 20],
        "tanh",
    ]
    for given in (first, first.weights(), first.module(), first.module().state_dict()):
        assert quick(widths=[40, 20], start_from=given).hashes.initial_weights == start
    with pytest.raises(SettingError, match="has the layers 784×40, 40×20, 20×10, but this"):
        quick(start_from=first, widths=[30, 20])
    with pytest.raises(SettingError, match="cannot be used"):
        quick(start_from="abcdef")


def test_a_start_brings_its_network_or_is_refused():
    first, other = (
        quick(preset="classic", widths=30, activation="tanh", deskew=True),
        quick(preset="classic", widths=30),
    )
    for given in (first, first.module()):
        assert quick(start_from=given, lr=1e-30).test.final == first.test.selected
    assert (
        quick(preset="classic", start_from=(deep := quick()).module(), lr=1e-30).test.final
        == deep.test.selected
    )
    with pytest.raises(SettingError, match="has activation tanh, unlike the first"):
        quick_study(vary={"start_from": [other, first]})
    study = quick_study(configurations={"a": {"start_from": other}, "b": {"start_from": first}})
    assert [each.spec.activation for each in study.configurations] == ["relu", "tanh"]


def test_any_distortion_turns_it_on():
    assert quick(distortion=1).weights_sha256 == quick(augment=True).weights_sha256
    assert [each.spec.augment for each in quick_study(vary="distortion=0,1").configurations][1]


def test_starting_on_other_classes_keeps_all_but_the_last_layer():
    first, labels = quick(), np.arange(50) % 3
    run = digitlab.train(data=(IMAGES, labels), start_from=first, lr=1e-30, epochs=1)
    assert weights_sha256(named(run.weights()[:-1])) == weights_sha256(named(first.weights()[:-1]))
    assert run.weights()[-1].bias.shape == (3,)


def test_sprint_reaches_99_percent_and_knows_how_sure_it_is(command, tmp_path):
    run = digitlab.train(preset="sprint")
    score, chances = run.test.selected, run.probabilities()
    assert score.accuracy > 0.989  # Seeds spread by 0.05 points around 99.03%.
    sure, is_right = chances.max(axis=1), chances.argmax(axis=1) == run.test_labels()
    bands = [(low / 15 < sure) & (sure <= (low + 1) / 15) for low in range(15)]
    gaps = [abs((sure[band] - is_right[band]).sum()) for band in bands]
    assert score.calibration_error == pytest.approx(sum(gaps) / 10_000, abs=1e-6)
    assert score.calibration_error < 0.01
    assert f"{score.calibration_error:.4f}" in command("show", run.id).out
    assert f"{score.calibration_error:.4f}" in run.report(tmp_path / "run.html").read_text()


def test_upstrokes_only_add_ink_and_only_to_their_share_of_the_training_images():
    images, train = digitlab.mnist()[0][0][:400], np.arange(100, 300)
    few, many = (with_upstrokes(images[:, None], train, share, 0)[:, 0] for share in (0.1, 0.5))
    changed = np.flatnonzero((many != images).any(axis=(1, 2)))
    assert set(changed) <= set(train)
    assert 90 <= len(changed) <= 100
    assert (images <= few).all()
    assert (few <= many).all()


def test_images_on_any_usual_scale_give_the_same_logits():
    run = quick()
    expected, faint = run.logits(IMAGES), (IMAGES > 127).astype(np.uint8)
    for scaled in (
        IMAGES.astype(np.float32),
        IMAGES / 255,
        IMAGES.astype(int),
        IMAGES.astype(np.float16),
        IMAGES / 127.5 - 1,
    ):
        # Floats are not rounded to bytes, so their last bits count.
        np.testing.assert_allclose(run.logits(scaled), expected, atol=1e-5)
        assert (run.logits(scaled[7]) == run.logits(scaled)[7]).all()
    mixed = np.concatenate([IMAGES, faint])
    for order in (slice(None), slice(None, None, -1)):
        found = run.logits(mixed[order])[order]
        assert (found == np.concatenate([expected, run.logits(255 * faint)])).all()
    assert (run.logits(faint > 0) == run.logits(255 * faint)).all()
    for nonsense in (IMAGES[:0], [IMAGES[0], IMAGES[0, :20]], "seven.png"):
        with pytest.raises(digitlab.InputError):
            run.logits(nonsense)
    with pytest.raises(digitlab.InputError, match="is not finite"):
        run.logits(np.where(IMAGES == 254, np.nan, IMAGES))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Only some systems fork.")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_that_has_answered_still_answers_in_a_forked_process():
    run, images = quick(preset="classic", epochs=1), digitlab.mnist()[1][0]
    run.logits(images)
    child = multiprocessing.get_context("fork").Process(
        target=run.logits, args=(images,), daemon=True
    )
    child.start()
    child.join(30)
    assert child.exitcode == 0
