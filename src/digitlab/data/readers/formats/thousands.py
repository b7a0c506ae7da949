"""Takes the separators of thousands out of a table's lines, and leaves its decimal marks."""

import re

from digitlab.data.readers.formats.dialect import Line
from digitlab.data.readers.source import DataError

START, END = r"(?<![\w.,])", r"(?![\w.,])"
BY_COMMAS = rf"{START}[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d+)?{END}"
BY_POINTS = re.compile(rf"{START}[1-9]\d{{0,2}}(?:\.\d{{3}})+(?:,\d+)?{END}")
DECIMAL_COMMA = rf"{START}(?!{BY_COMMAS})\d[\d.]*,\d+{END}"
DECIMAL_POINT = re.compile(r"\d\.\d")


class Thousands:
    """Reads one table, a chunk at a time, and remembers which decimal mark it has shown."""

    def __init__(self, name: str, separator: str) -> None:
        self._name, self._mark = name, ""
        # Between commas, a number with a comma of its own stands in quotes.
        self._sign, form = ('"', r'(?<=")-?{}(?=")') if separator == "," else (",", "{}")
        self._by_commas = re.compile(form.format(BY_COMMAS))
        self._decimal_comma = re.compile(form.format(DECIMAL_COMMA))

    def removed(self, chunk: list[Line]) -> list[Line]:
        suspects = [(at, text) for at, text in chunk if self._sign in text]
        if not self._mark and any(self._decimal_comma.search(text) for _, text in suspects):
            self._mark = ","
        if self._mark == ",":
            return [(at, _without(".", BY_POINTS, text)) for at, text in chunk]
        for at, text in suspects:
            if found := self._by_commas.search(text):
                if not (self._mark or any(DECIMAL_POINT.search(each) for _, each in chunk)):
                    problem = f"the comma in {found[0]} may mark thousands or decimals"
                    remedy = "save the numbers with decimal points, and no separator of thousands"
                    raise DataError(f"{self._name}, line {at}", f"{problem}; {remedy}")
                self._mark = "."
                return [(at, _without(",", self._by_commas, text)) for at, text in chunk]
        return chunk


def _without(mark: str, number: re.Pattern[str], text: str) -> str:
    return number.sub(lambda found: found[0].replace(mark, ""), text) if mark in text else text
