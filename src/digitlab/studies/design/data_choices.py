"""Gives each configuration of a study its data, which may be varied like a setting."""

from collections.abc import Sequence
from typing import Any

import msgspec

from digitlab.data.dataset import DataInfo, Dataset
from digitlab.errors import SettingError
from digitlab.running.datasets import (
    Options,
    as_recorded,
    data_options,
    is_fixed,
    load_data,
    without_data,
)
from digitlab.settings.options import MNIST, STORED
from digitlab.store import Store
from digitlab.studies.design import Design


def choices_of(design: Design) -> list[Options]:
    """List the data's options for each varied data set, or else for each named configuration."""
    own = [{"data": each} for each in design.vary.get("data", ())]
    own = own or list(map(data_options, design.configurations.values())) or [{}]

    def takes_shared(choice: Options) -> bool:
        """Whether the study's own options concern this data. MNIST and stored copies are fixed."""
        return "data" not in choice or not ("data" in design.data or is_fixed(choice["data"]))

    return [design.data | each if takes_shared(each) else each for each in own]


def with_data(design: Design, store: Store) -> tuple[Design, list[Dataset]]:
    """Load the data for each of `choices_of`, and return the design as it is to be recorded."""
    choices, loaded = choices_of(design), dict[tuple[object, ...], Dataset]()
    keys = [tuple((name, _key(value)) for name, value in each.items()) for each in choices]
    for key, choice in zip(keys, choices, strict=True):
        if key not in loaded:
            loaded[key] = load_data(choice, store)
    datasets = [loaded[key] for key in keys]
    if "data" in design.vary and len({each.info.id for each in datasets}) < len(datasets):
        raise SettingError("vary", "names the same data twice")
    if not design.has_own_data:
        return msgspec.structs.replace(design, data=as_recorded(design.data, datasets[0])), datasets
    if not all(isinstance(value, str | bool) for each in choices for value in each.values()):
        design = by_stored_ids(design, [each.info for each in datasets])
    return design, datasets


def _key(value: object) -> object:
    return value if isinstance(value, str | bool) else id(value)


def by_stored_ids(design: Design, chosen: Sequence[DataInfo]) -> Design:
    """Return the design with each of its choices of data named by its copy in the store."""
    names = [MNIST if each.bundled else STORED + each.id for each in chosen]
    changes: dict[str, Any] = {"data": {}}
    if "data" in design.vary:
        changes["vary"] = design.vary | {"data": names}
    elif design.has_own_data:
        changes["configurations"] = {
            name: {"data": data, **without_data(own)}
            for (name, own), data in zip(design.configurations.items(), names, strict=True)
        }
    elif names[0] != MNIST:
        changes["data"] = {"data": names[0]}
    return msgspec.structs.replace(design, **changes)


def distinct(chosen: Sequence[DataInfo]) -> list[DataInfo]:
    """Return each data set once, in the order of its first use."""
    return list({each.id: each for each in chosen}.values())


def titles_of(datasets: Sequence[DataInfo]) -> list[str]:
    """Name the data sets, and number those that share a name."""
    names = [each.name for each in datasets]
    return [
        f"{name} ({names[:at].count(name) + 1})" if names.count(name) > 1 else name
        for at, name in enumerate(names)
    ]
