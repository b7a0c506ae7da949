"""Reads a table's rows: as pictures if possible, or else as typed columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from digitlab import wording
from digitlab.data.dataset import Column, are_named
from digitlab.data.numbers import MOST_COLUMNS
from digitlab.data.readers.formats.column_types import read_columns, typed, words_in
from digitlab.data.readers.formats.table import ID_NAME, INDEX_NAME, DataTable, counts_up
from digitlab.data.readers.labels import summaries
from digitlab.data.readers.labels.columns import (
    LABEL_OR_TARGET,
    column_called,
    label_among_features,
    label_column,
    parts_of_rows,
    split_column,
)
from digitlab.data.readers.labels.pixel_rows import pictures_in
from digitlab.data.readers.source import DataError, ReadOptions, Source, check_size


def rows_of(table: DataTable, label: str | None, options: ReadOptions) -> Source:
    """Read a table's rows. `label` is the label column that the user chose, if any."""
    _check_no_slipped_row(table)
    check_size(table.name, len(table), len(table.columns))
    if any(c.is_label and c.name.casefold() == str(label).casefold() for c in options.columns):
        label = None  # It is found as the other columns are, and a test table may lack it.
    chosen = None if label is None else column_called(table, label, "--labels")
    if options.columns:
        return _like_training(table, chosen, options)
    ignored = {column_called(table, each, "--ignore") for each in options.ignore}
    if chosen in ignored:
        raise DataError(table.name, f"{label} is named both by --labels and by --ignore")
    rest = sorted({*table.columns} - ignored - {split_column(table)})
    if source := pictures_in(table, rest, label, options):
        return _with_table(source, table, label_column(table, label))
    return _as_columns(table, rest, chosen, options)


def _check_no_slipped_row(table: DataTable) -> None:
    """Refuse a row that is shifted into an unnamed and mostly empty last column."""
    last = max(table.columns, default=0)
    if last in table.others and not (table.header and table.header[last]):
        filled = np.flatnonzero(table.cells(last) != "")
        if len(filled) < len(table) / 2:
            problem = f"it has a value in column {last + 1}, which is empty in most rows"
            raise DataError(table.place(filled[0]), problem)


def _as_columns(
    table: DataTable, rest: list[int], label: int | None, options: ReadOptions
) -> Source:
    """Find the training table's label, and give each other column its type."""
    first = table.columns[:1] if table.lines and len(table) > 20 else []
    indexes = {*table.named(INDEX_NAME), *(at for at in first if counts_up(table.text(at)))}
    ids = table.named(ID_NAME)
    reasons: dict[int | None, str] = dict.fromkeys({*table.columns} - {*rest}, "ignored")
    reasons |= dict.fromkeys(indexes, "row numbers") | {split_column(table): "each row's part"}
    columns = {
        at: Column(name, left_out=reasons[at]) if at in reasons else typed(table, at, at in ids)
        for at, name in table.names.items()
        if at != label
    }
    if label is None and (options.labels_come_apart or not options.needs_labels):
        label = next((at for at in table.named(LABEL_OR_TARGET) if at in rest), None)
    elif label is None and (others := [at for at in rest if at not in indexes and at not in ids]):
        label = label_among_features(table, others)
    if label is not None:
        columns = dict(
            sorted({**columns, label: Column(table.names[label], is_label=True)}.items())
        )
    left_out = "; ".join(f"{c.name} ({c.left_out})" for c in columns.values() if c.left_out)
    if not (used := [at for at, column in columns.items() if column.is_used]):
        problem = f"no column can be an input: {left_out or 'there is only the label'}"
        raise DataError(table.name, f"{problem}. If it labels images, name those as the data")
    source = read_columns(table, used, tuple(columns.values()))
    if len(used) > MOST_COLUMNS and not any(each.words for each in source.columns):
        source.columns = ()
    source.warnings[:0] = [f"Columns left out: {left_out}."] if left_out else []
    if not table.header and table.lines and used[0] == 0 and _could_be_ids(table.values(0)):
        source.warnings.append("Column 1 is an input. If it holds IDs, give --ignore 1.")
    return _labelled(source, table, label)


def _could_be_ids(values: NDArray[Any]) -> bool:
    return not (values % 1).any() and len(np.unique(values)) > 0.9 * len(values)


def _like_training(table: DataTable, label: int | None, options: ReadOptions) -> Source:
    """Read the training table's columns in another table: by name, or else by position."""
    columns = options.columns
    if table.header and are_named(columns):
        places = {name.casefold(): at for at, name in table.names.items()}
    else:
        places = _by_position(table, label, columns)
    used = [each.name for each in columns if each.is_used]
    if missing := [name for name in used if name.casefold() not in places]:
        problem = f"it lacks the training data's column {wording.some(missing)}"
        raise DataError(table.name, f"{problem}; name its columns alike")
    features = [places[name.casefold()] for name in used]
    labels = [each.name.casefold() for each in columns if each.is_label]
    label = places.get(labels[0]) if label is None and labels else label
    spare = sorted({*table.columns} - {*features})
    if label is None and not labels and options.needs_labels and not options.labels_come_apart:
        label = label_among_features(table, spare) if spare else None
    source = read_columns(table, features, columns)
    return _labelled(source, table, label if options.needs_labels else None)


def _by_position(
    table: DataTable, label: int | None, columns: tuple[Column, ...]
) -> dict[str, int]:
    """Match a table that has all the training table's columns, or lacks those that are unused."""
    without_label = [each for each in columns if not each.is_label]
    layouts = columns, without_label, [each for each in columns if each.is_used]
    for places in (table.columns, [at for at in table.columns if at != label]):
        for layout in layouts:
            if len(layout) == len(places):
                return {c.name.casefold(): at for c, at in zip(layout, places, strict=True)}
    found = wording.counted(len(table.columns), "column")
    problem = f"it has {found}, but the training data has {len(without_label):,} beside its label"
    raise DataError(
        table.name, f"{problem}; give it the same ones, or name its label with --labels"
    )


def _labelled(source: Source, table: DataTable, label: int | None) -> Source:
    """Give the rows their labels, and leave out those that lack one, unless all do."""
    source = _with_table(source, table, label)
    if label is None:
        return source
    summaries.check_no_totals(table, source.pixels[:, 0])
    words, inverse = words_in(table, label)
    has_label = np.array(list(map(bool, words)))[inverse]
    source.labels = table.cells(label) if has_label.any() else None
    source.notes.append(f"labels from {table.title(label)}")
    if has_label.all() or not has_label.any():
        return source
    source = source.take(np.flatnonzero(has_label).tolist())
    count = wording.counted(int((~has_label).sum()), "row")
    source.warnings.append(f"Left out {count} of {source.short_name} with no label.")
    return source


def _with_table(source: Source, table: DataTable, label: int | None) -> Source:
    """Add the rows' IDs, line numbers, index and parts to the source."""
    summaries.check_no_summary_word(table, label)
    unused = [each.name.casefold() for each in source.columns if each.left_out]
    known = {name for name in unused if name.endswith("id")}
    ids = [at for at, name in table.names.items() if name.casefold() in known]
    ids += [at for at in table.named(ID_NAME) if at != label]
    source.ids = table.text(ids[0]) if ids else None
    source.lines, source.index, source.parts = table.lines, table.index(), parts_of_rows(table)
    return source
