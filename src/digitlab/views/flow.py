"""Lays out the diagram of one image flowing through a network, and of its error flowing back."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from digitlab.analysis.inside import Trace, TrainingStep
from digitlab.analysis.model import Model
from digitlab.arrays import Floats, Indices
from digitlab.views import images

UNITS, PIXELS_PER_UNIT = 10, 3
TOP, ROW = 78, 35  # the first row's y, and the rows' spacing
PICTURE = 150  # its longer side
LEAST_WIDTH, LEAST_STEP, OUTPUT_WIDTH = 560, 125, 175


class Node(NamedTuple):
    unit: int
    y: float
    value: float
    share: float  # of the layer's largest value
    picture: str  # of a filter's map, or empty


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


def by_unit(values: Floats) -> Floats:
    """Return one value for each unit. A feature map has the one that is furthest from zero."""
    rows = values.reshape(len(values), -1)
    return np.asarray(rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)])


def _nodes(maps: Floats, is_signed: bool) -> list[Node]:
    """Return nodes for the units with the largest values, in index order."""
    values = by_unit(maps)
    sizes = np.abs(values) if is_signed else values
    units = np.sort(np.argsort(-sizes, kind="stable")[:UNITS]).tolist()
    first, largest = TOP + ROW * (UNITS - len(units)) / 2, abs(float(sizes.max())) or 1
    nodes = []
    for at, unit in enumerate(units):
        share = max(0.0, float(sizes[unit]) / largest)
        picture = images.map_uri(maps[unit]) if maps.ndim > 1 else ""
        nodes.append(Node(unit, first + ROW * at, float(values[unit]), share, picture))
    return nodes


def _edges(
    starts: list[tuple[float, float]], ends: list[tuple[float, float]], weights: Floats
) -> list[Edge]:
    shares = (weights / (np.abs(weights).max() or 1)).tolist()
    return sorted(map(Edge, starts, ends, shares), key=lambda edge: abs(edge.weight))


def _units(column: LayerColumn) -> Indices:
    return np.array([node.unit for node in column.nodes])


def forwards(model: Model, trace: Trace, removed: tuple[int, ...]) -> Flow:
    values, weights = [*trace.hidden, trace.probabilities], [each.weight for each in model.layers]
    return _lay_out(model, trace, [_nodes(each, False) for each in values], weights, removed)


def backwards(model: Model, trace: Trace, step: TrainingStep, removed: tuple[int, ...]) -> Flow:
    """Lay out the backward pass: nodes show how far sums should rise, and edges weight changes."""
    nodes = [_nodes(-delta, True) for delta in step.deltas]
    return _lay_out(model, trace, nodes, step.changes, removed)


def _at_pixels(model: Model, trace: Trace, matrix: Floats, unit: int) -> Floats:
    """Return a first-layer unit's weight at each pixel. A filter lies where it responds most."""
    layer, own = model.network.blocks[0].layers[0], {"weight": matrix, "bias": np.zeros(1)}
    if matrix.ndim == 2:
        return matrix[:, unit]
    sums = layer.forward(trace.done.inputs[0], own, training=False)
    peak, responses = np.zeros_like(sums), sums[0, unit]
    # One that is only ever inhibited would otherwise lie on the blank ground.
    peak[0, unit].flat[responses.argmax() if responses.max() > 0 else responses.argmin()] = 1
    return layer.backward(trace.done.inputs[0], own, peak, training=False)[0].ravel()


def _lay_out(
    model: Model,
    trace: Trace,
    nodes: list[list[Node]],
    matrices: list[Floats],
    removed: tuple[int, ...],
) -> Flow:
    network, data = model.network, model.record.data
    step = max(LEAST_STEP, (LEAST_WIDTH - PICTURE - OUTPUT_WIDTH) / network.depth)
    columns = [
        LayerColumn(
            PICTURE + step * (layer + 1),
            network.blocks[layer].title,
            each,
            network.blocks[layer].is_branch,
            layer - network.first_dense in removed,
        )
        for layer, each in enumerate(nodes)
    ]

    zoom = PICTURE / max(data.height, data.width)
    # One line of values is drawn as a square of bars.
    height, width = (PICTURE,) * 2 if data.is_signal else (zoom * data.height, zoom * data.width)
    rows, across = (1, data.height * data.width) if data.is_signal else (data.height, data.width)
    top = TOP + ROW * (UNITS - 1) / 2 - height / 2
    weights = np.column_stack(
        [_at_pixels(model, trace, matrices[0], u) for u in _units(columns[0])]
    )
    sizes = np.abs(weights * trace.pixels[:, None])
    loudest = np.argsort(-sizes, axis=0, kind="stable")[:PIXELS_PER_UNIT]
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
            # Between two maps, one line stands for the sum of their weights.
            units = network.blocks[layer - 1].units, -1, network.blocks[layer].units
            drawn = matrices[layer].reshape(units)[_units(before)][..., _units(after)]
            edges += _edges(starts, ends, drawn.sum(axis=1).ravel())
    picture = (0, top, width, height)
    return Flow(columns[-1].x + OUTPUT_WIDTH, TOP + ROW * UNITS - 12, step, picture, columns, edges)
