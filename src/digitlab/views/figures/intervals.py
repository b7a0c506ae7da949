"""Points with error bars, and the axes that suit them."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np

from digitlab.measures import Measure
from digitlab.studies.stats.statistics import Interval
from digitlab.views.figures import Trace, loss_ceiling, style_of, wrapped

BARS = "Bars are uncorrected 95% intervals over seeds."
GAPS = " ✕3 means that 3 runs diverged or failed. The others would flatter, and are not drawn."


def axis_title(what: str, measure: Measure) -> str:
    return wrapped(measure.with_unit(f"{what} {measure.title}"), 34)


def with_errors(intervals: Sequence[Interval], axis: str, colour: str, scale: float) -> Trace:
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


def line_of(
    name: str, index: int, x: Sequence[Any], intervals: Sequence[Interval], scale: float
) -> Trace:
    colour, dash = style_of(index)
    return with_errors(intervals, "y", colour, scale) | {
        "x": list(x),
        "name": escape(name, quote=False),
        "mode": "lines+markers",
        "line": {"color": colour, "dash": dash, "width": 1.5},
        "hovertemplate": "%{x}: %{y:.4g}",
    }


def mark_gaps(layout: dict[str, Any], gaps: Sequence[tuple[int, Any, str]]) -> list[Trace]:
    """Return a cross under the chart for each gap, given by its line's index, x and cause."""
    if not gaps:
        return []
    lines = sorted({index for index, _, _ in gaps})
    # The crosses have an axis of their own, so that they cannot be read as scores.
    share = min(0.5, 0.11 * len(lines))
    layout["yaxis"]["domain"] = [share, 1]
    layout["yaxis2"] = {"domain": [0, share], "range": [-0.5, len(lines) - 0.5], "visible": False}
    layout["xaxis"]["anchor"] = "y2"
    return [
        {
            **{"type": "scatter", "mode": "text", "showlegend": False, "cliponaxis": False},
            **{"x": [x], "y": [lines.index(index)], "yaxis": "y2", "hoverinfo": "skip"},
            "text": ["✕" + cause.rpartition(" of ")[0]],
            "textfont": {"size": 10, "color": style_of(index)[0]},
        }
        for index, x, cause in gaps
    ]


def fit_losses(layout: dict[str, Any], traces: list[Trace], axis: str, measure: Measure) -> None:
    """Pin any loss that blew up to the chart's edge, so that it does not flatten the rest."""
    if measure.unit != "nats":
        return
    means = [mean for trace in traces for mean in trace[axis] if mean is not None]
    ceiling = loss_ceiling(list(map(abs, means)))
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


def suits_logarithms(ordered: Sequence[float]) -> bool:
    """Whether these rising values would lie more evenly on a logarithmic axis."""
    if len(ordered) < 2 or ordered[0] <= 0 or ordered[-1] < 8 * ordered[0]:
        return False
    gaps, ratios = np.diff(ordered), np.diff(np.log(ordered))
    return bool(ratios.max() / ratios.sum() <= gaps.max() / gaps.sum())


def on_a_log_axis(layout: dict[str, Any], values: Sequence[float]) -> None:
    ordered = sorted(set(values))
    layout["xaxis"]["ticklabeloverflow"] = "allow"  # Plotly would hide a label at the edge.
    if suits_logarithms(ordered):
        decades = math.log10(ordered[-1] / ordered[0])
        layout["xaxis"] |= {
            "type": "log",
            "exponentformat": "none",
            "dtick": math.ceil(decades / 5),
        }
    if len(ordered) <= 8:
        layout["xaxis"] |= {"tickvals": ordered, "ticktext": [f"{v:,g}" for v in ordered]}
