"""Times the README's study beside the same runs in PyTorch, and the opening of a large study."""

import json
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from process import measure
from study import torch_run
from timing import Action, announce, medians

from digitlab import machine
from digitlab.data import mnist
from digitlab.studies.design.parsing import parse_design
from digitlab.studies.design.plans import lay_out

COMMAND = ("study", "--preset=small", "--plan=baseline", "--seeds=auto")
LARGE = (
    "study",
    "--preset=tiny",
    "--widths=16,16",
    "--train-images=500",
    "--validation-images=200",
)


def in_digitlab() -> Action:
    return partial(measure, *COMMAND)


def in_pytorch(seeds: int) -> Action:
    """The workers stay warm, so PyTorch is not charged for its import, nor for saving anything."""
    design = parse_design({"preset": "small", "plan": "baseline", "seeds": seeds})
    specs = lay_out(design, mnist.INFO).specs()
    pool = ProcessPoolExecutor(machine.usable_cores(), multiprocessing.get_context("spawn"))
    return lambda: list(pool.map(torch_run, specs))


if __name__ == "__main__":
    announce()
    with tempfile.TemporaryDirectory() as home:
        for judged in ("accuracy", "loss"):
            measure(
                *LARGE,
                "--vary=lr=0.01,0.02,0.03,0.04",
                "--seeds=250",
                f"--measure={judged}",
                home=home,
            )
            seconds, megabytes, _ = min(measure("show", "latest", home=home) for _ in range(3))
            print(
                f"showing 1,000 runs judged by {judged}: {seconds:.2f} s, {megabytes:.0f} MB",
                flush=True,
            )
    seeds = len(json.loads(measure(*COMMAND, "--json").output)["seeds"])
    times = medians({"digitlab": in_digitlab, "PyTorch": partial(in_pytorch, seeds)}, repeats=1)
    print(f"a verdict after {seeds} seeds in {times['digitlab']:.1f} s:", end=" ")
    print(f"{times['PyTorch'] / times['digitlab']:.2f}× PyTorch")
