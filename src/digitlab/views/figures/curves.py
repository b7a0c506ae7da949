"""Learning curves: any column of the history, by epoch or by step."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from digitlab.errors import SettingError
from digitlab.measures import MEASURES, RECORDED, Measure
from digitlab.settings.spec import Spec
from digitlab.training.record import Epoch, Record, tracked_measures
from digitlab.views.figures import (
    DASHES,
    NEUTRAL,
    PALETTE,
    Figure,
    Trace,
    adjusted,
    frame,
    loss_ceiling,
)
from digitlab.views.tables import PARTS

History = Sequence[Epoch]
USUAL = ("validation-accuracy", "validation-loss", "train-loss")
BANDS = "Lines are means over seeds, and bands their range."


class Series(NamedTuple):
    """One configuration's histories, a seed each, with the style of its line."""

    label: str
    spec: Spec
    histories: list[History]
    colour: str = PALETTE[0]
    dash: str = "solid"


class Curve(NamedTuple):
    column: str  # of the history
    title: str
    measure: Measure


def _tracked(specs: Sequence[Spec]) -> list[Curve]:
    measures = {each.name: each for spec in specs for each in tracked_measures(spec)}
    return [Curve(name, each.title.capitalize(), each) for name, each in measures.items()]


def known_curves(specs: Sequence[Spec]) -> dict[str, Curve]:
    """Return each curve that these runs have, by the name of its figure."""
    found = [
        Curve(f"{part}_{name}", f"{PARTS[part]} {measure.title}", measure)
        for part in PARTS
        for name, measure in RECORDED.items()
    ]
    found.append(Curve("batch_loss", "Loss in the batches", MEASURES["loss"]))
    found.append(Curve("objective", "Training objective", Measure.of_model("objective", None)))
    return {each.column.replace("_", "-"): each for each in [*found, *_tracked(specs)]}


def _translucent(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.18)"


def _plain(values: Any) -> list[float | None]:
    """Return numbers for JSON, with a gap where a measure failed."""
    return [None if math.isnan(each) else each for each in np.asarray(values, float).tolist()]


def _traces(series: Series, curve: Curve, x: str) -> list[Trace]:
    """Draw the longest seeds as a mean with a band, and each shorter one by itself."""
    if not (histories := list(filter(None, series.histories))):
        return []
    seeds = [[curve.measure.scale * row[curve.column] for row in each] for each in histories]
    places = [getattr(row, x) for row in max(histories, key=len)]
    folded = np.array([seed for seed in seeds if len(seed) == len(places)])
    line = {"color": series.colour, "width": 2, "dash": series.dash}
    shared = {
        "type": "scatter",
        "mode": "lines",
        "name": escape(series.label, quote=False),
        "legendgroup": series.label,
        "showlegend": False,
    }
    traces: list[Trace] = []
    if len(folded) > 1:
        outline = {"x": places + places[::-1], "y": _plain([*folded.max(0), *folded.min(0)[::-1]])}
        fill = {"fill": "toself", "fillcolor": _translucent(series.colour), "line": {"width": 0}}
        traces.append(shared | outline | fill | {"hoverinfo": "skip"})
    for values in (seed for seed in seeds if len(seed) < len(places)):
        dotted = line | {"width": 1, "dash": "dot"}
        traces.append(shared | {"x": places[: len(values)], "y": _plain(values), "line": dotted})
    mean = {"x": places, "y": _plain(folded.mean(0)), "line": line, "showlegend": True}
    hover = {"hovertemplate": x + " %{x}: %{y:.4g}", "mode": "lines" if places[1:] else "markers"}
    return [*traces, shared | mean | hover]


def _styled(series: Sequence[Series], curves: Sequence[Curve]) -> list[tuple[Series, Curve]]:
    """Tell several curves of one chart apart: by colour for one series, and otherwise by dash."""
    if len(curves) == 1:
        return [(each, curves[0]) for each in series]
    if len(series) == 1:
        return [
            (series[0]._replace(label=curve.title, colour=colour), curve)
            for curve, colour in zip(curves, PALETTE, strict=False)
        ]
    return [
        (each._replace(label=f"{each.label}: {curve.title.lower()}", dash=dash), curve)
        for each in series
        for curve, dash in zip(curves, DASHES, strict=False)
    ]


def curve(name: str, series: Sequence[Series], x: str | None = None) -> Figure:
    """Chart a curve, or several with commas between their names, if they have one unit."""
    specs, known = [each.spec for each in series], known_curves([each.spec for each in series])
    curves = [known[each] for each in ([name] if name in known else name.split(","))]
    if len({each.measure.unit for each in curves}) > 1 or len(curves) > len(DASHES):
        raise SettingError("figure", f"may join up to {len(DASHES)} curves, all of one unit")
    by_steps = any(spec.steps for spec in specs)
    if (x := (x or ("step" if by_steps else "epoch")).lower().removesuffix("s")) not in (
        "step",
        "epoch",
    ):
        raise SettingError("x", "must be step or epoch for a curve")
    measure, title = curves[0].measure, " and ".join(each.title for each in curves)
    traces = [trace for pair in _styled(series, curves) for trace in _traces(*pair, x)]
    axis = escape(measure.with_unit(measure.title.capitalize()), quote=False)
    layout = frame(x.capitalize(), axis)
    layout["xaxis"]["showgrid"] = False
    if x == "epoch" and not by_steps:
        epochs = max(spec.epochs for spec in specs)
        layout["xaxis"] |= {"range": [0.8, epochs + 0.2]} | ({"dtick": 1} if epochs < 6 else {})
    if measure.unit == "nats":
        layout["yaxis"]["rangemode"] = "tozero"
    elif measure.is_share and not traces:
        layout["yaxis"]["range"] = [0, 100]
    marks = BANDS if any(len(each.histories) > 1 for each in series) else ""
    caption = f"{marks} It is measured with dropout off." if name == "train-loss" else marks
    alone = axis if curves[1:] else escape(measure.with_unit(title), quote=False)
    figure = Figure(name, title.capitalize(), caption.strip(), traces, layout, alone, marks)
    return adjusted(figure, "x") if by_steps else figure


def with_selected(figure: Figure, record: Record) -> Figure:
    """Mark the selected checkpoint on a curve of this run."""
    if not record.selected_epoch:
        return figure
    layout, x = figure.layout, figure.layout["xaxis"]["title"]["text"].lower()
    at, last = (getattr(row, x) for row in (record.selected, record.history[-1]))
    upright = {"x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1}
    line = {"color": NEUTRAL, "dash": "dash", "width": 1}
    layout["shapes"] = [{"type": "line", **upright, "line": line}]
    if layout["xaxis"].get("type") == "log":
        at, last = math.log10(at), math.log10(last)
    side = "right" if at > last / 2 else "left"
    place = {"x": at, "xanchor": side, "yref": "paper", "y": 1, "yanchor": "bottom"}
    text = f" selected: {record.moment(record.selected)} "
    layout["annotations"], layout["margin"]["t"] = [{"text": text, "showarrow": False, **place}], 22
    return figure


def curves(series: Sequence[Series], x: str | None = None) -> list[Figure]:
    """Return the usual curves, and any tracked. The losses share a scale, so their gap shows."""
    specs = [each.spec for each in series]
    names = [*USUAL, *["objective"] * any("loss" in spec.code for spec in specs)]
    names += [each.column.replace("_", "-") for each in _tracked(specs)]
    figures = {name: curve(name, series, x) for name in names}
    runs = [
        [loss for epoch in history for loss in (epoch.train_loss, epoch.validation_loss)]
        for each in series
        for history in each.histories
        if history
    ]
    ceiling = loss_ceiling(list(map(max, runs)))
    top = max((loss for run in runs for loss in run if loss <= ceiling), default=1)
    for name in ("train-loss", "validation-loss"):
        figures[name].layout["yaxis"]["range"] = [0, 1.05 * top]
    if any(max(run) > ceiling for run in runs):
        remark = " A loss that blew up runs off the chart."
        return [each._replace(caption=(each.caption + remark).strip()) for each in figures.values()]
    return list(figures.values())
