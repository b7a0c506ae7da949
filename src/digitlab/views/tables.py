"""Plain-text tables that any format can show, and the tables of a run."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from digitlab import measures, wording
from digitlab.analysis.answers import beside_commonest
from digitlab.analysis.importance import SCORED_ROWS, Importance
from digitlab.errors import SettingError
from digitlab.measures import MEASURES, Measure
from digitlab.settings.description import recipe
from digitlab.store.run import StoredRun
from digitlab.studies.network_text import describe
from digitlab.studies.record import StudyRecord, StudyRuns
from digitlab.training.record import CHECKPOINTS, Epoch, Record, tracked_measures

PARTS = {"train": "Training", "validation": "Validation"}
BRIEF_ROWS = 30


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # a < or > for each column
    note: str = ""


def lines_of(headers: Sequence[str] | None, rows: Sequence[Sequence[str]], align: str) -> list[str]:
    """Lay rows out in columns of plain text."""
    cells = [headers, *rows] if headers else rows
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    padded = (map("{:{}{}}".format, row, align, widths) for row in cells)
    return ["  ".join(row).rstrip() for row in padded]


def written(value: float, measure: Measure) -> str:
    if math.isnan(value):  # The measure failed, or the run is older than it.
        return "–"
    if not measure.unit:
        return f"{value:{measure.style}}"
    return f"{value:.2%}" if measure.is_share else wording.loss(value)


def with_name(record: Record | StudyRecord) -> str:
    return f"{record.name}: {record.description}" if record.name else record.description


def in_full(study: StudyRuns) -> str:
    """Name a run or a study so that the user can tell whether it is the one that they meant."""
    return f"{study.kind} {study.record.id} ({in_a_list(study.stored_record)})"


def in_a_list(record: Record | StudyRecord) -> str:
    return with_name(record) + (" (imported)" if record.imported else "")


def run_facts(record: Record) -> Table:
    spec = record.spec
    images = f"{spec.images_per_epoch:,} training, {spec.validation_images:,} validation"
    times = map(wording.duration, (record.train_seconds, record.evaluation_seconds))
    threads = wording.counted(record.threads, "thread")
    rows = [
        ("Network", describe(spec, record.data).in_a_table),
        ("Recipe", recipe(spec)),
        ("Data", f"{record.data.name}: {images} and {spec.test_images:,} test {record.data.item}s"),
        ("Engine", f"{record.backend} ({record.instruction_set}), {threads}"),
        ("Time", "{} training, {} evaluation".format(*times)),
    ]
    if record.engine_note:
        rows.insert(4, ("", record.engine_note))
    facts = [record.title, record.status, "imported" if record.imported else None]
    return Table(f"Run {record.id}: {', '.join(filter(None, facts))}", ("", ""), rows, "<<")


def ranking(found: Sequence[Importance], most: int, record: Record) -> Table:
    rows = [(name, f"{100 * drop:z.1f}", f"{rise:z.3f}") for name, drop, rise in found[:most]]
    scored = wording.counted(min(record.spec.validation_images, SCORED_ROWS), "validation row")
    note = f"Each column's values were shuffled among {scored}, one column at a time."
    note += f" These are the first {most} of {len(found)}." * (len(found) > most)
    headers = "Column", "Accuracy falls (points)", "Loss rises"
    return Table("The columns that it relies on", headers, rows, "<>>", note)


def commonest_class(run: StoredRun) -> str:
    """Say what always naming the commonest class would score, if the classes are uneven."""
    data, is_tested = run.record.data, bool(run.record.test)
    return (
        beside_commonest(run.test_labels(), data.class_names)
        if is_tested and not data.bundled
        else ""
    )


def _clock(record: Record) -> tuple[str, Callable[[Epoch], str]]:
    """Return the header and the cells of the column that says when a row was scored."""
    if record.spec.steps:
        return "Step", lambda row: f"{row.step:,}"
    return "Epoch", lambda row: str(row.epoch)


def run_scores(record: Record) -> Table:
    clock, when = _clock(record)
    rows = [
        (name, when(record.row_at(name)), *(written(score[m.name], m) for m in measures.shown()))
        for name in CHECKPOINTS
        if (score := record.test and record.test[name])
    ]
    headers = ("Checkpoint", clock, *(each.title.capitalize() for each in measures.shown()))
    return Table("Test results", headers, rows, "<".ljust(len(headers), ">"))


def history(record: Record, *, in_brief: bool = False) -> Table:
    loss, (clock, when) = MEASURES["loss"], _clock(record)
    columns = {"Training loss": ("train_loss", loss)}
    if "loss" in record.spec.code or record.spec.label_smoothing:
        columns["Objective"] = "objective", loss
    columns |= {
        f"Validation {m.title}": (f"validation_{m.name}", m) for m in measures.shown()[::-1]
    }
    columns |= {
        each.title.capitalize(): (each.name, each) for each in tracked_measures(record.spec)
    }
    epochs, note = record.history, ""
    if in_brief and len(epochs) > BRIEF_ROWS:
        kept = {round(at * (len(epochs) - 1) / 15) for at in range(16)} | {1, 2}
        epochs = [
            e for at, e in enumerate(epochs) if at in kept or e.epoch == record.selected_epoch
        ]
        whole = f"digitlab export {record.id} --format csv --table history"
        note = f"These are {len(epochs)} of {len(record.history):,} rows. For all: {whole}"
    rows = [
        (
            when(epoch),
            *(written(epoch[name], measure) for name, measure in columns.values()),
            wording.duration(epoch.train_seconds),
            "selected" if epoch.epoch == record.selected_epoch else "",
        )
        for epoch in epochs
    ]
    headers = (clock, *columns, "Time", "")
    return Table("History", headers, rows, "<".rjust(len(headers), ">"), note)


def run_tables(record: Record) -> list[Table]:
    return [
        table for table in (run_facts(record), run_scores(record), history(record)) if table.rows
    ]


def named(record: Record, name: str) -> Table:
    """Return a table by its name, for a paper: without the times."""
    timed = history(record)
    untimed = timed._replace(
        headers=timed.headers[:-2], rows=[row[:-2] for row in timed.rows], align=timed.align[:-2]
    )
    tables = {"results": run_scores(record), "history": untimed}
    if name not in (filled := [key for key, table in tables.items() if table.rows]):
        raise SettingError("table", f"must be one that this run has: {', '.join(filled) or 'none'}")
    return tables[name]
