"""The reference engine in plain NumPy, against which every other engine is checked."""

import numpy as np

from digitlab import blas
from digitlab.arrays import Floats, Images, Indices
from digitlab.engines.features import FEATURES
from digitlab.engines.protocol import Backend, EngineConfig, Minibatches, State
from digitlab.model import transforms
from digitlab.model.draws import Purpose, Stream, threshold
from digitlab.model.loss import cross_entropy, steepest_direction
from digitlab.model.network import ForwardPass, backward, forward, statistics
from digitlab.model.weights import Weights, copied, named_in, own_of
from digitlab.settings.optimizers import OPTIMIZERS, Step


class ReferenceEngine:
    def __init__(self, config: EngineConfig) -> None:
        self.config, self.network = config, config.network

    def train(self, steps: Minibatches) -> Floats:
        with blas.one_thread(), np.errstate(all="ignore"):
            batches = steps.in_groups(1, self.config.batch_size)
            return np.concatenate([self._step(batch) for batch in batches])

    def logits(self, images: Images, gains: Floats) -> Floats:
        with blas.one_thread(), np.errstate(all="ignore"):
            return forward(self.network, self._state.weights, self._inputs(images), gains).logits

    def weights(self) -> Weights:
        return copied(self._state.weights)

    def set_weights(self, weights: Weights) -> None:
        self.set_state(State.initial(weights, self.config))

    def state(self) -> State:
        return _copy_state(self._state)

    def set_state(self, state: State) -> None:
        self._state = _copy_state(state)
        self._float = state.weights["layer0.weight"].dtype.type

    def training_pass(self, batch: Minibatches) -> ForwardPass:
        """Run one minibatch forward, with its distortion, gates and unit dropout."""
        config = self.config
        assert config.pool is not None
        draws = config.distortion.draws(config.seed, batch.numbers, self.network.image_shape)
        x = self._inputs(config.pool.images[batch.order], draws)
        masks = self._dropout_masks(batch.numbers)
        return forward(self.network, self._state.weights, x, batch.gains[0], masks, training=True)

    def outputs(self, images: Images, gains: Floats) -> list[Floats]:
        with np.errstate(all="ignore"):
            return forward(self.network, self._state.weights, self._inputs(images), gains).inputs[
                1:
            ]

    def hidden_outputs(self, batch: Minibatches) -> list[Floats]:
        with np.errstate(all="ignore"):
            return self.training_pass(batch).inputs[1:]

    def input_gradients(self, images: Floats, labels: Indices) -> Floats:
        network, weights, gains = self.network, self._state.weights, self.network.gains_without()
        with blas.one_thread(), np.errstate(all="ignore"):
            done = forward(network, weights, self._inputs(images), gains)
            direction = steepest_direction(done.logits, labels)
            gradient = backward(network, weights, done, direction).inputs
        if not network.deskew:
            return gradient
        return transforms.before_deskewing(images, network.image_shape, gradient)

    def _step(self, batch: Minibatches) -> Floats:
        config, (weights, moments, counts) = self.config, self._state
        assert config.pool is not None
        forward_pass, labels = self.training_pass(batch), config.pool.labels[batch.order]
        losses, delta = cross_entropy(forward_pass.logits, labels, config.label_smoothing)
        gradients = backward(self.network, weights, forward_pass, delta).gradients
        weights |= statistics(self.network, weights, forward_pass)
        update = OPTIMIZERS[config.optimizer].update
        for layer in np.flatnonzero(batch.gains[0]).tolist():
            counts[layer] += 1
            step = Step(float(batch.rates[0]), int(counts[layer]))
            for name in named_in(layer, own_of(gradients, layer)):
                own_moments = [moment[name] for moment in moments]
                update(weights[name], own_moments, gradients[name], config.hyperparameters, step)
        return losses

    def _inputs(self, images: Images, draws: Floats | None = None) -> Floats:
        shape, deskew = self.network.image_shape, self.network.deskew
        return transforms.network_inputs(images, shape, draws, deskew, self._float)

    def _dropout_masks(self, numbers: Indices) -> list[Floats]:
        """Draw each dense hidden layer's mask: 0 for a dropped unit, or 1 / (1 - p)."""
        rate, masks = self.config.dropout, []
        for layer, width in enumerate(self.network.widths if rate else ()):
            words = Stream(self.config.seed, Purpose.DROPOUT, layer).words(numbers, width)
            masks.append((words >= threshold(rate)) * self._float(1 / (1 - rate)))
        return masks


def _copy_state(state: State) -> State:
    return State(copied(state.weights), list(map(copied, state.moments)), state.counts.copy())


def backend() -> Backend:
    return Backend("reference", blas.description(), ReferenceEngine, frozenset(FEATURES))
