"""Each condition, against an outside computation in SciPy or PyTorch."""

import csv

import numpy as np
import pytest
import torch
from conftest import QUICK, quick, quick_study
from scipy import ndimage, stats
from torch import nn
from torch.nn.utils import prune

import digitlab
from digitlab.engines import kernel, native
from digitlab.engines.protocol import EngineConfig
from digitlab.engines.reference import ReferenceEngine
from digitlab.model.initializers import initial_weights
from digitlab.model.network import Network

COLOUR = np.random.default_rng(0).integers(0, 256, (300, 9, 12, 3), np.uint8), np.arange(300) % 3


def convolutional(height, width, classes):
    layers = nn.Conv2d(1, 4, 5, 2), nn.Tanh(), nn.Flatten(), nn.LazyLinear(20), nn.Sigmoid()
    return nn.Sequential(*layers, nn.Linear(20, classes))


KINDS = {
    "residual": {"preset": "tiny"},
    "deskewed": {"preset": "classic", "widths": [20, 20], "deskew": True, "activation": "sigmoid"},
    "colour": {"preset": "classic", "widths": [20, 20], "data": COLOUR, "deskew": True},
    "filters": {
        "preset": "classic",
        "widths": [],
        "convolutions": "6x5,pool,20x3",
        "norm": "batch",
    },
    "own": {"preset": "classic", "model": convolutional, "deskew": True, "calibrate": True},
}


@pytest.fixture(params=KINDS)
def run(request):
    settings = KINDS[request.param]
    return digitlab.train(**({"epochs": 1} if "data" in settings else QUICK) | settings)


def met(run, under):
    """What a measure meets under a condition: the images, their labels and the logits."""
    seen = []

    def keep(model, images, labels):
        seen.extend([images, labels, model.logits(images)])
        return 0

    evaluation = run.evaluate(under=under, measure=keep)
    assert evaluation.accuracy == np.mean(seen[2].argmax(axis=1) == seen[1])
    return seen


def as_tensor(images):
    return torch.tensor(images).reshape(len(images), -1, *images.shape[-2:])


def test_shifting_and_turning_agree_with_scipy(run):
    images, *_ = met(run, None)
    for pixels in (3, -2, 40):
        expected = ndimage.shift(images, [0] * (images.ndim - 1) + [pixels], order=0)
        assert np.array_equal(met(run, f"shift={pixels}")[0], expected)
    for degrees in (30, -90):
        expected = ndimage.rotate(images, degrees, (-1, -2), False, order=1, mode="grid-constant")
        np.testing.assert_allclose(met(run, {"turn": degrees})[0], expected, atol=1e-5)


def test_an_attack_agrees_with_autograd(run):
    images, labels, _ = met(run, None)
    inputs = as_tensor(images).double().requires_grad_()
    nn.functional.cross_entropy(run.module().double()(inputs), torch.tensor(labels)).backward()
    expected = (inputs + 0.1 * inputs.grad.sign()).clamp(0, 1).detach().numpy()
    attacked = met(run, "attack=0.1")[0].reshape(expected.shape)
    assert np.mean(np.abs(attacked - expected) > 1e-5) < 0.002


def test_pruning_agrees_with_pytorch(run):
    module, (images, _, logits) = run.module(), met(run, "prune=70%")
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            prune.l1_unstructured(layer, "weight", 0.7)
    np.testing.assert_allclose(logits, module(as_tensor(images)).detach(), atol=1e-4)


def test_removed_units_give_zero(run):
    module, (images, _, logits) = run.module(), met(run, "remove-units=2:0-6,15")
    mask = torch.ones(96 if run.spec.residual else 20)
    mask[[*range(7), 15]] = 0
    if run.spec.has_own_model or run.spec.convolutions:
        last = [each for each in module.modules() if isinstance(each, nn.Linear)][-1]
        mask = mask.repeat_interleave(last.in_features // len(mask))
        last.register_forward_pre_hook(lambda _, inputs: inputs[0] * mask)
        expected = module(as_tensor(images))
    else:
        masks = [mask if at == 1 else 1 for at in range(len(run.spec.widths))]
        upright = module.transform(as_tensor(images)).flatten(1)
        expected = module.run_layers(upright, [1.0] * len(module.layers), masks)
    np.testing.assert_allclose(logits, expected.detach(), atol=1e-4)


def test_removed_branches_leave_their_bypass():
    run = quick()
    images, _, logits = met(run, "remove-branches=1,3")
    expected = run.module().run_layers(as_tensor(images).flatten(1), [1, 0, 1, 0, 1, 1])
    np.testing.assert_allclose(logits, expected.detach(), atol=1e-4)
    assert run.evaluate(under="remove-branches=each") == run.evaluate("each")


def test_noise_is_gaussian_clipped_for_pixels_and_the_same_for_every_run():
    values = np.random.default_rng(0).normal(size=(2000, 40)), np.arange(2000) % 2
    run = digitlab.train(data=values, epochs=1)
    noise = met(run, "noise=0.3")[0] - met(run, None)[0]
    assert stats.kstest(noise.ravel(), stats.norm(0, 0.3).cdf).pvalue > 0.01
    assert np.abs(np.corrcoef(noise[:, 0].T) - np.eye(40)).max() < 0.25
    first, second = (met(quick(seed=seed), "noise=0.3")[0] for seed in (0, 1))
    assert np.array_equal(first, second)
    assert (first.min(), first.max()) == (0, 1)
    assert len(np.unique(first[:, :2].reshape(len(first), -1), axis=0)) >= len(first) - 2


@pytest.mark.parametrize("build", kernel.instruction_sets())
@pytest.mark.parametrize(
    "network",
    [
        Network((1, 83), (), 17),
        Network((9, 21), (70, 67, 5), 3, residual=True, activation="gelu", deskew=True),
        Network((13, 8), (129,), 70, deskew=True, channels=3, centre=0.5),
        Network((13, 8), (9,), 4, channels=3, convolutions=("20x3:same", "pool", "6x2")),
        Network((12, 14), (), 4, deskew=True, convolutions=("5x3", "33x3", "pool"), norm="batch"),
        Network((1, 40), (9,), 4, convolutions=("20x5", "pool"), norm="layer"),
    ],
)
def test_the_kernels_gradients_are_the_references_on_any_threads(network, build):
    # These draws have no near tie in a pool, which rounding could decide either way.
    random = np.random.default_rng(6)
    images = random.random((131, network.inputs), np.float32) ** 4
    labels, found = random.integers(network.classes, size=131), []
    engines = [native.backend(build).create(EngineConfig(network, threads=n)) for n in (1, 3)]
    for engine in (ReferenceEngine(EngineConfig(network)), *engines):
        engine.set_weights(initial_weights(network, "he", 0))
        found.append(engine.input_gradients(images, labels))
    np.testing.assert_allclose(found[1], found[0], atol=1e-3 * np.abs(found[0]).max())
    assert np.array_equal(found[1], found[2])


def test_a_list_gives_a_table_and_a_curve(command, tmp_path):
    run = quick()
    found = run.evaluate(under="noise=0,0.1,0.4")
    assert found[0].accuracy == run.test.selected.accuracy
    (line,) = found.figures()["accuracy"].data
    assert (line.x, line.y) == ((0, 0.1, 0.4), tuple(100 * each.accuracy for each in found))
    told = command("evaluate", run.id, "--under=Noise = 0, 0.1, 0.4", "-o", tmp_path / "t.csv")
    assert f"{found[2].accuracy:.2%}" in told.out
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert [float(row["accuracy"]) for row in rows] == [each.accuracy for each in found]
    study = quick_study(vary={"dropout": [0, 0.5]}, seeds=2)
    lines = digitlab.evaluate(study.id, under={"turn": [0, 30]}).figures()["accuracy"].data
    assert [line.name for line in lines] == ["dropout=0", "dropout=0.5"]
    assert lines[1].y[0] == pytest.approx(100 * study.configurations[1].test.selected.accuracy.mean)


@pytest.mark.quick
@pytest.mark.parametrize(
    ("under", "message"),
    [
        ("nosie=0.1", "did you mean noise"),
        ("noise", "noise must be a number"),
        ("noise=-1", "from 0 to"),
        ("attack=8", "write 8/255"),
        ("prune=90", "a share from 0 to 1"),
        ("shift=0.5", "whole number"),
        ("remove-units=9:0", "hidden layer 9, but there are 5"),
        ("remove-units=1:128", "has the units 0 to 127"),
        ("remove-branches=7", "among this network's branches"),
        ("turn=1,2", "one condition for a verdict"),
    ],
)
def test_a_bad_condition_is_refused_before_training(under, message):
    with pytest.raises(digitlab.InputError, match=message):
        quick_study(vary={"dropout": [0, 0.5]}, under=under)
    assert digitlab.runs() == []
