"""Does a small network learn more from a large one's answers? (Hinton and others, 2015)"""

from typing import Any

import torch
from torch.nn.functional import cross_entropy

import digitlab


def main(teacher_epochs: int = 5, **changes: Any) -> digitlab.Study:
    teacher = digitlab.train(preset="elastic", epochs=teacher_epochs).module()

    def distilled(
        logits: torch.Tensor, labels: torch.Tensor, *, images: torch.Tensor
    ) -> torch.Tensor:
        with torch.no_grad():
            soft_targets = (teacher(images) / 4).softmax(1)
        return 4**2 * cross_entropy(logits / 4, soft_targets)

    settings: dict[str, Any] = {"widths": [64], "dropout": 0, "train_images": 2000, "epochs": 40}
    return digitlab.study(vary={"loss": ["cross-entropy", distilled]}, **settings | changes)


if __name__ == "__main__":
    study = main(seeds=5)
    print(study.verdicts[0].text)
    study.export("distillation.svg", figure="validation-accuracy")
