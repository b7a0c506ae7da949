"""The keyword arguments of `train` and `study`, as types that an editor can complete.

A test holds their names equal to the declarations in settings/.
"""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar, get_type_hints

Function = TypeVar("Function", bound=Callable[..., Any])
PathLike = str | os.PathLike[str]
Code = str | Callable[..., Any]  # a callable, or FILE.py:NAME


class RunSettings(TypedDict, total=False):
    preset: str
    widths: Sequence[int] | int | str
    residual: bool
    activation: str
    init: str
    start_from: Any  # a run or its ID, a state_dict, or (weight, bias) for each layer
    deskew: bool
    epochs: int
    lr: float
    optimizer: Code
    momentum: float
    schedule: str
    batch_size: int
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
    code_version: str | int


class DataOptions(TypedDict, total=False):
    data: PathLike | tuple[Any, Any]
    test_data: PathLike | tuple[Any, Any]
    labels: PathLike | int
    test_labels: PathLike | int
    class_names: PathLike | Sequence[str] | Mapping[Any, str]
    image_size: tuple[int, int] | str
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
    measure: Literal["accuracy", "loss", "final-accuracy", "final-loss"]
    jobs: int | None
    fresh: bool
    scheduler: Any  # an address, or a cluster


class ExportOptions(TypedDict, total=False):
    checkpoint: str | None
    table: str | None
    figure: str | None
    x: str | None
    by: str | None
    size: tuple[float, float] | str | None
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
