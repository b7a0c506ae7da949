"""Large first weights memorise, and generalise only once they shrink (Liu and others, 2023)."""

from typing import Any

import digitlab

SETTINGS = {"widths": [200, 200], "dropout": 0, "train_images": 1000, "batch_size": 200}


def main(scale: float = 8, **changes: Any) -> digitlab.Run:
    settings: dict[str, Any] = SETTINGS | {"steps": 30_000, "weight_decay": 0.2} | changes
    untrained = digitlab.train(widths=settings["widths"], init="uniform", steps=1)
    large = [(scale * weight, scale * bias) for weight, bias in untrained.weights("initial")]
    return digitlab.train(start_from=large, track="weight-norm", select="last", **settings)


if __name__ == "__main__":
    run = main()
    run.export("grokking.svg", figure="train-accuracy,validation-accuracy")
    run.export("weight-norm.svg", figure="weight-norm", y_label="Size of the weights")
