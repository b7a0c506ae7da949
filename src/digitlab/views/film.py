"""A network as it learns: one frame, and its layers' health, ready for a template."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from digitlab.arrays import Floats, Indices
from digitlab.data.dataset import DataInfo
from digitlab.model.network import Network
from digitlab.settings.spec import Spec
from digitlab.training import scoring
from digitlab.training.observers.frames import Frame
from digitlab.training.record import LayerHealth, Record, Score, dead_layers
from digitlab.views import digits, images, sketches
from digitlab.views.figures import NEUTRAL, PALETTE, Key, style_of
from digitlab.views.sketches import Line, Sketch

PREVIOUS = Key("the try before", NEUTRAL, "solid")
STRIP, UNITS_ACROSS = 12, 8
MAP_RADIUS, MOST_NAMED = 122, 16
SOFTNESS = 0.5  # of the spread of an image's logits, so that confident images do not coincide


class Cluster(NamedTuple):
    """One class's dots on the map of the last hidden layer."""

    name: str
    colour: str
    x: int
    y: int
    dots: str  # as an SVG path


class FrameView(NamedTuple):
    frame: Frame
    epoch: float
    weights: str
    strip: list[digits.Tile]
    clusters: list[Cluster]
    shown: str  # what the frame scores, as in "validation images"


def frame_view(frame: Frame, spec: Spec, data: DataInfo) -> FrameView:
    pixels, labels = frame.images
    chances = scoring.probabilities(frame.logits[:STRIP])
    strip = [digits.tile(data, at, pixels[at], labels[at], each) for at, each in enumerate(chances)]
    weights = images.mosaic_uri(
        np.array([images.unit_picture(each, data.shape) for each in frame.first_weights]),
        UNITS_ACROSS,
    )
    clusters = _clusters(frame.logits, labels, data.class_names)
    shown = f"{'validation' if spec.validation_images else 'training'} {data.item}s"
    return FrameView(frame, frame.step / spec.steps_per_epoch, weights, strip, clusters, shown)


def _clusters(logits: Floats, labels: Indices, names: Sequence[str]) -> list[Cluster]:
    """Place the images on a map, inside a ring of the classes.

    Each class pulls an image by how well its weights match the image's last hidden layer.
    So the map needs no fitting, and holds still from frame to frame.
    """
    angles = 2 * np.pi * np.arange(len(names)) / len(names)
    ring = np.column_stack([np.sin(angles), -np.cos(angles)])
    temperature = np.maximum(0.6, SOFTNESS * logits.std(axis=1, keepdims=True))
    places = np.rint(MAP_RADIUS * scoring.probabilities(logits / temperature) @ ring).astype(int)
    return [
        Cluster(
            name if len(names) <= MOST_NAMED else "",
            PALETTE[index % len(PALETTE)],
            round((MAP_RADIUS + 14) * ring[index, 0]),
            round((MAP_RADIUS + 14) * ring[index, 1]),
            "".join(f"M{x} {y}h0" for x, y in places[labels == index].tolist()),
        )
        for index, name in enumerate(names)
    ]


def template_values(
    frames: Sequence[Frame], spec: Spec, data: DataInfo, earlier: Sequence[tuple[int, Score]] = ()
) -> dict[str, Any]:
    """Return the template's values for the last of these frames, with the curves up to it.

    `earlier` has another run's validation scores by step, which are drawn in grey.
    """
    steps, their_steps = [frame.step for frame in frames], [step for step, _ in earlier]
    axis = sketches.steps_axis(max([spec.total_steps, *their_steps]))

    def lines(measure: str, scale: int) -> list[Line]:
        before = Line(PREVIOUS, their_steps, [scale * score[measure] for _, score in earlier])
        return [before] + [
            Line(Key(part, *style), steps, [scale * getattr(f, part)[measure] for f in frames])
            for part, style in (("training", (PALETTE[1], "dash")), ("validation", style_of(0)))
            if part == "training" or spec.validation_images
        ]

    losses = lines("loss", 1)
    loss_axis = _loss_axis([loss for line in losses for loss in line.y], len(data.class_names))
    layers, network = [each for frame in frames for each in frame.layers], data.network(spec)
    return {
        "data": data,
        "view": frame_view(frames[-1], spec, data),
        "curves": [
            sketches.sketch(
                "Accuracy", "Step", lines("accuracy", 100), axis, sketches.plain_axis(0, 100, "%")
            ),
            sketches.sketch("Loss", "Step", losses, axis, loss_axis),
        ],
        "health": _health(layers, network, axis),
        "dead": dead_layers(frames[-1].layers, network),
    }


def _loss_axis(losses: Sequence[float], classes: int) -> sketches.Axis:
    """Return a loss axis, logarithmic if a loss far above guessing's would flatten the rest."""
    guessing = math.log(classes)
    if max(losses) > 4 * guessing:
        return sketches.log_axis(losses)
    return sketches.plain_axis(0, max(guessing, *losses))


def health_of(record: Record) -> list[Sketch]:
    last = record.spec.total_steps
    return (
        _health(record.layers, record.network, sketches.steps_axis(last)) if record.layers else []
    )


def _health(layers: Sequence[LayerHealth], network: Network, x: sketches.Axis) -> list[Sketch]:
    def lines(measure: str, count: int) -> list[Line]:
        found = []
        for layer in range(count):
            own = [each for each in layers if each.layer == layer]
            scale = 100 / network.blocks[layer].units if measure == "dead_units" else 1
            key = Key(network.blocks[layer].title, *style_of(layer))
            found.append(
                Line(key, [e.step for e in own], [scale * getattr(e, measure) for e in own])
            )
        return found

    charts = []
    for title, measure in (("Weight size", "weight_size"), ("Gradient size", "gradient_size")):
        y = sketches.log_axis([getattr(each, measure) for each in layers])
        charts.append(sketches.sketch(title, "Step", lines(measure, network.depth), x, y))
    if network.hidden_units:
        dead, y = lines("dead_units", network.depth - 1), sketches.plain_axis(0, 100, "%")
        charts.append(sketches.sketch("Dead or saturated units", "Step", dead, x, y))
    return charts
