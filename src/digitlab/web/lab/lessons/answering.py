"""A lesson's answer, from the results of the visitor's own study."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from digitlab.measures import RECORDED
from digitlab.studies.design.parsing import configuration_pairs
from digitlab.studies.record import StudyRuns
from digitlab.views import sketches
from digitlab.views.figures import DASHES, Key, style_of
from digitlab.web.lab.lessons import EFFECT, PLACEHOLDER, Guess, Lesson
from digitlab.web.lab.lessons.quantities import CURVES, QUANTITIES

DIVERGED = "no score (it diverged)"


class Bar(NamedTuple):
    label: str
    colour: str
    share: float
    text: str


class Answer(NamedTuple):
    right: Guess | None  # None if a run that the effect needs did not complete
    text: str
    why: str  # if the result is the usual one
    bars: list[Bar]
    charts: list[sketches.Sketch]


def is_about(lesson: Lesson, study: StudyRuns) -> bool:
    """Whether a study has the lesson's configurations, whatever its other settings."""
    asked = [name for name, _ in configuration_pairs(lesson.configurations)]
    return asked == [each.label for each in study.layout.configurations]


def answer(lesson: Lesson, study: StudyRuns) -> Answer:
    names = [each.label for each in study.layout.configurations]

    @functools.cache
    def value(name: str, quantity: str) -> float | None:
        runs = [run for (run,) in study.complete_seeds([names.index(name)])]
        measure = QUANTITIES[quantity]
        return measure.of_seeds(list(map(measure.of_run, runs))) if runs else None

    def written(name: str, quantity: str) -> str:
        found = value(name, quantity)
        return DIVERGED if found is None else QUANTITIES[quantity].form.format(found)

    effect = EFFECT.fullmatch(lesson.effect)
    assert effect
    first, less = value(*effect.group(1, 2)), value(*effect.group(3, 4)) if effect[3] else 0
    right = None if first is None or less is None else lesson.right_guess(first - less)
    is_usual = right and (right.usual or not any(guess.usual for guess in lesson.guesses))
    bars = []
    for quantity in lesson.bars:
        title, values = QUANTITIES[quantity].title, [value(name, quantity) or 0 for name in names]
        full_scale = 100 if QUANTITIES[quantity].form.endswith("%") else max(values) or 1
        for at, name in enumerate(names):
            label = title if len(names) == 1 else f"{name}: {title.lower()}"
            bars.append(
                Bar(label, style_of(at)[0], values[at] / full_scale, written(name, quantity))
            )
    text, why = (
        PLACEHOLDER.sub(lambda found: written(*found.groups()), each)
        for each in (lesson.answer, lesson.why)
    )
    # Two measures cannot share an axis.
    kinds = (
        [curve for curve in lesson.curves if CURVES[curve] is each] for each in RECORDED.values()
    )
    charts = [_chart(curves, study) for curves in kinds if curves]
    return Answer(right, text, why if is_usual else "", bars, charts)


def _chart(curves: Sequence[str], study: StudyRuns) -> sketches.Sketch:
    """Chart the means over seeds; or each seed, where there is nothing else to compare."""
    lines, configurations = [], study.layout.configurations
    by_seed = len(configurations) == len(curves) == 1
    for at, configuration in enumerate(configurations):
        runs = [run.record for (run,) in study.complete_seeds([at])]
        for kind, curve in enumerate(curves if runs else ()):
            scale, epochs = CURVES[curve].scale, range(1, runs[0].spec.epochs + 1)
            seeds = [[scale * epoch[curve] for epoch in run.history] for run in runs]
            if by_seed:
                keys = [Key(f"seed {run.spec.seed}", *style_of(n)) for n, run in enumerate(runs)]
                lines += [
                    sketches.Line(key, epochs, each) for key, each in zip(keys, seeds, strict=True)
                ]
                continue
            label = (
                f"{configuration.label}: {_titled(curve)}" if curves[1:] else configuration.label
            )
            key = Key(label, style_of(at)[0], DASHES[kind % len(DASHES)])
            lines.append(sketches.Line(key, epochs, np.mean(seeds, axis=0).tolist()))
    values, last = (
        [y for line in lines for y in line.y] or [0],
        max(c.spec.epochs for c in configurations),
    )
    unit = "%" if CURVES[curves[0]].is_share else ""
    x = sketches.Axis({n: str(n) for n in (1, (1 + last) // 2, last)}, 1, last)
    title = " and ".join(map(_titled, curves)).capitalize()
    return sketches.sketch(
        title, "Epoch", lines, x, sketches.plain_axis(min(values), max(values), unit)
    )


def _titled(curve: str) -> str:
    return curve.replace("train_", "training ").replace("_", " ")
