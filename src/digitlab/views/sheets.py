"""Results that belong to no one run or study: scores under conditions, and work side by side."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from digitlab import measures, wording
from digitlab.analysis.conditions import CHANGES, Condition, one_condition
from digitlab.analysis.evaluation import Evaluation
from digitlab.measures import Measure
from digitlab.settings.description import as_text
from digitlab.studies.side_by_side import ComparedEntry, differing_settings
from digitlab.studies.stats.statistics import Interval, interval
from digitlab.views.figures import Figure, curves, frame, style_of, wrapped
from digitlab.views.figures.intervals import BARS, axis_title, line_of
from digitlab.views.study_tables import estimate
from digitlab.views.tables import Table, written

Row = dict[str, Any]
OVER_SEEDS = "Brackets hold 95% intervals over seeds."


class ResultSheet(NamedTuple):
    table: Table
    rows: list[Row]  # for CSV and DataFrames
    figures: dict[str, Figure]
    notes: Sequence[str] = ()
    encoding: str = "utf-8"  # of its CSV


def _cell(values: Interval, measure: Measure) -> str:
    if values.seeds == 1 and values.mean is not None:
        return written(values.mean, measure)
    text = estimate(values.within(measure.most, measure.least), measure.style, measure.scale)
    return text.replace(" [", "% [") if measure.is_share else text


def of_evaluations(
    found: Mapping[str, Sequence[Evaluation]], asked: Sequence[Measure]
) -> ResultSheet:
    """Lay out each label's evaluations, which go run by run and then condition by condition."""
    shown = {each.name: each for each in [*measures.shown(), *asked]}.values()
    groups: dict[tuple[str, str], list[Evaluation]] = {}
    for label, evaluations in found.items():
        for each in evaluations:
            groups.setdefault((label, each.under), []).append(each)

    def mean(group: list[Evaluation], measure: Measure) -> Interval:
        return interval([each[measure.name] for each in group], measure.is_count / group[0].images)

    has_labels, has_seeds = any(found), any(group[1:] for group in groups.values())
    headers = [*["Configuration"] * has_labels, "Under"]
    first = next(iter(groups.values()))[0]
    images = f"{first.images:,} " + (
        f"{first.item}s of {first.data}" if first.data else f"test {first.item}s"
    )
    title = f"{first.checkpoint.capitalize()} checkpoint"
    if not has_labels:
        title = f"Run {first.run}, {title.lower()}, {images}"
    table = Table(
        title,
        [*headers, *(each.title.capitalize() for each in shown)],
        [
            [*[label] * has_labels, under or "none", *(_cell(mean(group, m), m) for m in shown)]
            for (label, under), group in groups.items()
        ],
        "<" * len(headers) + ">" * len(shown),
        OVER_SEEDS * has_seeds,
    )
    rows = [
        ({"configuration": label} if label else {}) | _evaluation_row(each, groups)
        for label, evaluations in found.items()
        for each in evaluations
    ]
    figures = {
        measure.name.replace("_", "-"): _against_conditions(
            {key: mean(group, measure) for key, group in groups.items()}, measure
        )
        for measure in [*asked, *shown]
    }
    return ResultSheet(table, rows, figures)


def _evaluation_row(evaluation: Evaluation, groups: Mapping[tuple[str, str], object]) -> Row:
    names = dict.fromkeys(name for _, under in groups for name, _ in one_condition(under).values)
    values = dict(one_condition(evaluation.under).values)
    return {
        **{name: getattr(evaluation, name) for name in ("run", "checkpoint", "under")},
        **{n.replace("-", "_"): _plain(values.get(n)) for n in names},
        **{name: evaluation[name] for name in (*measures.RECORDED, *evaluation.measures)},
        "correct": evaluation.correct,
        "images": evaluation.images,
    }


def _plain(value: object) -> object:
    return as_text(value) if isinstance(value, tuple) else value


def _against_conditions(means: Mapping[tuple[str, str], Interval], measure: Measure) -> Figure:
    """Chart a measure against the number that takes most values, or else against each condition."""
    conditions = {under: dict(one_condition(under).values) for _, under in means}
    numeric = [n for n in CHANGES if CHANGES[n].slider and all(n in c for c in conditions.values())]
    x = max(numeric, key=lambda n: len({each[n] for each in conditions.values()}), default=None)
    lines: dict[str, dict[Any, Interval]] = {}
    names = {name for each in conditions.values() for name in each}
    only = min(names) if len(names) == 1 else ""
    for (label, under), mean in means.items():
        rest = Condition.of({name: v for name, v in conditions[under].items() if name != x})
        line = lines.setdefault(f"{label} {rest}".strip() if x else label, {})
        place = conditions[under][x] if x else wrapped(under.removeprefix(f"{only}=") or "none", 16)
        line[place] = mean.within(measure.most, measure.least)
    traces = []
    for at, (label, points) in enumerate(lines.items()):
        places = sorted(points) if x else list(points)
        trace = line_of(label, at, places, [points[each] for each in places], measure.scale)
        traces.append(trace if x else trace | {"mode": "markers"})
    layout = frame(
        CHANGES[x or only].title if x or only else "Condition", axis_title("Test", measure)
    )
    layout["xaxis"] |= {} if x else {"type": "category"}
    marks = BARS * any(mean.seeds > 1 for mean in means.values())
    return Figure(measure.name, f"Test {measure.title}", marks, traces, layout, marks=marks)


def side_by_side(entries: Sequence[ComparedEntry], checkpoint: str) -> ResultSheet:
    settings, shown = differing_settings(entries), measures.shown()
    has_data = len({each.data.sha256 for each in entries}) > 1
    rows, cells = [], []
    for entry in entries:
        own = {n: None if entry.spec.replaces(n) else getattr(entry.spec, n) for n in settings}
        validation = entry.mean("validation_accuracy")
        scores = {each: entry.mean(each.name) for each in shown}
        rows.append(
            {"name": entry.name, "id": entry.id, "status": entry.status, "data": entry.data.name}
            | {"loss_function" if n == "loss" else n: _plain(value) for n, value in own.items()}
            | {"parameters": entry.parameters, "seeds": len(entry.completed)}
            | {"checkpoint": checkpoint, "validation_accuracy": validation.mean}
            | {
                measure.name + suffix: value
                for measure, mean in scores.items()
                for suffix, value in (("", mean.mean), ("_low", mean.low), ("_high", mean.high))
            }
            | {"train_seconds": entry.mean("train_seconds").mean}
        )
        cells.append(
            [
                entry.name,
                "–" if validation.mean is None else f"{validation.mean:.2%}",
                *(_cell(mean, measure) for measure, mean in scores.items()),
                f"{entry.parameters:,}" if entry.parameters else "",
                str(len(entry.completed)) if entry.completed else entry.status,
                *[entry.data.name] * has_data,
                *("" if value is None else as_text(value) for value in own.values()),
                entry.id,
            ]
        )
    words = [*["Data"] * has_data, *(name.replace("_", " ") for name in settings), "ID"]
    numbers = ["Validation", *(f"Test {m.title}" for m in shown), "Parameters", "Seeds"]
    table = Table(
        f"Side by side, at the {checkpoint} checkpoint",
        ["Name", *numbers, *words],
        cells,
        "<" + ">" * len(numbers) + "<" * len(words),
        OVER_SEEDS * any(each.completed[1:] for each in entries),
    )
    series = [
        curves.Series(each.name, each.spec, [run.history for run in each.runs], *style_of(at))
        for at, each in enumerate(entries)
    ]
    return ResultSheet(
        table, rows, {each.name: each for each in curves.curves(series)}, _cautions(entries)
    )


def _cautions(entries: Sequence[ComparedEntry]) -> list[str]:
    notes = []
    if len({(e.data.sha256, e.data.withheld, e.spec.test_images) for e in entries}) > 1:
        notes.append(
            "These were not all tested on the same images, so their scores differ for that too."
        )
    if single := [each.name for each in entries if len(each.completed) == 1 and entries[1:]]:
        whose = (
            "Each score"
            if len(single) == len(entries)
            else f"The score of {wording.some(single, 3)}"
        )
        notes.append(f"{whose} is from one seed, and another seed would give another.")

    if entries[1:]:
        notes.append("To learn whether a difference is more than luck, compare them in a study.")
    return notes
