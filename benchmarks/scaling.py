"""Measures digitlab against itself, and the whole `train` command against a PyTorch script."""

import argparse
import json
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from contenders import Workload, digitlab_epoch
from epoch import WORKLOADS
from process import measure
from timing import Action, announce, interleaved, medians, thread_counts

from digitlab import machine
from digitlab.engines import kernel

CORES = machine.usable_cores()
SQUARE = 2048


def trained(*arguments: str) -> tuple[Any, float]:
    """The run's document, and the process's peak megabytes."""
    usage = measure("train", "--json", *arguments)
    return json.loads(usage.output), usage.megabytes


def ours() -> Action:
    return partial(measure, "train")


def theirs(threads: int) -> Action:
    script = Path(__file__).with_name("torch_script.py")
    return partial(
        subprocess.run,
        [sys.executable, script, str(threads)],
        check=True,
        stdout=subprocess.DEVNULL,
    )


def process() -> None:
    seconds = medians(
        {"ours": ours} | {str(n): partial(theirs, n) for n in thread_counts()}, repeats=3
    )
    own = seconds.pop("ours")
    print(f"whole process: {min(seconds.values()) / own:.2f}× the PyTorch script ({own:.1f} s)")


def instruction_sets() -> None:
    best, *others = kernel.instruction_sets()
    for name in ("classic", "small", "full"):
        builds = {
            build: partial(digitlab_epoch, WORKLOADS[name], CORES, build)
            for build in (best, *others)
        }
        seconds = medians(dict(builds), repeats=5)
        print(
            f"{name}, of {best}'s speed:",
            *(f"{b} {seconds[best] / seconds[b]:.0%}" for b in others),
        )


def matrix_product() -> Action:
    a = np.random.default_rng(0).random((SQUARE, SQUARE), np.float32)
    return partial(np.matmul, a, a)


def arithmetic() -> None:
    """Counts the zeros that the kernel skips as work done, so a share can pass 100%."""
    names = ("classic", "small", "tiny", "full", "dense")
    epochs = {name: partial(digitlab_epoch, WORKLOADS[name], CORES) for name in names}
    seconds = medians({"BLAS": matrix_product, **epochs}, repeats=5)
    rate = 2 * SQUARE**3 / seconds["BLAS"]
    print(f"matrix multiplication: {rate / 1e9:.0f} GFLOP/s; dense-equivalent share:", end="")
    for name in names:
        spec, network, _ = WORKLOADS[name].prepare()
        products = 3 * network.parameters - network.inputs * network.widths[0]
        print(f" {name} {2 * products * spec.train_images / seconds[name] / rate:.0%}", end="")
    print()


def dropping() -> None:
    whole = WORKLOADS["full"]
    dropped = Workload({**whole.settings, "drop_branches": "all"})
    times = interleaved(
        {
            name: partial(digitlab_epoch, w, CORES)
            for name, w in (("none", whole), ("all", dropped))
        },
        repeats=9,
    )
    print(
        f"full, all branches droppable: {1 - sum(times['all']) / sum(times['none']):.0%} less time"
    )


def growth() -> None:
    small = ("--train-images=5500", "--epochs=6")
    more_images = ("--train-images=55000", "--epochs=6")
    more_epochs = ("--train-images=5500", "--epochs=60")
    rounds = [[trained(*size) for size in (small, more_images, more_epochs)] for _ in range(5)]
    for column, name in ((1, "images"), (2, "epochs")):
        time = statistics.median(
            r[column][0]["train_seconds"] / r[0][0]["train_seconds"] for r in rounds
        )
        print(
            f"ten times the {name}: {time:.1f}× the time, "
            f"{rounds[0][column][1] - rounds[0][0][1]:+.0f} MB"
        )
    run, megabytes = trained("--epochs=60")
    seconds = [epoch["train_seconds"] for epoch in run["history"]]
    late = statistics.median(seconds[-10:]) / statistics.median(seconds[:10])
    print(f"the last ten of 60 epochs: {late:.2f}× the first ten's time; peak {megabytes:.0f} MB")


def busy_machine() -> None:
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(CORES)]
    try:
        seconds = medians(
            {str(n): partial(digitlab_epoch, WORKLOADS["small"], n) for n in (1, CORES, 4 * CORES)},
            repeats=5,
        )
    finally:
        for hog in hogs:
            hog.kill()
    print(
        "every core busy, of one thread's speed:",
        *(f"{n} threads {seconds['1'] / s:.2f}×" for n, s in seconds.items() if n != "1"),
    )


def elastic() -> None:
    rounds = [
        [
            trained(f"--preset={p}", "--threads=1")[0]["train_seconds"]
            for p in ("classic", "elastic")
        ]
        for _ in range(3)
    ]
    print(f"elastic: {statistics.median(e / c for c, e in rounds):.2f}× classic's training time")


MEASURES = {
    each.__name__: each
    for each in (process, instruction_sets, arithmetic, dropping, growth, busy_machine, elastic)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=list(MEASURES))
    chosen = parser.parse_args().only
    announce()
    for name in chosen:
        MEASURES[name]()
        sys.stdout.flush()
