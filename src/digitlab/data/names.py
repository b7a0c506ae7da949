"""Gives classes their names, in a way that can never shift or swap them."""

import contextlib
import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from digitlab import wording
from digitlab.data.classes import NO_LABEL
from digitlab.data.files import plain_text, printable
from digitlab.data.readers.formats.table import number
from digitlab.errors import SettingError

SETTING = "class_names"
HEADER = re.compile(
    r"(class|label|category|digit|letter)?[-_ ]?(names?|es|s)?|categories", re.IGNORECASE
)
NAME_COLUMN = re.compile(r"name|char|desc|title", re.IGNORECASE)
LABEL_COLUMN = re.compile(r"label|class|target", re.IGNORECASE)
EMNIST_MAPPING = re.compile(r"emnist-.*mapping\.txt")
PAIR = re.compile(r"([^\s:=.)]+)(?:\s*[:=]\s*|[.)]?\s+)(.+)")
Names = Sequence[str] | Mapping[str, str]  # in the labels' rising order, or by label


def names_file(given: object) -> Path | None:
    is_short = isinstance(given, str | Path) and len(str(given)) < 256
    path = Path(str(given)).expanduser()
    return path if is_short and path.is_file() else None


def name_classes(labels: Sequence[str], given: Any, implied: Mapping[str, str]) -> tuple[str, ...]:
    """Return each label's name, from the user's `given` names or else the files' `implied`."""
    if given is None:
        names = tuple(implied.get(label, "") for label in labels)
        return names if all(names) and len(set(names)) == len(names) else tuple(labels)
    parsed = _parse(given, labels)
    names = _by_label(labels, parsed) if isinstance(parsed, Mapping) else _in_order(labels, parsed)
    if not all(names) or len(set(names)) < len(names):
        raise SettingError(SETTING, "must give each class a different name, as in cat,dog")
    if garbled := [printable(name) for name in names if printable(name) != name]:
        raise SettingError(SETTING, f"gives the name {garbled[0]}, which is not UTF-8")
    return tuple(map(plain_text, names))


def is_minus_one_a_class(labels: Sequence[str], given: Any, implied: Mapping[str, str]) -> bool:
    """Whether the label -1 is a class, as it is beside +1, or marks unlabelled images."""
    others = set(labels) - {NO_LABEL}
    is_signed = len(others) < 2 or any(re.fullmatch(r"-\d+", label) for label in others)
    if given is not None:
        with contextlib.suppress(SettingError):  # Names that do not fit are refused later.
            return bool(name_classes(labels, given, implied))
    if implied:
        return NO_LABEL in implied
    return is_signed or (given is None and others == {"0", "1"})


def _parse(given: Any, labels: Sequence[str]) -> Names:
    if isinstance(given, Mapping):
        return {str(label): str(name).strip() for label, name in given.items()}
    if path := names_file(given):
        return _from_file(path, labels)
    if isinstance(given, Path) or str(given).lower().endswith((".txt", ".csv", ".names", ".json")):
        raise SettingError(SETTING, f"names the file {given}, which is not there")
    names = split_names(given) if isinstance(given, str) else [str(name).strip() for name in given]
    halves = [name.partition("=") for name in names if "=" in name[1:]]
    pairs = {label.strip(): name.strip() for label, _, name in halves}
    return pairs if len(pairs) == len(names) and pairs.keys() & set(labels) else names


def split_names(line: str) -> list[str]:
    separator = max(",;\t|", key=line.count)
    return [
        cell.strip()
        for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    ]


def _lines_of(path: Path) -> list[str]:
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SettingError(SETTING, f"names {path}, which is not UTF-8 text") from error
    lines = (line.strip(" ").rstrip(" \t,;") for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("# ")]


def _from_file(path: Path, labels: Sequence[str]) -> Names:
    lines = _lines_of(path)
    if path.suffix.lower() == ".json":
        return _from_json(path, labels)
    if EMNIST_MAPPING.fullmatch(path.name):  # It gives each label's character by its code.
        codes = (
            match.groups() for line in lines if (match := re.match(r"(\d+) (\d{2,3})\b", line))
        )
        return {label: chr(int(code)) for label, code in codes}
    return _from_lines(lines, labels)


def _from_json(path: Path, labels: Sequence[str]) -> Names:
    """Read names from a JSON list, or from a dictionary of labels to names or the reverse."""
    try:
        found = msgspec.json.decode(
            path.read_text("utf-8-sig"), type=list[str] | dict[str, str | int]
        )
    except msgspec.MsgspecError as error:
        raise SettingError(
            SETTING, f"names {path}, which is not a list or dictionary of names"
        ) from error
    if isinstance(found, dict) and not found.keys() & set(labels):
        found = {str(label): name for name, label in found.items()}
    return _parse(found, labels)


def _from_lines(lines: list[str], labels: Sequence[str]) -> Names:
    """Read one name from each line, perhaps after its label, or all of them from one line."""
    if len(lines) == 1:
        return _parse(split_names(lines[0]), labels)
    rows = [split_names(line) for line in lines]
    while rows and all(
        row[:1] == [""] for row in rows
    ):  # The table does not begin in the first column.
        rows, lines = [row[1:] for row in rows], [line[1:] for line in lines]
    if not any(row[1:] for row in rows):
        rows = [list(match.groups()) for line in lines if (match := PAIR.fullmatch(line))]
    if by_label := _from_columns([row for row in rows if row[1:]], labels):
        return by_label
    names = [_unquoted(line) for line in lines]
    headers = [at for at, name in enumerate(names[:3]) if HEADER.fullmatch(name)]
    return names[headers[-1] + 1 :] if headers and names[headers[-1]] not in labels else names


def _from_columns(rows: list[list[str]], labels: Sequence[str]) -> dict[str, str]:
    """Return names by label, if one column holds most of the labels."""
    columns = list(zip(*rows, strict=False))
    keys = [
        column
        for column in columns
        if 2 * len(set(map(_as_label, column)) & set(labels)) > len(labels)
    ]
    if not keys:
        return {}
    # Row numbers look like labels too, but come first or have no header.
    key = max(keys, key=lambda column: (bool(LABEL_COLUMN.search(column[0])), bool(column[0])))
    names = max(
        (column for column in columns if column is not key),
        key=lambda column: (bool(NAME_COLUMN.search(column[0])), number(column[-1]) is None),
    )
    return dict(zip(map(_as_label, key), names, strict=True))


def _as_label(text: str) -> str:
    value = number(text)
    return str(int(value)) if value is not None and value.is_integer() else plain_text(text)


def _unquoted(name: str) -> str:
    is_quoted = len(name) > 2 and name[0] == name[-1] == '"'
    return name[1:-1].replace('""', '"') if is_quoted else name


def _by_label(labels: Sequence[str], names: Mapping[str, str]) -> tuple[str, ...]:
    if unnamed := [label for label in labels if label not in names]:
        raise SettingError(SETTING, f"gives no name for the label {wording.some(unnamed)}")
    return tuple(names[label] for label in labels)


def _in_order(labels: Sequence[str], names: Sequence[str]) -> tuple[str, ...]:
    # Names that are the labels themselves keep their meaning, in whatever order they come.
    for spelling in (str, str.casefold):
        same = {spelling(name): name for name in names}
        is_numbering = all(label.isdecimal() for label in labels) and len(names) > len(labels)
        if same.keys() >= set(map(spelling, labels)) and not is_numbering:
            return tuple(same[spelling(label)] for label in labels)
    example = f"{labels[0]}={names[0] if names else 'cat'}"
    if not all(label.removeprefix("-").isdecimal() for label in labels):
        problem = f"cannot be matched by order, as the labels are words ({wording.some(labels)})"
        raise SettingError(SETTING, f"{problem}; leave it out, or write pairs such as {example}")
    if len(names) == len(labels):
        return tuple(names)
    # Some classes may be absent, as long as the labels run from 0 to the last name.
    if (labels[0], labels[-1]) == ("0", str(len(names) - 1)):
        return tuple(names[int(label)] for label in labels)
    some = f" ({wording.some(names)})" if names else ""
    problem = (
        f"gives {wording.counted(len(names), 'name')}{some} for {len(labels)} "
        f"classes, whose labels run from {labels[0]} to {labels[-1]}"
    )
    remedy = "remove any title or header, or write pairs such as LABEL=NAME"
    raise SettingError(SETTING, f"{problem}; {remedy}")
