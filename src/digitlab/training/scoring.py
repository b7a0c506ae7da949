"""Scores a model on labelled images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Flags, Floats, Images, Indices
from digitlab.engines.protocol import Engine
from digitlab.measures import MEASURES
from digitlab.model.loss import log_softmax
from digitlab.model.network import Network
from digitlab.training.record import Score

COLLAPSED_SHARE = 0.99
_PRODUCTS_PER_PIECE = 2_000_000_000


def logits_in_pieces(
    engine: Engine, network: Network, images: Images, gains: Floats
) -> Iterator[Floats]:
    """Yield logits in pieces: short, so that a run can stop, and fixed, so that results repeat."""
    size = max(64, min(_PRODUCTS_PER_PIECE // network.parameters // 64 * 64, 8192))
    for first in range(0, len(images), size):
        yield engine.logits(images[first : first + size], gains)


def probabilities(logits: Floats) -> Floats:
    return np.exp(log_softmax(np.asfortranarray(logits, np.float64))).astype(np.float32, order="C")


class _Answers(NamedTuple):
    labels: Indices
    probabilities: Floats
    is_right: Flags
    losses: Floats


def score(logits: Floats, labels: Indices) -> tuple[Score, Floats]:
    """Return the score and the probabilities. The answer is the most probable class as stored."""
    logs = log_softmax(np.asfortranarray(logits, np.float64))  # NumPy sums long columns faster
    chances = np.exp(logs).astype(np.float32, order="C")
    classes, count = chances.argmax(axis=1), len(labels)
    answers = _Answers(labels, chances, classes == labels, 0.0 - logs[np.arange(count), labels])
    values = {name: measure.of(answers) for name, measure in MEASURES.items()}
    facts = {"correct": int(answers.is_right.sum()), "images": count}
    return Score.of(values, **facts, collapsed=has_collapsed(classes, labels)), chances


def has_collapsed(answers: Indices, labels: Indices) -> bool:
    """Whether nearly every image got one answer, though they do not share one label."""
    commonest, commonest_label = np.bincount(answers).max(), np.bincount(labels).max()
    return bool(commonest >= COLLAPSED_SHARE * len(labels) > commonest_label)
