"""The keyword arguments of `train` and `study`, as types that an editor can complete.

A test checks that their names match the declarations in settings/.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, get_type_hints

Function = TypeVar("Function", bound=Callable[..., Any])
PathLike = str | os.PathLike[str]
Code = str | Callable[..., Any]  # a callable, or FILE.py:NAME
Under = str | Mapping[str, Any] | Sequence[Any]  # such as "noise=0,0.1", or {"turn": 30}


class RunSettings(TypedDict, total=False):
    preset: str
    convolutions: Sequence[str] | str
    widths: Sequence[int] | int | str
    residual: bool
    activation: str
    norm: str
    init: str
    start_from: Any  # a run, a study or an ID, a state_dict, or (weight, bias) for each layer
    deskew: bool
    epochs: int
    steps: int | None
    lr: float
    optimizer: Code
    momentum: float
    schedule: str
    batch_size: int
    focus: bool
    seed: int
    dropout: float
    drop_branches: Iterable[int] | int | str
    drop_rate: float | Sequence[float] | str
    weight_decay: float
    label_smoothing: float
    augment: bool
    distortion: float
    thickness: float
    upstrokes: float
    label_noise: float
    keep: Mapping[Any, float] | str
    train_images: int | Literal["all"]
    validation_images: int
    test_images: int | Literal["all"]
    select: Literal["accuracy", "loss", "last"]
    calibrate: bool
    model: Code | None
    loss: Code | None
    track: Code | Sequence[Code]
    code_version: str | int


class DataOptions(TypedDict, total=False):
    data: PathLike | tuple[Any, Any]
    test_data: PathLike | tuple[Any, Any]
    labels: PathLike | int
    test_labels: PathLike | int
    ignore: Sequence[str | int] | str
    class_names: PathLike | Sequence[str] | Mapping[Any, str]
    image_size: tuple[int, int] | str
    signal: bool
    transpose: bool
    grey: bool
    preparation: Literal["digit", "drawing", "resize"]


class ConfigurationOptions(RunSettings, DataOptions, total=False):
    pass


class TrainOptions(ConfigurationOptions, total=False):
    name: str
    backend: str
    threads: int | None


class StudyOptions(TrainOptions, total=False):
    plan: Literal["single", "baseline", "order", "subsets"]
    order: Sequence[int] | str
    vary: Mapping[str, Iterable[Any]] | Sequence[str]
    configurations: Mapping[str, ConfigurationOptions] | Sequence[str]
    tune: Mapping[str, tuple[float, float]] | Sequence[str]
    seeds: int | Literal["auto"]
    max_seeds: int
    margin: float
    measure: Code
    under: Under
    better: Literal["higher", "lower"]
    checkpoint: Literal["selected", "final"]
    jobs: int | None
    fresh: bool
    scheduler: Any  # an address, or a cluster


class QuestionOptions(TypedDict, total=False):
    measure: Code | None
    under: Under | None
    better: Literal["higher", "lower"] | None
    checkpoint: str | None
    margin: float | None


class NewDataOptions(TypedDict, total=False):
    data: object
    labels: str | int | Path | None
    transpose: bool | None
    prepare: bool | None


class FigureOptions(TypedDict, total=False):
    x: str | None
    by: str | None
    log: Literal["x", "y", "xy", "none"] | None
    x_label: str | None
    y_label: str | None
    size: tuple[float, float] | str | None


class ExportOptions(FigureOptions, total=False):
    checkpoint: str | None
    table: str | None
    figure: str | None
    with_data: bool | None
    with_code: bool | None


def showing(options: type) -> Callable[[Function], Function]:
    """Spell the options out in a function's signature, for `help` and for notebooks."""

    def decorate(function: Function) -> Function:
        signature, keyword = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        spelt = [
            inspect.Parameter(name, keyword, default=None, annotation=kind)
            for name, kind in get_type_hints(options).items()
        ]
        function.__signature__ = signature.replace(parameters=own + spelt)  # type: ignore[attr-defined]
        return function

    return decorate
