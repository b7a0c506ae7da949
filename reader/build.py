"""Trains the built-in reader's network, and writes it into the package: python reader/build.py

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
from digitlab.model.layers import EPSILON, MaxPool
from digitlab.model.network import Block
from digitlab.model.weights import BatchNormalised, LayerWeights
from digitlab.pictures import marks
from digitlab.pictures.fitting import BOX, fitted
from digitlab.settings.presets import PRESETS

SEED, AT_A_TIME = 0, 1_000
# How many images each function of samples.py makes. MNIST's own 55,000 are added as they are.
COUNTS = {
    "drawn_digit": 110_000,
    "mnist_digit": 130_000,
    "printed": 15_000,
    "printed_digit_or_lookalike": 15_000,
    "broken_digit": 10_000,
    "digit_with_a_stub": 15_000,
    "sign": 40_000,
    "letter": 90_000,
    "lookalike": 30_000,
    "blurred": 60_000,
    "symbol": 20_000,
    "shape": 60_000,
    "turned_digit": 12_000,
    "part": 15_000,
    "several": 105_000,
}
# How much commoner these classes are in people's pictures than among these images.
ODDS = {"+": 8, marks.OTHER: 2, marks.LOOKALIKE: 0.25}
SETTINGS: TrainOptions = {
    "preset": "classic",
    "convolutions": "16x5,pool,32x3,64x3,pool",
    "norm": "batch",
    "widths": (384,),
    "residual": False,
    "activation": "relu",
    "init": "he",
    "start_from": "none",
    "deskew": False,  # It would set a slash upright.
    "epochs": 18,
    "lr": 0.005,
    "optimizer": "adam",
    "momentum": 0.9,
    "schedule": "one-cycle",
    "batch_size": 256,
    "seed": SEED,
    "dropout": 0.2,
    "drop_branches": "none",
    "drop_rate": 0,
    "weight_decay": 0.05,
    "label_smoothing": 0.01,
    "augment": True,
    "distortion": 1.0,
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
    made = [samples.made(kind, samples.Hand.drawn(random, train)) for _ in range(AT_A_TIME)]
    images = np.array([fitted(ink, 28, 28, BOX).ravel() for ink, _ in made])
    return Part(images, np.array([marks.CLASSES.index(label) for _, label in made]))


def training_images(counts: dict[str, int]) -> Part:
    batches = joblib.Parallel(-1)(
        joblib.delayed(batch_of)(kind, number)
        for kind, count in counts.items()
        for number in range(count // AT_A_TIME)
    )
    return Part(*map(np.concatenate, zip(mnist_parts()[0], *batches, strict=True)))


def trained_on(images: Part) -> dict[str, Array]:
    with tempfile.TemporaryDirectory() as store:
        os.environ["DIGITLAB_HOME"] = store
        options: TrainOptions = {**SETTINGS, "data": images, "test_data": mnist_parts()[1]}
        run = digitlab.train(**options)
        print(f"Validation accuracy over all classes: {run.history[-1].validation_accuracy:.2%}")
        layers = list(map(as_bytes, run.network.blocks, run.weights()))
    layers[-1].bias[:] += np.log([ODDS.get(name, 1) for name in marks.CLASSES])
    return {
        f"{name}{index}": array
        for index, layer in enumerate(layers)
        for name, array in layer._asdict().items()
    }


def as_bytes(block: Block, own: LayerWeights) -> marks.ByteLayer:
    """Round each unit's weights to 255 levels on a scale of its own, for a quarter of the size."""
    inputs, bias = block.layers[0].inputs, own.bias
    # The reader keeps the channels last, also where a dense layer reads them.
    weight = np.moveaxis(own.weight.reshape(inputs[0], -1, block.units), 0, 1)
    weight = weight.reshape(*own.weight.shape[1:-1], -1, block.units)
    scale = np.abs(weight).reshape(-1, block.units).max(axis=0) / 127
    levels = np.rint(weight / scale).astype(np.int8)
    if isinstance(own, BatchNormalised):
        factor = own.scale / np.sqrt(own.variance + EPSILON)
        scale, bias = scale * factor, (bias - own.mean) * factor + own.shift
    pools = any(isinstance(layer, MaxPool) for layer in block.layers)
    return marks.ByteLayer(levels, np.array(pools), scale, bias)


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
    write(output, trained_on(training_images(COUNTS)))
    images, labels = mnist_parts()[1]
    answers = marks.ByteNetwork(output).probabilities(images, len(marks.DIGITS)).argmax(axis=1)
    print(f"Accuracy on MNIST's validation images: {np.mean(answers == labels):.2%}")
