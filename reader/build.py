"""Trains the built-in reader's networks, and writes them into the package: python reader/build.py

It reads nothing but MNIST's training images and the marks that it draws itself.
"""

import argparse
import os
import tempfile
import zipfile
from pathlib import Path

import joblib
import numpy as np
import samples
from pen import Array

import digitlab
from digitlab.api.settings import TrainOptions
from digitlab.data import mnist
from digitlab.data.dataset import Part
from digitlab.data.split import split
from digitlab.model.weights import Linear
from digitlab.pictures import marks
from digitlab.pictures.fitting import BOX, fitted
from digitlab.settings.presets import PRESETS

SEED, AT_A_TIME = 0, 1_000
# How many images each function of samples.py makes. MNIST's own 55,000 are added as they are.
COUNTS = {
    "drawn_digit": 110_000,
    "mnist_digit": 130_000,
    "printed": 15_000,
    "broken_digit": 10_000,
    "digit_with_a_stub": 15_000,
    "sign": 30_000,
    "letter": 75_000,
    "symbol": 20_000,
    "shape": 60_000,
    "turned_digit": 12_000,
    "part": 15_000,
    "several": 90_000,
}
# The letter network sees about as many letters as digits.
LETTER_COUNTS = {
    "drawn_digit": 70_000,
    "mnist_digit": 40_000,
    "broken_digit": 5_000,
    "digit_with_a_stub": 5_000,
    "printed_digit_or_lookalike": 40_000,
    "lookalike": 90_000,
    "blurred_lookalike": 50_000,
}
LETTER_SETTINGS: TrainOptions = {"widths": (160, 64), "epochs": 70}
SETTINGS: TrainOptions = {
    "preset": "classic",
    "convolutions": "none",
    "norm": "none",
    "widths": (512, 256),
    "residual": False,
    "activation": "relu",
    "init": "he",
    "start_from": "none",
    "deskew": False,  # It would set a slash upright.
    "epochs": 130,
    "lr": 0.002,
    "optimizer": "adam",
    "momentum": 0.9,
    "schedule": "one-cycle",
    "batch_size": 256,
    "seed": SEED,
    "dropout": 0,
    "drop_branches": "none",
    "drop_rate": 0,
    "weight_decay": 0.02,
    "label_smoothing": 0.01,
    "augment": True,
    "distortion": 0.75,
    "thickness": 0.4,
    "upstrokes": 0,
    "label_noise": 0,
    "keep": "none",
    "steps": None,
    "focus": False,
    "track": (),
    "train_images": "all",
    "validation_images": 10_000,
    "test_images": "all",
    "select": "last",
    "calibrate": True,
    "model": "built-in",
    "loss": "cross-entropy",
    "code_version": "none",
    "backend": "native",
}


def mnist_parts() -> tuple[Part, Part]:
    """Return MNIST's usual training and validation images."""
    data = mnist.load()
    train, validation, _ = split(data, PRESETS["classic"])
    return data.pool.take(train), data.pool.take(validation)


def batch_of(kind: str, number: int) -> Part:
    """Make some images of one kind. Each batch has its own draws, so any core may make it."""
    random, (train, _) = np.random.default_rng([SEED, number, *kind.encode()]), mnist_parts()
    made = [getattr(samples, kind)(samples.Hand.drawn(random, train)) for _ in range(AT_A_TIME)]
    images = np.array([fitted(ink, 28, 28, BOX).ravel() for ink, _ in made])
    return Part(images, np.array([marks.CLASSES.index(label) for _, label in made]))


def training_images(counts: dict[str, int]) -> Part:
    batches = joblib.Parallel(-1)(
        joblib.delayed(batch_of)(kind, number)
        for kind, count in counts.items()
        for number in range(count // AT_A_TIME)
    )
    return Part(*map(np.concatenate, zip(mnist_parts()[0], *batches, strict=True)))


def as_digit_or_letter(part: Part) -> Part:
    """Label each digit 0, and each letter 1."""
    return Part(part.images, (part.labels >= len(marks.DIGITS)).astype(int))


def trained_on(images: Part, test: Part, settings: TrainOptions) -> list[Linear]:
    with tempfile.TemporaryDirectory() as store:
        os.environ["DIGITLAB_HOME"] = store
        options: TrainOptions = {**settings, "data": images, "test_data": test}
        run = digitlab.train(**options)
        print(f"Validation accuracy over all classes: {run.history[-1].validation_accuracy:.2%}")
        weights = run.weights()
    assert isinstance(weights, list)
    return weights


def mark_arrays() -> dict[str, Array]:
    return as_bytes(trained_on(training_images(COUNTS), mnist_parts()[1], SETTINGS), "mark")


def letter_arrays() -> dict[str, Array]:
    images, test = map(as_digit_or_letter, (training_images(LETTER_COUNTS), mnist_parts()[1]))
    return as_bytes(trained_on(images, test, SETTINGS | LETTER_SETTINGS), "letter")


def as_bytes(weights: list[Linear], network: str) -> dict[str, Array]:
    """Round each unit's weights to 255 levels on a scale of its own, for a quarter of the size."""
    arrays: dict[str, Array] = {}
    for index, (weight, bias) in enumerate(weights):
        scale = np.abs(weight).max(axis=0) / 127
        levels = np.rint(weight / scale).astype(np.int8)
        arrays |= {f"levels{index}": levels, f"scale{index}": scale, f"bias{index}": bias}
    return {f"{network}_{name}": array for name, array in arrays.items()}


def write(path: Path, arrays: dict[str, Array]) -> None:
    """Write an .npz file without the date, so that equal arrays give equal files."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            entry = zipfile.ZipInfo(f"{name}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED
            with archive.open(entry, "w") as member:
                np.lib.format.write_array(member, array)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", nargs="?", type=Path, default=marks.WEIGHTS)
    output = parser.parse_args().output
    write(output, mark_arrays() | letter_arrays())
    images, labels = mnist_parts()[1]
    answers = (
        marks.ByteNetwork("mark", output).probabilities(images, len(marks.DIGITS)).argmax(axis=1)
    )
    print(f"Accuracy on MNIST's validation images: {np.mean(answers == labels):.2%}")
