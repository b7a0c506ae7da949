"""Times the 48-run study beside PyTorch on the same cores, and checks how studies scale."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import msgspec
from process import measure
from timing import Action, announce, medians

from digitlab import machine
from digitlab.data import mnist
from digitlab.data.split import split
from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.studies.design.parsing import parse_design
from digitlab.studies.design.plans import lay_out
from digitlab.training.record import new_id

OPTIONS = {"preset": "small", "plan": "subsets", "train_images": 4_000}
COMMAND = parse_design(OPTIONS).command().split()[1:]


def torch_run(spec: Spec) -> tuple[float, float]:
    import peer_torch

    data = mnist.load()
    train, validation, test = split(data, spec)
    trainer = peer_torch.Trainer(spec, data.info.network(spec), data.pool.take(train), threads=1)
    return trainer.run(data.pool.take(validation), data.test.take(test))


def torch_study() -> Action:
    """The workers stay warm, so PyTorch is not charged for its import, nor for saving anything."""
    specs = lay_out(parse_design(OPTIONS), mnist.INFO).specs()
    pool = ProcessPoolExecutor(machine.usable_cores(), multiprocessing.get_context("spawn"))
    return lambda: list(pool.map(torch_run, specs))


def digitlab_study(jobs: int) -> Action:
    return partial(measure, *COMMAND, f"--jobs={jobs}")


def listing_seconds(count: int) -> float:
    """`digitlab runs`, with this many copies of one run in the store."""
    with tempfile.TemporaryDirectory() as home:
        measure("train", "--preset=small", "--train-images=4000", home=home)
        (run,) = Store(Path(home)).runs().found
        for _ in range(count - 1):
            record = msgspec.structs.replace(run.record, id=new_id())
            folder = run.folder.with_name(record.id)
            folder.mkdir()
            (folder / "run.json").write_bytes(msgspec.json.encode(record))
            for path in run.folder.glob("*.npz"):
                (folder / path.name).hardlink_to(path)
        return min(measure("runs", home=home).seconds for _ in range(3))


if __name__ == "__main__":
    announce()
    cores = machine.usable_cores()
    ours = {f"jobs={jobs}": partial(digitlab_study, jobs) for jobs in {1, 2, cores}}
    seconds = medians({"PyTorch": torch_study, **ours}, repeats=3)
    print("48 runs, seconds:", *(f"{name} {value:.1f} " for name, value in seconds.items()))
    print(f"  {seconds['PyTorch'] / seconds[f'jobs={cores}']:.2f}× PyTorch")
    print(f"  two jobs {seconds['jobs=1'] / seconds['jobs=2']:.2f}× one", flush=True)
    few, many = (measure(*COMMAND, f"--seeds={seeds}", "--epochs=1").megabytes for seeds in (3, 30))
    print(f"peak memory: {few:.0f} MB for 48 runs, {many:.0f} MB for 480")
    print(
        f"digitlab runs: {listing_seconds(1):.2f} s with 1 stored, "
        f"{listing_seconds(5000):.2f} s with 5,000"
    )
