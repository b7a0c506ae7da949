"""What an engine may or may not support. Each backend lists its features, and declines the rest."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from digitlab.engines.protocol import EngineConfig
from digitlab.model.activations import ACTIVATIONS
from digitlab.model.layers import NORMS, POOLS, Convolution, Layer
from digitlab.settings.optimizers import OPTIMIZERS, Hyperparameters

OWN_CODE = "your own code"


class Feature(NamedTuple):
    is_used: Callable[[EngineConfig], bool]
    switch_on: Callable[[EngineConfig], EngineConfig]  # for the cases that qualify an engine


def _with_network(config: EngineConfig, **changes: object) -> EngineConfig:
    return replace(config, network=replace(config.network, **changes))  # type: ignore[arg-type]


def _with_hyperparameter(config: EngineConfig, **change: float) -> EngineConfig:
    return replace(config, hyperparameters=config.hyperparameters._replace(**change))


def _with_distortion(config: EngineConfig, **change: float) -> EngineConfig:
    return replace(config, distortion=config.distortion._replace(**change))


def _activation(name: str) -> Feature:
    return Feature(
        lambda config: config.network.activation == name,
        lambda config: _with_network(config, activation=name),
    )


def _layer(kind: type[Layer], **changes: object) -> Feature:
    def is_used(config: EngineConfig) -> bool:
        return any(type(layer) is kind for block in config.network.blocks for layer in block.layers)

    return Feature(is_used, lambda config: _with_network(config, **changes))


def _optimizer(name: str) -> Feature:
    return Feature(
        lambda config: config.optimizer == name, lambda config: replace(config, optimizer=name)
    )


FEATURES = {
    **{f"activation {name}": _activation(name) for name in ACTIVATIONS},
    **{f"optimizer {name}": _optimizer(name) for name in OPTIMIZERS},
    Convolution.title: _layer(Convolution, convolutions=("5x2", "19x3:same")),
    **{
        kind.title: _layer(kind, convolutions=("17x3:same", name, "9x3:same", name))
        for name, kind in POOLS.items()
    },
    **{kind.title: _layer(kind, norm=name) for name, kind in NORMS.items()},
    "widths none": Feature(
        lambda config: not config.network.widths,
        lambda config: _with_network(config, widths=(), residual=False),
    ),
    "momentum": Feature(
        lambda config: config.hyperparameters.momentum != Hyperparameters().momentum,
        lambda config: _with_hyperparameter(config, momentum=0.6),
    ),
    "weight decay": Feature(
        lambda config: config.hyperparameters.weight_decay > 0,
        lambda config: _with_hyperparameter(config, weight_decay=0.3),
    ),
    "label smoothing": Feature(
        lambda config: config.label_smoothing > 0,
        lambda config: replace(config, label_smoothing=0.2),
    ),
    "augment": Feature(
        lambda config: any(config.distortion), lambda config: _with_distortion(config, amount=1.0)
    ),
    "distortion": Feature(
        lambda config: config.distortion.amount not in (0, 1),
        lambda config: _with_distortion(config, amount=2.5),
    ),
    "thickness": Feature(
        lambda config: config.distortion.thickness > 0,
        lambda config: _with_distortion(config, thickness=0.9),
    ),
    "floats": Feature(lambda config: config.floats, lambda config: replace(config, floats=True)),
    "colour": Feature(
        lambda config: config.network.channels > 1,
        lambda config: _with_network(config, channels=3, centre=0.5),
    ),
    "deskew": Feature(
        lambda config: config.network.deskew, lambda config: _with_network(config, deskew=True)
    ),
}


def features_of(config: EngineConfig) -> frozenset[str]:
    return frozenset(name for name, feature in FEATURES.items() if feature.is_used(config))
