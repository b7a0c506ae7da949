"""The exported PyTorch script's `--train`, with every setting."""

import runpy
import sys

import numpy as np
import pytest
import torch
from datafiles import digits

import digitlab
from digitlab.data import own
from digitlab.data.split import split
from digitlab.settings import spec

POOL, TEST = digits(500), digits(300, 500)
# With every image in one batch, the order of the images does not matter.
BASE = {"preset": "starter", "widths": [24, 16], "init": "he", "epochs": 6, "lr": 0.1}
BASE |= {"train_images": 400, "validation_images": 100, "batch_size": 400, "select": "last"}
OVERFITTING = {"optimizer": "adam", "lr": 0.03, "train_images": 40, "epochs": 20}
WITHOUT_DRAWS = [
    *({"widths": widths} for widths in ("none", [12], [16, 12, 8])),
    {"residual": True, "init": "auto"},
    *({"activation": name} for name in spec.ACTIVATION_NAMES),
    *({"init": name} for name in spec.INITIALIZER_NAMES),
    {"convolutions": "24x7,pool,4x3:same,pool", "lr": 0.03},
    *({"convolutions": "24x7,pool", "norm": name, "lr": 0.01} for name in ("batch", "layer")),
    {"deskew": True},
    {"epochs": 1},
    {"epochs": None, "steps": 5, "schedule": "one-cycle"},
    *(
        {"optimizer": name, "lr": 0.003} | more
        for name in spec.OPTIMIZERS
        for more in ({}, {"momentum": 0}, {"momentum": 0.5}, {"weight_decay": 5})
    ),
    *({"schedule": name} for name in spec.SCHEDULE_NAMES),
    {"label_smoothing": 0.3},
    {"train_images": 50},
    {"keep": "7=0.1,3=0"},
    {"train_images": 100, "validation_images": 20, "calibrate": True},
    {"train_images": 100, "validation_images": 400, "calibrate": True},
    {"select": "accuracy", **OVERFITTING},
    {"select": "loss", **OVERFITTING},
    {"calibrate": True, "select": "loss", **OVERFITTING},
]
# Each is a change, and the settings that it needs to have an effect.
WITH_DRAWS = [
    ({"seed": 1}, {}),
    ({"batch_size": 48}, {}),
    ({"dropout": 0.2}, {}),
    ({"drop_branches": "all"}, {"residual": True}),
    ({"drop_rate": [0.1, 0.3]}, {"residual": True, "widths": [24] * 3, "drop_branches": "all"}),
    ({"augment": True}, {}),
    ({"augment": True}, {"deskew": True}),
    ({"distortion": 0.3}, {"augment": True}),
    ({"thickness": 0.8}, {"augment": True, "distortion": 0}),
    ({"upstrokes": 0.3}, {}),
    ({"label_noise": 0.2}, {}),
    ({"focus": True}, {}),
]
# The script tests on all of x_test, and the last tests here cover the others.
OTHERS = {"test_images", "start_from", "model", "loss", "track", "code_version"}


def trained(**settings):
    return digitlab.train(data=POOL, test_data=TEST, **BASE | settings)


@pytest.fixture
def script(tmp_path, monkeypatch):
    """Export a run, run its script on these images as a program, and return its variables."""

    def run_script(run, *flags, pool=POOL):
        file = tmp_path / "data.npz"
        np.savez(file, x_train=pool[0], y_train=pool[1], x_test=TEST[0], y_test=TEST[1])
        path = run.export(tmp_path / run.id / "net.py")
        monkeypatch.setattr(sys, "argv", [str(path), str(file), *flags])
        return runpy.run_path(str(path), run_name="__main__")

    with torch.random.fork_rng([]):
        yield run_script


def probabilities(variables):
    with torch.no_grad():
        return variables["network"](torch.tensor(TEST[0])).softmax(1).numpy()


def spread(values):
    return values.std().item(), values.abs().quantile(0.99).item()


@pytest.mark.quick
def test_every_setting_is_tried_here():
    changes = [BASE, *WITHOUT_DRAWS, *(change for change, _ in WITH_DRAWS)]
    assert {name for change in changes for name in change} | OTHERS == set(spec.SETTINGS)


@pytest.mark.parametrize("change", WITHOUT_DRAWS, ids=str)
def test_given_the_runs_split_and_first_weights_it_trains_the_same_network(
    change, script, monkeypatch
):
    run = trained(**change)
    starts = [run.module("initial").state_dict()]
    data = own.load(POOL, test_data=TEST)
    train, validation, _ = split(data, run.spec)
    unused = np.setdiff1d(np.arange(len(POOL[1])), [*validation, *train])
    images, labels = data.pool.take(np.concatenate([validation, train, unused]))

    def start_as_the_run_did(module, *_):
        """Before the first step, check how the script drew its weights, and replace them."""
        if starts:
            drawn, start = module.state_dict(), starts.pop()
            within_by_name = zip(drawn, (0.1 if run.spec.convolutions else 0.05, 0.6), strict=False)
            for name, within in within_by_name:
                assert spread(drawn[name]) == pytest.approx(spread(start[name]), within, 1e-20)
            module.load_state_dict(start)

    monkeypatch.setattr(torch, "randperm", torch.arange)
    with torch.nn.modules.module.register_module_forward_pre_hook(start_as_the_run_did):
        variables = script(run, "--train", pool=(images, labels))
    np.testing.assert_allclose(probabilities(variables), run.probabilities(), atol=0.01)
    assert (run.selected_epoch < run.history[-1].epoch) == ("select" in change)


@pytest.mark.parametrize(("change", "needs"), WITH_DRAWS, ids=str)
def test_a_setting_with_random_draws_changes_the_network_and_it_learns_as_well(
    change, needs, script
):
    settings = {"batch_size": 32, "optimizer": "adam", "lr": 0.01, "epochs": 8} | needs
    settings["schedule"] = "one-cycle"  # A falling rate leaves less to the luck of the last steps.
    run = trained(**settings | change)
    ours = probabilities(script(run, "--train"))
    assert np.abs(ours - probabilities(script(trained(**settings), "--train"))).max() > 0.05
    accuracy = (ours.argmax(1) == TEST[1]).mean()
    assert accuracy == pytest.approx(run.test.selected.accuracy, abs=0.08)


@pytest.mark.parametrize("preset", spec.PRESET_NAMES)
def test_it_trains_by_each_presets_recipe(preset, script, capsys):
    run = digitlab.train(data=POOL, test_data=TEST, preset=preset, widths=[24, 16], epochs=2)
    assert np.isfinite(probabilities(script(run, "--train"))).all()
    assert "epoch 2: validation accuracy" in capsys.readouterr().out


def test_it_starts_anew_where_the_run_began_from_other_weights(script, tmp_path):
    first = trained()
    settings = {name: value for name, value in BASE.items() if name != "init"}
    second = digitlab.train(data=POOL, test_data=TEST, start_from=first, **settings)
    assert "The run began from other weights" in second.export(tmp_path / "net.py").read_text()
    assert np.isfinite(probabilities(script(second, "--train"))).all()


def rmsprop(model, lr):
    return torch.optim.RMSprop(model.parameters(), lr / 100)


def softmax_regression(height, width, classes):
    return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(height * width, classes))


@pytest.mark.parametrize("code", [{"optimizer": rmsprop}, {"loss": torch.nn.MultiMarginLoss()}])
def test_it_only_tests_a_network_that_the_users_code_trained(code, script, capsys):
    run = trained(**code, code_version="1")
    np.testing.assert_allclose(probabilities(script(run)), run.probabilities(), atol=1e-4)
    with pytest.raises(SystemExit):
        script(run, "--train")
    assert "unrecognized arguments: --train" in capsys.readouterr().err


def test_the_users_own_model_gets_no_script(script):
    run = digitlab.train(data=POOL, model=softmax_regression, epochs=1)
    with pytest.raises(digitlab.InputError, match="own"):
        script(run)
