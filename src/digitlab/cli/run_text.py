"""How runs look in the terminal."""

from collections.abc import Sequence

from digitlab import wording
from digitlab.analysis.evaluation import Evaluation
from digitlab.cli.console import note, print_table, say
from digitlab.cli.preview import print_preview
from digitlab.data.dataset import DataInfo, Dataset
from digitlab.settings.description import as_text
from digitlab.settings.options import STORED
from digitlab.store.run import StoredRun
from digitlab.studies import resuming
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
    for checkpoint, epoch, accuracy, loss in tables.run_scores(record).rows:
        line = f"Test accuracy {accuracy}, loss {loss} ({checkpoint}: epoch {epoch})"
        say(line, "bold" if checkpoint == "selected" else "")
    if record.test and (error := record.test.selected.calibration_error) is not None:
        say(f"Calibration error {error:.4f}: the mean gap between confidence and accuracy", "dim")
    for warning in filter(None, [record.message, *record.warnings]):
        say(warning, "yellow")
    print_traceback(record.traceback)
    if record.status == "stopped" and not resuming.obstacle(run):
        say(f"To resume it: {resuming.command_to_resume(run)}", "dim", wrap=False)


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


def print_evaluations(evaluations: Sequence[Evaluation], record: Record) -> None:
    first = evaluations[0]
    assert record.test
    # On new data, the score with every branch is known only if it is among these.
    whole = first.accuracy if first.data else record.test[first.checkpoint].accuracy
    has_whole = not (first.data and first.removed_branches)
    images = f"{first.images:,} " + (f"images of {first.data}" if first.data else "test images")
    say(f"Run {first.run}, {first.checkpoint} checkpoint, {images}", "bold")
    rows = [
        (
            as_text(evaluation.removed_branches),
            f"{evaluation.accuracy:.2%}",
            f"{100 * (evaluation.accuracy - whole):+.2f}"
            if evaluation.removed_branches and has_whole
            else "",
            wording.loss(evaluation.loss),
            "collapsed to one answer" if evaluation.collapsed else "",
        )
        for evaluation in evaluations
    ]
    if record.spec.residual:
        print_table(("Removed branches", "Accuracy", "Points", "Loss", ""), rows, "<>>><")
    else:
        print_table(("Accuracy", "Loss", ""), [(row[1], *row[3:]) for row in rows], ">><")
    for text in first.notes:
        say(text, "dim")
    for text in first.warnings:
        say(text, "yellow")
    if len(evaluations) == 1:
        say()
        classes = first.per_class_accuracy.items()
        print_table(
            ("Class", "Accuracy"),
            [(c, "no images" if a is None else f"{a:.2%}") for c, a in classes],
            "<>",
        )
