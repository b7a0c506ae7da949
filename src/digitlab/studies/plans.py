"""Expands a design into the configurations to train."""

import math
from itertools import product
from typing import Any

import msgspec

from digitlab.analysis.model import MAX_BRANCHES_FOR_EACH, subsets
from digitlab.errors import InputError, SettingError
from digitlab.settings.description import as_text, assignments
from digitlab.settings.options import MAX_RUNS
from digitlab.settings.resolving import (
    DataSize,
    as_drop_rate,
    branch_numbers,
    check_all_have_effect,
    resolve,
)
from digitlab.settings.spec import MAX_SEED, SETTINGS, Spec
from digitlab.studies.design import Design


class Configuration(msgspec.Struct, frozen=True):
    label: str
    spec: Spec  # with the study's first seed


class Variant(msgspec.Struct, frozen=True):
    """One combination of the varied settings, with the plan's sets of droppable branches."""

    label: str
    cells: list[tuple[tuple[int, ...], int]]  # droppable branches, and their configuration


class Layout(msgspec.Struct, frozen=True):
    """The first configuration is the baseline. Slots go seed by seed, so pairs finish early."""

    configurations: list[Configuration]
    variants: list[Variant]
    seeds: list[int]

    def specs(self) -> list[Spec]:
        """One for each slot."""
        return [
            msgspec.structs.replace(c.spec, seed=s) for s in self.seeds for c in self.configurations
        ]

    def differences(self) -> dict[str, list[Any]]:
        """The settings that differ between the configurations on which they have an effect."""
        specs = [configuration.spec for configuration in self.configurations]
        values = {
            name: list(dict.fromkeys(getattr(s, name) for s in specs if not setting.unmet(s)))
            for name, setting in SETTINGS.items()
        }
        return {name: found for name, found in values.items() if len(found) > 1}


def lay_out(design: Design, size: DataSize) -> Layout:
    _check_count(math.prod(map(len, design.vary.values())) * design.seeds)
    configurations: list[Configuration] = []
    places: dict[Spec, int] = {}
    variants, specs = [], []
    for values in product(*design.vary.values()):
        varied = dict(zip(design.vary, values, strict=True))
        cells = []
        for spec in _plan_specs(design, design.settings | varied, size):
            specs.append(spec)
            if places.setdefault(spec.reuse_key(), len(places)) == len(configurations):
                configurations.append(Configuration(_label(design, varied, spec), spec))
            cells.append((spec.drop_branches, places[spec.reuse_key()]))
        variants.append(Variant(assignments(varied), cells))
        _check_count(len(configurations) * design.seeds)

    check_all_have_effect(design.settings, specs)
    for name, choices in design.vary.items():
        for value in choices:
            check_all_have_effect({name: value}, specs)
    if len(configurations) == 1 and (design.vary or design.plan != "single"):
        raise InputError(
            "nothing differs between this plan's configurations; vary a setting that has an effect"
        )
    first = configurations[0].spec.seed
    if first + design.seeds - 1 > MAX_SEED:
        problem = f"leaves no room for {design.seeds} seeds; they end at {MAX_SEED:,}"
        raise SettingError("seed", problem)
    return Layout(configurations, variants, list(range(first, first + design.seeds)))


def _plan_specs(design: Design, settings: dict[str, Any], size: DataSize) -> list[Spec]:
    """One for each of the plan's sets of branches. A branch has the same rate in all of them."""
    if design.plan == "single":
        return [resolve(settings, size)]
    undropped = {name: value for name, value in settings.items() if name != "drop_rate"}
    sets = _branch_sets(design, resolve(undropped, size))
    widest = resolve(settings | {"drop_branches": settings.get("drop_branches") or sets[-1]}, size)
    return [
        widest.changed(drop_branches=branches, drop_rate=as_drop_rate(widest.drop_rates, branches))
        for branches in sets
    ]


def _branch_sets(design: Design, spec: Spec) -> list[tuple[int, ...]]:
    if not spec.residual:
        problem = (
            f"{design.plan} drops branches, and this network is plain; "
            "choose a residual preset such as small"
        )
        raise SettingError("plan", problem)
    named = spec.drop_branches or spec.branches
    if design.plan == "baseline":
        return [(), named]
    if design.plan == "subsets":
        if len(named) > MAX_BRANCHES_FOR_EACH:
            raise SettingError(
                "plan",
                f"subsets takes at most {MAX_BRANCHES_FOR_EACH} branches; "
                "name them with drop_branches",
            )
        return subsets(named)
    order = design.order or named
    ordered = branch_numbers("order", order, spec)
    if len(ordered) != len(order) or spec.drop_branches not in ((), ordered):
        raise SettingError("order", f"must name each of the branches {as_text(named)} once")
    return [tuple(sorted(order[:count])) for count in range(len(order) + 1)]


def _label(design: Design, varied: dict[str, Any], spec: Spec) -> str:
    if design.plan == "single":
        return assignments(varied) or spec.title
    if not spec.drop_branches:
        varied = {name: value for name, value in varied.items() if name != "drop_rate"}
    return f"{assignments(varied)} drop {as_text(spec.drop_branches)}".strip()


def _check_count(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"this plan has at least {runs:,} runs, and the limit is {MAX_RUNS:,}; "
            "vary less or use fewer seeds"
        )
