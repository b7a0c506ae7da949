"""The kinds of value that settings take.

A parser takes a value as typed or as Python gives it, and raises ValueError if it is invalid.
"""

import csv
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from digitlab.errors import SettingError

MAX_LAYERS = 64
MAX_WIDTH = 65_536
MAX_FILTERS, MAX_WINDOW = 1_024, 255
POOL_NAMES = ("pool",)
MAX_IMAGE_PIXELS = 512 * 512
LONGEST_NAME = 60
NONE = "none"
BUILT_IN = "built-in"
CODE = re.compile(r"(?P<file>.+\.py):(?P<name>[\w.]+)|python:.+", re.DOTALL)


@dataclass(frozen=True)
class Kind:
    allowed: str
    parse: Callable[[Any], Any]
    choices: tuple[str, ...] = ()
    takes_code: bool = False
    is_list: bool = False  # Its values hold commas, so a slash separates several of them.
    is_repeated: bool = False  # Its flag may be given several times.
    number: type | None = None  # int or float, if it can be tuned over a range


def integer(low: int, high: int) -> Kind:
    def parse(value: object) -> int:
        text = str(value).strip()
        if re.fullmatch(r"\d{1,3}(,\d{3})+", text):
            text = text.replace(",", "")
        number = float(text)
        if not (low <= number <= high and number.is_integer()):
            raise ValueError
        return int(number)

    return Kind(f"a whole number from {low:,} to {high:,}", parse, number=int)


def real(allowed: str, holds: Callable[[float], bool]) -> Kind:
    def parse(value: object) -> float:
        number = float(str(value)) + 0.0  # The sum turns -0 into 0.
        if not holds(number):
            raise ValueError
        return number

    return Kind(allowed, parse, number=float)


def fraction(allowed: str, holds: Callable[[float], bool]) -> Kind:
    """Return a kind of number that may also be written as 8/255 or as 90%."""
    plain = real(allowed, holds)

    def parse(value: object) -> object:
        above, _, below = str(value).replace("%", "/100").partition("/")
        return plain.parse(float(above) / (float(below or 1) or float("nan")))

    return Kind(allowed, parse, number=float)


def one_of(*choices: str) -> Kind:
    def parse(value: object) -> str:
        return choices[choices.index(str(value).strip().lower())]

    return Kind(f"one of {', '.join(choices)}", parse, choices)


def or_word(word: str, kind: Kind) -> Kind:
    def parse(value: object) -> object:
        return word if str(value).strip().lower() == word else kind.parse(value)

    return Kind(f"{kind.allowed}, or {word}", parse, is_list=kind.is_list)


def or_none(kind: Kind) -> Kind:
    def parse(value: object) -> object:
        return None if str(value).strip().lower() == NONE else kind.parse(value)

    return Kind(f"{kind.allowed}, or {NONE}", parse, number=kind.number)


def or_all(kind: Kind) -> Kind:
    return or_word("all", kind)


def is_code(value: object) -> bool:
    """Whether a setting's value names the user's code: FILE.py:NAME, or a Python callable."""
    return isinstance(value, str) and bool(CODE.fullmatch(value))


def or_code(kind: Kind) -> Kind:
    """Extend a kind to accept the name of the user's code, which parsing never runs.

    If there is only one built-in choice, None and "none" mean that choice too.
    """

    def parse(value: object) -> object:
        if is_code(value):
            return value
        is_default = len(kind.choices) == 1 and str(value).strip().lower() in (NONE, "builtin")
        return kind.choices[0] if is_default else kind.parse(value)

    allowed = f"{', '.join(kind.choices)}, or your own as FILE.py:NAME"
    return Kind(allowed, parse, kind.choices, takes_code=True)


def measure_or_code(*names: str) -> Kind:
    """Return the kind of a measure: one of these names, or the name of the user's function."""
    built_in = or_code(one_of(*names))

    def parse(value: object) -> object:
        return built_in.parse(value if is_code(value) else str(value).replace("_", "-"))

    return Kind(built_in.allowed, parse, names, takes_code=True)


def several(kind: Kind) -> Kind:
    """Extend a kind to a list. A comma in brackets is part of a callable's name."""

    def parse(value: object) -> tuple[object, ...]:
        texts = map(str, value if isinstance(value, list | tuple) else [value])
        items = [item.strip() for text in texts for item in re.split(r",(?![^(]*\))", text)]
        return tuple(dict.fromkeys(kind.parse(item) for item in items if item.lower() != NONE))

    return Kind(kind.allowed, parse, is_list=True, is_repeated=True)


def _items(value: object) -> list[object]:
    if str(value).strip().lower() == NONE:
        return []
    if isinstance(value, str):
        return list(re.split(r"\s*,\s*|\s+", text)) if (text := value.strip("[](), ")) else []
    if isinstance(value, Mapping):  # Its values would be lost.
        raise ValueError
    return list(value) if isinstance(value, Iterable) else [value]


def _widths(value: object) -> tuple[int, ...]:
    items = _items(value)
    # In 1,024 the comma could only be a separator of thousands.
    is_garbled = any(re.match(r"0\d", str(item)) for item in items)
    if is_garbled or len(items) > MAX_LAYERS or not str(value).strip():
        raise ValueError
    return tuple(map(integer(1, MAX_WIDTH).parse, items))


def filters_in(text: str) -> tuple[int, int, bool] | None:
    """Read a text such as 32x3:same as the filters, their size and whether the size is kept."""
    found = re.fullmatch(r"(\d+)x(\d+)(?:x\2)?(?::(same|valid))?", text)
    return (int(found[1]), int(found[2]), found[3] == "same") if found else None


def _convolutions(value: object) -> tuple[str, ...]:
    text = ",".join(map(str, _items(value))).lower()
    stack: list[str] = []
    for item in _items(re.sub(r",?[x×*],?", "x", text.replace("maxpool", "pool"))):
        filters, size, same = filters_in(str(item)) or (0, 0, False)
        if 0 < filters <= MAX_FILTERS and 0 < size <= MAX_WINDOW:
            stack.append(f"{filters}x{size}" + ":same" * same)
        elif item in POOL_NAMES and stack and stack[-1] not in POOL_NAMES:
            stack.append(str(item))
        elif re.search(r"[a-z]{2}", str(item)) and item not in POOL_NAMES:
            known = "layers such as 16x5 and 32x3:same, all of stride 1, and pool for max pooling"
            others = "activation, norm, dropout and widths are settings of their own"
            raise SettingError("convolutions", f"take {known}, and no {item!r:.40}; {others}")
        else:
            raise ValueError
    if len(stack) > MAX_LAYERS or not str(value).strip():
        raise ValueError
    return tuple(stack)


def _branches(value: object) -> tuple[int, ...]:
    return tuple(map(integer(0, MAX_WIDTH).parse, _items(value)))


def unit_ranges(value: object) -> list[tuple[int, int, int]]:
    """Read a text such as 1:0-9,12,2:5 as (hidden layer, first unit, last unit).

    A unit without a layer takes the last one named, or else layer 1.
    """
    ranges, layer = [], 1
    for item in _items(value):
        if not (found := re.fullmatch(r"(?:(\d+):)?(\d+)(?:(?:-|\.\.)(\d+))?", str(item))):
            raise ValueError
        layer, first, last = int(found[1] or layer), int(found[2]), int(found[3] or found[2])
        if layer < 1 or last < first:
            raise ValueError
        ranges.append((layer, first, last))
    return ranges


def _units(value: object) -> str:
    if isinstance(value, Mapping):
        value = [f"{layer}:{unit}" for layer, units in value.items() for unit in _items(units)]
    if not str(value).strip():
        raise ValueError
    ranges = unit_ranges(value)
    return ",".join(f"{n}:{a}" + f"-{b}" * (b > a) for n, a, b in ranges) or NONE


def _drop_rate(value: object) -> float | tuple[float, ...] | str:
    text = str(value).strip().lower()
    if text.startswith("linear:"):
        return f"linear:{SHARE.parse(text.removeprefix('linear:'))!r}"
    first, *others = map(SHARE.parse, _items(value))
    return (first, *others) if others else float(first)


def shares_by_class(text: str) -> dict[str, float]:
    """Read a text such as 7=0.02,3=0. A class's name may hold commas."""
    if text.strip().lower() == NONE:
        return {}
    *pairs, rest = re.split(r"\s*=\s*([\d.]+(?:e-?\d+)?%?)(?:\s*[,;]\s*|\s+|$)", text.strip())
    names = [unicodedata.normalize("NFC", name) for name in pairs[::2]]
    shares = [float(each.rstrip("%")) / (100 if "%" in each else 1) for each in pairs[1::2]]
    if rest or not names or not all(names) or len(set(names)) < len(names) or max(shares) > 1:
        raise ValueError
    return dict(zip(names, shares, strict=True))


def _kept_shares(value: object) -> str:
    if isinstance(value, Mapping):
        value = ",".join(f"{name}={share}" for name, share in value.items()) or NONE
    shares = sorted(shares_by_class(str(value)).items())
    return ",".join(f"{name}={share:.12g}" for name, share in shares if share < 1) or NONE


def _switch(value: object) -> bool:
    spellings = ("false", "true", "no", "yes", "off", "on", "0", "1")
    return bool(spellings.index(str(value).strip().lower()) % 2)


def _text(value: object) -> str:
    text = str(value).strip()
    if not text or len(text) > 200 or not text.isprintable():
        raise ValueError
    return NONE if text.lower() == NONE else text


def _name(value: object) -> str:
    """Parse the name of a run or a study, and refuse one that could be mistaken for an ID."""
    text = " ".join(str(value).split())
    is_taken = re.fullmatch(
        r"latest|none|[0-9a-f]{10}|(stored|weights):.*|.*:(final|selected|initial)", text.lower()
    )
    if is_taken or not (0 < len(text) <= LONGEST_NAME and text.isprintable()):
        raise ValueError
    return text


def _sides(value: object) -> list[object]:
    return _items(re.sub("[xX×]", ",", value) if isinstance(value, str) else value)


def _image_size(value: object) -> tuple[int, int]:
    sides = _sides(value)
    height, width = map(integer(1, MAX_IMAGE_PIXELS).parse, sides * 2 if len(sides) == 1 else sides)
    if height * width > MAX_IMAGE_PIXELS:
        raise ValueError
    return height, width


def _inches(value: object) -> tuple[float, float]:
    width, height = map(real("", lambda side: 1.5 <= side <= 20).parse, _sides(value))
    return width, height


def _columns(value: Any) -> tuple[str, ...]:
    """Parse a list of columns. In a text, a name with a comma needs double quotes."""
    if isinstance(value, str | int):
        value = next(csv.reader([str(value)], skipinitialspace=True))
    return tuple(filter(None, (str(each).strip() for each in value)))


def _labels(value: object) -> object:
    if not isinstance(value, str | int | os.PathLike):
        raise ValueError
    return str(value) if isinstance(value, int) else value


SWITCH = Kind("true or false", _switch)
TEXT = Kind("a line of at most 200 characters", _text)
NAME_TEXT = Kind(
    f"1 to {LONGEST_NAME} characters that do not look like an ID, latest or ID:final",
    _name,
)
SHARE = real("a number from 0 up to, but not including, 1", lambda share: 0 <= share < 1)
WIDTHS = Kind(
    f"up to {MAX_LAYERS} whole numbers from 1 to {MAX_WIDTH:,}, such as 300,100 or 1024, or none",
    _widths,
    is_list=True,
)
CONVOLUTIONS = Kind(
    f"convolutions of up to {MAX_FILTERS:,} filters x a size, each with at most one pool after it, "
    "such as 16x5,pool,32x3:same, or none",
    _convolutions,
    is_list=True,
)
BRANCHES = or_all(Kind("branch numbers such as 1,3, or none", _branches, is_list=True))
UNITS = Kind("hidden layers and their units, such as 1:0-9,2:5, or none", _units, is_list=True)
DROP_RATE = Kind(
    f"{SHARE.allowed}, or one for each droppable branch, or linear:0.5", _drop_rate, number=float
)
KEPT_SHARES = Kind(
    "classes with shares from 0 to 1, such as 7=0.02,3=0, or none", _kept_shares, is_list=True
)
IMAGE_SIZE = Kind(
    f"a height and a width such as 16x8, of at most {MAX_IMAGE_PIXELS:,} pixels", _image_size
)
INCHES = Kind("a width and a height in inches, each from 1.5 to 20, such as 6.5x3", _inches)
COLUMNS = Kind("names or numbers of columns, such as id,3", _columns, is_list=True)
LABELS = Kind("a file or a column", _labels)
AS_GIVEN = Kind("a path", lambda value: value)
