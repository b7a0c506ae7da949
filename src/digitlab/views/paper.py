"""A figure laid out to stand alone, in a paper: with its legend, at a size in inches."""

import copy
import math
from typing import Any

from digitlab.errors import SettingError
from digitlab.views.figures import Figure

PIXELS_PER_INCH = 96
COLUMN_WIDTH, COLUMN_HEIGHT, FONT_SIZE = 326, 240, 10  # 3.4 by 2.5 inches, and 7.5 points
# Plotly gives each entry of a legend this much room beside its text, and each row this height.
SWATCH_WIDTH, ROW_HEIGHT = 44, 19
LEAST_PLOT_HEIGHT = 110


def plot_for_paper(figure: Figure, inches: tuple[float, float] | None = None) -> dict[str, Any]:
    """By default it is one column wide, and as tall as its legend and its rows need."""
    layout = copy.deepcopy(figure.layout)
    width = round(inches[0] * PIXELS_PER_INCH) if inches else COLUMN_WIDTH
    columns = _legend_columns(figure, width)
    legend_height = ROW_HEIGHT * math.ceil(len(figure.legend) / columns)
    natural = max(COLUMN_HEIGHT, int(0.75 * layout["height"])) + legend_height
    height = round(inches[1] * PIXELS_PER_INCH) if inches else natural
    if height < (least := legend_height + LEAST_PLOT_HEIGHT):
        needed = math.ceil(10 * least / PIXELS_PER_INCH) / 10
        raise SettingError(
            "size", f"leaves no room beside the legend; make it wider, or {needed} inches tall"
        )
    layout |= {
        "width": width,
        "height": height,
        "paper_bgcolor": "#fff",
        "showlegend": bool(legend_height),
    }
    layout["font"] |= {"size": FONT_SIZE, "color": "#000"}
    layout["margin"]["t"] += legend_height
    layout["legend"] = {
        **{"orientation": "h", "xref": "container", "x": 0, "yref": "container", "y": 1},
        **{"yanchor": "top", "maxheight": height, "tracegroupgap": 0, "traceorder": "normal"},
        **{"entrywidthmode": "fraction", "entrywidth": 0.99 / columns},
    }
    for axis in ("xaxis", "yaxis"):
        layout[axis]["title"]["font"] = {"size": FONT_SIZE}
    if figure.standalone_axis:
        layout["yaxis"]["title"]["text"] = figure.standalone_axis
    return {"data": figure.data, "layout": layout}


def _legend_columns(figure: Figure, width: int) -> int:
    longest = max((len(key.label) for key in figure.legend), default=0)
    fitting = int(width // (SWATCH_WIDTH + 0.6 * FONT_SIZE * longest))
    return max(1, min(fitting, len(figure.legend)))
