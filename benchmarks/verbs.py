"""Times each verb from the command line, from Python and from the lab, on small and large inputs.

The lab is asked as its page asks it, without a browser. A dash is a verb that it does not have.
"""

import base64
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from PIL import Image
from timing import announce

import digitlab
from digitlab.store import Store
from digitlab.web.lab import Lab

REPEATS = 3
Call = Callable[[], object]


class Row(NamedTuple):
    title: str
    command: list[object]
    python: Call
    lab: Call | None = None


def ask(action: str, state: dict[str, Any], **request: object) -> Call:
    def call() -> None:
        lab = Lab(Store(), lambda session: all(iter(session.advance, False)))
        texts = {name: str(value) for name, value in state.items()}
        reply = lab.handle(action, msgspec.json.encode({"state": texts, **request}))
        assert reply.status == 200, reply.body

    return call


def flags(settings: dict[str, Any]) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def write_pictures(folder: Path, count: int, side: int) -> Path:
    folder.mkdir()
    for number, image in enumerate(digitlab.mnist()[1][0][:count]):
        Image.fromarray(~image).resize((side, side)).save(folder / f"{number}.jpg")
    return folder


def write_sheet(path: Path) -> Path:
    digits = digitlab.mnist()[1][0][:100].reshape(10, 10, 28, 28)
    Image.fromarray(~np.block(list(map(list, digits)))).resize((3000, 3000)).save(path)
    return path


def training_rows() -> Iterator[Row]:
    for size, images, epochs in (("small", 1_000, 1), ("large", 55_000, 5)):
        run: Any = {"preset": "classic", "train_images": images, "epochs": epochs}
        one, four = (run | {"plan": "single", "seeds": seeds} for seeds in (1, 4))
        yield Row(
            f"train, {size}",
            ["train", *flags(run)],
            partial(digitlab.train, **run),
            ask("start", one),
        )
        yield Row(
            f"study, {size}",
            ["study", "--fresh", *flags(four)],
            partial(digitlab.study, fresh=True, **four),
            ask("start", four),
        )


def stored_rows(size: str, id: str, run: str, folder: Path) -> Iterator[Row]:
    opened, bundle = {"id": id}, digitlab.export(id, folder / f"{size}.digitlab")
    panels = ["bar", "status", "tries", "curves", "results", "digits", "explain"]
    yield Row(
        f"show, {size}",
        ["show", id],
        lambda: digitlab.load(id).to_dict(),
        ask("view", opened, panels=panels),
    )
    yield Row(
        f"evaluate, {size}",
        ["evaluate", run, "--remove-branches=1"],
        lambda: digitlab.evaluate(run, [1]),
        ask("view", {"id": run, "removed": 1}, panels=["digits"]),
    )
    yield Row(
        f"evaluate, attacked, {size}",
        ["evaluate", run, "--under=attack=0,0.1,0.2"],
        lambda: digitlab.evaluate(run, under="attack=0,0.1,0.2"),
        ask("view", {"id": run, "condition": "attack", "amount": 0.1}, panels=["breaking"]),
    )
    yield Row(
        f"show, turned, {size}",
        ["evaluate" if id == run else "show", id, "--under=turn=30"],
        partial(digitlab.evaluate if id == run else digitlab.load, id, under="turn=30"),
    )
    yield Row(
        f"compare, {size}",
        ["compare", id, run],
        lambda: str(digitlab.compare(id, run)),
        ask("view", {"ticked": f"{id},{run}"}, panels=["together"]),
    )
    yield Row(f"compare a file, {size}", ["compare", bundle], lambda: str(digitlab.compare(bundle)))
    for suffix, subject in (("html", "report"), ("json", "json"), ("digitlab", "digitlab")):
        verb, path = "report" if suffix == "html" else "export", folder / f"out.{suffix}"
        yield Row(
            f"{verb} .{suffix}, {size}",
            [verb, id, "-o", path],
            partial(getattr(digitlab, verb), id, path),
            ask("download", opened, subject=subject),
        )
    yield Row(
        f"import, {size}",
        ["import", bundle],
        lambda: digitlab.import_file(bundle),
        lambda: Lab(Store(), print).import_file(bundle.open("rb"), bundle.name),
    )
    yield Row(
        f"rename, {size}",
        ["rename", id, size],
        lambda: digitlab.rename(id, size),
        ask("rename", opened, subject=size),
    )
    yield Row(f"runs, {size}", ["runs"], digitlab.runs, ask("view", {}, panels=["earlier"]))


def reading_rows(folder: Path) -> Iterator[Row]:
    run = digitlab.train(preset="sprint").id
    inputs = {
        "a photo": write_pictures(folder / "one", 1, 3000) / "0.jpg",
        "a sheet of 100": write_sheet(folder / "sheet.jpg"),
        "1,000 pictures": write_pictures(folder / "many", 1_000, 200),
    }
    for title, path in inputs.items():
        picture = path.is_file() and {"file": base64.b64encode(path.read_bytes()).decode()}
        yield Row(
            f"predict, {title}",
            ["predict", path, "--run", run],
            partial(digitlab.predict, path, run),
            ask("view", {"id": run}, panels=["pad"], picture=picture) if picture else None,
        )


def rows(folder: Path) -> Iterator[Row]:
    yield from training_rows()
    small = digitlab.train(preset="tiny", train_images=1_000, test_images=1_000, epochs=1).id
    yield from stored_rows("small", small, small, folder)
    large = digitlab.study(preset="wide", plan="subsets", train_images=1_000, epochs=1)
    yield from stored_rows("large", large.id, large.runs[0].id, folder)
    yield from reading_rows(folder)


def seconds(call: Call | None) -> str:
    return (
        f"{statistics.median(timeit.repeat(call, number=1, repeat=REPEATS)):.2f}" if call else "–"
    )


def as_process(arguments: list[object]) -> Call:
    command = [sys.executable, "-m", "digitlab", *map(str, arguments)]
    return lambda: subprocess.run(command, check=True, capture_output=True)


if __name__ == "__main__":
    announce()
    with tempfile.TemporaryDirectory() as home:
        os.environ["DIGITLAB_HOME"] = home
        print(f"{'Seconds':28}{'Command':>9}{'Python':>9}{'Lab':>9}")
        for row in rows(Path(home)):
            cells = map(seconds, (as_process(row.command), row.python, row.lab))
            print(f"{row.title:28}" + "".join(f"{cell:>9}" for cell in cells), flush=True)
