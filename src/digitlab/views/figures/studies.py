"""A study's charts: its curves, its verdicts, its tuning, and a score against a setting."""

from collections.abc import Mapping
from html import escape
from typing import Any

from digitlab.errors import SettingError, suggestion
from digitlab.running.datasets import without_data
from digitlab.settings.description import as_text, assignments
from digitlab.studies.criterion import Criterion
from digitlab.studies.design.layout import Cell, Layout
from digitlab.studies.design.parsing import setting_name
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats.statistics import Interval, interval
from digitlab.views import figures
from digitlab.views.figures import NEUTRAL, Figure, frame, style_of, wrapped
from digitlab.views.figures.curves import History, Series
from digitlab.views.figures.intervals import (
    BARS,
    GAPS,
    axis_title,
    fit_losses,
    line_of,
    mark_gaps,
    on_a_log_axis,
    suits_logarithms,
    with_errors,
)
from digitlab.views.findings import Findings

LABEL_LENGTH = 28  # characters in a line
MOST_NARROWING = 4  # Any more verdicts would hide each other.


def series_of(layout: Layout, histories: Mapping[Cell, History]) -> list[Series]:
    return [
        Series(
            each.label,
            each.spec,
            [histories.get(cell, ()) for cell in layout.cells([at])],
            *style_of(at),
        )
        for at, each in enumerate(layout.configurations)
    ]


def comparisons(study: StudyRuns, findings: Findings, checkpoint: str) -> list[Figure]:
    """Return the charts that compare configurations and have a point to show."""
    found = [
        tuning(study, setting) for setting in dict.fromkeys(t.setting for t in findings.tunings)
    ]
    if any(verdict.difference.seeds for verdict in findings.verdicts):
        found.append(differences(study, findings))
    if len(findings.verdicts) <= MOST_NARROWING and any(v.looks[1:] for v in findings.verdicts):
        found.append(narrowing(study, findings))
    if any(point.accuracy.final.seeds for point in findings.by_droppable_branches):
        found.append(by_droppable_branches(findings, checkpoint))
    has_scores = any(each.test.final.accuracy.seeds for each in findings.configurations)
    if findings.best_cells:
        found.append(grid(study, findings, checkpoint))
    if has_scores and (x := _sweepable(study)):
        found.append(sweep(study, findings, checkpoint, x))
    return found


def _band(axis: str, margin: float) -> dict[str, Any]:
    """Return the grey band that marks the equivalence margin."""
    other = "y" if axis == "x" else "x"
    across = {f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
    look = {"fillcolor": figures.GRID, "opacity": 0.6, "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", f"{axis}0": -margin, f"{axis}1": margin, **across, **look}


def _difference_title(criterion: Criterion, length: int = 48) -> str:
    test = "Final test" if criterion.checkpoint == "final" else "Test"
    measure = criterion.measure
    title = f"{test} {measure.title} difference"
    return wrapped(measure.with_unit(title, of_difference=True), length)


def _marks(study: StudyRuns) -> str:
    band = " The grey band counts as no difference." * bool(study.record.design.stored_margin)
    return f"Bars are the verdicts’ own intervals.{band}"


def differences(study: StudyRuns, findings: Findings) -> Figure:
    """Chart the verdicts, with their own measure and intervals."""
    measure, verdicts = study.criterion.measure, findings.verdicts
    labels, title = [verdict.subject for verdict in verdicts], _difference_title(study.criterion)
    against = f" against {study.layout.short_label(0)}"
    if all(label.endswith(against) or f"{against}, on " in label for label in labels):
        labels = [label.replace(against, "") for label in labels]
        title += f"<br>{wrapped(against.replace(' against', 'from', 1), LABEL_LENGTH)}"
    intervals = [study.criterion.possible(verdict.difference) for verdict in verdicts]
    trace = with_errors(intervals, "x", figures.PALETTE[0], measure.scale)
    trace |= {
        "y": list(range(len(labels))),
        "mode": "markers",
        "hovertemplate": "%{x:+.3g}<extra></extra>",
    }
    ticks = [
        wrapped(label + (" (no verdict)" if verdict.outcome == "withheld" else ""), LABEL_LENGTH)
        for label, verdict in zip(labels, verdicts, strict=True)
    ]
    lines = 1 + max(tick.count("<br>") for tick in ticks)
    layout = frame(title, "", height=max(200, 100 + (5 + 17 * lines) * len(labels)))
    layout["xaxis"] |= {"zeroline": True, "zerolinecolor": NEUTRAL, "rangemode": "tozero"}
    layout["yaxis"] |= {"tickvals": trace["y"], "ticktext": ticks, "showgrid": False}
    layout["yaxis"]["range"] = [len(labels) - 0.5, -0.5]
    layout["shapes"] = [_band("x", measure.scale * study.record.design.stored_margin)]
    marks = _marks(study)
    fit_losses(layout, [trace], "x", measure)
    return Figure("differences", "Paired differences", marks, [trace], layout, marks=marks)


def narrowing(study: StudyRuns, findings: Findings) -> Figure:
    measure, traces = study.criterion.measure, []
    for index, verdict in enumerate(findings.verdicts):
        nudge = 1 + 0.08 * ((index + 0.5) / len(findings.verdicts) - 0.5)  # keeps the bars apart
        seeds = [nudge * look.seeds for look in verdict.looks]
        if seeds:
            looks = [study.criterion.possible(look) for look in verdict.looks]
            traces.append(line_of(verdict.subject, index, seeds, looks, measure.scale))
    layout = frame("Seeds", _difference_title(study.criterion, 24))
    layout["xaxis"] |= {"type": "log", "tickvals": study.record.design.looks, "showgrid": False}
    layout["yaxis"] |= {"zeroline": True, "zerolinecolor": NEUTRAL}
    layout["shapes"] = [_band("y", measure.scale * study.record.design.stored_margin)]
    caption = f"{_marks(study)} One is settled once it leaves zero, or lies within the band."
    title = "The interval as seeds were added"
    return Figure("narrowing", title, caption, traces, layout, marks=_marks(study))


def tuning(study: StudyRuns, setting: str) -> Figure:
    measure, traces = (study.record.declared or study.record.design).criterion.measure, []
    places = {each.label: at for at, each in enumerate(study.layout.configurations)}
    tunings = [each for each in study.record.tunings if each.setting == setting]
    scores = [[Interval(trial.score, None, None, 0) for trial in each.trials] for each in tunings]
    for each, own in zip(tunings, scores, strict=True):
        values = [trial.value for trial in each.trials]
        trace = line_of(each.configuration, places[each.configuration], values, own, measure.scale)
        trace["marker"] |= {
            "size": [13 if value == each.value else 5 for value in values],
            "symbol": ["star" if value == each.value else "circle" for value in values],
            "opacity": 1,
            "line": {"width": 0},
        }
        traces.append(trace)
    layout = frame(setting.replace("_", " "), axis_title("Validation", measure))
    on_a_log_axis(layout, [trial.value for each in tunings for trial in each.trials])
    caption = "A star marks the value chosen, and a gap a trial that diverged."
    if any(trial.seeds == 1 for each in tunings for trial in each.trials):
        caption += " The best few are means of two seeds, and the others are of one."
    fit_losses(layout, traces, "y", measure)
    is_first = setting == study.record.tunings[0].setting
    name = "tuning" if is_first else f"tuning-{setting.replace('_', '-')}"
    return Figure(name, f"Tuning {setting.replace('_', ' ')}", caption, traces, layout)


def by_droppable_branches(findings: Findings, checkpoint: str) -> Figure:
    variants = list(dict.fromkeys(point.variant for point in findings.by_droppable_branches))
    traces, gaps = [], []
    for index, variant in enumerate(variants):
        points = [point for point in findings.by_droppable_branches if point.variant == variant]
        nudge = 0.3 * ((index + 0.5) / len(variants) - 0.5)  # keeps the error bars apart
        counts = [point.droppable + nudge for point in points]
        scores = [interval([]) if p.lost_runs else p.accuracy[checkpoint].within(1) for p in points]
        traces.append(line_of(variant, index, counts, scores, 100))
        gaps += [(index, point.droppable, point.lost_runs) for point in points if point.lost_runs]
    layout = frame("Droppable branches", "Test accuracy (%)")
    layout["xaxis"] |= {"dtick": 1, "showgrid": False}
    traces += mark_gaps(layout, gaps)
    marks = BARS + GAPS * bool(gaps)
    caption = f"At the {checkpoint} checkpoint. {marks}"
    return Figure(
        "droppable-branches",
        "Test accuracy by droppable branches",
        caption,
        traces,
        layout,
        marks=marks,
    )


def _as_number(value: object) -> float | None:
    """Return a setting's value as a number, if it is one or a single layer's width."""
    value = value[0] if isinstance(value, tuple) and len(value) == 1 else value
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _sweepable(study: StudyRuns) -> str | None:
    """Return the varied setting with the most numeric values, if it has at least three."""
    differing = study.layout.differences()
    counts = {
        name: len(differing[name])
        for name in study.record.design.vary
        if name in differing and None not in map(_as_number, differing[name])
    }
    return max((name for name in counts if counts[name] > 2), key=counts.__getitem__, default=None)


def _differing(study: StudyRuns, option: str, typed: str | None) -> str:
    known = list(study.layout.differences())
    name = (
        setting_name(typed)
        if typed
        else _sweepable(study) or next(iter(without_data(study.record.design.vary)), "")
    )
    if name not in known:
        choices = f"one of {', '.join(known)}" if known else "and none does"
        raise SettingError(
            option,
            f"must be a setting that differs in this study, {choices}{suggestion(name, known)}",
        )
    return name


def _test_score(study: StudyRuns, findings: Findings, at: int, checkpoint: str) -> Interval:
    """Return a configuration's test score, which is empty if any of its runs went wrong."""
    measure = study.criterion.measure
    score = findings.configurations[at].test[checkpoint][measure.name]
    return interval([]) if study.lost_runs([at]) else score.within(measure.most, measure.least)


def sweep(
    study: StudyRuns, findings: Findings, checkpoint: str, x: str | None, by: str | None = None
) -> Figure:
    """Chart the test score against a setting. Whatever else differs gets lines of its own."""
    x, measure = _differing(study, "x", x), study.criterion.measure
    if by and (by := _differing(study, "by", by)) == x:
        raise SettingError("by", "must be another setting than the one along the axis")
    design, lines = study.record.design, dict[str, dict[Any, int]]()
    others = [
        *filter(None, [by]),
        *without_data(design.vary),
        *["drop_branches"] * (design.plan != "single"),
    ]
    for at, configuration in enumerate(study.layout.configurations):
        spec, name = configuration.spec, configuration.name
        rest = assignments({key: getattr(spec, key) for key in others if key != x})
        label = f"{name} {rest}".strip() if x in design.vary else rest
        label = (label + study.layout.where(at)).removeprefix(", ")
        if getattr(spec, x) in lines.setdefault(label, {}):
            label = configuration.label
        lines.setdefault(label, {})[getattr(spec, x)] = at

    numbers = {value: _as_number(value) for points in lines.values() for value in points}
    is_numeric, traces, gaps = None not in numbers.values(), [], []
    ordered = sorted(number for number in numbers.values() if number is not None)
    # A log axis has no place for 0, so 0, 0.001 and 0.1 are spaced evenly instead.
    has_scale = is_numeric and not (ordered[0] == 0 and suits_logarithms(ordered[1:]))
    for index, (label, points) in enumerate(lines.items()):
        values = (
            sorted(points, key=lambda value: numbers[value] or 0) if is_numeric else list(points)
        )
        places = [numbers[v] if has_scale else escape(as_text(v), quote=False) for v in values]
        scores = [_test_score(study, findings, points[value], checkpoint) for value in values]
        traces.append(line_of(label, index, places, scores, measure.scale))
        causes = (study.lost_runs([points[value]]) for value in values)
        gaps += [(index, *gap) for gap in zip(places, causes, strict=True) if gap[1]]
    layout = frame(x.replace("_", " "), axis_title("Test", measure))
    if has_scale:
        on_a_log_axis(layout, [number or 0 for number in numbers.values()])
    else:
        layout["xaxis"] |= {"type": "category", "ticklabeloverflow": "allow"}
    marks = BARS + GAPS * bool(gaps)
    caption = f"At the {checkpoint} checkpoint. {marks}"
    fit_losses(layout, traces, "y", measure)
    traces += mark_gaps(layout, gaps)
    return Figure(
        "sweep",
        f"Test {measure.title} by {x.replace('_', ' ')}",
        caption,
        traces,
        layout,
        marks=marks,
    )


def grid(study: StudyRuns, findings: Findings, checkpoint: str) -> Figure:
    """Chart a grid's test scores: the first varied setting across, and the others down."""
    measure, (x, *others) = study.criterion.measure, without_data(study.record.design.vary)
    others += ["drop_branches"] * (study.record.design.plan != "single")
    best, cells = [each.configuration for each in findings.best_cells], {}
    for at, configuration in enumerate(study.layout.configurations):
        row = " ".join(as_text(getattr(configuration.spec, name)) for name in others)
        mean = _test_score(study, findings, at, checkpoint).mean
        value = None if mean is None else measure.scale * mean
        text = wrapped(study.lost_runs([at]), 9) if value is None else f"{value:{measure.style}}"
        place = row + study.layout.where(at), as_text(getattr(configuration.spec, x))
        cells[place] = value, f"<b>★ {text}</b>" if configuration.label in best else text
    rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
    values, texts = (
        [[cells.get((row, column), (None, ""))[part] for column in columns] for row in rows]
        for part in (0, 1)
    )
    trace: dict[str, Any] = {
        "type": "heatmap",
        "z": values,
        "text": texts,
        "texttemplate": "%{text}",
    }
    trace |= {"colorscale": [[0, "#f3f6fa"], [1, "#7db4e3"]], "reversescale": measure.sign < 0}
    trace |= {"showscale": False, "xgap": 1, "ygap": 1, "hoverinfo": "skip"}
    across, down = (", ".join(names).replace("_", " ") for names in ([x], others))
    layout = frame(across, down, height=max(200, 90 + 32 * len(rows)))
    for axis, names in (("xaxis", columns), ("yaxis", rows)):
        ticks = [wrapped(name, LABEL_LENGTH) for name in names]
        layout[axis] |= {"tickvals": list(range(len(names))), "ticktext": ticks, "showgrid": False}
    marks = f"Mean {measure.with_unit(f'test {measure.title}')}. ★ is the best on validation."
    marks += " A blank cell has no completed run." * any("" in row for row in texts)
    return Figure("grid", "The grid", marks, [trace], layout, marks=marks)
