"""A study's tables."""

from collections.abc import Callable, Sequence
from functools import partial

from digitlab import wording
from digitlab.errors import SettingError
from digitlab.measures import Measure, shown
from digitlab.settings.description import as_text
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats.statistics import Interval
from digitlab.studies.stats.summary import ConfigurationSummary, Summary
from digitlab.training.record import CHECKPOINTS
from digitlab.views.findings import Findings
from digitlab.views.tables import Table

OVER_SEEDS = (
    "Means, with uncorrected 95% intervals over seeds alone. They hold for these very test images, "
    "so a verdict's interval can be wider."
)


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
    return OVER_SEEDS if several else "From one seed."


def _mean(interval: Interval, style: str, scale: float = 1) -> str:
    return estimate(Interval(interval.mean, None, None, interval.seeds), style, scale)


def _run_counts(configuration: ConfigurationSummary, *, with_reused: bool) -> str:
    counts = {
        **configuration.runs,
        "collapsed": configuration.collapsed,
        "reused": configuration.reused if with_reused else 0,
    }
    done = f"{counts.pop('completed', 0)}/{sum(configuration.runs.values())}"
    return ", ".join([done, *(f"{count} {state}" for state, count in counts.items() if count)])


def _measures_of(findings: Findings, checkpoint: str) -> list[Measure]:
    """List the usual measures, and the one that is judged if this checkpoint has its values."""
    own = findings.question.criterion.measure
    is_there = any(each.test[checkpoint][own.name].seeds for each in findings.configurations)
    return list({each.name: each for each in [*shown(), *[own] * is_there]}.values())


def _heading(part: str, measure: Measure) -> str:
    title = "" if measure.name == "accuracy" else f" {measure.title}"
    return f"{part}{title}{' (%)' * measure.is_share}"


def configurations(summary: Findings, checkpoint: str, *, timed: bool = True) -> Table:
    """Tabulate each configuration's scores, with the validation scores to select by."""
    time = "Training (s)" if summary.timings_comparable else "Training (s, not comparable)"

    def validation(measure: Measure, own: ConfigurationSummary) -> str:
        return _mean(own.validation[checkpoint][measure.name], measure.style, measure.scale)

    def test(measure: Measure, own: ConfigurationSummary) -> str:
        score = own.test[checkpoint][measure.name].within(measure.most, measure.least)
        return estimate(score, measure.style, measure.scale)

    tested = _measures_of(summary, checkpoint)
    validated = [
        each
        for each in tested
        if each in shown()
        or any(c.validation[checkpoint][each.name].seeds for c in summary.configurations)
    ]
    columns: dict[str, Callable[[ConfigurationSummary], str]] = {
        "Configuration": lambda c: c.label,
        **{_heading("Val.", each): partial(validation, each) for each in validated},
        **{_heading("Test", each): partial(test, each) for each in tested},
        time: lambda c: _mean(c.train_seconds, ".2f"),
        "Runs": lambda c: _run_counts(c, with_reused=timed),
    }
    if not timed:
        del columns[time]
    rows = [[cell(c) for cell in columns.values()] for c in summary.configurations]
    title = f"Validation and test results at the {checkpoint} checkpoint"
    return Table(
        title, list(columns), rows, f"<{'>' * (len(columns) - 2)}<", _about_intervals(summary)
    )


def differences(summary: Findings, checkpoint: str) -> Table:
    rows, seeds = [], sum(summary.configurations[0].runs.values())
    data = {each.label: f", on {each.data}" for each in summary.configurations}
    short = {c.baseline: c.baseline.removesuffix(data[c.baseline]) for c in summary.comparisons}
    baselines = set(short.values())
    for comparison in () if summary.best_cells else summary.comparisons:
        change = comparison.at(checkpoint)
        pairs = change.accuracy_difference.seeds
        rows.append(
            (
                comparison.configuration
                + (f" against {short[comparison.baseline]}" if len(baselines) > 1 else "")
                + ("" if pairs == seeds else f" ({pairs} of {seeds} seeds)"),
                *(
                    estimate(
                        change.differences[each.name].within(each.most, lowest=-each.most),
                        f"+{each.style}",
                        each.scale,
                    )
                    for each in _measures_of(summary, checkpoint)
                ),
                *(
                    "–" if count is None else f"{count:.1f}"
                    for count in (change.newly_wrong, change.repaired)
                ),
            )
        )
    titles = [
        each.title.capitalize() + " (points)" * each.is_share
        for each in _measures_of(summary, checkpoint)
    ]
    headers = ("Configuration", *titles, "Newly wrong", "Repaired")
    origin = f" from {baselines.pop()}" if len(baselines) == 1 else ""
    title = f"Paired differences{origin} at the {checkpoint} checkpoint"
    return Table(title, headers, rows, "<".ljust(len(headers), ">"), _about_intervals(summary))


def class_changes(summary: Findings, checkpoint: str) -> list[Table]:
    """Tabulate the changes by class, with a table for each set of classes."""
    rows: dict[tuple[str, ...], list[tuple[str, ...]]] = {}
    for comparison in () if summary.best_cells else summary.comparisons:
        if change := comparison.at(checkpoint).per_class_change:
            row = (comparison.configuration, *(f"{count:+.1f}" for count in change.values()))
            rows.setdefault(tuple(change), []).append(row)
    title = f"Change in correct answers by class at the {checkpoint} checkpoint"
    note = "Repaired minus newly wrong, per seed."
    return [
        Table(title, ("Configuration", *names), own, "<" + ">" * len(names), note)
        for names, own in rows.items()
    ]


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


def verdicts(findings: Findings) -> Table:
    rows = [(verdict.subject, verdict.text) for verdict in findings.verdicts]
    rows += [("Which is best?", cell.text) for cell in findings.best_cells]
    title = "Verdicts, asked afterwards" if findings.asked_afterwards else "Verdicts"
    return Table(title, ("Question", "Verdict"), rows, "<<", findings.scope)


def tuning(findings: Findings, *, with_curves: bool = True) -> Table:
    measure, rows = findings.tuned_by.criterion.measure, []
    for each in findings.tunings:
        scores = {
            trial.value: _mean(Interval(trial.score, None, None, 0), measure.style, measure.scale)
            for trial in each.trials
        }
        chosen = f"{each.setting}={as_text(each.value)}" + (
            " (at the edge)" if each.at_edge else ""
        )
        most = max(trial.seeds for trial in each.trials)
        has_finalists = any(trial.seeds < most for trial in each.trials)
        curve = ", ".join(
            f"{as_text(trial.value)}: {scores[trial.value]}"
            + "*" * (has_finalists and trial.seeds == most)
            for trial in each.trials
        )
        rows.append(
            [each.configuration, chosen, scores[each.value], *([curve] if with_curves else [])]
        )
    headers = ["Configuration", "Chosen", measure.with_unit(f"Validation {measure.title}")]
    headers += ["Each value tried"] if with_curves else []
    note = "Chosen on validation alone, on seeds that nothing else here uses."
    if any(trial.seeds == 1 for each in findings.tunings for trial in each.trials):
        note += " The best few values got a second seed, and their means decided."
        note += " Those have a *, and the others are of one seed." * with_curves
    return Table("Tuning", headers, rows, "<<><"[: len(headers)], note)


def runs(study: StudyRuns, checkpoint: str) -> Table:
    rows, layout = [], study.layout
    for cell in layout.cells():
        run, slot = study[cell], study.record.slot(cell)
        score = run and run.record.test and run.record.test[checkpoint]
        results = (
            (f"{score.accuracy:.2%}", wording.loss(score.loss))
            if score
            else (study.state(cell), "")
        )
        label, seed = layout.configurations[cell.configuration].label, layout.seeds[cell.seed]
        time = wording.duration(run.record.train_seconds) if run else ""
        rows.append(
            (slot.run or "", label, str(seed), *results, time, "reused" if slot.reused else "")
        )
    headers = ("Run", "Configuration", "Seed", "Accuracy", "Loss", "Training", "")
    return Table(f"Runs at the {checkpoint} checkpoint", headers, rows, "<<>>>><")


def every_table(
    findings: Findings, checkpoints: Sequence[str], *, by_class: bool = True
) -> list[Table]:
    tables = []
    for checkpoint in checkpoints:
        tables += [configurations(findings, checkpoint), differences(findings, checkpoint)]
        tables += class_changes(findings, checkpoint) if by_class else []
    tables = [tuning(findings), *tables, by_droppable_branches(findings), verdicts(findings)]
    return [table for table in tables if table.rows]


def named(findings: Findings, name: str, checkpoint: str) -> list[Table]:
    """Return a table by its name, for a paper: with nothing that depends on the machine."""
    tables = {
        "results": [configurations(findings, checkpoint, timed=False)],
        "differences": [differences(findings, checkpoint)],
        "verdicts": [verdicts(findings)],
        "tuning": [tuning(findings, with_curves=False)],
        "classes": class_changes(findings, checkpoint),
        "branches": [by_droppable_branches(findings)],
    }
    if name not in (filled := [key for key, found in tables.items() if found and found[0].rows]):
        raise SettingError("table", f"must be one that this study has: {', '.join(filled)}")
    return tables[name]
