"""A few training images in the terminal, since only a person can see that they are upright."""

import numpy as np
from rich.color import Color
from rich.style import Style
from rich.text import Text

from digitlab.arrays import Pixels
from digitlab.cli.console import console, note, printable
from digitlab.data.dataset import Dataset
from digitlab.data.pixels import as_floats
from digitlab.data.split import balanced_order
from digitlab.pictures.filters import resample

LONGEST_SIDE, MOST_IMAGES = 18, 10  # A character is one pixel wide and two high.
SHADES = " ░▒▓█"


def print_preview(data: Dataset) -> None:
    screen, info = console(stderr=True), data.info
    if not screen.is_terminal or info.is_signal:
        return
    scale = min(2, LONGEST_SIDE / max(info.height, info.width))
    height, width = 2 * max(1, round(scale * info.height / 2)), max(1, round(scale * info.width))
    count = min(MOST_IMAGES, max(1, screen.width // (width + 2)))
    images, labels = data.pool.take(balanced_order(data.pool.labels)[:count])
    low, high = info.pixel_range if info.scaling else (0, 1)
    levels = 255 * np.clip((as_floats(images) - low) / ((high - low) or 1), 0, 1)
    small = resample(levels.reshape(-1, info.channels, info.height, info.width), height, width)
    has_colour = screen.color_system in ("256", "truecolor") and not screen.no_color
    for top in range(0, height, 2):
        rows = [np.rint(image[:, top : top + 2]).astype(np.uint8) for image in small]
        line = Text("  ").join(map(_in_colour if has_colour else _in_shades, rows))
        screen.print(line, no_wrap=True)
    names = (printable(info.class_names[label])[:width].center(width) for label in labels)
    note("  ".join(names), "bold")
    if not info.transposed:
        note("If these are mirrored and on their side, add --transpose.", "dim")


def _in_colour(two_rows: Pixels) -> Text:
    text = Text()
    for pair in np.broadcast_to(two_rows, (3, *two_rows.shape[1:])).T.tolist():
        upper, lower = (Color.from_rgb(*colour) for colour in pair)
        text.append("▀", Style(color=upper, bgcolor=lower))
    return text


def _in_shades(two_rows: Pixels) -> Text:
    return Text(
        "".join(SHADES[int(grey * len(SHADES) / 256)] for grey in two_rows.mean(axis=(0, 1)))
    )
