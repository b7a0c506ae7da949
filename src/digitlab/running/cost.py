"""Estimates a run's work and memory, and from that a study's duration."""

from time import perf_counter

import numpy as np

from digitlab.data.dataset import DataInfo
from digitlab.data.split import split
from digitlab.settings.spec import Spec
from digitlab.training.observers.scores import watched_images
from digitlab.training.request import RunRequest
from digitlab.training.streams import Streams

SCORING_COST = 0.3  # of training on the same image
PROBE_SECONDS = 0.03
GUESSED_PRODUCTS = 5_000_000  # of a built-in network as slow as a user's model


def _products(spec: Spec, data: DataInfo) -> int:
    return GUESSED_PRODUCTS if spec.has_own_model else data.network(spec).products


def work(request: RunRequest) -> float:
    """Return a run's work, in images trained on times multiplications."""
    spec, data = request.spec, request.data.info
    network = data.network(spec)
    products = _products(spec, data)
    skipped = sum(
        network.blocks[network.first_dense + b].parameters * rate
        for b, rate in spec.drop_rates.items()
    )
    scored = len(request.scored_steps) * (
        spec.validation_images + watched_images(spec.images_per_epoch)
    )
    trained = spec.images_before(spec.total_steps) * (products - skipped)
    return trained + SCORING_COST * (scored + 2 * spec.test_images) * products


def memory(spec: Spec, data: DataInfo) -> int:
    """Return the bytes for the weights' copies, a batch's activations, and the images to score."""
    network, batch = data.network(spec), min(spec.batch_size, spec.train_images)
    scored = max(spec.validation_images, spec.test_images) * (
        (4 if data.floats else 1) * network.inputs + 40 * network.classes
    )
    return 48 * network.parameters + 12 * batch * sum(network.sizes) + scored


def seconds_per_work(request: RunRequest) -> float:
    """Time a few real steps on this machine, and return the seconds for a unit of work."""
    size = min(request.spec.batch_size, request.spec.images_per_epoch, 256)
    spec = request.spec.changed(
        batch_size=size, drop_branches=(), drop_rate=0.0, train_images=64 * size, kept_images=0
    )
    engine, _ = request._replace(spec=spec).new_engine(request.data.pool)
    order = np.resize(split(request.data, request.spec).train, spec.train_images)
    steps = Streams(spec, order).epoch(0)
    engine.train(steps.cut(0, 1, size))
    for count in (1, 4, 16, 64):
        started = perf_counter()
        engine.train(steps.cut(0, count, size))
        if (seconds := perf_counter() - started) > PROBE_SECONDS:
            break
    return seconds / (count * size * _products(spec, request.data.info))
