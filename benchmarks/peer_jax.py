"""The same training in JAX: an epoch is one jitted scan over donated buffers.

A scan needs equal batches, so JAX is spared the last, short one. XLA's convolutions are far slower
inside a loop, so with those each step is a jitted call.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from digitlab.data.dataset import Part
from digitlab.data.pixels import as_floats
from digitlab.model.initializers import initial_weights
from digitlab.model.layers import BatchNorm, Convolution, Dense, MaxPool
from digitlab.model.network import Block, Network
from digitlab.model.weights import layers_of
from digitlab.settings.spec import Spec


class Trainer:
    def __init__(self, spec: Spec, network: Network, train: Part, seeds: int = 0) -> None:
        """With `seeds`, it trains that many networks at once, by `vmap`."""
        self.spec, self.network = spec, network
        self.images = jnp.asarray(as_floats(train.images))
        self.labels = jnp.asarray(train.labels)
        first = initial_weights(network, spec.initializer, spec.seed)
        weights = jax.tree.map(jnp.asarray, layers_of(first))
        moments = [
            jax.tree.map(jnp.zeros_like, weights) for _ in range(1 + (spec.optimizer == "adam"))
        ]
        self.state = (weights, moments, jnp.float32(0))
        self.random = np.random.default_rng(spec.seed)
        self.seeds, scan = (seeds,) if seeds else (), self._scan
        if seeds:
            self.state = jax.tree.map(lambda each: jnp.stack([each] * seeds), self.state)
            scan = jax.vmap(scan, in_axes=(0, None, None, 0, 0))
        self.scan = jax.jit(scan, donate_argnums=0)

    def epoch(self) -> None:
        size, count = self.spec.batch_size, len(self.labels)
        order = self.random.permuted(
            np.broadcast_to(np.arange(count), (*self.seeds, count)), axis=-1
        )
        batches = order[..., : count // size * size].reshape(*self.seeds, -1, size)
        keys = jax.random.split(jax.random.key(self.random.integers(2**31)), self.seeds)
        for some in np.split(batches, count // size if self.network.convolutions else 1, axis=-2):
            self.state, losses = self.scan(self.state, self.images, self.labels, some, keys)
        jax.block_until_ready((self.state, losses))

    def _scan(self, state: Any, images: Any, labels: Any, batches: Any, key: Any) -> Any:
        def step(state: Any, inputs: Any) -> Any:
            batch, key = inputs
            loss, gradients = jax.value_and_grad(self._loss)(
                state[0], images[batch], labels[batch], key
            )
            return self._update(state, gradients), loss

        if len(batches) == 1:
            return step(state, (batches[0], key))
        return jax.lax.scan(step, state, (batches, jax.random.split(key, len(batches))))

    def _loss(self, weights: Any, h: Any, labels: Any, key: Any) -> Any:
        keep, activation = 1 - self.spec.dropout, getattr(jax.nn, self.spec.activation)
        h = h.reshape(len(h), *self.network.image_shape, -1)
        for index, (block, own) in enumerate(zip(self.network.blocks[:-1], weights, strict=False)):
            z = self._sums(block, own, h)
            h = activation(h[:, : block.units] + z if block.is_branch else z)
            if keep < 1 and h.ndim == 2:
                h = jnp.where(
                    jax.random.bernoulli(jax.random.fold_in(key, index), keep, h.shape), h / keep, 0
                )
        logs = jax.nn.log_softmax(self._sums(self.network.blocks[-1], weights[-1], h))
        loss = -jnp.take_along_axis(logs, labels[:, None], axis=1).mean()
        smoothing = self.spec.label_smoothing
        return (1 - smoothing) * loss - smoothing * logs.mean() if smoothing else loss

    def _sums(self, block: Block, own: Any, h: Any) -> Any:
        """Compute a block with its channels last. It is spared BatchNorm's running statistics."""
        for layer in block.layers:
            if isinstance(layer, Dense):
                h = h.reshape(len(h), -1) @ own.weight + own.bias
            elif isinstance(layer, Convolution):
                forms, weight = ("NHWC", "HWIO", "NHWC"), jnp.moveaxis(own.weight, 0, 2)
                h = jax.lax.conv_general_dilated(h, weight, (1, 1), layer.border, None, None, forms)
                h = h + own.bias
            elif isinstance(layer, MaxPool):
                (channels, rows, columns), (down, across) = layer.outputs, layer.window
                whole = h[:, : rows * down, : columns * across]
                h = whole.reshape(-1, rows, down, columns, across, channels).max(axis=(2, 4))
            else:
                axes = range(h.ndim - 1) if isinstance(layer, BatchNorm) else range(1, h.ndim)
                h = jax.nn.standardize(h, tuple(axes)) * own.scale + own.shift
        return h

    def _update(self, state: Any, gradients: Any) -> Any:
        weights, moments, count = state
        each, lr, count = jax.tree.map, self.spec.lr, count + 1
        if self.spec.optimizer == "sgd":
            velocity = each(lambda v, g: 0.9 * v + g, moments[0], gradients)
            return each(lambda w, v: w - lr * v, weights, velocity), [velocity], count
        if self.spec.weight_decay:
            weights = each(lambda w: w * (1 - lr * self.spec.weight_decay), weights)
        first = each(lambda m, g: 0.9 * m + 0.1 * g, moments[0], gradients)
        second = each(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], gradients)
        rate, correction = lr / (1 - 0.9**count), 1 / (1 - 0.999**count)
        weights = each(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v * correction) + 1e-8), weights, first, second
        )
        return weights, [first, second], count
