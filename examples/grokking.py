"""Large first weights memorise, and generalise only once they shrink (Liu and others, 2023)."""

from typing import Any

from torch import Tensor
from torch.nn.functional import mse_loss, one_hot

import digitlab

SETTINGS = {"widths": [200, 200], "dropout": 0, "train_images": 1000, "batch_size": 200}


def squared_error(logits: Tensor, labels: Tensor) -> Tensor:
    return mse_loss(logits, one_hot(labels, 10).float())


def main(**changes: Any) -> digitlab.Run:
    settings: dict[str, Any] = SETTINGS | {"steps": 20_000, "weight_decay": 0.1} | changes
    untrained = digitlab.train(widths=settings["widths"], init="uniform", steps=1)
    large = [(8 * weight, 8 * bias) for weight, bias in untrained.weights("initial")]
    return digitlab.train(start_from=large, loss=squared_error, track="weight-norm", **settings)


if __name__ == "__main__":
    run = main(select="last")
    run.export("grokking.svg", figure="train-accuracy,validation-accuracy")
    run.export("weight-norm.svg", figure="weight-norm", y_label="Size of the weights")
