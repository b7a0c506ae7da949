"""Converts a spreadsheet's first sheet to CSV."""

from typing import BinaryIO

import pandas as pd


def convert(given: str, converted: BinaryIO) -> None:
    pd.read_excel(given, header=None).to_csv(converted, header=False, index=False)
