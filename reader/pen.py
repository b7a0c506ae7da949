"""Draws marks as a hand would: never twice alike, and with any pen."""

import functools
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFilter

from digitlab.pictures.filters import bounds, resample
from digitlab.pictures.fitting import as_bytes

Array = NDArray[Any]
Strokes = list[Array]  # each as (points, 2): across and down

OVERSAMPLING = 2
STEPS = np.linspace(0, 1, 5)[1:, None]  # of a curve, from one of its points to the next


def traced(path: str, random: Generator, shake: float) -> Strokes:
    """Follow a path from glyphs.py, with each point moved by about `shake` of the grid's steps."""
    # A point that comes twice moves as one, so that strokes which meet still do.
    moves = random.normal(0, shake, (10, 10, 2))
    strokes = []
    for stroke in _parsed(path):
        slip, points = random.normal(0, shake / 3, 2), list[Array]()
        for curve in stroke:
            moved = curve + moves[curve[:, 0], curve[:, 1]] + slip
            points += list(curved(np.array([*points[-1:], *moved])))
        strokes.append(np.array(points))
    return strokes


@functools.cache
def _parsed(path: str) -> list[list[Array]]:
    return [
        [
            np.array([list(map(int, point)) for point in curve.split()])
            for curve in stroke.split(",")
        ]
        for stroke in path.split(";")
    ]


def curved(points: Array) -> Array:
    """Return Catmull and Rom's spline through the points."""
    if len(points) < 3:
        return points
    padded = np.concatenate([points[:1], points, points[-1:]])[:, None]
    a, b, c, d = padded[:-3], padded[1:-2], padded[2:-1], padded[3:]
    cubic = (3 * (b - c) + d - a) * STEPS + 2 * a - 5 * b + 4 * c - d
    spline = b + (cubic * STEPS + c - a) * STEPS / 2
    return np.concatenate([points[:1], spline.reshape(-1, 2)])


def polygon(random: Generator) -> Strokes:
    """Draw a triangle, a rectangle or a figure of more sides, with its corners a little off."""
    sides = random.choice([3, 3, 3, 4, 4, 4, 4, 5])
    if sides == 4:
        corners = np.array([[0, 0], [9, 0], [9, 9], [0, 9]]) + random.normal(0, 0.45, (4, 2))
    else:
        angles = 2 * np.pi * (np.arange(sides) + random.normal(0, 0.3 / sides, sides)) / sides
        corners = 5 * np.column_stack([np.cos(angles), np.sin(angles)])
        corners = transformed([corners], turn=random.uniform(0, 7))[0]
    corners = np.roll(corners, random.integers(sides), axis=0)
    ends = np.roll(corners, -1, axis=0)
    ends[-1] += random.normal(0, 0.5, 2)
    middles = (corners + ends) / 2 + random.normal(0, 0.25, corners.shape)
    outline = np.concatenate(
        [curved(np.array(side)) for side in zip(corners, middles, ends, strict=True)]
    )
    stretch = np.exp(random.normal(0, 0.6))
    turn = random.uniform(0, 7) if random.random() < 0.3 else random.normal(0, 0.06)
    return transformed([outline], stretch, turn=turn)


def scribble(random: Generator) -> Strokes:
    """Draw a few aimless strokes, which are too tangled to be a digit by chance."""
    count = random.integers(1, 5)
    strokes = [random.uniform(0, 9, (random.integers(2, 5) + 8 // count, 2)) for _ in range(count)]
    strokes = [curved(each) if random.random() < 0.7 else each for each in strokes]
    return transformed(strokes, np.exp(random.normal(0.2, 0.4)))


def transformed(strokes: Strokes, stretch: float = 1, lean: float = 0, turn: float = 0) -> Strokes:
    """Widen the strokes, lean their top to the right, and turn them by an angle in radians."""
    cos, sin = np.cos(turn), np.sin(turn)
    matrix = np.array([[cos, -sin], [sin, cos]]) @ np.array([[stretch, -lean], [0, 1]])
    return [stroke @ matrix.T for stroke in strokes]


def inked(strokes: Strokes, size: float, pen: float) -> Array:
    """Return the strokes' ink from 0 to 1, cropped. Their longer side and the pen are in pixels."""
    everything = np.concatenate(strokes)
    corner, extent = everything.min(axis=0), np.ptp(everything, axis=0)
    scale, radius = OVERSAMPLING * size / max(extent.max(), 1e-6), OVERSAMPLING * max(1, pen) / 2
    width, height = (extent * scale + 2 * radius + 4).astype(int).tolist()
    canvas = Image.new("L", (width, height))
    draw = ImageDraw.Draw(canvas)
    for stroke in strokes:
        points = ((stroke - corner) * scale + radius + 1).tolist()
        draw.line([tuple(point) for point in points], 255, round(2 * radius))
        for x, y in points:
            draw.ellipse(
                (x - radius + 0.5, y - radius + 0.5, x + radius - 0.5, y + radius - 0.5), 255
            )
    return cropped(np.asarray(canvas.reduce(OVERSAMPLING)) / 255)


def uneven(ink: Array, random: Generator, pen: float) -> Array:
    """Let the ink spread more in some places than in others, as it does under a real hand.

    Otherwise a network can tell MNIST's digits from drawn marks by their strokes' texture alone.
    """
    picture = Image.fromarray(as_bytes(np.pad(ink, round(pen) + 1)))
    blur = ImageFilter.GaussianBlur(float(pen) * random.uniform(0.15, 0.45))
    spread = np.asarray(picture.filter(blur), np.float32)
    levels = random.normal(random.uniform(0.3, 0.55), 0.1, (4, 4)).clip(0.15, 0.65)
    edge = resample(levels, *spread.shape) + random.normal(0, random.uniform(0, 0.08), spread.shape)
    above = spread / np.median(spread[spread > spread.max() / 2]) - edge
    return cropped(np.clip(0.5 + above / random.uniform(0.05, 0.5), 0, 1) * (spread > 0))


def cropped(ink: Array) -> Array:
    return np.asarray(ink[bounds(ink > 0.05 * ink.max())])
