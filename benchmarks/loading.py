"""Times loading MNIST in several formats, each beside a plain script on the same library.

Given a folder, it first says what is read from each data set in it.
"""

import argparse
import io
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from timing import Action, announce, medians

from digitlab.data import mnist, own
from digitlab.errors import InputError

COUNTS = (6_000, 60_000)


def encoded(count: int) -> list[bytes]:
    files = []
    for image in mnist.load().pool.images[:count]:
        Image.fromarray(image.reshape(28, 28)).save(content := io.BytesIO(), "PNG")
        files.append(content.getvalue())
    return files


def write_table(path: Path, count: int) -> None:
    images, labels = mnist.load().pool
    header = ",".join(["label", *(f"pixel{n}" for n in range(784))])
    rows = np.column_stack([labels, images])[:count]
    np.savetxt(path, rows, "%d", ",", header=header, comments="")


def write_zip(path: Path, count: int) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, rows in (("train.csv", count), ("test.csv", count // 6)):
            write_table(path.with_name(name), rows)
            archive.write(path.with_name(name), name)


def write_parquet(path: Path, count: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    images = [{"bytes": content, "path": None} for content in encoded(count)]
    pq.write_table(pa.table({"image": images, "label": mnist.load().pool.labels[:count]}), path)


def write_folder(path: Path, count: int) -> None:
    labels = mnist.load().pool.labels[:count]
    for number, (content, label) in enumerate(zip(encoded(count), labels, strict=True)):
        (path / str(label)).mkdir(parents=True, exist_ok=True)
        (path / str(label) / f"{number}.png").write_bytes(content)


def read_table(path: Path) -> object:
    import pandas as pd

    return pd.read_csv(path)


def read_zip(path: Path) -> object:
    with zipfile.ZipFile(path) as archive:
        texts = (io.TextIOWrapper(archive.open(name)) for name in archive.namelist())
        return [np.loadtxt(text, np.uint8, delimiter=",", skiprows=1) for text in texts]


def read_parquet(path: Path) -> object:
    import pyarrow.parquet as pq

    table = pq.read_table(path)
    files = (io.BytesIO(cell["bytes"]) for cell in table["image"].to_pylist())
    return np.stack([np.asarray(Image.open(file)) for file in files]), table["label"].to_numpy()


def read_folder(path: Path) -> object:
    files = sorted(path.glob("*/*.png"))
    images = np.stack([np.asarray(Image.open(file)) for file in files])
    return images, np.array([int(file.parent.name) for file in files])


FORMATS: dict[str, tuple[str, Callable[[Path, int], None], Callable[[Path], object]]] = {
    "a CSV, beside pandas": (".csv", write_table, read_table),
    "a zip of CSVs, beside zipfile and NumPy": (".zip", write_zip, read_zip),
    "Parquet, beside PyArrow and Pillow": (".parquet", write_parquet, read_parquet),
    "a folder of PNGs, beside Pillow": ("", write_folder, read_folder),
}


def reading(read: Callable[[Path], object], path: Path) -> Action:
    return partial(read, path)


def describe(folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        try:
            info = own.load(path).info
            print(f"{path.name}: {info.reading}", *info.warnings)
        except InputError as error:
            print(error.message)


def compare(title: str, scratch: Path) -> None:
    """digitlab's time is all of loading: parsing, checks, the held-out part and the hash."""
    suffix, write, plain = FORMATS[title]
    small, large = (scratch / f"{count}{suffix}" for count in COUNTS)
    for path, count in zip((small, large), COUNTS, strict=True):
        write(path, count)
    contenders = {
        "plain": partial(reading, plain, large),
        "large": partial(reading, own.load, large),
        "small": partial(reading, own.load, small),
    }
    seconds = medians(contenders, repeats=3)
    print(
        f"{title}: {seconds['large'] / seconds['plain']:.2f}× the time ({seconds['large']:.2f} s); "
        f"ten times the images take {seconds['large'] / seconds['small']:.1f}× as long"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    announce()
    if folder := parser.parse_args().folder:
        describe(folder)
    for title in FORMATS:
        with tempfile.TemporaryDirectory() as scratch:
            compare(title, Path(scratch))
