"""The presets made for records: test accuracy, calibration, and time against `classic`'s."""

import argparse
import os
import statistics
import tempfile

from timing import announce

import digitlab

SEEDS = {"sprint": 10, "best": 3, "conv": 10, "conv-best": 5}


def measure(preset: str) -> None:
    """`classic` trains before each seed, so both meet the machine in the same state."""
    pairs = [
        (digitlab.train(preset="classic"), digitlab.train(preset=preset, seed=seed))
        for seed in range(SEEDS[preset])
    ]
    scores = [run.test.selected for _, run in pairs if run.test]
    accuracies = [score.accuracy for score in scores]
    classic, own = (statistics.median(pair[at].train_seconds for pair in pairs) for at in (0, 1))
    print(
        f"{preset}, {len(scores)} seeds: mean {statistics.mean(accuracies):.3%}, "
        f"from {min(accuracies):.2%} to {max(accuracies):.2%}; "
        f"calibration error at most {max(score.calibration_error or 0 for score in scores):.4f}; "
        f"{own:.2f} s, {own / classic:.2f}× classic's training time",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SEEDS, default=list(SEEDS))
    parser.add_argument("--home", help="a store to keep the runs in")
    arguments = parser.parse_args()
    announce()
    with tempfile.TemporaryDirectory() as home:
        os.environ["DIGITLAB_HOME"] = arguments.home or home
        for name in arguments.only:
            measure(name)
