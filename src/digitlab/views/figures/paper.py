"""A figure laid out to stand alone, in a paper: with its legend, at a size in inches."""

import math
from collections.abc import Collection
from html import unescape
from typing import Any

from digitlab.errors import SettingError
from digitlab.views.figures import Figure, wrapped

PIXELS_PER_INCH = 96
COLUMN_WIDTH, COLUMN_HEIGHT, FONT_SIZE = 326, 240, 10  # 3.4 by 2.5 inches, and 7.5 points
# Plotly gives each entry of a legend this much room beside its text, and each row this height.
SWATCH_WIDTH, ROW_HEIGHT = 44, 19
LETTER_WIDTH, LINE_HEIGHT, AXIS_HEIGHT, LEAST_PLOT_HEIGHT = 6, 13, 60, 110


def plot_for_paper(figure: Figure, inches: tuple[float, float] | None = None) -> dict[str, Any]:
    """Lay a figure out for print: by default one column wide, and as tall as it needs."""
    layout = figure.alone
    width = round(inches[0] * PIXELS_PER_INCH) if inches else COLUMN_WIDTH
    columns = _legend_columns(figure, width)
    length = int((width / columns - SWATCH_WIDTH) / LETTER_WIDTH)
    names = {key.label: wrapped(key.label, length) for key in figure.legend}
    legend_height = _height_of(names.values(), ROW_HEIGHT, columns)
    rows = layout["yaxis"]["ticktext"] if figure.name == "differences" else ()
    rows_height = _height_of(rows, LINE_HEIGHT) + 3 * LINE_HEIGHT * bool(figure.marks and rows)
    natural = (
        max(COLUMN_HEIGHT, int(0.75 * layout["height"]), rows_height + AXIS_HEIGHT) + legend_height
    )
    height = round(inches[1] * PIXELS_PER_INCH) if inches else natural
    if height < (least := legend_height + max(LEAST_PLOT_HEIGHT, rows_height + AXIS_HEIGHT)):
        needed = math.ceil(10 * least / PIXELS_PER_INCH) / 10
        raise SettingError(
            "size", f"leaves no room for the labels; make it {needed} inches tall or more"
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
    data = [
        trace | {"name": names.get(unescape(trace.get("name", "")), "")} for trace in figure.data
    ]
    return {"data": data, "layout": layout}


def _height_of(labels: Collection[str], least: int, columns: int = 1) -> int:
    lines = 1 + max((label.count("<br>") for label in labels), default=0)
    return (least + LINE_HEIGHT * (lines - 1)) * math.ceil(len(labels) / columns)


def _legend_columns(figure: Figure, width: int) -> int:
    longest = max((len(key.label) for key in figure.legend), default=0)
    fitting = int(width // (SWATCH_WIDTH + LETTER_WIDTH * longest))
    return max(1, min(fitting, len(figure.legend)))
