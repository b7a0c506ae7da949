"""CSV and its kin: one image to a row."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from digitlab.data.readers.layout import Layout, Line, cells_of, find_layout, number, pixel_order
from digitlab.data.readers.source import (
    MAX_IMAGE_PIXELS,
    DataError,
    Shape,
    Source,
    check_size,
    opened,
)

SAMPLED_LINES, CELLS_PER_CHUNK = 30, 2_000_000
LONGEST_LINE = 32 * MAX_IMAGE_PIXELS
FILLED = re.compile(r'[^\s,;|"]')
DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")


def read_table(path: Path, shape: Shape | None) -> Source:
    with opened(path) as stream, io.TextIOWrapper(stream, "utf-8-sig") as text:
        try:
            return _read(str(path), _lines(path, text), shape)
        except UnicodeDecodeError as error:
            raise DataError(
                path, 'it is not UTF-8 text; in a spreadsheet, save it as "CSV UTF-8"'
            ) from error
        except csv.Error as error:
            raise DataError(path, f"it is no table ({error})") from error


def _lines(path: Path, text: IO[str]) -> Iterator[Line]:
    """Without the empty ones."""
    for at, line in enumerate(iter(lambda: text.readline(LONGEST_LINE), ""), 1):
        if len(line) == LONGEST_LINE:
            raise DataError(
                f"{path}, line {at}", f"it is longer than the limit of {LONGEST_LINE:,} characters"
            )
        if FILLED.search(line):
            yield at, line


def _read(name: str, lines: Iterator[Line], shape: Shape | None) -> Source:
    sample = list(itertools.islice(lines, SAMPLED_LINES))
    layout = find_layout(name, sample, shape)
    above = {
        text.strip() for at, text in sample if at < layout.first_line
    }  # joined files repeat them
    rows = (line for line in itertools.chain(sample, lines) if line[1].strip() not in above)
    numbers, blocks, others = [], [], []
    while chunk := list(itertools.islice(rows, 1 + CELLS_PER_CHUNK // layout.columns)):
        numbers += [at for at, _ in chunk]
        check_size(name, len(numbers), layout.shape[0] * layout.shape[1])
        block, cells = _parse_quickly(chunk, layout) or _parse_by_cell(name, chunk, layout)
        blocks.append(block)
        others.append(cells)

    outside = [column for column in range(layout.columns) if column not in layout.pixels]
    columns = dict(
        zip(outside, np.strings.strip(np.concatenate(others).astype(str)).T, strict=True)
    )
    source = Source(name, np.concatenate(blocks), None, lines=numbers)
    label = _settle_ends(source, layout, columns) if layout.ends else layout.label
    for column in columns.keys() - {label, layout.id, *layout.ends, *layout.spare}:
        if len(filled := np.flatnonzero(columns[column] != "")):
            raise DataError(
                source.place(filled[0]),
                f"it has a value in column {column + 1}, which is empty above",
            )
    if label is not None:
        source.labels = columns[label]
        source.notes.append(
            f"labels from column {label + 1}"
            + (f" ({layout.header[label]})" if layout.header else "")
        )
    if layout.id is not None:
        source.ids = columns[layout.id].tolist()
    if layout.spare:
        source.notes.append(
            f"not used: column {', '.join(str(column + 1) for column in layout.spare)}"
        )
    if order := pixel_order(layout):
        source.pixels = source.pixels[:, order]
        source.notes.append("pixels put in the order of their names")
    source.pixels = source.pixels.reshape(-1, *layout.shape)
    return source


def _parse_quickly(chunk: list[Line], layout: Layout) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The pixels and the other cells, by NumPy's reader; None if it cannot."""
    texts, pixels = [text for _, text in chunk], layout.pixels
    for kind in (np.uint8, np.float32):
        row = [
            ("before", object, (pixels.start,)),
            ("pixels", kind, (len(pixels),)),
            ("after", object, (layout.columns - pixels.stop,)),
        ]
        try:
            table = np.loadtxt(
                texts, row, None, layout.separator.strip(" ") or None, quotechar='"', ndmin=1
            )
        except ValueError:
            if layout.separator != ",":
                texts = [DECIMAL_COMMA.sub(".", text) if "," in text else text for text in texts]
        else:
            whole = len(table) == len(chunk)  # a stray quote would swallow lines
            return (
                (table["pixels"].copy(), np.hstack([table["before"], table["after"]]))
                if whole
                else None
            )
    return None


def _parse_by_cell(
    name: str, chunk: list[Line], layout: Layout
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Slower, but it takes more spellings, and says exactly where a row is wrong."""
    block, others, (start, stop) = [], [], (layout.pixels.start, layout.pixels.stop)
    needed = max(stop - 1, layout.label or 0, *layout.ends) + 1
    for at, text in chunk:
        cells = cells_of(text, layout.separator)
        if len(cells) < needed or any(cells[layout.columns :]):
            raise DataError(
                f"{name}, line {at}",
                f"it has {len(cells):,} cells where the other rows have {layout.columns:,}",
            )
        values = list(map(number, cells[start:stop]))
        if None in values:
            column = start + values.index(None)
            found = f"{cells[column][:40]!r} is no number" if cells[column] else "the cell is empty"
            raise DataError(
                f"{name}, line {at}, column {column + 1}", f"{found}, but it should be a pixel"
            )
        block.append(values)
        others.append(cells[:start] + (cells + [""] * layout.columns)[stop : layout.columns])
    with np.errstate(over="ignore"):
        return np.array(block, np.float32), np.array(others, object)


def _settle_ends(source: Source, layout: Layout, columns: dict[int, NDArray[Any]]) -> int:
    """Decides which end column is the label, and gives the other back to the pixels."""
    ends = [
        np.array([number(cell) for cell in columns[end].tolist()], float) for end in layout.ends
    ]
    first, last = (
        _label_likeness(*pair) for pair in zip(ends, source.pixels.T[[0, -1]], strict=True)
    )
    if abs(first - last) < 0.15 or max(first, last) < 0.4:
        problem = (
            "each could be the label"
            if max(first, last) >= 0.4
            else "look like pixels, so there is one class or none"
        )
        raise DataError(
            source.name,
            f"the first and the last column {problem}; add a header that calls the label so",
        )
    pixel = ends[first > last]
    if np.isnan(pixel).any():
        raise DataError(
            source.place(int(np.isnan(pixel).argmax())),
            f"column {layout.ends[first > last] + 1} should be a pixel, but is no number",
        )
    pixel = pixel.astype(np.uint8 if np.isin(pixel, np.arange(256)).all() else np.float32)
    source.pixels = np.column_stack(
        [source.pixels, pixel] if first > last else [pixel, source.pixels]
    )
    return layout.ends[last > first]


def _label_likeness(values: NDArray[Any], neighbour: NDArray[Any]) -> float:
    """Labels are whole, spread over a few values, and unlike the pixel next to them."""
    if np.isnan(values).mean() > 0.05:
        return 2.0
    values = np.nan_to_num(values)
    counts = Counter(values.tolist())
    if (values != values.round()).any() or len(counts) == 1:
        return 0.0
    spread, repeats = 1 - max(counts.values()) / len(values), 1 - (len(counts) - 1) / 256
    with np.errstate(all="ignore"):
        alike = np.nan_to_num(np.corrcoef(values, neighbour)[0, 1]) if len(values) > 30 else 0
    return float(min(1, 3 * spread) * max(0.3, repeats) * (1 - max(0, alike)))
