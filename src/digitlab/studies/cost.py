"""How much work and memory a run takes, and so how long a study should."""

from time import perf_counter

import msgspec
import numpy as np

from digitlab.data.dataset import DataInfo
from digitlab.data.split import split
from digitlab.engines.protocol import State
from digitlab.spec import Spec
from digitlab.training.loop import WATCHED_TRAINING_IMAGES, RunRequest
from digitlab.training.streams import Streams

SCORING_COST = 0.3  # of training on the same image
PROBE_SECONDS = 0.03


def work(spec: Spec, data: DataInfo) -> float:
    """In images trained on, times parameters."""
    network = data.network(spec)
    skipped = sum(np.prod(network.shapes[branch]) for branch in spec.drop_branches) * spec.drop_rate
    scored = spec.epochs * (
        spec.validation_images + min(spec.train_images, WATCHED_TRAINING_IMAGES)
    )
    trained = spec.epochs * spec.train_images * (network.parameters - float(skipped))
    return trained + SCORING_COST * (scored + 2 * spec.test_images) * network.parameters


def memory(spec: Spec, data: DataInfo) -> int:
    """Bytes for weights, moments and checkpoints; a batch's activations; and images to score."""
    network, batch = data.network(spec), min(spec.batch_size, spec.train_images)
    scored = max(spec.validation_images, spec.test_images) * (network.inputs + 40 * network.classes)
    return 32 * network.parameters + 12 * batch * sum(network.sizes) + scored


def seconds_per_work(job: RunRequest) -> float:
    """Times a few real steps on this machine."""
    size = min(job.spec.batch_size, job.spec.train_images, 256)
    spec = msgspec.structs.replace(
        job.spec, batch_size=size, drop_branches=(), train_images=64 * size
    )
    config = job._replace(spec=spec).config()
    engine = job.choice.backend.create(config)
    engine.set_state(State.initial(config.network.initial_weights(0)))
    steps = Streams(spec, np.resize(split(job.data, job.spec).train, spec.train_images)).epoch(0)
    engine.train(steps.cut(0, 1, size))
    for count in (1, 4, 16, 64):
        started = perf_counter()
        engine.train(steps.cut(0, count, size))
        if (seconds := perf_counter() - started) > PROBE_SECONDS:
            break
    return seconds / (count * size * config.network.parameters)
