"""Lays out the diagram of one image flowing through a network, and of its error flowing back."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from digitlab.analysis.inside import Trace, TrainingStep
from digitlab.analysis.model import Model
from digitlab.arrays import Floats, Indices

UNITS, PIXELS_PER_UNIT = 10, 3
TOP, ROW = 78, 35  # the first row's y, and the rows' spacing
PICTURE = 150  # its longer side
LEAST_WIDTH, LEAST_STEP, OUTPUT_WIDTH = 560, 125, 175


class Node(NamedTuple):
    unit: int
    y: float
    value: float
    share: float  # of the layer's largest value


class LayerColumn(NamedTuple):
    x: float
    title: str
    nodes: list[Node]
    bypass: bool
    removed: bool


class Edge(NamedTuple):
    start: tuple[float, float]
    end: tuple[float, float]
    weight: float  # as a share of the largest drawn between the same two columns


class Flow(NamedTuple):
    width: float
    height: float
    step: float
    picture: tuple[float, float, float, float]  # x, y, width and height
    columns: list[LayerColumn]  # the hidden layers, then the classes
    edges: list[Edge]


def _nodes(values: Floats, is_signed: bool) -> list[Node]:
    """Return nodes for the units with the largest values, in index order."""
    sizes = np.abs(values) if is_signed else values
    units = np.sort(np.argsort(-sizes, kind="stable")[:UNITS]).tolist()
    first, largest = TOP + ROW * (UNITS - len(units)) / 2, abs(float(sizes.max())) or 1
    return [
        Node(u, first + ROW * i, float(values[u]), max(0.0, float(sizes[u]) / largest))
        for i, u in enumerate(units)
    ]


def _edges(
    starts: list[tuple[float, float]], ends: list[tuple[float, float]], weights: Floats
) -> list[Edge]:
    shares = (weights / (np.abs(weights).max() or 1)).tolist()
    return sorted(map(Edge, starts, ends, shares), key=lambda edge: abs(edge.weight))


def _units(column: LayerColumn) -> Indices:
    return np.array([node.unit for node in column.nodes])


def forwards(model: Model, trace: Trace, removed: tuple[int, ...]) -> Flow:
    values, weights = [*trace.hidden, trace.probabilities], [each.weight for each in model.layers]
    return _lay_out(model, trace.pixels, [_nodes(each, False) for each in values], weights, removed)


def backwards(model: Model, trace: Trace, step: TrainingStep, removed: tuple[int, ...]) -> Flow:
    """Lay out the backward pass: nodes show how far sums should rise, and edges weight changes."""
    nodes = [_nodes(-delta, True) for delta in step.deltas]
    return _lay_out(model, trace.pixels, nodes, step.changes, removed)


def _lay_out(
    model: Model,
    pixels: Floats,
    nodes: list[list[Node]],
    matrices: list[Floats],
    removed: tuple[int, ...],
) -> Flow:
    network, data = model.network, model.record.data
    step = max(LEAST_STEP, (LEAST_WIDTH - PICTURE - OUTPUT_WIDTH) / network.depth)
    columns = [
        LayerColumn(
            PICTURE + step * (layer + 1),
            network.layer_title(layer),
            each,
            network.is_branch(layer),
            layer in removed,
        )
        for layer, each in enumerate(nodes)
    ]

    zoom = PICTURE / max(data.height, data.width)
    # One line of values is drawn as a square of bars.
    height, width = (PICTURE,) * 2 if data.is_signal else (zoom * data.height, zoom * data.width)
    rows, across = (1, data.height * data.width) if data.is_signal else (data.height, data.width)
    top = TOP + ROW * (UNITS - 1) / 2 - height / 2
    weights = matrices[0][:, _units(columns[0])]
    loudest = np.argsort(-np.abs(weights * pixels[:, None]), axis=0, kind="stable")[
        :PIXELS_PER_UNIT
    ]
    starts = [
        ((p % across + 0.5) * zoom, top + (p // across % rows + 0.5) * height / rows)
        for p in loudest.ravel().tolist()
    ]
    ends = [(columns[0].x, node.y) for node in columns[0].nodes] * len(loudest)
    edges = _edges(starts, ends, np.take_along_axis(weights, loudest, axis=0).ravel())

    for layer, (before, after) in enumerate(pairwise(columns), 1):
        if not after.removed:
            starts = [(before.x, node.y) for node in before.nodes for _ in after.nodes]
            ends = [(after.x, node.y) for node in after.nodes] * len(before.nodes)
            edges += _edges(
                starts,
                ends,
                matrices[layer][np.ix_(_units(before), _units(after))].ravel(),
            )
    picture = (0, top, width, height)
    return Flow(columns[-1].x + OUTPUT_WIDTH, TOP + ROW * UNITS - 12, step, picture, columns, edges)
