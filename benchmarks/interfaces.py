"""Times a user's module beside a plain PyTorch loop, and Classifier beside MLPClassifier."""

import os
import tempfile
import warnings
from functools import partial
from typing import Any

import numpy as np
from timing import Action, Setup, announce, medians, thread_counts

import digitlab

EPOCHS, WATCHED_IMAGES = 3, 4_000


def convolutional(height: int, width: int, classes: int) -> Any:
    from torch import nn

    return nn.Sequential(
        *(nn.Conv2d(1, 8, 5, stride=2), nn.BatchNorm2d(8), nn.ReLU()),
        *(nn.Conv2d(8, 16, 3, stride=2), nn.ReLU()),
        *(nn.Flatten(), nn.LazyLinear(classes)),
    )


def normalised(height: int, width: int, classes: int) -> Any:
    from torch import nn

    return nn.Sequential(
        *(nn.Flatten(), nn.Linear(height * width, 64), nn.LayerNorm(64)),
        *(nn.GELU(), nn.Linear(64, classes)),
    )


def in_digitlab(make_model: Any, threads: int) -> Action:
    """All of `train`, with its checks, its scoring and its saving."""
    return partial(digitlab.train, model=make_model, epochs=EPOCHS, threads=threads)


def in_a_plain_loop(make_model: Any, threads: int) -> Action:
    """The data is resident and the optimiser fused. It scores as many images as digitlab does."""
    import torch

    torch.set_num_threads(threads)
    (x, y), (x_test, y_test) = (
        (torch.tensor(images[:, None]) / 255, torch.tensor(labels).long())
        for images, labels in digitlab.mnist()
    )

    @torch.no_grad()
    def score(model: Any, images: Any, labels: Any) -> None:
        logits = torch.cat([model.eval()(piece) for piece in images.split(256)])
        torch.nn.functional.cross_entropy(logits, labels).item()

    def train() -> None:
        model = make_model(28, 28, 10)
        model(x[:2])
        optimizer = torch.optim.Adam(model.parameters(), 0.001, fused=True)
        for _ in range(EPOCHS):
            model.train()
            for batch in torch.split(torch.randperm(55_000), 64):
                optimizer.zero_grad()
                torch.autograd.backward(
                    torch.nn.functional.cross_entropy(model(x[batch]), y[batch])
                )
                optimizer.step()
            score(model, x[:WATCHED_IMAGES], y[:WATCHED_IMAGES])
            score(model, x[55_000:], y[55_000:])
        score(model, x_test, y_test)

    return train


def fitting(is_ours: bool, threads: int) -> Action:
    """784-256-128-10 by Adam, at batch 64, on float32 rows of which a tenth validates."""
    from sklearn.neural_network import MLPClassifier
    from threadpoolctl import threadpool_limits

    (images, labels), _ = digitlab.mnist()
    rows = images.reshape(len(images), -1) / np.float32(255)
    warnings.simplefilter("ignore")  # MLPClassifier would like more epochs.
    threadpool_limits(threads)
    ours = digitlab.Classifier([256, 128], epochs=5, dropout=0, threads=threads)
    theirs = MLPClassifier([256, 128], alpha=0, batch_size=64, max_iter=5, early_stopping=True)
    return partial((ours if is_ours else theirs).fit, rows, labels)


def best_seconds(ours: Any, theirs: Any, repeats: int) -> tuple[float, float]:
    """Each side at its best thread count."""
    contenders: dict[str, Setup] = {
        f"{side}/{threads}": partial(setup, threads)
        for side, setup in (("ours", ours), ("theirs", theirs))
        for threads in thread_counts()
    }
    seconds = medians(contenders, repeats)
    first, second = (
        min(seconds[f"{side}/{n}"] for n in thread_counts()) for side in ("ours", "theirs")
    )
    return first, second


if __name__ == "__main__":
    announce()
    with tempfile.TemporaryDirectory() as home:
        os.environ["DIGITLAB_HOME"] = home
        for make in (convolutional, normalised):
            ours, theirs = best_seconds(
                partial(in_digitlab, make), partial(in_a_plain_loop, make), 5
            )
            print(
                f"{make.__name__}: {ours:.2f} s, {ours / theirs:.2f}× a plain loop's time",
                flush=True,
            )
    ours, theirs = best_seconds(partial(fitting, True), partial(fitting, False), 3)
    print(f"Classifier.fit: {ours:.2f} s, {theirs / ours:.1f}× MLPClassifier's speed")
