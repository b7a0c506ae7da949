"""A study's charts: its curves, its verdicts, its tuning, and a score against a setting."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np

from digitlab.errors import SettingError, suggestion
from digitlab.measures import Measure
from digitlab.running.datasets import without_data
from digitlab.settings.description import as_text, assignments
from digitlab.studies.criterion import Criterion
from digitlab.studies.design.layout import Cell, Layout
from digitlab.studies.design.parsing import setting_name
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats.statistics import Interval
from digitlab.views import figures
from digitlab.views.figures import NEUTRAL, Figure, History, Series, Trace, frame, style_of, wrapped
from digitlab.views.findings import Findings

LABEL_LENGTH = 28  # characters in a line
MOST_NARROWING = 4  # Any more verdicts would hide each other.


def curves(layout: Layout, histories: Mapping[Cell, History]) -> list[Figure]:
    series = [
        Series(each.label, [histories.get(cell, ()) for cell in layout.cells([at])], *style_of(at))
        for at, each in enumerate(layout.configurations)
    ]
    return figures.curves(series, max(each.spec.epochs for each in layout.configurations))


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
    if has_scores and (x := _sweepable(study)):
        found.append(sweep(study, findings, checkpoint, x))
    return found


def _axis_title(what: str, measure: Measure) -> str:
    return f"{what} {measure.title} ({measure.value_unit})"


def _with_errors(intervals: Sequence[Interval], axis: str, colour: str, scale: float) -> Trace:
    """Return points with error bars. One with no mean is left as a gap."""
    points = [np.array([each.mean, each.low, each.high], float) * scale for each in intervals]
    means, lows, highs = np.transpose(points)
    means, below, above = (
        np.ma.masked_invalid(a).tolist() for a in (means, means - lows, highs - means)
    )
    errors = {"array": above, "arrayminus": below, "color": colour, "thickness": 1.5, "width": 4}
    errors["visible"] = any(above)
    marker = {"color": colour, "size": 7}
    return {"type": "scatter", axis: means, f"error_{axis}": errors, "marker": marker}


def _line(
    name: str, index: int, x: Sequence[Any], intervals: Sequence[Interval], scale: float
) -> Trace:
    colour, dash = style_of(index)
    return _with_errors(intervals, "y", colour, scale) | {
        "x": list(x),
        "name": escape(name, quote=False),
        "mode": "lines+markers",
        "line": {"color": colour, "dash": dash, "width": 1.5},
        "hovertemplate": "%{x}: %{y:.4g}",
    }


def _fit_losses(layout: dict[str, Any], traces: list[Trace], axis: str) -> None:
    """Pin any loss that blew up to the chart's edge, so that it does not flatten the rest."""
    means = [mean for trace in traces for mean in trace[axis] if mean is not None]
    ceiling = figures.loss_ceiling(list(map(abs, means)))
    kept = [mean for mean in means if abs(mean) <= ceiling]
    if len(kept) == len(means):
        return
    low, high = min([*kept, 0]), max([*kept, 0])
    room = 0.25 * (high - low) or 0.1
    layout[f"{axis}axis"]["range"] = [low - 1.2 * room if axis == "x" else 0, high + 1.2 * room]
    for trace in traces:
        errors = trace[f"error_{axis}"]
        symbols = trace["marker"].setdefault("symbol", ["circle"] * len(trace[axis]))
        for at, mean in enumerate(trace[axis]):
            if mean is not None and abs(mean) > ceiling:
                trace[axis][at] = high + room if mean > 0 else low - room
                errors["array"][at] = errors["arrayminus"][at] = None
                way = "up" if axis == "y" else "right" if mean > 0 else "left"
                symbols[at] = f"triangle-{way}-open"
    corner = {
        "xref": "paper",
        "x": 1,
        "xanchor": "right",
        "yref": "paper",
        "y": 1,
        "yanchor": "bottom",
    }
    layout["annotations"] = [{"text": "triangles: far off the chart", "showarrow": False, **corner}]
    layout["margin"]["t"] = 22


def _band(axis: str, margin: float) -> dict[str, Any]:
    """Return the grey band of differences that count as none."""
    other = "y" if axis == "x" else "x"
    across = {f"{other}ref": "paper", f"{other}0": 0, f"{other}1": 1}
    look = {"fillcolor": figures.GRID, "opacity": 0.6, "line": {"width": 0}, "layer": "below"}
    return {"type": "rect", f"{axis}0": -margin, f"{axis}1": margin, **across, **look}


def _difference_title(criterion: Criterion) -> str:
    test = "Final test" if criterion.checkpoint == "final" else "Test"
    return f"{test} {criterion.measure.title} difference ({criterion.measure.unit})"


def differences(study: StudyRuns, findings: Findings) -> Figure:
    """Chart the verdicts, with their own measure and intervals."""
    measure, verdicts = study.criterion.measure, findings.verdicts
    labels, title = [verdict.subject for verdict in verdicts], _difference_title(study.criterion)
    against = f" against {study.layout.short_label(0)}"
    if all(label.endswith(against) or f"{against}, on " in label for label in labels):
        labels = [label.replace(against, "") for label in labels]
        title += f"<br>{wrapped(against.replace(' against', 'from', 1), LABEL_LENGTH)}"
    intervals = [study.criterion.possible(verdict.difference) for verdict in verdicts]
    trace = _with_errors(intervals, "x", figures.PALETTE[0], measure.scale)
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
    caption = "Each verdict’s own interval. The grey band is the margin of equivalence."
    if not measure.is_share:
        _fit_losses(layout, [trace], "x")
    return Figure("differences", "Paired differences", caption, [trace], layout)


def narrowing(study: StudyRuns, findings: Findings) -> Figure:
    measure, traces = study.criterion.measure, []
    for index, verdict in enumerate(findings.verdicts):
        nudge = 1 + 0.08 * ((index + 0.5) / len(findings.verdicts) - 0.5)  # keeps the bars apart
        seeds = [nudge * look.seeds for look in verdict.looks]
        if seeds:
            looks = [study.criterion.possible(look) for look in verdict.looks]
            traces.append(_line(verdict.subject, index, seeds, looks, measure.scale))
    layout = frame(
        "Seeds", _difference_title(study.criterion).replace(" difference", "<br>difference")
    )
    layout["xaxis"] |= {"type": "log", "tickvals": study.record.design.looks, "showgrid": False}
    layout["yaxis"] |= {"zeroline": True, "zerolinecolor": NEUTRAL}
    layout["shapes"] = [_band("y", measure.scale * study.record.design.stored_margin)]
    caption = "A verdict is settled once its interval leaves zero, or lies within the grey band."
    return Figure("narrowing", "The interval as seeds were added", caption, traces, layout)


def _suits_logarithms(ordered: Sequence[float]) -> bool:
    """Whether these rising values would lie more evenly on a logarithmic axis."""
    if len(ordered) < 2 or ordered[0] <= 0 or ordered[-1] < 8 * ordered[0]:
        return False
    gaps, ratios = np.diff(ordered), np.diff(np.log(ordered))
    return bool(ratios.max() / ratios.sum() <= gaps.max() / gaps.sum())


def _on_a_log_axis(layout: dict[str, Any], values: Sequence[float]) -> None:
    ordered = sorted(set(values))
    if _suits_logarithms(ordered):
        decades = math.log10(ordered[-1] / ordered[0])
        layout["xaxis"] |= {
            "type": "log",
            "exponentformat": "none",
            "dtick": math.ceil(decades / 5),
        }
    if len(ordered) <= 8:
        layout["xaxis"] |= {"tickvals": ordered, "ticktext": [f"{v:,g}" for v in ordered]}


def tuning(study: StudyRuns, setting: str) -> Figure:
    measure, traces = study.criterion.measure, []
    places = {each.label: at for at, each in enumerate(study.layout.configurations)}
    tunings = [each for each in study.record.tunings if each.setting == setting]
    scores = [[Interval(trial.score, None, None, 0) for trial in each.trials] for each in tunings]
    for each, own in zip(tunings, scores, strict=True):
        values = [trial.value for trial in each.trials]
        trace = _line(each.configuration, places[each.configuration], values, own, measure.scale)
        trace["marker"] |= {
            "size": [13 if value == each.value else 5 for value in values],
            "symbol": ["star" if value == each.value else "circle" for value in values],
            "opacity": 1,
            "line": {"width": 0},
        }
        traces.append(trace)
    layout = frame(setting.replace("_", " "), _axis_title("Validation", measure))
    _on_a_log_axis(layout, [trial.value for each in tunings for trial in each.trials])
    caption = "A star marks the value chosen, and a gap a trial that diverged."
    if not measure.is_share:
        _fit_losses(layout, traces, "y")
    is_first = setting == study.record.tunings[0].setting
    name = "tuning" if is_first else f"tuning-{setting.replace('_', '-')}"
    return Figure(name, f"Tuning {setting.replace('_', ' ')}", caption, traces, layout)


def by_droppable_branches(findings: Findings, checkpoint: str) -> Figure:
    variants = list(dict.fromkeys(point.variant for point in findings.by_droppable_branches))
    traces = []
    for index, variant in enumerate(variants):
        points = [point for point in findings.by_droppable_branches if point.variant == variant]
        nudge = 0.3 * ((index + 0.5) / len(variants) - 0.5)  # keeps the error bars apart
        counts = [point.droppable + nudge for point in points]
        traces.append(
            _line(variant, index, counts, [p.accuracy[checkpoint].within(1) for p in points], 100)
        )
    layout = frame("Droppable branches", "Test accuracy (%)")
    layout["xaxis"] |= {"dtick": 1, "showgrid": False}
    caption = f"At the {checkpoint} checkpoint, with uncorrected 95% intervals over seeds."
    return Figure(
        "droppable-branches", "Test accuracy by droppable branches", caption, traces, layout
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


def sweep(
    study: StudyRuns, findings: Findings, checkpoint: str, x: str | None, by: str | None = None
) -> Figure:
    """Chart the test score against a setting. Whatever else differs gets lines of its own."""
    x, measure = _differing(study, "x", x), study.criterion.measure
    if by and (by := _differing(study, "by", by)) == x:
        raise SettingError("by", "must be another setting than the one along the axis")
    design, lines = study.record.design, dict[str, dict[Any, Interval]]()
    others = [
        *filter(None, [by]),
        *without_data(design.vary),
        *["drop_branches"] * (design.plan != "single"),
    ]
    for at, configuration in enumerate(study.layout.configurations):
        spec, name, scores = configuration.spec, configuration.name, findings.configurations[at]
        rest = assignments({key: getattr(spec, key) for key in others if key != x})
        label = f"{name} {rest}".strip() if x in design.vary else rest
        label = (label + study.layout.where(at)).removeprefix(", ")
        if getattr(spec, x) in lines.setdefault(label, {}):
            label = configuration.label
        score = scores.test[checkpoint][measure.name]
        lines.setdefault(label, {})[getattr(spec, x)] = score.within(measure.most)

    numbers = {value: _as_number(value) for points in lines.values() for value in points}
    is_numeric, traces = None not in numbers.values(), []
    ordered = sorted(number for number in numbers.values() if number is not None)
    # A log axis has no place for 0, so 0, 0.001 and 0.1 are spaced evenly instead.
    has_scale = is_numeric and not (ordered[0] == 0 and _suits_logarithms(ordered[1:]))
    for index, (label, points) in enumerate(lines.items()):
        values = (
            sorted(points, key=lambda value: numbers[value] or 0) if is_numeric else list(points)
        )
        places = [numbers[v] if has_scale else escape(as_text(v), quote=False) for v in values]
        traces.append(_line(label, index, places, [points[v] for v in values], measure.scale))
    layout = frame(x.replace("_", " "), _axis_title("Test", measure))
    if has_scale:
        _on_a_log_axis(layout, [number or 0 for number in numbers.values()])
    else:
        layout["xaxis"]["type"] = "category"
    caption = f"At the {checkpoint} checkpoint, with uncorrected 95% intervals over seeds."
    if not measure.is_share:
        _fit_losses(layout, traces, "y")
    return Figure(
        "sweep", f"Test {measure.title} by {x.replace('_', ' ')}", caption, traces, layout
    )
