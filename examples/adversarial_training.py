"""Does training on attacked images make a network bear an attack? (Goodfellow and others, 2015)"""

from typing import Any

from torch import Tensor, autograd, nn
from torch.nn.functional import cross_entropy

import digitlab


def adversarial(logits: Tensor, labels: Tensor, *, images: Tensor, model: nn.Module) -> Tensor:
    images = images.clone().requires_grad_()
    (slope,) = autograd.grad(cross_entropy(model(images), labels), images)
    attacked = (images + 0.1 * slope.sign()).clamp(0, 1).detach()
    return (cross_entropy(logits, labels) + cross_entropy(model(attacked), labels)) / 2


def main(**changes: Any) -> digitlab.Study:
    settings: dict[str, Any] = {"epochs": 3, "batch_size": 128, "under": "attack=0.1"}
    return digitlab.study(vary={"loss": ["cross-entropy", adversarial]}, **settings | changes)


if __name__ == "__main__":
    study = main()
    print(study.verdicts[0].text)
    study.evaluate("attack=0,0.05,0.1,0.15,0.2,0.3").export("attack.svg")
