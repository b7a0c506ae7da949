"""The oracle's own checks: finite differences, and PyTorch."""

import numpy as np
import pytest
import torch
from torch import nn

from digitlab.data.dataset import Part
from digitlab.engines import reference
from digitlab.engines.protocol import EngineConfig, Minibatches, State
from digitlab.model.draws import Purpose, Stream
from digitlab.model.network import Linear, Network

PLAIN = Network(11, (9, 13, 6), 4, residual=False)
RESIDUAL = Network(11, (9, 9, 7, 6, 3), 4, residual=True)


def doubles(network):
    layers = network.initial_weights(3)
    return [Linear(w.astype(np.float64), b.astype(np.float64) + 0.1) for w, b in layers]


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
def test_gradients_match_finite_differences(network, gains, dropout):
    random = np.random.default_rng(0)
    x, labels, weights = random.random((5, 11)), random.integers(4, size=5), doubles(network)
    masks = [(random.random((5, width)) >= dropout) / (1 - dropout) for width in network.widths]

    def loss():
        logits = reference.forward(network, weights, x, gains, masks)[-1]
        return reference.cross_entropy(logits, labels)[0].mean()

    h = reference.forward(network, weights, x, gains, masks)
    delta = reference.cross_entropy(h[-1], labels)[1]
    gradients = reference.backward(network, weights, h, delta, gains, masks)
    assert sorted(gradients) == [layer for layer, gain in enumerate(gains) if gain]
    for layer, gradient in gradients.items():
        for array, computed in zip(weights[layer], gradient, strict=True):
            measured = np.empty_like(array)
            for at in np.ndindex(array.shape):
                array[at] += 1e-6
                above = loss()
                array[at] -= 2e-6
                measured[at] = (above - loss()) / 2e-6
                array[at] += 1e-6
            np.testing.assert_allclose(computed, measured, atol=1e-8)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("dropout", [0, 0.25])
@pytest.mark.parametrize("network", [PLAIN, RESIDUAL])
def test_twelve_steps_match_pytorch(network, dropout, optimizer):
    random = np.random.default_rng(1)
    pool = Part(random.integers(256, size=(91, 11), dtype=np.uint8), random.integers(4, size=91))
    gains = np.ones((12, network.depth))
    if network.residual:
        gains[:, 1:-1] = 2 * random.integers(2, size=(12, 4))
    engine = reference.ReferenceEngine(EngineConfig(network, pool, optimizer, 8, dropout, seed=9))
    engine.set_state(State.initial(doubles(network)))
    losses = engine.train(Minibatches(np.arange(91), 0, gains, np.full(12, 0.01)))

    layers = nn.ModuleList(nn.Linear(*shape, dtype=torch.float64) for shape in network.shapes)
    for layer, (weight, bias) in zip(layers, doubles(network), strict=True):
        layer.load_state_dict({"weight": torch.tensor(weight.T), "bias": torch.tensor(bias)})
    if optimizer == "adam":
        stepper = torch.optim.Adam(layers.parameters(), lr=0.01)
    else:
        stepper = torch.optim.SGD(layers.parameters(), lr=0.01, momentum=0.9)
    for step, batch in enumerate(np.split(np.arange(91), range(8, 91, 8))):
        h = torch.tensor(pool.images[batch] / 255)
        for index, layer in enumerate(layers[:-1]):
            if network.residual and index:
                bypass = h[:, : layer.out_features]
                h = torch.relu(bypass + 2 * layer(h) if gains[step, index] else bypass)
            else:
                h = torch.relu(layer(h))
            uniform = Stream(9, Purpose.DROPOUT, index).words(batch, layer.out_features) / 2**32
            h = h * torch.tensor(uniform >= dropout) / (1 - dropout)
        loss = nn.functional.cross_entropy(layers[-1](h), torch.tensor(pool.labels[batch]))
        stepper.zero_grad()  # a skipped branch has no gradient, so PyTorch leaves it alone
        loss.backward()
        stepper.step()
        assert losses[batch].mean() == pytest.approx(loss.item(), rel=1e-10)
    for layer, (weight, bias) in zip(layers, engine.weights(), strict=True):
        np.testing.assert_allclose(weight, layer.weight.detach().T, atol=1e-10)
        np.testing.assert_allclose(bias, layer.bias.detach(), atol=1e-10)
