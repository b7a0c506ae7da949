"""What a machine with a GPU and many cores does. Each part takes under ten minutes on an H100."""

import argparse
import os
import tempfile
import time
from functools import partial
from typing import Any

from contenders import Workload, digitlab_epoch
from timing import announce, medians, thread_counts

import digitlab
from digitlab.settings.description import length
from digitlab.wording import counted

Settings = dict[str, Any]
SMALL = {"train_images": 256, "validation_images": 64, "test_images": 64, "epochs": 1}
FULL: Settings = {"preset": "full", "epochs": 100, "backend": "torch"}


def full(changes: Settings) -> None:
    run = digitlab.train(**FULL | changes)
    assert run.test, run.message
    print(
        f"full for {length(run.spec)} on {run.instruction_set}: {run.train_seconds:.1f} s of "
        f"training, and {run.test.final.accuracy:.2%} at the end"
    )


def published(changes: Settings) -> None:
    """The two rows of docs/gpu.md. One job at a time gives times like the published ones."""
    study = digitlab.study(plan="baseline", seeds=3, jobs=1, **FULL | changes)
    for name, each in zip(("none", "all"), study.configurations, strict=True):
        selected, final = each.test["selected"], each.test["final"]
        print(
            f"droppable {name}: selected {selected['accuracy'].mean:.2%}, final "
            f"{final['accuracy'].mean:.2%} with loss {final['loss'].mean:.3f}, "
            f"{each.train_seconds.mean:.1f} s of training"
        )


def study(changes: Settings) -> None:
    """JAX only trains, and is compiled beforehand. digitlab also scores and stores its runs."""
    seeds, seconds = 2 if changes else 32, {}
    for backend in ("native", "torch"):
        started = time.perf_counter()
        digitlab.study(preset="classic", seeds=seeds, backend=backend, **changes)
        seconds[backend] = time.perf_counter() - started
    seconds["JAX's vmap"] = _vmapped(Workload({"preset": "classic", **changes}), seeds)
    print(f"{seeds} seeds of classic:", ", ".join(f"{k} {v:.1f} s" for k, v in seconds.items()))


def _vmapped(workload: Workload, seeds: int) -> float:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # PyTorch holds some of the GPU.
    import peer_jax

    trainer = peer_jax.Trainer(*workload.prepare(), seeds=seeds)
    trainer.epoch()
    started = time.perf_counter()
    for _ in range(trainer.spec.epochs):
        trainer.epoch()
    return time.perf_counter() - started


def cores(changes: Settings) -> None:
    for preset, images in [("classic", 55_000), ("wide", 20_000), ("full", 6_400)][
        : 1 if changes else 3
    ]:
        workload = Workload({"preset": preset, "train_images": images} | changes)
        epochs = {str(n): partial(digitlab_epoch, workload, n) for n in thread_counts()}
        seconds = medians(epochs, repeats=1 if changes else 5)
        for count, own in seconds.items():
            threads = counted(int(count), "thread")
            print(f"{threads}, {preset}: {own:.3f} s, {seconds['1'] / own:.2f}× one")


PARTS = {each.__name__: each for each in (full, published, study, cores)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--small", action="store_true", help="a few images, to try it on a CPU")
    arguments = parser.parse_args()
    announce()
    with tempfile.TemporaryDirectory() as home:
        os.environ["DIGITLAB_HOME"] = home
        for part in arguments.only:
            PARTS[part](SMALL | {"widths": [32, 16]} if arguments.small else {})
