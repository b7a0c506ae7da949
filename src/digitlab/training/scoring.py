"""Scores a model on labelled images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Flags, Floats, Images, Indices
from digitlab.engines.protocol import Engine
from digitlab.errors import SettingError
from digitlab.measures import RECORDED
from digitlab.model.loss import log_softmax
from digitlab.model.network import Network
from digitlab.training.record import Score

COLLAPSED_SHARE = 0.99
_PRODUCTS_PER_PIECE = 2_000_000_000


def logits_in_pieces(
    engine: Engine, network: Network, images: Images, gains: Floats
) -> Iterator[Floats]:
    """Yield logits in pieces: short, so that a run can stop, and fixed, so that results repeat."""
    size = max(64, min(_PRODUCTS_PER_PIECE // network.products // 64 * 64, 8192))
    for first in range(0, len(images), size):
        yield engine.logits(images[first : first + size], gains)


def probabilities(logits: Floats) -> Floats:
    return np.exp(log_softmax(np.asfortranarray(logits, np.float64))).astype(np.float32, order="C")


class Answers(NamedTuple):
    """What a model said of labelled images. Its answer is the most probable class as stored."""

    labels: Indices
    probabilities: Floats
    classes: Indices
    is_right: Flags
    losses: Floats

    @classmethod
    def of(cls, logits: Floats, labels: Indices) -> "Answers":
        if not np.isfinite(logits).all():
            raise SettingError("weights", "give logits that are not finite")
        logs = log_softmax(np.asfortranarray(logits, np.float64))  # NumPy sums long columns faster
        chances = np.exp(logs).astype(np.float32, order="C")
        classes, losses = chances.argmax(axis=1), 0.0 - logs[np.arange(len(labels)), labels]
        return cls(labels, chances, classes, classes == labels, losses)


def score(logits: Floats, labels: Indices) -> tuple[Score, Floats]:
    """Return the score and the probabilities."""
    answers = Answers.of(logits, labels)
    values = {name: measure.of(answers) for name, measure in RECORDED.items()}
    facts = {"correct": int(answers.is_right.sum()), "images": len(labels)}
    is_collapsed = has_collapsed(answers.classes, labels)
    return Score.of(values, **facts, collapsed=is_collapsed), answers.probabilities


def has_collapsed(answers: Indices, labels: Indices) -> bool:
    """Whether nearly every image got one answer, though they do not share one label."""
    commonest, commonest_label = np.bincount(answers).max(), np.bincount(labels).max()
    return bool(commonest >= COLLAPSED_SHARE * len(labels) > commonest_label)
