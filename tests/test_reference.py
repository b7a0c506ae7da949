"""The oracle's own checks: finite differences, and PyTorch in float64."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

from digitlab.data import mnist
from digitlab.data.dataset import Part
from digitlab.engines.protocol import EngineConfig, Minibatches
from digitlab.engines.reference import ReferenceEngine
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.draws import Purpose, Stream
from digitlab.model.initializers import initial_weights
from digitlab.model.loss import best_temperature, cross_entropy, with_noise
from digitlab.model.network import Network, backward, forward
from digitlab.model.transforms import ArrayOps, Distortion, network_inputs, sampling_grid, skews_of
from digitlab.model.weights import Linear, layers_of, named
from digitlab.settings.optimizers import Hyperparameters

PLAIN = Network((1, 11), (9, 13, 6), 4)
RESIDUAL = Network((1, 11), (9, 9, 7, 6, 3), 4, residual=True)
SOFTMAX_REGRESSION = Network((1, 11), (), 4)
CONVOLUTIONAL = [
    Network((9, 7), (5,), 3, channels=2, convolutions=("3x3", "pool", "4x2:same")),
    Network((1, 13), (4, 3), 3, True, "tanh", convolutions=("3x5:same", "2x3", "pool")),
]
IN_PYTORCH = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": nn.GELU(approximate="tanh"),
    "linear": nn.Identity(),
}


def doubles(network):
    layers = initial_weights(network, "uniform" if network.residual else "he", 3)
    return named(Linear(w.astype(float), b.astype(float) + 0.1) for w, b in layers_of(layers))


def any_weights(network):
    random = np.random.default_rng(2)
    return {
        name: random.uniform(0.5 if name.endswith("variance") else -1, 1, shape)
        for name, shape in network.weight_shapes.items()
    }


def finite_differences(loss, array):
    measured = np.empty_like(array)
    for at in np.ndindex(array.shape):
        array[at] += 1e-6
        above = loss()
        array[at] -= 2e-6
        measured[at] = (above - loss()) / 2e-6
        array[at] += 1e-6
    return measured


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dropout", [0, 0.3])
@pytest.mark.parametrize(
    ("network", "gains"),
    [
        (PLAIN, [1, 1, 1, 1]),
        (RESIDUAL, [1] * 6),
        (RESIDUAL, [1, 2, 0, 4, 0, 1]),
        (RESIDUAL, [1, 0, 0, 0, 0, 1]),
    ],
)
@pytest.mark.quick
def test_gradients_match_finite_differences(network, gains, dropout, activation):
    random, network = np.random.default_rng(0), replace(network, activation=activation)
    x, labels, weights = random.random((5, 11)), random.integers(4, size=5), doubles(network)
    masks = [(random.random((5, width)) >= dropout) / (1 - dropout) for width in network.widths]

    def loss():
        return cross_entropy(forward(network, weights, x, gains, masks).logits, labels)[0].mean()

    done = forward(network, weights, x, gains, masks)
    delta = cross_entropy(done.logits, labels)[1]
    gradients = backward(network, weights, done, delta).gradients
    assert {*gradients} == {name for name in weights if gains[int(name[5])]}
    for name, computed in gradients.items():
        np.testing.assert_allclose(computed, finite_differences(loss, weights[name]), atol=1e-7)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("norm", ["none", "batch", "layer"])
@pytest.mark.parametrize("network", CONVOLUTIONAL)
@pytest.mark.quick
def test_each_kind_of_layers_gradients_match_finite_differences(network, norm, training):
    random, network = np.random.default_rng(0), replace(network, norm=norm)
    x, labels = random.random((3, network.inputs)), random.integers(3, size=3)
    weights = any_weights(network)

    def run_forward():
        return forward(network, weights, x, network.gains_without(), training=training)

    def loss():
        return cross_entropy(run_forward().logits, labels)[0].mean()

    done = run_forward()
    found = backward(network, weights, done, cross_entropy(done.logits, labels)[1])
    assert sum(each.size for each in found.gradients.values()) == network.parameters
    for name, computed in found.gradients.items():
        np.testing.assert_allclose(computed, finite_differences(loss, weights[name]), atol=1e-7)
    np.testing.assert_allclose(found.inputs, finite_differences(loss, x), atol=1e-7)


@pytest.mark.parametrize("norm", ["none", "batch", "layer"])
def test_steps_with_convolutions_match_pytorch(norm):
    def normed(units, *, is_dense=False):
        by_batch = nn.BatchNorm1d if is_dense else nn.BatchNorm2d
        by_image = nn.LayerNorm(units) if is_dense else nn.GroupNorm(1, units)
        return {"batch": by_batch(units), "layer": by_image}.get(norm, nn.Identity()), nn.ReLU()

    module = nn.Sequential(
        *(nn.Conv2d(2, 3, 3), nn.MaxPool2d(2), *normed(3)),
        *(nn.Conv2d(3, 4, 2, padding="same"), *normed(4)),
        *(nn.Flatten(), nn.Linear(24, 5), *normed(5, is_dense=True), nn.Linear(5, 3)),
    ).double()
    theirs = [values for values in module.state_dict().values() if values.is_floating_point()]
    network, random = replace(CONVOLUTIONAL[0], norm=norm), np.random.default_rng(1)
    for values, ours in zip(theirs, any_weights(network).values(), strict=True):
        values[:] = torch.tensor(ours).movedim(-1, 0)
    # Blank rows make ties in the pools.
    images = random.integers(256, size=(30, 2, 9, 7), dtype=np.uint8) * (np.arange(9) > 4)[:, None]
    pool = Part(images.reshape(30, -1), random.integers(3, size=30))
    engine = ReferenceEngine(EngineConfig(network, pool, optimizer="sgd", batch_size=8))
    engine.set_weights(any_weights(network))
    engine.train(Minibatches(np.arange(30), 0, np.ones((4, network.depth)), np.full(4, 0.05)))

    stepper, inputs = torch.optim.SGD(module.parameters(), 0.05, 0.9), torch.tensor(images / 255)
    for x, labels in zip(inputs.split(8), torch.tensor(pool.labels).split(8), strict=True):
        stepper.zero_grad()
        functional.cross_entropy(module(x), labels).backward()
        stepper.step()
    for values, ours in zip(theirs, engine.weights().values(), strict=True):
        np.testing.assert_allclose(ours, values.movedim(0, -1), atol=1e-9)
    logits = engine.logits(pool.images, network.gains_without())
    np.testing.assert_allclose(logits, module.eval()(inputs).detach(), atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"dropout": 0.25},
        *({"activation": name, "dropout": 0.25} for name in ACTIVATIONS),
        {"momentum": 0.0},
        {"momentum": 0.5},
        {"weight_decay": 0.2},
        {"label_smoothing": 0.15},
    ],
    ids=str,
)
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("network", [PLAIN, RESIDUAL, SOFTMAX_REGRESSION])
def test_twelve_steps_match_pytorch(network, optimizer, settings):
    activation, dropout = settings.get("activation", "relu"), settings.get("dropout", 0)
    momentum, decay = settings.get("momentum", 0.9), settings.get("weight_decay", 0)
    smoothing, random = settings.get("label_smoothing", 0), np.random.default_rng(1)
    pool = Part(random.integers(256, size=(91, 11), dtype=np.uint8), random.integers(4, size=91))
    gains = np.ones((12, network.depth))
    if network.residual:
        gains[:, 1:-1] = random.integers(2, size=(12, 4)) / (1 - np.array([0.1, 0.2, 0.3, 0.4]))
    config = EngineConfig(
        replace(network, activation=activation),
        pool,
        optimizer=optimizer,
        hyperparameters=Hyperparameters(momentum, decay),
        label_smoothing=smoothing,
        batch_size=8,
        dropout=dropout,
        seed=9,
    )
    engine = ReferenceEngine(config)
    engine.set_weights(doubles(network))
    losses = engine.train(Minibatches(np.arange(91), 0, gains, np.full(12, 0.01)))

    layers = nn.ModuleList(
        nn.Linear(*shape, dtype=torch.float64) for shape in pairwise(network.sizes)
    )
    for layer, (weight, bias) in zip(layers, layers_of(doubles(network)), strict=True):
        layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
    if optimizer == "adam":
        stepper = torch.optim.AdamW(
            layers.parameters(), 0.01, (momentum, 0.999), weight_decay=decay
        )
    else:
        stepper = torch.optim.SGD(layers.parameters(), 0.01, momentum, weight_decay=decay)
    for step, batch in enumerate(np.split(np.arange(91), range(8, 91, 8))):
        h, labels = torch.tensor(pool.images[batch] / 255), torch.tensor(pool.labels[batch])
        for index, layer in enumerate(layers[:-1]):
            if network.residual and index:
                bypass, gain = h[:, : layer.out_features], gains[step, index]
                h = IN_PYTORCH[activation](bypass + gain * layer(h) if gain else bypass)
            else:
                h = IN_PYTORCH[activation](layer(h))
            uniform = Stream(9, Purpose.DROPOUT, index).words(batch, layer.out_features) / 2**32
            h = h * torch.tensor(uniform >= dropout) / (1 - dropout)
        logits = layers[-1](h)
        stepper.zero_grad()  # A skipped branch has no gradient, so PyTorch leaves it alone.
        functional.cross_entropy(logits, labels, label_smoothing=smoothing).backward()
        stepper.step()
        plain = functional.cross_entropy(logits, labels).item()
        assert losses[batch, 0].mean() == pytest.approx(plain, rel=1e-10)
    for layer, (weight, bias) in zip(layers, layers_of(engine.weights()), strict=True):
        np.testing.assert_allclose(weight, layer.weight.detach().T, atol=1e-9)
        np.testing.assert_allclose(bias, layer.bias.detach(), atol=1e-9)


@pytest.mark.parametrize(
    ("initializer", "in_pytorch"),
    [
        ("he", lambda layer: nn.init.kaiming_normal_(layer.weight)),
        ("glorot", lambda layer: nn.init.xavier_uniform_(layer.weight)),
        ("uniform", lambda layer: layer.weight),
        ("zeros", lambda layer: nn.init.zeros_(layer.weight)),
    ],
)
def test_initial_weights_are_distributed_as_pytorchs(initializer, in_pytorch):
    torch.manual_seed(0)
    theirs = in_pytorch(nn.Linear(784, 500, dtype=torch.float64)).detach().numpy()
    ours = layers_of(initial_weights(Network((28, 28), (500,), 10), initializer, 0))[0]
    shares = np.linspace(0.01, 0.99, 15)
    np.testing.assert_allclose(
        np.quantile(ours.weight, shares), np.quantile(theirs, shares), atol=theirs.std() / 50
    )
    assert ours.bias.any() == (initializer == "uniform")


def test_deskewing_matches_pytorchs_affine_resampling():
    images = mnist.load().test.images[:20].reshape(-1, 28, 28)[:, 3:, :].copy()
    ours = network_inputs(images.reshape(20, -1), (25, 28), None, True, np.float64)
    # These coordinates are PyTorch's, from -1 to 1 across the image.
    axes = [(2 * torch.arange(side, dtype=torch.float64) + 1) / side - 1 for side in (25, 28)]
    points = torch.cartesian_prod(*axes).T
    for image, deskewed in zip(torch.tensor(images / 255), ours, strict=True):
        ink = image.flatten()
        covariance, (row, column) = torch.cov(points, aweights=ink), points @ ink / ink.sum()
        shear = torch.tensor([[[1, covariance[0, 1] / covariance[0, 0], column], [0, 1, row]]])
        grid = functional.affine_grid(shear, [1, 1, 25, 28], align_corners=False)
        theirs = functional.grid_sample(image[None, None], grid, align_corners=False)
        np.testing.assert_allclose(deskewed, theirs.flatten(), atol=1e-10)
    upright = skews_of(np.rint(255 * ours).astype(np.uint8), (25, 28))
    assert np.abs(upright).max() < 0.05


@pytest.mark.parametrize("amount", [0.5, 2])
def test_distortion_multiplies_every_limit_and_resamples_as_pytorch(amount):
    images, numbers = mnist.load().test.images[:8], np.arange(8)
    draws = Distortion(amount).draws(0, numbers, (28, 28))
    np.testing.assert_allclose(draws, amount * Distortion(1).draws(0, numbers, (28, 28)), rtol=1e-6)
    draws = draws.astype(np.float64)
    grid = torch.tensor(np.stack(sampling_grid((28, 28), draws, None, ArrayOps()), -1)) / 13.5 - 1
    pictures = torch.tensor(images.reshape(8, 1, 28, 28) / 255)
    theirs = functional.grid_sample(pictures, grid, align_corners=True).flatten(1)
    ours = network_inputs(images, (28, 28), draws, False, np.float64)
    np.testing.assert_allclose(ours, theirs, atol=1e-10)


@pytest.mark.parametrize("scale", [0.3, 1, 6])
def test_the_temperature_is_the_one_that_pytorch_finds(scale):
    random = np.random.default_rng(0)
    labels = random.integers(5, size=400)
    logits = scale * (random.normal(size=(400, 5)) + 2 * np.eye(5)[labels])
    log_temperature = torch.zeros((), dtype=torch.float64, requires_grad=True)
    search = torch.optim.LBFGS([log_temperature], max_iter=100, line_search_fn="strong_wolfe")

    def loss():
        search.zero_grad()
        cooled = torch.tensor(logits) / log_temperature.exp()
        (value := functional.cross_entropy(cooled, torch.tensor(labels))).backward()
        return value

    search.step(loss)
    assert best_temperature(logits, labels) == pytest.approx(log_temperature.exp().item(), rel=1e-3)


def test_label_noise_gives_exactly_that_share_another_class():
    labels, train = np.arange(9000, dtype=np.int32) % 3, np.arange(0, 9000, 2)
    noisy, noisier = (with_noise(labels, train, 3, share, seed=1) for share in (0.2, 0.5))
    changed = np.flatnonzero(noisy != labels)
    assert len(changed) == 900
    assert set(changed) <= set(train)
    assert (noisier[changed] == noisy[changed]).all()
    assert 400 < ((noisy - labels) % 3 == 1).sum() < 500
    assert (with_noise(labels, train, 3, 0.2, seed=2) != noisy).any()
