"""Charts, as plain data for plotly.js."""

import copy
import math
import statistics
import textwrap
from collections.abc import Sequence
from html import escape, unescape
from typing import Any, NamedTuple

import numpy as np

from digitlab.arrays import Indices
from digitlab.errors import SettingError
from digitlab.measures import Calibration

Trace = dict[str, Any]

# The first six follow Okabe and Ito's, for colour-blind readers. All show on white and on black.
PALETTE = (
    *("#2b83c9", "#e08600", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7b5fd6", "#a39400"),
    *("#d6294b", "#6f7885", "#7fbf2a", "#9c6b4a", "#c23bd4", "#1fc7bd", "#4a5fa8", "#f29a8a"),
)
NEUTRAL, GRID = "#7d8694", "rgba(125,134,148,0.2)"
DASHES = ("solid", "dash", "dot", "dashdot")
SOLID_LINES = 8  # Colour alone cannot distinguish more lines than this.
USUAL_LOSS_CEILING = 5.0  # nats, about twice that of guessing among ten classes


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
    marks: str = ""  # what its bands or bars show, for where it stands without its caption

    @property
    def plot(self) -> dict[str, Any]:
        """The figure for Plotly, without a legend, which a page writes as text that wraps."""
        return {"data": self.data, "layout": self.layout}

    @property
    def marks_in_lines(self) -> str:
        """The text of `marks`, in lines that fit under a plot even beside long labels."""
        return wrapped(self.marks, 34 if "ticktext" in self.layout["yaxis"] else 52)

    @property
    def alone(self) -> dict[str, Any]:
        """The layout to use when the figure is shown without a heading or a caption."""
        layout = copy.deepcopy(self.layout)
        if self.standalone_axis:
            layout["yaxis"]["title"]["text"] = self.standalone_axis
        if self.marks:
            layout["xaxis"]["title"]["text"] += f"<br><i>{self.marks_in_lines}</i>"
        return layout

    @property
    def legend(self) -> list[Key]:
        lines = [t for t in self.data if t.get("showlegend", True) and {"name", "line"} <= t.keys()]
        keys = [Key(unescape(t["name"]), t["line"]["color"], t["line"]["dash"]) for t in lines]
        return keys if len(keys) > 1 else []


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


def adjusted(
    figure: Figure, log: str | None = None, x_label: str | None = None, y_label: str | None = None
) -> Figure:
    """Return a figure with these axes logarithmic, and no others, and with the user's titles."""
    layout = copy.deepcopy(figure.layout)
    for name, label in (("x", x_label), ("y", y_label)):
        axis = layout[f"{name}axis"]
        if label:
            axis["title"]["text"] = escape(label, quote=False)
        if log and (is_log := name in log) != (axis.get("type") == "log"):
            _change_scale(figure, layout, name, is_log)
    return figure._replace(layout=layout, standalone_axis="" if y_label else figure.standalone_axis)


def _change_scale(figure: Figure, layout: dict[str, Any], name: str, is_log: bool) -> None:
    axis = layout[f"{name}axis"]
    lines = [each for each in figure.data if not each.keys() & {"fill", f"{name}axis"}]
    means = [value for trace in lines for value in trace.get(name, [None])]
    is_numeric = axis.get("type") != "category" and figure.name not in ("confusion", "grid")
    if is_log and not (is_numeric and all(value > 0 for value in means if value is not None)):
        raise SettingError("log", f"needs numbers above zero, and the {name} axis has others")
    for key in ("range", "rangemode", "dtick", "tickformat"):
        axis.pop(key, None)
    axis |= {"type": "log" if is_log else "linear", "exponentformat": "none"}
    axis["minorloglabels"] = "complete"
    # Plotly places a note on a logarithmic axis by its exponent.
    for note in layout.get("annotations", ()):
        if f"{name}ref" not in note:
            note[name] = math.log10(note[name]) if is_log else 10 ** note[name]


def confusion(counts: Indices, names: Sequence[str]) -> Figure:
    """Chart a confusion matrix. Its diagonal is grey, so that the colours show the errors."""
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
    """Chart accuracy against confidence, with larger markers for bins with more predictions."""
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
