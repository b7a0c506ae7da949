"""Plain-text tables that any format can show, and the tables of a run."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from digitlab import measures, wording
from digitlab.errors import SettingError
from digitlab.measures import MEASURES, Measure
from digitlab.settings.description import recipe
from digitlab.studies.record import StudyRecord
from digitlab.training.record import CHECKPOINTS, Record

PARTS = {"train": "Training", "validation": "Validation"}


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # a < or > for each column
    note: str = ""


def written(value: float, measure: Measure) -> str:
    if math.isnan(value):  # The run is older than the measure.
        return "–"
    return f"{value:.2%}" if measure.is_share else wording.loss(value)


def _network_in_words(record: Record) -> str:
    spec, network = record.spec, record.network
    if spec.has_own_model:
        return f"your own, {spec.model}"
    kind = "residual" if spec.residual else "plain" if spec.widths else "softmax regression"
    return f"{'-'.join(map(str, network.sizes))}, {kind}, {network.parameters:,} parameters"


def with_name(record: Record | StudyRecord) -> str:
    return f"{record.name}: {record.description}" if record.name else record.description


def in_full(record: Record | StudyRecord) -> str:
    """Name a run or a study so that the user can tell whether it is the one that they meant."""
    return f"{'run' if isinstance(record, Record) else 'study'} {record.id} ({in_a_list(record)})"


def in_a_list(record: Record | StudyRecord) -> str:
    return with_name(record) + (" (imported)" if record.imported else "")


def run_facts(record: Record) -> Table:
    spec = record.spec
    images = f"{spec.images_per_epoch:,} training, {spec.validation_images:,} validation"
    times = map(wording.duration, (record.train_seconds, record.evaluation_seconds))
    threads = wording.counted(record.threads, "thread")
    rows = [
        ("Network", _network_in_words(record)),
        ("Recipe", recipe(spec)),
        ("Data", f"{record.data.name}: {images} and {spec.test_images:,} test images"),
        ("Engine", f"{record.backend} ({record.instruction_set}), {threads}"),
        ("Time", "{} training, {} evaluation".format(*times)),
    ]
    if record.engine_note:
        rows.insert(4, ("", record.engine_note))
    facts = [record.title, record.status, "imported" if record.imported else None]
    return Table(f"Run {record.id}: {', '.join(filter(None, facts))}", ("", ""), rows, "<<")


def run_scores(record: Record) -> Table:
    rows = [
        (name, str(epoch), *(written(score[each.name], each) for each in measures.shown()))
        for name, epoch in zip(
            CHECKPOINTS, (record.selected_epoch, record.spec.epochs), strict=True
        )
        if (score := record.test and record.test[name])
    ]
    headers = ("Checkpoint", "Epoch", *(each.title.capitalize() for each in measures.shown()))
    return Table("Test results", headers, rows, "<".ljust(len(headers), ">"))


def history(record: Record) -> Table:
    columns = [
        ("train", MEASURES["loss"]),
        *(("validation", m) for m in reversed(measures.shown())),
    ]
    rows = [
        (
            str(epoch.epoch),
            *(written(epoch[f"{part}_{each.name}"], each) for part, each in columns),
            wording.duration(epoch.train_seconds),
            "selected" if epoch.epoch == record.selected_epoch else "",
        )
        for epoch in record.history
    ]
    headers = ("Epoch", *(f"{PARTS[part]} {each.title}" for part, each in columns), "Time", "")
    return Table("History", headers, rows, "<".rjust(len(headers), ">"))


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
