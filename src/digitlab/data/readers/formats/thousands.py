"""Takes the separators of thousands out of a table's lines, and leaves its decimal marks."""

import re

from digitlab.data.readers.formats.dialect import Line
from digitlab.data.readers.formats.table import UNITS
from digitlab.data.readers.source import DataError

LEADING = r"[1-9]\d{0,2}"
SPACES = " \u00a0\u202f'’"  # which can only separate thousands
OTHER_MARK = {".": ",", ",": "."}


class Thousands:
    """Reads one table a chunk at a time, and remembers the decimal marks seen so far."""

    def __init__(self, name: str, separator: str) -> None:
        self._name, self._separator, self._marks = name, separator.strip(" ") or " \t", set[str]()

    def _cell(self, number: str, *, has_comma: bool = False) -> re.Pattern[str]:
        """Match a cell that is just this number. Between commas, one with a comma is in quotes."""
        if has_comma and self._separator == ",":
            return re.compile(rf'(?<=")[-{UNITS}]*(?:{number})[{UNITS}]*(?=")')
        ends = re.escape(self._separator) + '"'
        return re.compile(rf"(?<![^{ends}])[-{UNITS}]*(?:{number})[{UNITS}]*(?![^{ends}\r\n])")

    def _shows(self, mark: str, chunk: list[Line]) -> bool:
        """Whether some cell makes sense only if this is the decimal mark."""
        own, other = re.escape(mark), re.escape(OTHER_MARK[mark])
        plain = rf"(?!{LEADING}{own}\d{{3}}(?!\d))\d+{own}\d+"
        grouped = rf"{LEADING}{other}\d{{3}}(?:(?:{other}\d{{3}})+|(?:{other}\d{{3}})*{own}\d+)"
        cells = [self._cell(plain, has_comma=mark == ","), self._cell(grouped, has_comma=True)]
        if mark == ".":  # Dollars and pounds have two decimals, so three digits are thousands.
            cells.append(re.compile(rf"[$£]{LEADING},\d{{3}}(?!\d)(?=[\";\t]|$)"))
        return any(cell.search(text) for _, text in chunk for cell in cells)

    def _without(self, signs: str, chunk: list[Line]) -> list[Line]:
        decimal_marks = OTHER_MARK.get(signs, ".,")
        number = rf"{LEADING}(?:[{signs}]\d{{3}})+(?:[{decimal_marks}]\d+)?"
        cell, table = self._cell(number, has_comma="," in signs), str.maketrans("", "", signs)
        return [(at, cell.sub(lambda found: found[0].translate(table), text)) for at, text in chunk]

    def removed(self, chunk: list[Line]) -> list[Line]:
        if " " not in self._separator:
            chunk = self._without(SPACES, chunk)
        self._marks |= {mark for mark in {*OTHER_MARK} - self._marks if self._shows(mark, chunk)}
        if len(self._marks) == 1:
            return self._without(OTHER_MARK[min(self._marks)], chunk)
        # Locales that mark thousands with a point separate cells by semicolons.
        marks = ",." if self._separator == ";" and not self._marks else ","
        either = self._cell(rf"{LEADING}([{marks}])\d{{3}}", has_comma=True)
        for at, text in chunk:
            if found := either.search(text):
                mark = "comma" if found[1] == "," else "point"
                problem = f"the {mark} in {found[0].strip()} may mark thousands or decimals"
                remedy = "save it with decimal points, and with no separators of thousands"
                raise DataError(f"{self._name}, line {at}", f"{problem}; {remedy}")
        return chunk
