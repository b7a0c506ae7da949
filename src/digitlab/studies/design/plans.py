"""Expands a design into the configurations to train, and says which are to be compared."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from digitlab import wording
from digitlab.analysis.conditions import one_condition
from digitlab.data.dataset import DataInfo
from digitlab.errors import InputError, SettingError
from digitlab.running.datasets import without_data
from digitlab.settings.description import assignments
from digitlab.settings.options import MAX_RUNS
from digitlab.settings.resolving import DataSize, check_all_have_effect, resolve
from digitlab.settings.spec import MAX_SEED, SETTINGS, Spec
from digitlab.studies import tuning
from digitlab.studies.criterion import Question
from digitlab.studies.design import Design, branch_plans
from digitlab.studies.design.data_choices import distinct, titles_of
from digitlab.studies.design.layout import Configuration, Contrast, Layout, Range, Variant


class _Candidate(NamedTuple):
    """A configuration, before those that would train alike are merged."""

    label: str
    spec: Spec
    name: str
    variant: str
    tuned: tuple[str, ...]
    data: int


def lay_out(design: Design, *chosen: DataInfo) -> Layout:
    """Lay a design out, given its one data set, or else the data of each of its choices."""
    combinations = math.prod(map(len, design.vary.values())) * max(1, len(design.configurations))
    _check_count(combinations * design.looks[-1])
    ranges = design.tune
    candidates = list(_candidates(design, ranges, chosen))
    has_rate = "lr" in {*design.settings, *design.vary, *ranges}
    # One shared learning rate would favour whichever optimiser it happens to suit.
    optimizers = {(each.data, each.spec.optimizer) for each in candidates}
    if len(optimizers) > len(distinct(chosen)) and not has_rate:
        ranges = {"lr": tuning.USUAL_RATES} | ranges
        candidates = list(_candidates(design, ranges, chosen))
    _check_effects(design, candidates)

    configurations, variants = _merged(design, candidates)
    first = configurations[0].spec.seed
    if first + design.looks[-1] - 1 > MAX_SEED:
        problem = f"leaves no room for {design.looks[-1]} seeds; they end at {MAX_SEED:,}"
        raise SettingError("seed", problem)
    in_use = {name for each in configurations for name in each.tuned}
    ranges = {name: ends for name, ends in ranges.items() if name in in_use}
    if (ranges or design.is_grid) and not all(c.spec.validation_images for c in configurations):
        chosen_there = wording.listed(ranges) if ranges else "a grid's best cell"
        raise SettingError("validation_images", f"must be above 0, to choose {chosen_there} on")
    seeds, titles = list(range(first, first + design.looks[0])), titles_of(distinct(chosen))
    layout = Layout(configurations, seeds, variants, ranges, titles if titles[1:] else [])
    _check_count(most_runs(design, layout))
    check_condition(design, layout, distinct(chosen))
    if len(configurations) == 1 and (design.vary or design.plan != "single"):
        problem = "nothing differs between this plan's configurations"
        raise InputError(f"{problem}; vary a setting that has an effect")
    if design.is_automatic and not layout.comparisons:
        raise SettingError(
            "seeds", "auto needs a verdict to wait for; compare two configurations on one data set"
        )
    return layout


def most_runs(design: Design, layout: Layout) -> int:
    tunings = sum(len(each.tuned) for each in layout.configurations)
    return len(layout.configurations) * design.looks[-1] + tunings * tuning.RUNS_PER_TUNING


def _candidates(
    design: Design, ranges: dict[str, Range], chosen: Sequence[DataInfo]
) -> Iterator[_Candidate]:
    count, datasets = 0, distinct(chosen)
    titles = titles_of(datasets)
    # The data varies slowest, so that each data set's configurations stand together.
    vary = {"data": range(len(chosen) if "data" in design.vary else 1)} | without_data(design.vary)
    for values in product(*vary.values()):
        varied = dict(zip(vary, values, strict=True))
        for at, (name, own) in enumerate((design.configurations or {"": {}}).items()):
            choice = varied["data"] if "data" in design.vary else at % len(chosen)
            data = [each.id for each in datasets].index(chosen[choice].id)
            where = f", on {titles[data]}" if titles[1:] else ""
            settings = without_data(design.settings | own | varied)
            open_ranges = {key: ends for key, ends in ranges.items() if key not in settings}
            tops = {key: SETTINGS[key].parse(high) for key, (_, high) in open_ranges.items()}
            try:
                specs = _labelled_specs(
                    design, name, without_data(varied), settings | tops, datasets[data].size
                )
            except SettingError as error:
                raise SettingError(
                    error.setting, error.problem + (where and f" ({where[2:]})")
                ) from None
            for label, spec in specs:
                tuned = tuple(key for key in open_ranges if not SETTINGS[key].unmet(spec))
                variant = assignments(without_data(varied)) + where
                yield _Candidate(label + where, spec, name, variant.removeprefix(", "), tuned, data)
                _check_count(count := count + 1)


def _labelled_specs(
    design: Design, name: str, varied: dict[str, Any], settings: dict[str, Any], size: DataSize
) -> list[tuple[str, Spec]]:
    if design.plan != "single":
        specs = branch_plans.specs(design, settings, size)
        return [(branch_plans.label(varied, spec), spec) for spec in specs]
    try:
        spec = resolve(settings, size)
    except SettingError as error:
        raise _in_configuration(name, error) from None
    return [(f"{name} {assignments(varied)}".strip() or spec.title, spec)]


def _in_configuration(name: str, error: SettingError) -> SettingError:
    return SettingError("configurations", f"{name}: {error}") if name else error


def _merged(
    design: Design, candidates: list[_Candidate]
) -> tuple[list[Configuration], list[Variant]]:
    """Merge candidates that would train alike, and give each configuration its baseline.

    A baseline has the same data. A named configuration's also has the same varied values.
    """
    configurations: list[Configuration] = []
    places: dict[tuple[Spec, tuple[str, ...], int], int] = {}
    first_on: dict[int, int] = {}
    variants: dict[str, Variant] = {}
    for each in candidates:
        place = places.setdefault((each.spec.reuse_key(), each.tuned, each.data), len(places))
        first_on.setdefault(each.data, place)
        cells = variants.setdefault(each.variant, Variant(each.variant, [])).cells
        cells.append((each.spec.drop_branches, place))
        if place == len(configurations):
            _, first_alike = cells[0]
            baseline = first_alike if len(design.configurations) > 1 else first_on[each.data]
            configurations.append(
                Configuration(each.label, each.spec, baseline, each.name, each.tuned, each.data)
            )
    if lost := design.configurations.keys() - {each.name for each in configurations}:
        problem = (
            f"{min(lost)} would train just as an earlier one does; give it a setting of its own"
        )
        raise SettingError("configurations", problem)
    return configurations, list(variants.values()) if design.plan != "single" else []


def _check_effects(design: Design, candidates: list[_Candidate]) -> None:
    specs = [each.spec for each in candidates]
    check_all_have_effect(design.settings, specs)
    for name, choices in without_data(design.vary).items():
        for value in choices:
            check_all_have_effect({name: value}, specs)
    for name, own in design.configurations.items():
        try:
            check_all_have_effect(
                without_data(own), [each.spec for each in candidates if each.name == name]
            )
        except SettingError as error:
            raise _in_configuration(name, error) from None
    for name in design.tune:
        if not any(name in each.tuned for each in candidates):
            raise SettingError("tune", f"names {name}, which each configuration sets or ignores")


def _check_count(runs: int) -> None:
    if runs > MAX_RUNS:
        problem = f"this plan has at least {runs:,} runs, and the limit is {MAX_RUNS:,}"
        raise InputError(f"{problem}; vary less or use fewer seeds")


def contrasts_of(design: Design, layout: Layout) -> list[Contrast]:
    if design.plan == "subsets":
        return branch_plans.subset_contrasts(layout)
    return [contrast_between(layout, *pair) for pair in layout.comparisons]


def contrast_between(layout: Layout, changed: int, baseline: int) -> Contrast:
    sides = layout.short_label(changed), layout.short_label(baseline)
    return Contrast(" against ".join(sides) + layout.where(changed), sides, [changed], [baseline])


def check_condition(question: Question, layout: Layout, datasets: Sequence[DataInfo]) -> None:
    for each in layout.configurations:
        one_condition(question.under).check(each.spec, datasets[each.data])
