"""Times each condition on 10,000 images against a plain evaluation, and the judging of 100 runs."""

import os
import statistics
import tempfile
import timeit
from functools import partial

from timing import Action, announce

import digitlab

CONDITIONS = ("shift=2", "turn=30", "noise=0.2", "prune=0.9", "remove-units=0-9", "attack=0.1")


def seconds(actions: list[Action], repeats: int = 9) -> list[float]:
    """Return each action's median time. They take turns, after a round that warms up."""
    rounds = [[timeit.timeit(each, number=1) for each in actions] for _ in range(1 + repeats)]
    return [statistics.median(times[1:]) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    announce()
    with tempfile.TemporaryDirectory() as store:
        os.environ["DIGITLAB_HOME"] = store
        for preset in ("classic", "small", "sprint"):
            run = digitlab.train(preset=preset, epochs=1)
            names = [*CONDITIONS, *["remove-branches=all"] * run.spec.residual]
            plain, *others = seconds([partial(run.evaluate, under=each) for each in [None, *names]])
            ratios = (f"{n} {each / plain:.1f}×" for n, each in zip(names, others, strict=True))
            print(f"{preset}, {1000 * plain:.0f} ms:", *ratios, flush=True)
        study = digitlab.study(vary={"dropout": [0, 0.2]}, seeds=50, epochs=1, train_images=1000)
        for name in CONDITIONS:
            taken = timeit.timeit(partial(digitlab.load, study.id, under=name), number=1)
            print(f"100 runs under {name}: {taken:.1f} s", flush=True)
