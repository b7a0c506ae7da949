"""Small line charts as SVG, which draw at once and need no script."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from digitlab.views.figures import Key

LEFT, RIGHT, TOP, BOTTOM = 44, 290, 8, 122  # of the plot, in templates/film.html's frame
Scale = Callable[[float], float]


class Line(NamedTuple):
    key: Key
    x: Sequence[float]
    y: Sequence[float]


class Axis(NamedTuple):
    ticks: dict[float, str]  # with their labels
    low: float
    high: float
    scale: Scale = float

    def share(self, value: float) -> float:
        """Return how far along the axis a value lies. Values outside it are not clamped."""
        low, high = self.scale(self.low), self.scale(self.high)
        return (self.scale(value) - low) / ((high - low) or 1)


class Sketch(NamedTuple):
    title: str
    x_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    paths: list[tuple[Key, str]]


def sketch(title: str, x_title: str, lines: Sequence[Line], x: Axis, y: Axis) -> Sketch:
    def across(value: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * x.share(value), 1)

    def down(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * y.share(value), 1)

    def path(line: Line) -> str:
        """Return a line's SVG path, with a gap wherever a value has overflowed."""
        stretches = groupby(zip(line.x, line.y, strict=True), lambda point: math.isfinite(point[1]))
        return "".join(
            "M" + "L".join(f"{across(a)} {down(b)}" for a, b in points) + "h0"
            for is_finite, points in stretches
            if is_finite
        )

    paths = [(line.key, path(line)) for line in lines if line.x]
    x_ticks = [(across(value), label) for value, label in x.ticks.items()]
    return Sketch(title, x_title, x_ticks, [(down(v), text) for v, text in y.ticks.items()], paths)


def over_time(title: str, clock: str, lines: Sequence[Line], unit: str) -> Sketch:
    """Chart lines by "epoch" or by "step", on axes that just hold them."""
    values = [y for line in lines for y in line.y if math.isfinite(y)] or [0]
    last = math.ceil(max((x for line in lines for x in line.x), default=1))
    first = min((x for line in lines for x in line.x), default=1)
    epochs = Axis({n: str(n) for n in (1, (1 + last) // 2, last)}, min(1, first), last)
    x = steps_axis(last) if clock == "step" else epochs
    return sketch(title, clock.capitalize(), lines, x, plain_axis(min(values), max(values), unit))


def steps_axis(last: int) -> Axis:
    """Return a logarithmic axis of steps, so that the earliest steps get enough room."""
    powers = [10**power for power in range(1, len(str(last)), 1 + len(str(last)) // 6)]
    return Axis({0: "0"} | {each: f"{each:,}" for each in powers}, 0, last, math.log1p)


def plain_axis(low: float, high: float, unit: str = "") -> Axis:
    """Return a linear axis, widened to round numbers."""
    power = 10.0 ** math.floor(math.log10(max(high - low, 1e-6) / 4))
    step = next(each * power for each in (1, 2, 5, 10) if 5 * each * power >= high - low)
    first, last = math.floor(low / step), max(math.ceil(high / step), math.floor(low / step) + 1)
    ticks = {n * step: f"{n * step:g}{unit}" for n in range(first, last + 1)}
    return Axis(ticks, first * step, last * step)


def log_axis(values: Sequence[float]) -> Axis:
    """Return an axis in powers of ten. Zero, if it is among the values, gets a tick below them."""
    exponents = [math.log10(value) for value in values if 0 < value < math.inf] or [0]
    low, high = math.floor(min(exponents)), math.floor(max(exponents)) + 1
    stride = 1 + (high - low) // 5
    ticks = {10.0**n: f"{10.0**n:g}".replace("e-0", "e-") for n in range(high, low - 1, -stride)}
    if 0 not in values:
        return Axis(ticks, 10.0**low, 10.0**high, math.log10)
    return Axis(ticks | {0: "0"}, 0, 10.0**high, lambda v: math.log10(v) if v else low - stride)
