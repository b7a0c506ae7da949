"""Times reading a CSV beside pandas, and says what is read from each table in a folder."""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from timing import Action, announce, medians

from digitlab.data import mnist, own, readers
from digitlab.errors import InputError


def with_pandas(path: Path) -> Action:
    import pandas as pd

    return partial(pd.read_csv, path)


def with_digitlab(path: Path) -> Action:
    """All of loading: parsing, checks, the held-out part and the hash."""
    return partial(own.load, path)


def write_table(path: Path, rows: int) -> Path:
    images, labels = mnist.load().pool
    header = ",".join(["label", *(f"pixel{n}" for n in range(784))])
    np.savetxt(
        path, np.column_stack([labels, images])[:rows], "%d", ",", header=header, comments=""
    )
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    folder = parser.parse_args().folder
    announce()
    for table in sorted(folder.glob("*.csv*")) if folder else ():
        try:
            source, _ = readers.read(table)
            print(f"{table.name}: {source.pixels.shape}, {', '.join(source.notes) or 'no labels'}")
        except InputError as error:
            print(error)
    with tempfile.TemporaryDirectory() as scratch:
        small, large = (write_table(Path(scratch, f"{n}.csv"), n) for n in (6_000, 60_000))
        seconds = medians(
            {
                "pandas": partial(with_pandas, large),
                "large": partial(with_digitlab, large),
                "small": partial(with_digitlab, small),
            },
            repeats=5,
        )
    print(
        f"60,000 rows: {seconds['large'] / seconds['pandas']:.2f}× pandas' time "
        f"({seconds['large']:.2f} s)"
    )
    print(f"ten times the rows: {seconds['large'] / seconds['small']:.1f}× the time")
