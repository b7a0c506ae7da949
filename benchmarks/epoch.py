"""Times an epoch beside PyTorch and JAX, each at its best thread count, and prints the ratios."""

import argparse
from functools import partial

from contenders import Workload, digitlab_epoch, jax_epoch, torch_epoch
from timing import Setup, announce, medians, thread_counts

REGULARISED = {"preset": "classic", "weight_decay": 0.01, "label_smoothing": 0.1}


def convolutional(stack: str, images: int, *shape: int, **more: object) -> Workload:
    settings = {"convolutions": stack, "widths": 128, "dropout": 0, "train_images": images, **more}
    return Workload(settings, noise=(images * 10 // 7, *shape) if shape else ())


WORKLOADS = {
    "classic": Workload({"preset": "classic"}),
    "small": Workload({"preset": "small"}),
    "tiny": Workload({"preset": "tiny"}),
    "wide": Workload({"preset": "wide", "train_images": 20_000}),
    "full": Workload({"preset": "full", "train_images": 3_200}),
    "dense": Workload({"preset": "classic"}, dense=True),
    "floats": Workload({"preset": "classic"}, noise=(40_000, 784)),
    "signals": Workload({"preset": "classic"}, noise=(60_000, 40)),
    "colour": Workload({"preset": "classic"}, noise=(12_000, 32, 32, 3)),
    "batch512": Workload({"preset": "classic", "batch_size": 512}),
    "batch1024": Workload({"preset": "classic", "batch_size": 1_024}),
    **{name: Workload(REGULARISED | {"activation": name}) for name in ("sigmoid", "tanh", "gelu")},
    "conv": convolutional("16x5,pool,32x5,pool", 20_000),
    "conv-batch": convolutional("16x5,pool,32x5,pool", 20_000, norm="batch"),
    "conv3": convolutional("32x3,pool,64x3,pool", 10_000),
    "conv3-batch": convolutional("32x3,pool,64x3,pool", 10_000, norm="batch"),
    "unpooled": convolutional("32x3,64x3,pool", 2_500),
    "conv-colour": convolutional("16x3:same,pool,32x3:same,pool,64x3:same,pool", 7_000, 32, 32, 3),
    "lenet": convolutional("6x5,pool,20x5,pool", 20_000),
    "conv-signal": convolutional("25x5,pool,25x3,pool,25x3", 35_000, 40),
    "conv-layer": convolutional("16x5,pool,32x5,pool", 20_000, norm="layer"),
    "dense-batch": Workload({"preset": "classic", "norm": "batch"}),
}
PEERS = ["PyTorch", "JAX"]
FRAMEWORKS = {"digitlab": digitlab_epoch, "PyTorch": torch_epoch, "JAX": jax_epoch}


def compare(name: str, workload: Workload, peers: list[str], repeats: int) -> None:
    frameworks = {name: FRAMEWORKS[name] for name in ("digitlab", *peers)}
    contenders: dict[str, Setup] = {
        f"{framework}/{threads}": partial(epoch, workload, threads)
        for framework, epoch in frameworks.items()
        for threads in thread_counts()
    }
    seconds = medians(contenders, repeats)
    best = {f: min(seconds[f"{f}/{threads}"] for threads in thread_counts()) for f in frameworks}
    ratios = (f"{best[peer] / best['digitlab']:.2f}× {peer}" for peer in peers)
    print(f"{name}: {', '.join(ratios)}")
    print(
        "  seconds, by framework/threads:",
        *(f"{k} {v:.3f} " for k, v in seconds.items()),
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--fashion", metavar="FOLDER", help="Fashion-MNIST's files, for its row")
    arguments = parser.parse_args()
    announce()
    chosen = {name: WORKLOADS[name] for name in arguments.only}
    if arguments.fashion:
        chosen["fashion"] = Workload({"preset": "classic"}, data=arguments.fashion)
    for title, each in chosen.items():
        compare(title, each, arguments.peers, arguments.repeats)
