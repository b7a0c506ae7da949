"""A run or a study as one self-contained HTML file, or as a fragment for a notebook."""

import base64
import functools
import gzip
from collections.abc import Sequence
from typing import Any

import numpy as np
from markupsafe import Markup

from digitlab.analysis.answers import changes, confusion
from digitlab.analysis.model import Model
from digitlab.data import mnist
from digitlab.errors import SettingError, suggestion
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns
from digitlab.studies.repeating import command_for
from digitlab.training.observers.frames import Frame
from digitlab.views import (
    digits,
    explanation,
    figures,
    film,
    html,
    study_tables,
    tables,
)
from digitlab.views.figures import curves
from digitlab.views.figures import studies as study_figures
from digitlab.views.findings import findings_of
from digitlab.views.methods import methods_of

CHANGED_IMAGES, CHANGED_CONFIGURATIONS = 8, 16


def figures_of(study: StudyRuns, checkpoint: str) -> dict[str, figures.Figure]:
    if run := study.single_run:
        found = explanation.training_figures(run.record)
        if run.record.test:
            labels, names = run.test_labels(), run.record.data.class_names
            counts = confusion(labels, run.answers(checkpoint), len(names))
            found.append(figures.confusion(counts, names))
            found.append(explanation.calibration_figure(labels, run.probabilities(checkpoint)))
    else:
        found = curves.curves(_series(study))
        found += study_figures.comparisons(study, findings_of(study), checkpoint)
    return {figure.name: figure for figure in found}


def figure_named(
    study: StudyRuns, name: str, checkpoint: str, x: str | None = None, by: str | None = None
) -> figures.Figure:
    run = study.single_run
    if name == "sweep" and not run:
        return study_figures.sweep(study, findings_of(study), checkpoint, x, by)
    if by:
        raise SettingError("by", "is for a study's figure sweep")
    series = _series(study)
    known, typed = curves.known_curves([each.spec for each in series]), name.replace("_", "-")
    if typed in known or {*typed.split(",")} <= known.keys():
        usual = {each.name: each for each in curves.curves(series, x)}
        figure = usual.get(typed) or curves.curve(typed, series, x)
        return curves.with_selected(figure, run.record) if run else figure
    if x:
        raise SettingError("x", "is for a curve, or a study's figure sweep")
    if name not in (others := figures_of(study, checkpoint)):
        names = [*others, *(each for each in known if each not in others)]
        problem = f"must be one of {', '.join(names)}, not {name!r}{suggestion(name, names)}"
        raise SettingError("figure", problem)
    return others[name]


def report(study: StudyRuns, checkpoint: str, image: int | None, frames: Sequence[Frame]) -> str:
    """Return a report as HTML. It explains test image number `image`, or else the first."""
    body = _body(study, checkpoint, image, frames, charts=True)
    return document(
        study.record.name or f"digitlab {study.record.id}",
        body,
        _static("base.css", "explanation.css", "film.css", "report.css"),
    )


def fragment(study: StudyRuns, checkpoint: str, frames: Sequence[Frame]) -> str:
    """Return the report without its charts, since a notebook may not run scripts."""
    body = _body(study, checkpoint, None, frames, charts=False)
    return _for_a_notebook(body, "base.css", "explanation.css", "film.css")


def table_fragment(table: tables.Table, notes: Sequence[str]) -> str:
    parts: Any = html.environment().get_template("parts.html").module
    body = parts.table(table) + Markup('<p class="hint">{}</p>').format(" ".join(notes))
    return _for_a_notebook(body, "base.css")


def _for_a_notebook(body: Markup, *styles: str) -> str:
    frame = "color-scheme: light; max-width: 1040px"
    return (
        f'<style>{_static(*styles)}</style><div class="digitlab" style="{frame}"><div class="card '
        f'stack">{body}</div></div>'
    )


def document(title: str, body: Markup, styles: str) -> str:
    template = html.environment().get_template("document.html")
    return template.render(
        title=title, body=body, styles=styles, plotly=_packed_plotly(), script=_static("figures.js")
    )


@functools.cache
def _packed_plotly() -> str:
    """Return Plotly gzipped and in Base64, which takes two fifths of the room."""
    return base64.b64encode(gzip.compress(html.plotly_script().read_bytes(), 4, mtime=0)).decode()


def _static(*names: str) -> str:
    return "".join((html.FOLDER / "static" / name).read_text("utf-8") for name in names)


def _body(
    study: StudyRuns, checkpoint: str, image: int | None, frames: Sequence[Frame], *, charts: bool
) -> Markup:
    if run := study.single_run:
        name, values = "run.html", _run_values(run, checkpoint, image, frames)
    else:
        name, values = "study.html", _study_values(study, checkpoint)
    if not charts:
        values |= {"figures": [], "curves": []}
    values["methods"] = methods_of(study)
    credit = mnist.CREDIT if any(each.bundled for each in study.record.datasets) else ""
    return Markup(html.environment().get_template(name).render(credit=credit, **values))


def _run_values(
    run: StoredRun, checkpoint: str, image: int | None, frames: Sequence[Frame]
) -> dict[str, Any]:
    values: dict[str, Any] = {
        "record": run.record,
        "frames": [film.frame_view(each, run.record.spec, run.record.data) for each in frames],
        "e": None,
        "has_data": run.has_data,
        "is_stored": not run.unstored,
        "test": None,
        "health": film.health_of(run.record),
        "checkpoint": checkpoint,
        "tables": tables.run_tables(run.record),
    }
    if not run.record.test:
        return values
    numbers = run.test_indices().tolist()
    if image is not None and image not in numbers:
        raise SettingError(
            "image",
            f"must be one of this run's {len(numbers):,} test images, numbered from 0; "
            f"{image} is not",
        )
    place = 0 if image is None else numbers.index(image)
    if run.is_self_contained and run.has_data:
        values["e"] = explanation.Explanation.of_test_image(
            model := Model.of(run, checkpoint), place
        )
        # A step on an image that it reads well would show next to nothing.
        mistakes = np.flatnonzero(run.answers(checkpoint) != run.test_labels()).tolist()
        taught = mistakes[0] if mistakes and image is None else place
        values["taught"] = explanation.Explanation.of_test_image(model, taught)
    return values | {
        "test": explanation.results_view(run, run.probabilities(checkpoint)),
        "figures": explanation.training_figures(run.record),
    }


def _series(study: StudyRuns) -> list[curves.Series]:
    histories = {cell: run.record.history for cell, run in study.placed()}
    return study_figures.series_of(study.layout, histories)


def _changed_images(run: StoredRun, baseline: StoredRun, checkpoint: str) -> list[tuple[Any, ...]]:
    """List each kind of change with its name, its count, and the first few images."""
    kinds = changes(run.test_labels(), run.answers(checkpoint), baseline.answers(checkpoint))
    sides = []
    for kind, flags, mistaken in zip(
        ("newly wrong", "repaired"), kinds, (run, baseline), strict=True
    ):
        places, chances = np.flatnonzero(flags).tolist(), mistaken.probabilities(checkpoint)
        tiles = [digits.tile_at(run, place, chances) for place in places[:CHANGED_IMAGES]]
        sides.append((kind, len(places), tiles))
    return sides


def _study_values(study: StudyRuns, checkpoint: str) -> dict[str, Any]:
    findings, layout = findings_of(study), study.layout
    changed = [
        (
            f"{layout.configurations[pair[0]].label}, seed {run.record.spec.seed}",
            _changed_images(run, baseline, checkpoint),
        )
        for pair in layout.comparisons[: 0 if findings.best_cells else CHANGED_CONFIGURATIONS]
        for run, baseline in study.complete_seeds(pair)[:1]
    ]
    details = (
        study_tables.tuning(findings, with_curves=False),
        study_tables.differences(findings, checkpoint),
        *study_tables.class_changes(findings, checkpoint),
        study_tables.by_droppable_branches(findings),
    )
    return {
        "record": study.record,
        "command": command_for(study.record),
        "summary": findings,
        "tables": [
            study_tables.configurations(findings, checkpoint),
            *(t for t in details if t.rows),
        ],
        "curves": curves.curves(_series(study)),
        "comparisons": study_figures.comparisons(study, findings, checkpoint),
        "changed": changed,
    }
