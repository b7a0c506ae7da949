"""With noisy labels, test loss falls, peaks and falls again as one hidden layer widens.

After Belkin and others (2019). The peak is where the network can only just fit the noise.
"""

from typing import Any

import digitlab

WIDTHS = (3, 6, 12, 24, 48, 96, 384, 1536)


def main(**changes: Any) -> digitlab.Study:
    settings: dict[str, Any] = {"train_images": 4000, "validation_images": 100, "epochs": 300}
    return digitlab.study(
        vary={"widths": [[width] for width in WIDTHS]},
        label_noise=0.2,
        dropout=0,
        select="last",  # Stopping early would hide the peak.
        measure="loss",
        **settings | changes,
    )


if __name__ == "__main__":
    for width, configuration in zip(WIDTHS, main().configurations, strict=True):
        accuracy, loss = configuration.test.final.accuracy, configuration.test.final.loss
        print(f"{width:5} units: test accuracy {accuracy.mean:.1%}, loss {loss.mean:.2f}")
