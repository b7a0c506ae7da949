"""Times an epoch beside PyTorch and JAX, each at its best thread count, and prints the ratios."""

import argparse
from functools import partial

from contenders import Workload, digitlab_epoch, jax_epoch, torch_epoch
from timing import Setup, announce, medians, thread_counts

REGULARISED = {"preset": "classic", "weight_decay": 0.01, "label_smoothing": 0.1}
WORKLOADS = {
    "classic": Workload({"preset": "classic"}),
    "small": Workload({"preset": "small"}),
    "tiny": Workload({"preset": "tiny"}),
    "full": Workload({"preset": "full", "train_images": 3_200}),
    "dense": Workload({"preset": "classic"}, dense=True),
    "batch512": Workload({"preset": "classic", "batch_size": 512}),
    **{name: Workload(REGULARISED | {"activation": name}) for name in ("sigmoid", "tanh", "gelu")},
}
FRAMEWORKS = {"digitlab": digitlab_epoch, "PyTorch": torch_epoch, "JAX": jax_epoch}


def compare(name: str, repeats: int) -> None:
    contenders: dict[str, Setup] = {
        f"{framework}/{threads}": partial(epoch, WORKLOADS[name], threads)
        for framework, epoch in FRAMEWORKS.items()
        for threads in thread_counts()
    }
    seconds = medians(contenders, repeats)
    best = {f: min(seconds[f"{f}/{threads}"] for threads in thread_counts()) for f in FRAMEWORKS}
    ratios = (f"{best[peer] / best['digitlab']:.2f}× {peer}" for peer in ("PyTorch", "JAX"))
    print(f"{name}: {', '.join(ratios)}")
    print(
        "  seconds, by framework/threads:",
        *(f"{k} {v:.3f} " for k, v in seconds.items()),
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    announce()
    for workload in arguments.only:
        compare(workload, arguments.repeats)
