"""Explains how a model reads an image. Every number is computed here, from the model."""

import math
from typing import NamedTuple

import numpy as np

from digitlab.analysis import inside
from digitlab.analysis.importance import importances
from digitlab.analysis.model import Model
from digitlab.arrays import Floats, Images, Indices
from digitlab.data.dataset import Coding
from digitlab.data.numbers import unscaled
from digitlab.measures import Calibration
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.initializers import INITIALIZERS
from digitlab.model.layers import Dense, Layer
from digitlab.settings.kinds import NONE
from digitlab.settings.optimizers import OPTIMIZERS, Equations, Hyperparameters
from digitlab.store.run import StoredRun
from digitlab.training.record import Record
from digitlab.views import digits, figures, flow, images, tables, windows
from digitlab.views.figures import curves

FEATURES, SAMPLES, STRONGEST_IMAGES, CHANGED_UNITS = 60, 16, 12, 5
NAMED_INPUTS, MOST_MAPS = 12, 64


class LayerView(NamedTuple):
    layer: int
    title: str
    picture: str
    columns: int
    rows: int
    firing: int
    units: int


class UnitView(NamedTuple):
    layer: int
    unit: int
    is_filter: bool
    title: str
    weights: str
    bias: float
    output: float  # for the image being explained
    firing: int | None  # of the test images, if they are here
    strongest_images: list[tuple[digits.Tile, float]]


class StepView(NamedTuple):
    step: inside.TrainingStep
    flow: flow.Flow
    changed: list[tuple[int, str, str]]  # a first-layer unit, its weights, and their change


class Explanation:
    """How one model, perhaps with branches removed, reads one image."""

    def __init__(
        self,
        model: Model,
        image: Images,
        removed: tuple[int, ...] = (),
        tile: digits.Tile | None = None,
    ) -> None:
        """Trace the image through the model. `tile` says which test image it is, if any."""
        self.model, self.image, self.removed, self.tile = model, image.ravel(), removed, tile
        self.record = model.record
        self.network = model.network
        self.data = model.record.data
        self.trace = inside.trace(model, image.ravel(), removed)
        self.picture = digits.picture(self.data, self.trace.pixels + self.network.centre)
        self.activation = ACTIVATIONS[self.network.activation]
        self.answer, self.runner_up = (
            self.data.class_names[c] for c in (self.trace.answer, self.trace.runner_up)
        )

    @classmethod
    def of_test_image(
        cls, model: Model, place: int, removed: tuple[int, ...] = ()
    ) -> "Explanation":
        tile = digits.tile_at(model.run, place)
        return cls(model, model.run.dataset.test.images[tile.number], removed, tile)

    def flow(self) -> flow.Flow:
        return flow.forwards(self.model, self.trace, self.removed)

    def training_step(self, label: int | None = None) -> "StepView":
        """Show one training step toward `label`, by default the test image's own."""
        if label is None:
            assert self.tile
            label = self.data.class_names.index(self.tile.label)
        step = inside.training_step(self.model, self.image, label, self.removed)
        units = np.argsort(-np.abs(flow.by_unit(step.deltas[0])), kind="stable")[
            :CHANGED_UNITS
        ].tolist()
        first, change = self.model.layers[0].weight, step.changes[0]
        return StepView(
            step,
            flow.backwards(self.model, self.trace, step, self.removed),
            [(u, self._as_picture(first[..., u]), self._as_picture(change[..., u])) for u in units],
        )

    def influence(self) -> str:
        by_channel = self.trace.influence.reshape(self.network.input_shape)
        return images.weights_uri(by_channel.sum(axis=0))

    def ranking(self) -> tables.Table | None:
        ranked = importances(self.model)
        return tables.ranking(ranked, NAMED_INPUTS, self.record) if ranked else None

    def named_influences(self) -> tables.Table:
        """List the columns that moved this row's answer most, each with the row's value."""
        assert self.data.scaling
        values = unscaled(self.image, self.data.scaling)
        means = np.broadcast_to(self.data.scaling.offsets, values.shape)
        sources = Coding.of(self.data.columns).sources
        influences, rows = np.bincount(sources, self.trace.influence), []
        for at in np.argsort(-np.abs(influences), kind="stable")[:NAMED_INPUTS]:
            column, own = self.data.used_columns[at], values[np.equal(sources, at)]
            value = "missing" if own[1:].any() else _as_given(own[0], means[sources.index(at)])
            if column.words:
                value = column.words[own.argmax()] if own.any() else "missing"
            side = self.answer if influences[at] > 0 else self.runner_up
            rows.append((column.name, value, side, f"{abs(influences[at]):.2f}"))
        headers = "Column", "Value", "Speaks for", "Strength"
        return tables.Table("What moved the answer", headers, rows, "<<<>")

    def weight_shape(self, layer: int) -> tuple[int, ...]:
        """Return the shape of a layer's weights as the equations use them, with the units first."""
        *inputs, units = self.network.blocks[layer].shapes["weight"]
        return units, *inputs

    def feature_maps(self, layer: int) -> list[tuple[int, str]]:
        """Draw a convolution's most active maps in their order, all on one scale."""
        maps = self.trace.hidden[layer]
        units = np.sort(np.argsort(-np.abs(flow.by_unit(maps)), kind="stable")[:MOST_MAPS])
        return [(unit, images.map_uri(maps[unit], np.abs(maps).max())) for unit in units.tolist()]

    def window(
        self, layer: int = 0, unit: int | None = None, place: int | None = None
    ) -> windows.Window:
        """Work out one value of this filter, or else of the first convolution's most active."""
        blocks = self.network.blocks
        if unit is None or layer >= self.network.first_dense or unit >= blocks[layer].units:
            layer, unit, place = 0, int(flow.by_unit(self.trace.hidden[0]).argmax()), None
        return windows.window(self.model, self.trace, layer, unit, place)

    def kinds_of_layer(self) -> list[Layer]:
        """Return a layer of each kind that the network has, but for the dense one."""
        layers = {type(each): each for block in self.network.blocks for each in block.layers}
        return [each for kind, each in layers.items() if kind is not Dense]

    def layers(self) -> list[LayerView]:
        """Draw the dense hidden layers' units."""
        views = []
        for layer, values in list(enumerate(self.trace.hidden))[self.network.first_dense :]:
            grid = images.as_grid(values)
            view = LayerView(
                layer=layer,
                title=self.network.blocks[layer].title,
                picture=images.activity_uri(grid),
                columns=grid.shape[1],
                rows=len(grid),
                firing=self.trace.firing[layer],
                units=len(values),
            )
            views.append(view)
        return views

    def update_equations(self) -> Equations:
        spec = self.record.spec
        if spec.optimizer not in OPTIMIZERS:
            return [("w = step(w, g)", f"your own optimiser, {spec.optimizer}")]
        rate = f"{spec.lr:g}" if spec.schedule == "constant" else "rate"
        hyperparameters = Hyperparameters(spec.momentum, spec.weight_decay)
        return OPTIMIZERS[spec.optimizer].equations(hyperparameters, rate)

    def initial_weights(self) -> str:
        spec = self.record.spec
        if spec.start_from != NONE:
            return f"from {spec.start_from}"
        return INITIALIZERS[spec.initializer].about

    def features(self) -> list[tuple[int, str]]:
        weight = self.model.layers[0].weight
        units = inside.strongest_units(self.model, FEATURES).tolist()
        # Without a hidden layer each unit is a class's template, so show them in class order.
        units = units if self.network.hidden_units else sorted(units)
        return [(unit, self._as_picture(weight[..., unit])) for unit in units]

    def unit(self, layer: int, unit: int) -> UnitView | None:
        widths = self.network.hidden_units
        if layer >= len(widths) or unit >= widths[layer]:
            return None
        own, run, is_filter = (
            self.model.layers[layer],
            self.model.run,
            layer < self.network.first_dense,
        )
        tested = run.test_part().images if run.has_data else self.image[None]
        outputs, places = inside.unit_peaks(self.model, layer, unit, tested, self.removed)
        fires = (outputs > self.activation.forward(np.zeros(1))) & run.has_data
        strongest = []
        for at in np.argsort(-outputs, kind="stable")[
            : min(STRONGEST_IMAGES, fires.sum())
        ].tolist():
            tile = digits.tile_at(run, at)
            if is_filter:
                tile = tile._replace(
                    picture=windows.patch(self.model, layer, places[at], tested[at])
                )
            strongest.append((tile, float(outputs[at])))
        return UnitView(
            layer=layer,
            unit=unit,
            is_filter=is_filter,
            title=self.network.blocks[layer].title,
            weights=self._weights_picture(layer, own.weight[..., unit]),
            bias=float(own.bias[unit]),
            output=float(self.trace.hidden[layer][unit].max()),
            firing=int(fires.sum()) if run.has_data else None,
            strongest_images=strongest,
        )

    def _weights_picture(self, layer: int, incoming: Floats) -> str:
        if layer == 0:
            return self._as_picture(incoming)
        inputs = self.network.blocks[layer].layers[0].inputs
        if not inputs[1:]:
            return images.signed_uri(np.nan_to_num(images.as_grid(incoming)))
        by_map = incoming if incoming.ndim > 1 else incoming.reshape(inputs)
        return images.mosaic_uri(by_map, math.isqrt(len(by_map) - 1) + 1)

    def _as_picture(self, weights: Floats) -> str:
        return images.weights_uri(images.unit_picture(weights, self.data.shape))


def _as_given(value: float, mean: float) -> str:
    """Write a value that was restored from its float32 standard score, without rounding noise."""
    size = max(abs(value), abs(mean)) or 1
    decimals = 5 - math.floor(math.log10(size))
    return f"{round(float(value), decimals):z.6g}"


class ResultsView(NamedTuple):
    correct: int
    images: int
    samples: list[digits.Tile]
    mistakes: list[digits.Tile]
    confusion: digits.Confusion
    calibration: figures.Figure
    item: str  # the word for one example
    baseline: str


def results_view(run: StoredRun, probabilities: Floats) -> ResultsView:
    """Gather the first few predictions, the most confident mistakes, and the confusion matrix."""
    data = run.record.data
    labels = run.test_labels()
    answers = probabilities.argmax(axis=1)
    wrong = np.flatnonzero(answers != labels)
    most_confident = wrong[np.argsort(-probabilities[wrong].max(axis=1), kind="stable")]
    samples, mistakes = (
        [digits.tile_at(run, place, probabilities) for place in places[:SAMPLES].tolist()]
        for places in (np.arange(len(labels)), most_confident)
    )
    return ResultsView(
        len(labels) - len(wrong),
        len(labels),
        samples,
        mistakes,
        digits.confusion_view(data, labels, answers),
        calibration_figure(labels, probabilities),
        data.item,
        tables.commonest_class(run),
    )


def calibration_figure(labels: Indices, probabilities: Floats) -> figures.Figure:
    is_right = probabilities.argmax(axis=1) == labels
    return figures.calibration(Calibration.of(probabilities.max(axis=1), is_right))


def training_figures(record: Record) -> list[figures.Figure]:
    series = [curves.Series(record.title, record.spec, [record.history])]
    return [curves.with_selected(each, record) for each in curves.curves(series)]
