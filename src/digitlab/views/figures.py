"""Charts, as plain data for plotly.js."""

from collections.abc import Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from digitlab.arrays import Indices
from digitlab.studies.plans import Layout
from digitlab.studies.statistics import Interval
from digitlab.studies.summary import Summary
from digitlab.training.record import Epoch

Trace = dict[str, Any]
History = Sequence[Epoch]

# After Okabe and Ito's colours for colour-blind readers, toned to stand on white and on black.
PALETTE = ("#2b83c9", "#e08600", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#8a7fd1", "#a39400")
NEUTRAL, GRID = "#7d8694", "rgba(125,134,148,0.2)"
DASHES = ("solid", "dash", "dashdot", "longdash")
CURVES = {
    "validation-accuracy": ("Validation accuracy", "Accuracy (%)", 100),
    "validation-loss": ("Validation loss", "Loss (nats)", 1),
    "train-loss": ("Training loss, dropout off", "Loss (nats)", 1),
}


class Figure(NamedTuple):
    name: str
    title: str
    caption: str
    data: list[Trace]
    layout: dict[str, Any]

    @property
    def plot(self) -> dict[str, Any]:
        return {"data": self.data, "layout": self.layout}


class Series(NamedTuple):
    """One configuration's seeds."""

    label: str
    histories: list[History]
    colour: str = PALETTE[0]
    dash: str = "solid"


def _layout(x: str, y: str, *, legend: bool, height: int = 270) -> dict[str, Any]:
    def axis(title: str) -> dict[str, Any]:
        text = {"text": title, "standoff": 8, "font": {"size": 13}}
        return {
            "title": text,
            "gridcolor": GRID,
            "zeroline": False,
            "automargin": True,
            "fixedrange": True,
        }

    return {
        "xaxis": axis(x),
        "yaxis": axis(y),
        "height": height,
        "margin": {"l": 10, "r": 14, "t": 10, "b": 10},
        "font": {"family": "Inter, system-ui, sans-serif", "size": 13},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "showlegend": legend,
        "legend": {
            "orientation": "h",
            "x": 0,
            "y": 1.02,
            "yanchor": "bottom",
            "traceorder": "normal",
        },
    }


def _translucent(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.18)"


def study_series(layout: Layout, histories: Sequence[History]) -> list[Series]:
    """From a history for each slot. Too many to tell apart are coloured by droppable branches."""
    count, series = len(layout.configurations), []
    by_count = count > len(PALETTE) and len(layout.variants) == 1
    for index, configuration in enumerate(layout.configurations):
        number = len(configuration.spec.drop_branches) if by_count else index
        turn, colour = divmod(number, len(PALETTE))
        label = f"{number} droppable" if by_count else configuration.label
        series.append(
            Series(
                label, list(histories[index::count]), PALETTE[colour], DASHES[turn % len(DASHES)]
            )
        )
    return series


def _curve_traces(series: Series, quantity: str, scale: float, *, in_legend: bool) -> list[Trace]:
    """Seeds that got equally far fold into a mean and a band. Any other is drawn by itself."""
    seeds = [
        [scale * getattr(epoch, quantity) for epoch in history]
        for history in series.histories
        if history
    ]
    if not seeds:
        return []
    length = max(map(len, seeds))
    epochs, folded = list(range(1, length + 1)), np.array([s for s in seeds if len(s) == length])
    line = {"color": series.colour, "width": 2, "dash": series.dash}
    shared = {
        "type": "scatter",
        "mode": "lines",
        "name": series.label,
        "legendgroup": series.label,
        "showlegend": False,
    }
    traces: list[Trace] = []
    if len(folded) > 1:
        outline = {
            "x": epochs + epochs[::-1],
            "y": [*folded.max(0).tolist(), *folded.min(0)[::-1].tolist()],
        }
        fill = {"fill": "toself", "fillcolor": _translucent(series.colour), "line": {"width": 0}}
        traces.append(shared | outline | fill | {"hoverinfo": "skip"})
    for values in (seed for seed in seeds if len(seed) < length):
        traces.append(
            shared
            | {"x": epochs[: len(values)], "y": values, "line": line | {"width": 1, "dash": "dot"}}
        )
    mean = {"x": epochs, "y": folded.mean(0).tolist(), "line": line, "showlegend": in_legend}
    hover = {"hovertemplate": "epoch %{x}: %{y:.4g}", "mode": "lines" if length > 1 else "markers"}
    return [*traces, shared | mean | hover]


def curve(name: str, series: Sequence[Series], epochs: int, selected: int | None = None) -> Figure:
    title, axis, scale = CURVES[name]
    labels, traces = [each.label for each in series], []
    for index, each in enumerate(series):
        traces += _curve_traces(
            each, name.replace("-", "_"), scale, in_legend=labels.index(each.label) == index
        )
    layout = _layout("Epoch", axis, legend=len(series) > 1)
    layout["xaxis"] |= {"range": [0.8, epochs + 0.2], "showgrid": False} | (
        {"dtick": 1} if epochs < 6 else {}
    )
    if scale == 1:
        layout["yaxis"]["rangemode"] = "tozero"
    elif not traces:
        layout["yaxis"]["range"] = [0, 100]
    if selected:
        upright = {"x0": selected, "x1": selected, "yref": "paper", "y0": 0, "y1": 1}
        layout["shapes"] = [
            {"type": "line", **upright, "line": {"color": NEUTRAL, "dash": "dash", "width": 1}}
        ]
        side = "right" if selected > epochs / 2 else "left"
        place = {"x": selected, "xanchor": side, "yref": "paper", "y": 1, "yanchor": "bottom"}
        layout["margin"]["t"] = 22
        layout["annotations"] = [
            {"text": f" selected: epoch {selected} ", "showarrow": False, **place}
        ]
    banded = any(len(each.histories) > 1 for each in series)
    return Figure(
        name, title, "Lines are means over seeds, and bands their range." * banded, traces, layout
    )


def curves(series: Sequence[Series], epochs: int, selected: int | None = None) -> list[Figure]:
    """The two losses share one scale, so that the gap between them shows."""
    accuracy, *losses = (curve(name, series, epochs, selected) for name in CURVES)
    top = max((max(trace["y"]) for figure in losses for trace in figure.data), default=1)
    for figure in losses:
        figure.layout["yaxis"]["range"] = [0, 1.05 * top]
    return [accuracy, *losses]


def _with_errors(intervals: Sequence[Interval], axis: str, colour: str) -> Trace:
    """In percent. A point with no mean is left as a gap."""
    points = [np.array([each.mean, each.low, each.high], float) * 100 for each in intervals]
    means, lows, highs = np.transpose(points)
    means, below, above = (
        np.ma.masked_invalid(a).tolist() for a in (means, means - lows, highs - means)
    )
    errors = {"array": above, "arrayminus": below, "color": colour, "thickness": 1.5, "width": 4}
    return {
        "type": "scatter",
        axis: means,
        f"error_{axis}": errors,
        "marker": {"color": colour, "size": 8},
    }


def by_droppable_branches(summary: Summary, checkpoint: str) -> Figure:
    variants = list(dict.fromkeys(point.variant for point in summary.by_droppable_branches))
    traces = []
    for index, variant in enumerate(variants):
        points = [point for point in summary.by_droppable_branches if point.variant == variant]
        trace = _with_errors(
            [p.accuracy[checkpoint].within(1) for p in points], "y", PALETTE[index % len(PALETTE)]
        )
        nudge = 0.3 * ((index + 0.5) / len(variants) - 0.5)  # keeps the error bars apart
        style = {"name": variant, "mode": "lines+markers", "hovertemplate": "%{y:.2f}%"}
        traces.append(trace | style | {"x": [point.droppable + nudge for point in points]})
    layout = _layout("Droppable branches", "Test accuracy (%)", legend=len(variants) > 1)
    layout["xaxis"] |= {"dtick": 1, "showgrid": False}
    caption = f"At the {checkpoint} checkpoint, with uncorrected 95% intervals over seeds."
    return Figure(
        "droppable-branches", "Test accuracy by droppable branches", caption, traces, layout
    )


def differences(summary: Summary, checkpoint: str) -> Figure:
    labels = [comparison.configuration for comparison in summary.comparisons]
    trace = _with_errors(
        [c.at(checkpoint).accuracy_difference for c in summary.comparisons], "x", PALETTE[0]
    )
    trace |= {
        "y": labels,
        "mode": "markers",
        "hovertemplate": "%{y}: %{x:+.2f} points<extra></extra>",
    }
    layout = _layout(
        "Test accuracy difference (points)",
        "",
        legend=False,
        height=max(270, 70 + 21 * len(labels)),
    )
    layout["xaxis"] |= {"zeroline": True, "zerolinecolor": NEUTRAL, "rangemode": "tozero"}
    layout["yaxis"] |= {
        "type": "category",
        "dtick": 1,
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
    }
    baseline = summary.configurations[0].label
    layout["xaxis"]["title"]["text"] += f"<br>from {baseline}"
    caption = (
        f"From {baseline}, seed by seed, at the {checkpoint} checkpoint, "
        "with uncorrected 95% intervals."
    )
    return Figure("differences", "Paired differences", caption, [trace], layout)


def confusion(counts: Indices, names: Sequence[str]) -> Figure:
    """The diagonal is grey, so that the scale is spent on the errors."""
    diagonal = np.eye(len(names), dtype=bool)
    traces = []
    for cells, palest, darkest in (
        (diagonal, "#e9ebef", "#e9ebef"),
        (~diagonal, "#fff", "#a84300"),
    ):
        trace = {"type": "heatmap", "z": np.ma.masked_array(counts, ~cells).tolist(), "zmin": 0}
        trace |= {
            "colorscale": [[0, palest], [1, darkest]],
            "showscale": False,
            "hoverongaps": False,
        }
        if len(names) <= 16:
            text = np.where(cells & (counts > 0), counts.astype(str), "").tolist()
            trace |= {"text": text, "texttemplate": "%{text}"}
        traces.append(trace | {"xgap": 1, "ygap": 1, "hovertemplate": "%{z}<extra></extra>"})
    layout = _layout("Answer", "Label", legend=False, height=420)
    for axis in ("xaxis", "yaxis"):
        layout[axis] |= {
            "tickvals": list(range(len(names))),
            "ticktext": [escape(name, quote=False) for name in names],
            "showgrid": False,
        }
    layout["yaxis"]["autorange"] = "reversed"
    return Figure("confusion", "Confusion matrix", "", traces, layout)


def comparisons(summary: Summary, checkpoint: str) -> list[Figure]:
    """Those of a study's figures that have a point to show."""
    figures = []
    if any(point.accuracy.final.seeds for point in summary.by_droppable_branches):
        figures.append(by_droppable_branches(summary, checkpoint))
    if any(comparison.accuracy_difference.seeds for comparison in summary.comparisons):
        figures.append(differences(summary, checkpoint))
    return figures
