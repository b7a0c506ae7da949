"""Finds the data that options name: MNIST, a file, arrays, or a data set that is stored already."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from digitlab.data import mnist, own
from digitlab.data.dataset import Dataset
from digitlab.errors import SettingError
from digitlab.settings.options import DATA_SETTINGS, MNIST, STORED
from digitlab.store import Store

Options = dict[str, Any]  # those of DATA_SETTINGS that were given


def data_options(options: Mapping[str, Any]) -> Options:
    return {name: options[name] for name in DATA_SETTINGS if options.get(name) is not None}


def without_data(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in DATA_SETTINGS}


def is_mnist(name: object) -> bool:
    """Whether a value of `data` means the bundled MNIST, and no file or folder of that name."""
    return isinstance(name, str) and name.strip().lower() == MNIST and not Path(name).exists()


def is_fixed(name: object) -> bool:
    """Whether a value of `data` names MNIST or a stored data set, which takes no options."""
    return is_mnist(name) or (isinstance(name, str) and name.startswith(STORED))


def load_data(given: Options, store: Store) -> Dataset:
    name, others = given.get("data"), [each for each in given if each != "data"]
    if name is None or is_mnist(name):
        if others:
            raise SettingError(others[0], "is for your own data; name that with data too")
        return mnist.load()
    if is_fixed(name):
        if others:
            problem = "names a stored data set, which cannot be changed; name its files"
            raise SettingError("data", problem)
        return store.dataset(name)
    return own.load(**{name: DATA_SETTINGS[name].parse(value) for name, value in given.items()})


def as_recorded(given: Options, data: Dataset) -> dict[str, str | bool]:
    """Return options that would find this data again: as they were typed, or else its copy's ID."""
    if all(isinstance(value, str | os.PathLike | bool) for value in given.values()):
        return {name: v if isinstance(v, bool) else str(v) for name, v in given.items()}
    return {"data": STORED + data.info.id}
