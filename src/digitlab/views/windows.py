"""How a convolution makes one value of a feature map, and what part of the image it sees."""

from typing import NamedTuple

import numpy as np

from digitlab.analysis.inside import Trace
from digitlab.analysis.model import Model
from digitlab.arrays import Floats, Images
from digitlab.model.layers import Convolution, Span
from digitlab.model.weights import own_of
from digitlab.views import digits, images

Box = tuple[float, float, float, float]  # left, top, width and height, as percentages of a picture
MOVES = {"←": (0, -1), "↑": (-1, 0), "↓": (1, 0), "→": (0, 1)}


class Stage(NamedTuple):
    """A map on the way from a block's input to its output, with the part that is worked out."""

    title: str
    picture: str
    box: Box
    values: list[float]  # that the box holds


class Window(NamedTuple):
    layer: int
    unit: int
    place: tuple[int, int]  # the row and column in the filter's map
    moves: dict[str, int | None]  # the place that each arrow leads to
    channel: int  # the input map that counts most
    inputs: Floats  # of that map, under the window
    weights: Floats
    others: float | None  # what the other input maps add, if there are any
    bias: float
    stages: list[Stage]


def window(model: Model, trace: Trace, layer: int, unit: int, place: int | None) -> Window:
    """Work out one value of a filter's map, by default its largest."""
    block, output = model.network.blocks[layer], trace.hidden[layer][unit]
    convolution, own = block.layers[0], own_of(model.weights, layer)
    assert isinstance(convolution, Convolution)
    place = int(output.argmax()) if place is None else place % output.size
    row, column = divmod(place, output.shape[1])
    given, *between = (values[0] for values in trace.done.inside[layer])
    maps = [*(each[unit] for each in between), trace.done.sums[layer][0, unit]]

    # Go back from the output to the sums that it was made from.
    spans = [Span(row, 1), Span(column, 1)]
    stages = [_stage(model.network.activation, output, spans)]
    for each, values in reversed(list(zip(block.layers, maps, strict=True))):
        stages.insert(0, _stage(each.title, values, spans))
        spans = spans if each is convolution else each.sources(spans)

    # Of a pool's sums, the largest is the one to show.
    down, across = divmod(int(np.argmax(stages[0].values)), spans[1].length)
    top, left = spans[0].start + down, spans[1].start + across
    patches, weights = convolution.windows(given[None])[0, top, left], own["weight"][..., unit]
    shares = (patches * weights).sum(axis=(1, 2))
    channel = int(np.abs(shares).argmax())
    under = convolution.sources([Span(top, 1), Span(left, 1)])
    title = "input" if len(given) == 1 else f"input map {channel}"
    if layer == 0 and len(given) == 3:
        title = f"input’s {('red', 'green', 'blue')[channel]}"
    stages.insert(0, _stage(title, given[channel], under))
    others = float(shares.sum() - shares[channel]) if len(shares) > 1 else None
    moves = _moves(row, column, *output.shape)
    shown = patches[channel], weights[channel], others, float(own["bias"][unit])
    return Window(layer, unit, (row, column), moves, channel, *shown, stages)


def _moves(row: int, column: int, height: int, width: int) -> dict[str, int | None]:
    places = {arrow: (row + down, column + across) for arrow, (down, across) in MOVES.items()}
    return {
        arrow: y * width + x if 0 <= y < height and 0 <= x < width else None
        for arrow, (y, x) in places.items()
    }


def _stage(title: str, values: Floats, spans: list[Span]) -> Stage:
    (top, height), (left, width) = (
        (100 * span.start / side, 100 * span.length / side)
        for span, side in zip(spans, values.shape, strict=True)
    )
    if values.shape[1] == 1:  # A signal is always drawn from left to right.
        (top, height), (left, width) = (left, width), (top, height)
    box = left, top, width, height
    return Stage(title, images.map_uri(values), box, _cut(values, spans).ravel().tolist())


def _cut(values: Floats, spans: list[Span]) -> Floats:
    """Cut out rows and columns, with zeros for any that lie outside."""
    sides = list(zip(spans, values.shape[-2:], strict=True))
    rows, columns = (np.arange(span.start, span.start + span.length) for span, _ in sides)
    inside = (
        ((rows >= 0) & (rows < sides[0][1]))[:, None] & (columns >= 0) & (columns < sides[1][1])
    )
    return np.asarray(values.take(rows, -2, mode="clip").take(columns, -1, mode="clip") * inside)


def patch(model: Model, layer: int, place: int, image: Images) -> str:
    """Draw the part of an image that one place of a convolution's maps depends on."""
    blocks, data = model.network.blocks[: layer + 1], model.record.data
    spans = [Span(at, 1) for at in divmod(place, blocks[-1].outputs[2])]
    for each in reversed([each for block in blocks for each in block.layers]):
        spans = each.sources(spans)
    pixels = model.inputs(image[None]).reshape(data.shape)
    return images.input_uri(_cut(pixels, spans), *digits.ends_of(data))
