"""The plans of stochastic depth: their configurations, their contrasts and their summaries."""

from collections.abc import Mapping
from itertools import permutations
from statistics import fmean
from typing import Any

import msgspec

from digitlab.analysis.conditions import MAX_BRANCHES_FOR_EACH, subsets
from digitlab.errors import SettingError
from digitlab.measures import MEASURES
from digitlab.settings.description import as_text, assignments
from digitlab.settings.resolving import DataSize, as_drop_rate, branch_numbers, resolve
from digitlab.settings.spec import Spec
from digitlab.studies.criterion import Criterion
from digitlab.studies.design import Design
from digitlab.studies.design.layout import Contrast, Layout, Variant
from digitlab.studies.record import StudyRuns
from digitlab.studies.stats.statistics import Interval, interval
from digitlab.training.record import CHECKPOINTS, Checkpoints


class CountPoint(msgspec.Struct, frozen=True):
    variant: str
    droppable: int
    configurations: int
    accuracy: Checkpoints[Interval]
    lost_runs: str  # how many diverged or failed, if any did


class BestOrder(msgspec.Struct, frozen=True):
    variant: str
    order: tuple[int, ...]
    by: str


def specs(design: Design, settings: dict[str, Any], size: DataSize) -> list[Spec]:
    """Return a spec for each of the plan's sets of branches. A branch has one rate in all."""
    undropped = {name: value for name, value in settings.items() if name != "drop_rate"}
    sets = _branch_sets(design, resolve(undropped, size))
    widest = resolve(settings | {"drop_branches": settings.get("drop_branches") or sets[-1]}, size)
    return [
        widest.changed(drop_branches=branches, drop_rate=as_drop_rate(widest.drop_rates, branches))
        for branches in sets
    ]


def _branch_sets(design: Design, spec: Spec) -> list[tuple[int, ...]]:
    if not spec.residual:
        problem = f"{design.plan} drops branches, and this network is plain"
        raise SettingError("plan", f"{problem}; choose a residual preset such as small")
    named = spec.drop_branches or spec.branches
    if design.plan == "baseline":
        return [(), named]
    if design.plan == "subsets":
        if len(named) > MAX_BRANCHES_FOR_EACH:
            problem = f"subsets takes at most {MAX_BRANCHES_FOR_EACH} branches"
            raise SettingError("plan", f"{problem}; name them with drop_branches")
        return subsets(named)
    order = design.order or named
    ordered = branch_numbers("order", order, spec)
    if len(ordered) != len(order) or spec.drop_branches not in ((), ordered):
        raise SettingError("order", f"must name each of the branches {as_text(named)} once")
    return [tuple(sorted(order[:count])) for count in range(len(order) + 1)]


def label(varied: Mapping[str, Any], spec: Spec) -> str:
    if not spec.drop_branches:
        varied = {name: value for name, value in varied.items() if name != "drop_rate"}
    return f"{assignments(varied)} drop {as_text(spec.drop_branches)}".strip()


def subset_contrasts(layout: Layout) -> list[Contrast]:
    """List contrasts for each branch over all its contexts, and each value over all subsets."""
    found, first_on = [], dict[int, Variant]()
    for variant in layout.variants:
        where = f" at {variant.label}" if variant.label else ""
        for branch in _all_branches(variant):
            dropped = [place for branches, place in variant.cells if branch in branches]
            kept = [place for branches, place in variant.cells if branch not in branches]
            sides = f"dropping branch {branch}", "keeping it"
            found.append(Contrast(f"Dropping branch {branch}{where}", sides, dropped, kept))
    for variant in layout.variants:
        first = first_on.setdefault(layout.configurations[_places(variant)[0]].data, variant)
        sides = variant.label, first.label
        found.append(Contrast(" against ".join(sides), sides, _places(variant), _places(first)))
    return [contrast for contrast in found if set(contrast.changed) != set(contrast.baseline)]


def _all_branches(variant: Variant) -> tuple[int, ...]:
    return max((branches for branches, _ in variant.cells), key=len)


def _places(variant: Variant) -> list[int]:
    return [place for _, place in variant.cells]


def accuracy_by_count(study: StudyRuns) -> list[CountPoint]:
    points = []
    for variant in study.layout.variants if study.record.design.plan != "single" else ():
        floor = 1 / study.layout.test_images(_places(variant)[0])
        for count in sorted({len(branches) for branches, _ in variant.cells}):
            pooled = [place for branches, place in variant.cells if len(branches) == count]
            values = (
                study.values(pooled, Criterion(c, MEASURES["accuracy"]).on_test)
                for c in CHECKPOINTS
            )
            accuracy = Checkpoints(*(interval(each, floor) for each in values))
            points.append(
                CountPoint(variant.label, count, len(pooled), accuracy, study.lost_runs(pooled))
            )
    return points


def best_orders(study: StudyRuns) -> list[BestOrder]:
    variants = study.layout.variants if study.record.design.plan == "subsets" else []
    return [best for variant in variants if (best := _best_order(study, variant))]


def _best_order(study: StudyRuns, variant: Variant) -> BestOrder | None:
    """Find the order of adding branches that did best on validation. It reads no test score."""
    places = _places(variant)
    spec = study.layout.configurations[places[0]].spec
    if len(set(places)) < 4 or None in study.by_seed(places) or not spec.validation_images:
        return None
    measure = MEASURES["accuracy" if spec.select == "last" else spec.select]
    on_validation = Criterion("selected", measure).on_validation
    merit = {
        frozenset(branches): measure.sign * fmean(study.values([place], on_validation))
        for branches, place in variant.cells
    }

    def along(order: tuple[int, ...]) -> float:
        return sum(merit[frozenset(order[:count])] for count in range(1, len(order)))

    best = max(permutations(_all_branches(variant)), key=along)
    return BestOrder(variant.label, best, f"validation {measure.title}")
