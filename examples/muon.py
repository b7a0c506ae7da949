"""Does Muon beat AdamW on `classic`? Needs PyTorch 2.9 or later."""

from typing import Any

import torch
from torch import nn

import digitlab

DECAY = 0.01


def adamw(model: nn.Module, lr: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr, weight_decay=DECAY)


def muon(model: nn.Module, lr: float) -> list[torch.optim.Optimizer]:
    """Muon is for the hidden layers' matrices. AdamW takes the classifier and the biases."""
    *hidden, classifier = (p for p in model.parameters() if p.ndim == 2)
    biases = [p for p in model.parameters() if p.ndim == 1]
    return [
        torch.optim.Muon(hidden, lr, weight_decay=DECAY, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([classifier, *biases], lr, weight_decay=DECAY),
    ]


def main(**changes: Any) -> digitlab.Study:
    settings: dict[str, Any] = {"epochs": 3, "batch_size": 256, "lr": 0.005, "seeds": 5}
    return digitlab.study(
        vary={"optimizer": [adamw, muon]}, schedule="one-cycle", **settings | changes
    )


if __name__ == "__main__":
    print(main().verdicts[0].text)
