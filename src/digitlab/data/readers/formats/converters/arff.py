"""Converts an ARFF file to CSV."""

from typing import BinaryIO

import pandas as pd
import scipy.io.arff


def convert(given: str, converted: BinaryIO) -> None:
    table = pd.DataFrame(scipy.io.arff.loadarff(given)[0])
    table = table.map(lambda cell: cell.decode() if isinstance(cell, bytes) else cell)
    table.to_csv(converted, index=False)
