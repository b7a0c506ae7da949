"""Converts a table with a colour image in each row to .npz."""

from typing import BinaryIO

import numpy as np
import pandas as pd


def convert(
    given: str,
    converted: BinaryIO,
    format: str,
    skipped_lines: int,
    pixel_columns: range,
    label_column: int,
    shape: tuple[int, int],
) -> None:
    if format == "text":
        table = pd.read_csv(given, sep=None, engine="python", header=None, skiprows=skipped_lines)
    elif format == "parquet":
        table = pd.read_parquet(given)
    else:
        table = pd.DataFrame(np.load(given))
    pixels = table.iloc[:, pixel_columns].to_numpy()
    # If all the red comes first, then all the green, reshape to (-1, 3, *shape).
    images = pixels.reshape(-1, *shape, 3)
    np.savez(converted, x=images, y=table.iloc[:, label_column].to_numpy(str))
