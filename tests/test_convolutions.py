"""Convolutions and normalisation, through everything that users do with a network."""

import re
import runpy

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from conftest import QUICK, quick, quick_study
from datafiles import digits
from safetensors.torch import load_file
from test_reports import text_of
from torch import nn
from torch.nn.utils import prune

import digitlab
from digitlab.errors import InputError, SettingError

RANDOM = np.random.default_rng(0)
LABELS = np.arange(300) % 3
COLOUR = RANDOM.integers(0, 256, (300, 13, 10, 3), np.uint8)
SIGNALS = RANDOM.normal(size=(300, 40)).astype(np.float32)
SMALL = {"preset": "classic", "widths": [12], "epochs": 1}
STILL = {**QUICK, "lr": 1e-30, "epochs": 1}
KINDS = {
    "grey": QUICK | {"convolutions": "6x5,pool,20x4:same,pool"},
    "batch": QUICK | {"convolutions": "5x3,7x3,pool", "norm": "batch", "calibrate": True},
    "dense": QUICK | {"norm": "batch"},
    "colour": {"data": (COLOUR, LABELS), "convolutions": "4x3:same,pool", "norm": "layer"},
    "signal": {"data": (SIGNALS, LABELS), "convolutions": "8x5,pool,8x3", "norm": "batch"},
}


@pytest.fixture(params=KINDS)
def run(request):
    return digitlab.train(**SMALL | KINDS[request.param])


def some_inputs(run):
    """Five inputs as they were given, and as an export takes them."""
    if run.data.channels == 3:
        return COLOUR[:5], np.float32(np.moveaxis(COLOUR[:5], 3, 1))
    given = SIGNALS[:5] if run.data.is_signal else digits(5)[0]
    return given, np.float32(given[:, None] if run.data.is_signal else given)


def test_each_export_answers_as_the_run_does(run, tmp_path):
    given, inputs = some_inputs(run)
    wanted = torch.tensor(run.logits(given)).softmax(1)
    session = onnxruntime.InferenceSession(run.export(tmp_path / "m.onnx"))
    np.testing.assert_allclose(session.run(None, {"pixels": inputs})[0], wanted, atol=1e-5)
    network = runpy.run_path(str(run.export(tmp_path / "m.py")))["load"]()
    np.testing.assert_allclose(network(torch.tensor(inputs)).softmax(1).detach(), wanted, atol=1e-5)
    saved = load_file(run.export(tmp_path / "m.safetensors"))
    for name, values in run.module().named_parameters():
        assert torch.equal(saved[name], values)


def test_its_weights_go_back_in_any_form(run, tmp_path):
    given, _ = some_inputs(run)
    saved = load_file(run.export(tmp_path / "m.safetensors"))
    for weights in (run.weights(), run.module(), run.module().state_dict(), saved):
        assert np.array_equal(run.with_weights(weights).logits(given), run.logits(given))


@pytest.mark.parametrize("kind", ["grey", "colour"])
def test_a_start_brings_its_convolutions(kind):
    first = digitlab.train(**SMALL | KINDS[kind])
    still = {"data": KINDS[kind]["data"], "lr": 1e-30, "epochs": 1} if kind == "colour" else STILL
    for given in (first, first.weights(), first.module()):
        again = digitlab.train(start_from=given, **still)
        assert (again.network, again.test.final) == (first.network, first.test.selected)


def lenet():
    first = nn.Conv2d(1, 6, 5), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(6, 9, 3, bias=False)
    return nn.Sequential(*first, nn.ReLU(), nn.Flatten(), nn.Linear(900, 10))


def test_the_users_own_layers_fit_the_same_stack_and_no_other():
    module, images = lenet(), digits(5)[0]
    run = digitlab.train(start_from=module.state_dict(), convolutions="6x5,pool,9x3", **STILL)
    expected = module(torch.tensor(images[:, None] / np.float32(255))).detach()
    np.testing.assert_allclose(run.logits(images), expected, atol=1e-5)
    with pytest.raises(SettingError, match="give convolutions"):
        digitlab.train(start_from=lenet().state_dict(), **STILL)
    with pytest.raises(SettingError, match="start_from"):
        digitlab.train(start_from=module.state_dict(), convolutions="6x5,9x3", **STILL)


def test_a_module_with_convolutions_starts_only_the_network_that_equals_it():
    module, images, stack = lenet(), digits(5)[0], {"convolutions": "6x5,pool,9x3", **STILL}
    expected = module(torch.tensor(images[:, None] / np.float32(255))).detach()
    run = digitlab.train(start_from=module, **stack)
    for each in (run, run.with_weights(module)):
        np.testing.assert_allclose(each.logits(images), expected, atol=1e-5)
    module[1] = nn.AvgPool2d(2)
    with pytest.raises(SettingError, match="answers differ"):
        digitlab.train(start_from=module, **stack)
    with pytest.raises(SettingError, match="answers differ"):
        run.with_weights(module)


def test_weights_without_their_normalisation_are_refused():
    run = digitlab.train(**SMALL | KINDS["batch"])
    with pytest.raises(SettingError, match="scale is missing"):
        run.with_weights([(layer.weight, layer.bias) for layer in run.weights()])


def test_named_columns_that_are_a_signal_share_a_scale_and_can_start_another_run():
    names, values = [f"t{at}" for at in range(40)], 500 + SIGNALS * np.linspace(1, 30, 40)
    settings = SMALL | {
        "data": (pd.DataFrame(values, columns=names), LABELS),
        "convolutions": "4x3",
    }
    with pytest.raises(SettingError, match="--signal"):
        digitlab.train(**settings)
    run = digitlab.train(**settings, signal=True)
    (maps, _) = run.activations(np.array([values[0], np.roll(values[0], 7)]))
    np.testing.assert_allclose(maps[0, ..., :-7], maps[1, ..., 7:], atol=1e-5)
    other = pd.DataFrame(3 * values - 900, columns=names), LABELS
    again = digitlab.train(data=other, signal=True, start_from=run, lr=1e-30, epochs=1)
    np.testing.assert_allclose(again.logits(values), run.logits(values), atol=1e-4)
    values[8, 3] = np.nan
    with pytest.raises(InputError, match="value is missing"):
        digitlab.train(data=(values, LABELS), signal=True)


def test_weights_that_hold_more_than_layers_are_refused_by_name():
    run, module = quick(preset="classic", convolutions="6x5,pool,9x3", widths="none"), lenet()
    prune.l1_unstructured(module[0], "weight", 0.5)
    with pytest.raises(SettingError, match="weight_orig"):
        run.with_weights(module.state_dict())
    with pytest.raises(SettingError, match="state_dict"):
        run.with_weights({"epoch": 3, "model": lenet().state_dict()})


@pytest.mark.quick
def test_the_explained_window_is_pytorchs_sum(tmp_path):
    run = quick(preset="classic", convolutions="6x5,pool,8x3")
    text = text_of(run.report(tmp_path / "r.html", image=3).read_text())
    found = re.search(r"filter (\d+), at row (\d+) and column (\d+).*? together (\S+)\.\s", text)
    unit, row, column = map(int, found.groups()[:3])
    image = torch.tensor(run.test_part().images[3] / np.float32(255)).reshape(1, 1, 28, 28)
    pooled = run.module().layers[0](image)[0]
    assert pooled[unit, row, column] == pooled.max()
    assert float(found[4]) == pytest.approx(pooled.max().item(), abs=0.006)
    assert "6 × 12 × 12 numbers, 156 parameters; W1 is 6 × 1 × 5 × 5" in text
    assert "8 feature maps of 10 × 10" in text


def test_both_settings_vary_in_a_study(command):
    flags = "--preset=classic --widths=12 --epochs=1 --train-images=300 --test-images=100 --seeds=2"
    varied = "--vary", "convolutions=none/4x5,pool", "--vary", "norm=none,layer"
    assert command("study", *flags.split(), *varied).status == 0
    specs = {(run.spec.convolutions, run.spec.norm) for run in digitlab.load("latest").runs}
    assert specs == {(stack, norm) for stack in ((), ("4x5", "pool")) for norm in ("none", "layer")}
    study = quick_study(preset="classic", vary={"convolutions": ["none", "4x5,pool"]}, seeds=2)
    assert {run.backend for run in study.runs} == {"native"}


def test_norms_share_their_initial_weights():
    study = quick_study(preset="classic", vary={"norm": ["none", "batch", "layer"]}, seeds=2)
    assert len({run.record.hashes.initial_weights for run in study.runs}) == 2


def test_the_classifier_takes_convolutions():
    (images, labels), (new, truth) = digits(600), digits(200, 600)
    classifier = digitlab.Classifier(convolutions="8x5,pool", norm="batch", widths=[32], epochs=12)
    assert classifier.fit(images.reshape(600, -1), labels).score(new.reshape(200, -1), truth) > 0.8


@pytest.mark.quick
@pytest.mark.parametrize("typed", ["16X5, MaxPool, 32×3:SAME", ["16x5", "pool", "32x3:same"]])
def test_a_stack_is_read_as_people_type_it(typed):
    run = quick(preset="classic", convolutions=typed, steps=1, epochs=None)
    assert run.spec.convolutions == ("16x5", "pool", "32x3:same")


@pytest.mark.quick
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"convolutions": "8x5,pool,8x5,pool,8x5"},
            "convolution 3: 8x5 gets only 4 × 4",
        ),
        ({"convolutions": "8x28,pool"}, "nothing at convolution 1: the pool after it"),
        ({"convolutions": "1024x3,1024x3"}, "of them in hidden layer 3"),
        ({"convolutions": "512x3", "widths": "none", "batch_size": 5000}, "convolution 1 gives"),
        ({"convolutions": "pool,8x3"}, "convolutions"),
        ({"convolutions": "16"}, "16x5"),
        ({"convolutions": "16x5,relu,pool"}, "no 'relu'; activation"),
        ({"norm": "batch", "batch_size": 1}, "at least 2 images"),
        ({"norm": "group"}, "batch, layer"),
    ],
)
def test_a_stack_that_cannot_train_is_refused_before_it_starts(settings, message):
    with pytest.raises(SettingError, match=message):
        digitlab.train(**settings)
    assert digitlab.runs() == []
