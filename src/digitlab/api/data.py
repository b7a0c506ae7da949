"""Finds the data that options name: MNIST, a file, arrays, or a data set that is stored already."""

import os
from typing import Any

from digitlab.data import mnist, own
from digitlab.data.dataset import Dataset
from digitlab.errors import SettingError
from digitlab.settings.options import DATA_SETTINGS, STORED
from digitlab.store import Store


def take_data(options: dict[str, Any], store: Store) -> tuple[Dataset, dict[str, Any]]:
    """Pop the data's options, and return the data with options that would find it again."""
    given = {
        name: value for name in DATA_SETTINGS if (value := options.pop(name, None)) is not None
    }
    if not given:
        return mnist.load(), {}
    if "data" not in given:
        raise SettingError(next(iter(given)), "is for your own data; name that with data too")
    if isinstance(given["data"], str) and given["data"].startswith(STORED):
        if len(given) > 1:
            raise SettingError(
                "data", "names a stored data set, which cannot be changed; name its files"
            )
        return store.dataset(given["data"]), given
    parsed = {name: DATA_SETTINGS[name].parse(value) for name, value in given.items()}
    data = own.load(**parsed)
    if all(isinstance(value, str | os.PathLike | bool) for value in given.values()):
        return data, {
            name: value if isinstance(value, bool) else str(value) for name, value in given.items()
        }
    return data, {"data": STORED + data.info.id}
