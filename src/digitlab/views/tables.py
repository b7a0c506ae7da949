"""Tables of plain text, for whichever format will show them."""

from collections.abc import Sequence
from typing import NamedTuple

from digitlab import wording
from digitlab.settings.description import as_text, recipe
from digitlab.studies.record import StudyRuns
from digitlab.studies.statistics import Interval
from digitlab.studies.summary import ConfigurationSummary, Summary
from digitlab.training.record import CHECKPOINTS, Record


class Table(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str  # a < or > for each column
    note: str = ""


def estimate(interval: Interval, style: str, scale: float = 1) -> str:
    if interval.mean is None:
        return "–"
    mean, low, high = (
        ""
        if value is None
        else format(scale * value, style.replace(".", "z.") if abs(value) < 1e5 else ".3g")
        for value in (interval.mean, interval.low, interval.high)
    )
    return f"{mean} [{low}, {high}]" if low else mean


def _about_intervals(summary: Summary) -> str:
    several = sum(summary.configurations[0].runs.values()) > 1
    return "Means over seeds, with uncorrected 95% intervals." if several else "From one seed."


def _run_counts(configuration: ConfigurationSummary) -> str:
    counts = {
        **configuration.runs,
        "collapsed": configuration.collapsed,
        "reused": configuration.reused,
    }
    done = f"{counts.pop('completed', 0)}/{sum(configuration.runs.values())}"
    return ", ".join([done, *(f"{count} {state}" for state, count in counts.items() if count)])


def configurations(summary: Summary, checkpoint: str) -> Table:
    rows = [
        (
            c.label,
            estimate(c.test[checkpoint].accuracy.within(1), ".2f", 100),
            estimate(c.test[checkpoint].loss.within(), ".3f"),
            estimate(c.train_seconds.within(), ".2f"),
            _run_counts(c),
        )
        for c in summary.configurations
    ]
    time = "Training (s)" if summary.timings_comparable else "Training (s, not comparable)"
    headers = ("Configuration", "Accuracy (%)", "Loss", time, "Runs")
    return Table(
        f"Test results at the {checkpoint} checkpoint",
        headers,
        rows,
        "<>>><",
        _about_intervals(summary),
    )


def differences(summary: Summary, checkpoint: str) -> Table:
    rows, seeds = [], sum(summary.configurations[0].runs.values())
    for comparison in summary.comparisons:
        change = comparison.at(checkpoint)
        pairs = change.accuracy_difference.seeds
        rows.append(
            (
                comparison.configuration
                + ("" if pairs == seeds else f" ({pairs} of {seeds} seeds)"),
                estimate(change.accuracy_difference, "+.2f", 100),
                estimate(change.loss_difference, "+.3f"),
                *(
                    "–" if count is None else f"{count:.1f}"
                    for count in (change.newly_wrong, change.repaired)
                ),
            )
        )
    headers = ("Configuration", "Accuracy (points)", "Loss", "Newly wrong", "Repaired")
    title = (
        f"Paired differences from {summary.configurations[0].label} at the {checkpoint} checkpoint"
    )
    return Table(title, headers, rows, "<>>>>", _about_intervals(summary))


def class_changes(summary: Summary, checkpoint: str) -> Table:
    changes = {c.configuration: c.at(checkpoint).per_class_change for c in summary.comparisons}
    names = next((list(change) for change in changes.values() if change), [])
    rows = [
        (label, *(f"{change[name]:+.1f}" for name in names))
        for label, change in changes.items()
        if change
    ]
    title = f"Change in correct answers by class at the {checkpoint} checkpoint"
    return Table(
        title,
        ("Configuration", *names),
        rows,
        "<" + ">" * len(names),
        "Repaired minus newly wrong, per seed.",
    )


def by_droppable_branches(summary: Summary) -> Table:
    rows = [
        (
            f"{point.variant}: {point.droppable}" if point.variant else str(point.droppable),
            str(point.configurations),
            *(
                estimate(point.accuracy[checkpoint].within(1), ".2f", 100)
                for checkpoint in CHECKPOINTS
            ),
        )
        for point in summary.by_droppable_branches
    ]
    notes = [
        f"Best order by {best.by} alone{best.variant and ' at ' + best.variant}: "
        f"{as_text(best.order)}."
        for best in summary.best_orders
    ]
    headers = ("Droppable branches", "Configurations", "Selected (%)", "Final (%)")
    return Table(
        "Test accuracy by droppable branches",
        headers,
        rows,
        "<>>>",
        " ".join([_about_intervals(summary), *notes]),
    )


def verdicts(summary: Summary) -> Table:
    rows = [(verdict.subject, verdict.text) for verdict in summary.verdicts]
    corrected = " The p-values are adjusted together by Holm's method." if len(rows) > 1 else ""
    return Table("Verdicts", ("Question", "Verdict"), rows, "<<", summary.scope + corrected)


def study_runs(study: StudyRuns, checkpoint: str) -> Table:
    rows, layout = [], study.layout
    for index, configuration in enumerate(layout.configurations):
        for seed, slot in zip(layout.seeds, study.slots_of(index), strict=True):
            run, stored = study.slots[slot], study.record.slots[slot]
            score = run and run.record.test and run.record.test[checkpoint]
            results = (
                (f"{score.accuracy:.2%}", wording.loss(score.loss))
                if score
                else (study.state(slot), "")
            )
            time = wording.duration(run.record.train_seconds) if run else ""
            rows.append(
                (
                    stored.run or "",
                    configuration.label,
                    str(seed),
                    *results,
                    time,
                    "reused" * stored.reused,
                )
            )
    headers = ("Run", "Configuration", "Seed", "Accuracy", "Loss", "Training", "")
    return Table(f"Runs at the {checkpoint} checkpoint", headers, rows, "<<>>>><")


def study_tables(
    summary: Summary, checkpoints: Sequence[str], *, by_class: bool = True
) -> list[Table]:
    kinds = (
        (configurations, differences, class_changes) if by_class else (configurations, differences)
    )
    tables = [kind(summary, checkpoint) for checkpoint in checkpoints for kind in kinds]
    return [
        table
        for table in (*tables, by_droppable_branches(summary), verdicts(summary))
        if table.rows
    ]


def _network_in_words(record: Record) -> str:
    spec, network = record.spec, record.network
    if spec.has_own_model:
        return f"your own, {spec.model}"
    kind = "residual" if spec.residual else "plain" if spec.widths else "softmax regression"
    return f"{'-'.join(map(str, network.sizes))}, {kind}, {network.parameters:,} parameters"


def run_facts(record: Record) -> Table:
    spec = record.spec
    images = f"{spec.train_images:,} training, {spec.validation_images:,} validation"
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
    return Table(f"Run {record.id}: {spec.title}, {record.status}", ("", ""), rows, "<<")


def run_scores(record: Record) -> Table:
    rows = [
        (name, str(epoch), f"{score.accuracy:.2%}", wording.loss(score.loss))
        for name, epoch in zip(
            CHECKPOINTS, (record.selected_epoch, record.spec.epochs), strict=True
        )
        if (score := record.test and record.test[name])
    ]
    return Table("Test results", ("Checkpoint", "Epoch", "Accuracy", "Loss"), rows, "<>>>")


def history(record: Record) -> Table:
    rows = [
        (
            str(epoch.epoch),
            wording.loss(epoch.train_loss),
            wording.loss(epoch.validation_loss),
            f"{epoch.validation_accuracy:.2%}",
            wording.duration(epoch.train_seconds),
            "selected" if epoch.epoch == record.selected_epoch else "",
        )
        for epoch in record.history
    ]
    headers = ("Epoch", "Training loss", "Validation loss", "Validation accuracy", "Time", "")
    return Table("History", headers, rows, ">>>>><")


def run_tables(record: Record) -> list[Table]:
    return [
        table for table in (run_facts(record), run_scores(record), history(record)) if table.rows
    ]
