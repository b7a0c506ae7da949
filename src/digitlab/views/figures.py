"""Charts, as plain data for plotly.js."""

import statistics
import textwrap
from collections.abc import Sequence
from html import escape, unescape
from typing import Any, NamedTuple

import numpy as np

from digitlab import measures
from digitlab.arrays import Indices
from digitlab.measures import Calibration
from digitlab.training.record import Epoch
from digitlab.views.tables import PARTS

Trace = dict[str, Any]
History = Sequence[Epoch]

# The first six follow Okabe and Ito's, for colour-blind readers. All show on white and on black.
PALETTE = (
    *("#2b83c9", "#e08600", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7b5fd6", "#a39400"),
    *("#d6294b", "#6f7885", "#7fbf2a", "#9c6b4a", "#c23bd4", "#1fc7bd", "#4a5fa8", "#f29a8a"),
)
NEUTRAL, GRID = "#7d8694", "rgba(125,134,148,0.2)"
DASHES = ("solid", "dash", "dot", "dashdot")
SOLID_LINES = 8  # Hue alone tells no more apart.
USUAL_LOSS_CEILING = 5.0  # nats, about twice that of guessing among ten classes
CURVES = {
    f"{part}-{measure.name.replace('_', '-')}": (part, measure)
    for measure in measures.shown()
    for part in (("validation", "train") if measure.name == "loss" else ("validation",))
}


class Key(NamedTuple):
    label: str
    colour: str
    dash: str


class Figure(NamedTuple):
    name: str
    title: str
    caption: str
    data: list[Trace]
    layout: dict[str, Any]
    standalone_axis: str = ""  # the y axis's title where there is no heading to say what it shows

    @property
    def plot(self) -> dict[str, Any]:
        """The figure for Plotly, without a legend, which a page writes as text that wraps."""
        return {"data": self.data, "layout": self.layout}

    @property
    def legend(self) -> list[Key]:
        lines = [t for t in self.data if t.get("showlegend", True) and {"name", "line"} <= t.keys()]
        keys = [Key(unescape(t["name"]), t["line"]["color"], t["line"]["dash"]) for t in lines]
        return keys if len(keys) > 1 else []


class Series(NamedTuple):
    """One configuration's histories, a seed each, with the style of its line."""

    label: str
    histories: list[History]
    colour: str = PALETTE[0]
    dash: str = "solid"


def wrapped(text: str, length: int) -> str:
    """Escape users' text for Plotly, and wrap it in lines of at most that length."""
    return "<br>".join(escape(line, quote=False) for line in textwrap.wrap(text, length))


def style_of(index: int) -> tuple[str, str]:
    """Return the colour and the dash of the line with this index."""
    return PALETTE[index % len(PALETTE)], DASHES[index // SOLID_LINES % len(DASHES)]


def loss_ceiling(losses: Sequence[float]) -> float:
    """Return the value above which a loss has blown up and would flatten the others."""
    return max(USUAL_LOSS_CEILING, 3 * statistics.median_low(losses or [0]))


def frame(x: str, y: str, height: int = 270) -> dict[str, Any]:
    """Return a Plotly layout with these titles on its axes."""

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
        "showlegend": False,
    }


def _translucent(colour: str) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},0.18)"


def _curve_traces(series: Series, quantity: str, scale: float) -> list[Trace]:
    """Draw the longest seeds as a mean with a band, and each shorter one by itself."""
    seeds = [
        [scale * epoch[quantity] for epoch in history] for history in series.histories if history
    ]
    if not seeds:
        return []
    length = max(map(len, seeds))
    epochs, folded = list(range(1, length + 1)), np.array([s for s in seeds if len(s) == length])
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
    mean = {"x": epochs, "y": folded.mean(0).tolist(), "line": line, "showlegend": True}
    hover = {"hovertemplate": "epoch %{x}: %{y:.4g}", "mode": "lines" if length > 1 else "markers"}
    return [*traces, shared | mean | hover]


def curve(name: str, series: Sequence[Series], epochs: int, selected: int | None = None) -> Figure:
    part, measure = CURVES[name]
    title, scale = f"{PARTS[part]} {measure.title}", measure.scale
    axis = f"{measure.title.capitalize()} ({measure.value_unit})"
    traces = [t for each in series for t in _curve_traces(each, name.replace("-", "_"), scale)]
    layout = frame("Epoch", axis)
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
    caption = "Lines are means over seeds, and bands their range." if banded else ""
    if name == "train-loss":
        caption = f"{caption} It is measured with dropout off.".strip()
    alone = f"{title} {axis.rpartition(' ')[2]}"
    return Figure(name, title, caption, traces, layout, alone)


def curves(series: Sequence[Series], epochs: int, selected: int | None = None) -> list[Figure]:
    """Return a curve for each measure. The two losses share a scale, so that their gap shows."""
    figures = {name: curve(name, series, epochs, selected) for name in CURVES}
    losses = [figures["train-loss"], figures["validation-loss"]]
    runs = [
        [loss for epoch in history for loss in (epoch.train_loss, epoch.validation_loss)]
        for each in series
        for history in each.histories
        if history
    ]
    ceiling = loss_ceiling(list(map(max, runs)))
    top = max((loss for run in runs for loss in run if loss <= ceiling), default=1)
    for figure in losses:
        figure.layout["yaxis"]["range"] = [0, 1.05 * top]
    if any(max(run) > ceiling for run in runs):
        remark = " A loss that blew up runs off the chart."
        return [each._replace(caption=(each.caption + remark).strip()) for each in figures.values()]
    return list(figures.values())


def confusion(counts: Indices, names: Sequence[str]) -> Figure:
    """Chart a confusion matrix. Its diagonal is grey, so that the scale is spent on errors."""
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
    layout = frame("Answer", "Label", height=420)
    for axis in ("xaxis", "yaxis"):
        layout[axis] |= {
            "tickvals": list(range(len(names))),
            "ticktext": [escape(name, quote=False) for name in names],
            "showgrid": False,
        }
    layout["yaxis"]["autorange"] = "reversed"
    return Figure("confusion", "Confusion matrix", "", traces, layout)


def calibration(bands: Calibration) -> Figure:
    """Chart accuracy against confidence, with larger markers for bands with more answers."""
    diagonal = {"x": [0, 100], "y": [0, 100], "mode": "lines", "hoverinfo": "skip"}
    markers = {
        "x": (100 * bands.confidence).tolist(),
        "y": (100 * bands.accuracy).tolist(),
        "text": [f"{count:,}" for count in bands.images.tolist()],
        "mode": "markers",
        "marker": {"color": PALETTE[0], "size": (4 + 4 * np.log10(bands.images)).tolist()},
        "cliponaxis": False,
        "hovertemplate": "%{text} answers, %{x:.1f}% sure: %{y:.1f}% right<extra></extra>",
    }
    layout = frame("Confidence (%)", "Accuracy (%)")
    for axis in ("xaxis", "yaxis"):
        layout[axis]["range"] = [0, 103]
    caption = f"The calibration error is {bands.error:.4f}. Below the line is too sure."
    traces = [diagonal | {"line": {"color": NEUTRAL, "dash": "dash", "width": 1}}, markers]
    return Figure("calibration", "Calibration", caption, traces, layout)
