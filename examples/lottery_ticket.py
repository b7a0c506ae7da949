"""Does a pruned network train better from the weights that it first had than from new ones?

After Frankle and Carbin (2019): train, keep the largest weights, and start again.
"""

from typing import Any

import torch
from torch import nn
from torch.nn.utils import prune

import digitlab

PRUNED_SHARE = 0.97


def lenet(height: int, width: int, classes: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Flatten(),
        *(nn.Linear(height * width, 300), nn.ReLU()),
        *(nn.Linear(300, 100), nn.ReLU()),
        nn.Linear(100, classes),
    )


def hidden_layers(model: nn.Module) -> list[nn.Linear]:
    return [layer for layer in model.modules() if isinstance(layer, nn.Linear)][:-1]


def main(seeds: int = 5, **changes: Any) -> digitlab.Study:
    settings: dict[str, Any] = {"epochs": 5} | changes
    # digitlab seeds PyTorch with the run's seed, so one seed gives the same start every time.
    dense = digitlab.study(model=lenet, seeds=seeds, **settings).runs
    trained = {run.spec.seed: digitlab.load(run.id, model=lenet).module() for run in dense}

    def winning_ticket(height: int, width: int, classes: int) -> nn.Module:
        model, earlier = lenet(height, width, classes), trained[torch.initial_seed()]
        for layer, after in zip(hidden_layers(model), hidden_layers(earlier), strict=True):
            prune.l1_unstructured(layer, "weight", PRUNED_SHARE, after.weight.detach())  # type: ignore[no-untyped-call]
        return model

    def redrawn(height: int, width: int, classes: int) -> nn.Module:
        """The same connections, with new initial weights."""
        model, new = winning_ticket(height, width, classes), lenet(height, width, classes)
        for layer, other in zip(hidden_layers(model), hidden_layers(new), strict=True):
            layer.get_parameter("weight_orig").data = other.weight.data
        return model

    return digitlab.study(vary={"model": [redrawn, winning_ticket]}, seeds=seeds, **settings)


if __name__ == "__main__":
    print(main().verdicts[0].text)
