"""Scores a model on labelled images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from digitlab.arrays import Flags, Floats, Indices, Pixels
from digitlab.engines.protocol import Engine
from digitlab.model.loss import log_softmax
from digitlab.model.network import Network
from digitlab.training.record import Score

COLLAPSED_SHARE = 0.99
CALIBRATION_BANDS = 15
_PRODUCTS_PER_PIECE = 2_000_000_000


def logits_in_pieces(
    engine: Engine, network: Network, images: Pixels, gains: Floats
) -> Iterator[Floats]:
    """Pieces are short, so that a run can stop between them, and fixed, so that results repeat."""
    size = max(64, min(_PRODUCTS_PER_PIECE // network.parameters // 64 * 64, 8192))
    for first in range(0, len(images), size):
        yield engine.logits(images[first : first + size], gains)


def probabilities(logits: Floats) -> Floats:
    return np.exp(log_softmax(np.asfortranarray(logits, np.float64))).astype(np.float32, order="C")


def score(logits: Floats, labels: Indices) -> tuple[Score, Floats]:
    """The score, and the probabilities. The answer is always the most probable class as stored."""
    logs = log_softmax(np.asfortranarray(logits, np.float64))  # NumPy sums long columns faster
    chances = np.exp(logs).astype(np.float32, order="C")
    answers, count = chances.argmax(axis=1), len(labels)
    correct = int((answers == labels).sum())
    collapsed = has_collapsed(answers, labels)
    loss = 0.0 - float(logs[np.arange(count), labels].mean())
    error = calibration(chances[np.arange(count), answers], answers == labels).error
    return Score(correct / count, loss, correct, count, collapsed, error), chances


def has_collapsed(answers: Indices, labels: Indices) -> bool:
    """Whether nearly every image got one answer, though they do not share one label."""
    commonest, commonest_label = np.bincount(answers).max(), np.bincount(labels).max()
    return bool(commonest >= COLLAPSED_SHARE * len(labels) > commonest_label)


class Calibration(NamedTuple):
    """For each band of confidence that holds any answers."""

    images: Indices
    confidence: Floats
    accuracy: Floats

    @property
    def error(self) -> float:
        """The expected calibration error (Naeini and others, 2015)."""
        return float(np.average(np.abs(self.accuracy - self.confidence), weights=self.images))


def calibration(confidence: Floats, is_right: Flags) -> Calibration:
    bands = np.minimum(confidence * CALIBRATION_BANDS, CALIBRATION_BANDS - 1).astype(int)
    images = np.bincount(bands)
    means = (
        np.bincount(bands, each)[images > 0] / images[images > 0] for each in (confidence, is_right)
    )
    return Calibration(images[images > 0], *means)
