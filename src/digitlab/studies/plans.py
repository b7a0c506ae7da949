"""Expands a design into the configurations to train."""

import math
from itertools import product
from typing import Any

import msgspec

from digitlab import wording
from digitlab.analysis.model import MAX_BRANCHES_FOR_EACH, subsets
from digitlab.errors import InputError, SettingError
from digitlab.settings import MAX_RUNS, MAX_SEED, as_text
from digitlab.spec import DataSize, Spec, branch_numbers, resolve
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
        """The settings that differ between configurations, with their values."""
        specs = [configuration.spec.to_dict() for configuration in self.configurations]
        values = {name: list(dict.fromkeys(spec[name] for spec in specs)) for name in specs[0]}
        if len({spec["drop_rate"] for spec in specs if spec["drop_branches"]}) < 2:
            del values["drop_rate"]  # it is 0 only for want of a droppable branch
        return {name: found for name, found in values.items() if len(found) > 1}


def reuse_key(spec: Spec) -> Spec:
    """Equal for two specs exactly when they train alike."""
    dropping = {} if spec.drop_rate else {"drop_branches": ()}
    return msgspec.structs.replace(spec, preset="", **dropping)


def lay_out(design: Design, size: DataSize) -> Layout:
    _check_count(math.prod(map(len, design.vary.values())) * design.seeds)
    configurations: list[Configuration] = []
    places: dict[Spec, int] = {}
    variants = []
    for values in product(*design.vary.values()):
        varied = dict(zip(design.vary, values, strict=True))
        settings, cells = design.settings | varied, []
        for branches in _branch_sets(design, settings, size):
            dropping = {"drop_branches": branches} | ({} if branches else {"drop_rate": None})
            spec = resolve(settings | dropping, size)
            if places.setdefault(reuse_key(spec), len(places)) == len(configurations):
                configurations.append(Configuration(_label(design, varied, spec), spec))
            cells.append((branches, places[reuse_key(spec)]))
        variants.append(Variant(wording.assignments(varied), cells))
        _check_count(len(configurations) * design.seeds)

    if not any(branches for variant in variants for branches, _ in variant.cells):
        for rate in design.vary.get("drop_rate", [settings.get("drop_rate")]):
            resolve(settings | {"drop_rate": rate}, size)  # refuses a rate with nothing to drop
    if len(configurations) == 1 and (design.vary or design.plan != "single"):
        raise InputError(
            "nothing differs between this plan's configurations; vary a setting that has an effect"
        )
    first = configurations[0].spec.seed
    if first + design.seeds - 1 > MAX_SEED:
        raise SettingError(
            "seed", f"leaves no room for {design.seeds} seeds; they end at {MAX_SEED:,}"
        )
    return Layout(configurations, variants, list(range(first, first + design.seeds)))


def _branch_sets(design: Design, settings: dict[str, Any], size: DataSize) -> list[tuple[int, ...]]:
    spec = resolve(settings | {"drop_rate": None}, size)
    if design.plan == "single":
        return [spec.drop_branches]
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
        return wording.assignments(varied) or spec.preset
    if not spec.drop_branches:
        varied = {name: value for name, value in varied.items() if name != "drop_rate"}
    return f"{wording.assignments(varied)} drop {as_text(spec.drop_branches)}".strip()


def _check_count(runs: int) -> None:
    if runs > MAX_RUNS:
        raise InputError(
            f"this plan has at least {runs:,} runs, and the limit is {MAX_RUNS:,}; "
            "vary less or use fewer seeds"
        )
