"""How runs look in the terminal."""

from collections.abc import Sequence

from digitlab.analysis.importance import importances
from digitlab.analysis.model import Model
from digitlab.api.sheets import Evaluations
from digitlab.cli.console import note, print_table, say
from digitlab.cli.preview import print_preview
from digitlab.data.dataset import DataInfo, Dataset
from digitlab.settings.options import STORED
from digitlab.store.run import StoredRun
from digitlab.studies import resuming
from digitlab.studies.record import StudyRuns
from digitlab.training.record import Record
from digitlab.views import tables


def print_view(view: tables.Table) -> None:
    say(view.title, "bold")
    print_table(view.headers if any(view.headers) else None, view.rows, view.align)
    if view.note:
        say(view.note, "dim")


def print_reading(data: Dataset) -> None:
    if not data.info.bundled:
        note(f"Read {data.info.name}: {data.info.reading}")
        print_preview(data)


def print_datasets(datasets: Sequence[DataInfo]) -> None:
    rows = [
        (STORED + data.id, f"{data.pool_images + data.test_images:,}", data.name)
        for data in datasets
    ]
    print_table(("Data", "Images", "Name"), rows, "<><")


def print_summary(run: StoredRun) -> None:
    record = run.record
    print_view(tables.run_facts(record))
    say()
    for checkpoint, _, accuracy, loss in tables.run_scores(record).rows[: 1 if run.unstored else 2]:
        when = (
            "" if run.unstored else f" ({checkpoint}: {record.moment(record.row_at(checkpoint))})"
        )
        line = f"Test accuracy {accuracy}, loss {loss}{when}"
        say(line, "bold" if checkpoint == "selected" else "")
    if baseline := tables.commonest_class(run):
        say(baseline)
    if record.test and (error := record.test.selected.calibration_error) is not None:
        say(f"Calibration error {error:.4f}: the mean gap between confidence and accuracy", "dim")
    is_ranked = record.test and record.data.features and run.is_self_contained
    if ranked := is_ranked and importances(Model.of(run)):
        say()
        print_view(tables.ranking(ranked, 5, record))
    for warning in filter(None, [record.message, *record.warnings]):
        say(warning, "yellow")
    print_traceback(record.traceback)
    if record.status == "stopped" and not resuming.obstacle(study := StudyRuns.of_run(run)):
        say(f"To resume it: {resuming.command_to_resume(study)}", "dim", wrap=False)


def print_traceback(trace: str | None) -> None:
    for line in (trace or "").splitlines():
        note(line)


def print_runs(records: Sequence[Record]) -> None:
    rows = [
        (
            record.id,
            f"{record.created.astimezone():%Y-%m-%d %H:%M}",
            f"{record.test.selected.accuracy:.2%}" if record.test else record.status,
            tables.in_a_list(record),
        )
        for record in records
    ]
    print_table(("Run", "Started", "Test", "Settings"), rows, "<<><")


def print_evaluations(evaluations: Evaluations) -> None:
    first, table = evaluations[0], evaluations.sheet.table
    if len(table.rows) == len(evaluations):
        remarks = ["collapsed to one answer" * each.collapsed for each in evaluations]
        rows = [[*row, remark] for row, remark in zip(table.rows, remarks, strict=True)]
        table = table._replace(headers=[*table.headers, ""], rows=rows, align=table.align + "<")
    print_view(table)
    for text in first.notes:
        say(text, "dim")
    for text in first.warnings:
        say(text, "yellow")
    if len(evaluations) == 1:
        say()
        classes = first.per_class_accuracy.items()
        print_table(
            ("Class", "Accuracy"),
            [(c, "not tested" if a is None else f"{a:.2%}") for c, a in classes],
            "<>",
        )
