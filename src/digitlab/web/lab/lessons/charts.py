"""The small charts beside a lesson's answer."""

from collections.abc import Sequence

import numpy as np

from digitlab.measures import RECORDED
from digitlab.studies.record import StudyRuns
from digitlab.views import film, sketches
from digitlab.views.figures import DASHES, Key, style_of
from digitlab.web.lab.lessons.quantities import CURVES, GRADIENTS


def charts_of(names: Sequence[str], study: StudyRuns) -> list[sketches.Sketch]:
    # Two measures cannot share an axis.
    kinds = ([name for name in names if CURVES.get(name) is each] for each in RECORDED.values())
    charts = [_curves(kind, study) for kind in kinds if kind]
    for (run,) in study.complete_seeds([0])[:1] if GRADIENTS in names else ():
        title = f"Gradient size, in {study.layout.configurations[0].label}"
        charts += [each._replace(title=title) for each in film.health_of(run.record)[1:2]]
    return [chart for chart in charts if chart.paths]


def _curves(names: Sequence[str], study: StudyRuns) -> sketches.Sketch:
    """Chart the means over seeds; or each seed, where there is nothing else to compare."""
    lines, configurations, measure = [], study.layout.configurations, CURVES[names[0]]
    clock = "step" if any(each.spec.steps for each in configurations) else "epoch"
    for at, configuration in enumerate(configurations):
        runs = [run.record for (run,) in study.complete_seeds([at])]
        for kind, name in enumerate(names if runs else ()):
            moments = [row[clock] for row in runs[0].history]
            seeds = [[measure.scale * row[name] for row in run.history] for run in runs]
            if len(configurations) == len(names) == 1:
                for number, (run, values) in enumerate(zip(runs, seeds, strict=True)):
                    key = Key(f"seed {run.spec.seed}", *style_of(number))
                    lines.append(sketches.Line(key, moments, values))
            else:
                label = (
                    f"{configuration.label}: {_titled(name)}" if names[1:] else configuration.label
                )
                key = Key(label, style_of(at)[0], DASHES[kind % len(DASHES)])
                lines.append(sketches.Line(key, moments, np.mean(seeds, axis=0).tolist()))
    title = " and ".join(map(_titled, names)).capitalize()
    return sketches.over_time(title, clock, lines, "%" * measure.is_share)


def _titled(curve: str) -> str:
    return curve.replace("train_", "training ").replace("_", " ")
