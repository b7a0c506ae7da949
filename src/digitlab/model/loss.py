"""Softmax cross-entropy, the temperature that calibrates it, and noise in its labels."""

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.model.draws import Purpose, Stream

# Without a bound, a validation set that has no mistake would ask for a temperature of zero.
MIN_TEMPERATURE, MAX_TEMPERATURE = 0.1, 100.0


def log_softmax(logits: Floats) -> Floats:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def cross_entropy(logits: Floats, labels: Indices, smoothing: float = 0.0) -> tuple[Floats, Floats]:
    """Return each image's plain and smoothed loss, and the gradient of the latter's mean."""
    log_probabilities, rows = log_softmax(logits), np.arange(len(labels))
    delta = np.exp(log_probabilities) - smoothing / logits.shape[1]
    delta[rows, labels] -= 1 - smoothing
    plain = -log_probabilities[rows, labels]
    smoothed = (1 - smoothing) * plain - smoothing * log_probabilities.mean(axis=1)
    return np.column_stack([plain, smoothed]), delta / len(labels)


def steepest_direction(logits: Floats, labels: Indices) -> Floats:
    """Return a multiple of each image's gradient at its logits, which never rounds to zero."""
    others, rows = logits.copy(), np.arange(len(labels))
    others[rows, labels] = -np.inf
    direction = np.exp(log_softmax(others))
    direction[rows, labels] = -1
    return np.asarray(direction)


def best_temperature(logits: Floats, labels: Indices) -> float:
    """Find the temperature T for which logits / T have the least loss (Guo and others, 2017).

    The loss is convex in 1 / T, so its slope can be bisected. Four digits are enough, and leave
    nothing to one machine's rounding.
    """
    logits = np.asfortranarray(logits, np.float64)
    right = logits[np.arange(len(labels)), labels].sum()
    low, high = MIN_TEMPERATURE, MAX_TEMPERATURE
    for _ in range(20):
        middle = float(np.sqrt(low * high))
        expected = (np.exp(log_softmax(logits / middle)) * logits).sum()
        is_overconfident = expected > right
        low, high = (middle, high) if is_overconfident else (low, middle)
    return float(f"{middle:.4g}")


def with_noise(labels: Indices, train: Indices, classes: int, share: float, seed: int) -> Indices:
    """Copy the labels, giving a share of the training images another class, drawn uniformly.

    With one seed, a larger share changes the same images in the same way, and more.
    """
    stream, noisy = Stream(seed, Purpose.LABEL_NOISE), labels.copy()
    chosen = train[stream.permutation(0, len(train))[: round(share * len(train))]]
    offsets = 1 + stream.words(1, len(labels))[0, chosen] % (classes - 1)
    noisy[chosen] = (labels[chosen] + offsets) % classes
    return noisy
