"""The page's panels. Each is a template, and a function that gathers its values."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from markupsafe import escape

from digitlab import wording
from digitlab.data import mnist
from digitlab.errors import DigitlabError
from digitlab.lab.explaining import explain_panel, pad_panel
from digitlab.lab.form import FIELDS, UPLOAD_FIELDS, fields_of
from digitlab.lab.gallery import digits_panel
from digitlab.lab.host import ImagesMissing
from digitlab.lab.questions import QUESTIONS
from digitlab.lab.scene import Scene
from digitlab.settings import DATA_SETTINGS, STORED
from digitlab.spec import PRESETS
from digitlab.studies.design import LISTS, VARIABLE
from digitlab.studies.record import StudyRuns, list_studies
from digitlab.views import figures, html, tables

FOLDER = Path(__file__).parent
Values = dict[str, Any] | None  # None hides the panel


def experiment(scene: Scene) -> Values:
    form = scene.experiment
    return {
        "form": form,
        "presets": PRESETS.values(),
        "backends": [("", "auto"), *((name, name) for name in scene.host.backends)],
        "download": scene.host.bytes_to_download([c.spec for c in form.layout.configurations])
        if form.layout
        else 0,
        "datasets": [
            ("", "MNIST"),
            *(
                (
                    STORED + each.id,
                    f"{each.name} ({wording.counted(len(each.class_names), 'class', 'classes')})",
                )
                for each in scene.store.datasets()
            ),
        ],
        "counts": [
            ("", "All"),
            *(
                (str(n), f"{n:,}")
                for n in (10_000, 4_000, 1_000)
                if n < 0.9 * scene.data.info.pool_images
            ),
        ],
        "upload": UPLOAD_FIELDS,
        "preparations": DATA_SETTINGS["preparation"].kind.choices,
        "variable": VARIABLE,
        "lists": LISTS,
        "parameters": scene.data.info.network(form.spec).parameters,
        "data": scene.data.info,
    }


def status(scene: Scene) -> Values:
    opened = scene.opened
    if opened is None:
        return {"questions": QUESTIONS}
    study = opened.study
    first = next((run.record for run in study.slots if run), None)
    if first is None and opened.session:
        first = next(iter(opened.session.runner.jobs.values())).new_record()
    return {
        "questions": QUESTIONS,
        "record": study.record,
        "engine": first,
        "fields": (fields := fields_of(study.record.design))
        and dict.fromkeys(FIELDS, "")
        | fields
        | {"data": "" if study.record.data.bundled else STORED + study.record.data.id},
        "headline": None if opened.running else _headline(opened.study),
        "states": Counter(map(study.state, range(len(study.slots)))),
        "trouble": next(
            (
                r.record.message
                for r in study.slots
                if r and r.record.status in ("diverged", "failed")
            ),
            None,
        ),
    }


def _headline(study: StudyRuns) -> str | None:
    tests = [run.record.test for run in study.slots if run and run.record.test]
    if not tests:
        return None
    worst, best = (f"{pick(test.selected.accuracy for test in tests):.2%}" for pick in (min, max))
    return (
        f"Test accuracy: {best}." if worst == best else f"Test accuracy ran from {worst} to {best}."
    )


def network(scene: Scene) -> Values:
    """The run that is training, or the one being inspected, or the one that the form describes."""
    opened, spec, data = scene.opened, scene.experiment.spec, scene.data.info
    values: dict[str, Any] = {"title": None, "history": None, "gates": []}
    if opened:
        live = opened.session if opened.running else None
        slot = (live.watched if live else scene.slot) or 0
        configurations = opened.study.layout.configurations
        spec, data = configurations[slot % len(configurations)].spec, opened.study.record.data
        values = {
            "title": opened.label(slot),
            "history": opened.histories()[slot],
            "gates": live.gates if live else [],
        }
    return {"spec": spec, "network": data.network(spec), **values}


def curves(scene: Scene) -> Values:
    opened = scene.opened
    if opened is None or not (opened.running or any(opened.histories())):
        return None
    layout = opened.study.layout
    series = figures.study_series(layout, opened.histories())
    by_epoch = figures.curves(series, max(c.spec.epochs for c in layout.configurations))
    for figure in by_epoch:
        figure.layout["height"] = 250
    return {
        "by_epoch": by_epoch,
        "comparisons": figures.comparisons(opened.summary, scene.view.checkpoint),
    }


def results(scene: Scene) -> Values:
    opened = scene.opened
    if opened is None or not opened.ended:
        return None
    summary, checkpoint = opened.summary, scene.view.checkpoint
    more = (
        tables.differences(summary, checkpoint),
        tables.class_changes(summary, checkpoint),
        tables.by_droppable_branches(summary),
    )
    return {
        "study": opened.study,
        "summary": summary,
        "configurations": tables.configurations(summary, checkpoint),
        "more": [table for table in more if table.rows],
    }


def earlier(scene: Scene) -> Values:
    """Stored studies, and the runs that are in none of them."""
    studies, runs = list_studies(scene.store), scene.store.runs()
    in_studies = {slot.run for study in studies.found for slot in study.slots}
    if scene.session and scene.busy:
        in_studies |= {slot.run for slot in scene.session.study.record.slots}
    entries = [
        (
            study.created,
            study.id,
            study.description,
            wording.counted(len(study.slots), "run"),
            study.status,
        )
        for study in studies.found
    ]
    for record in (run.record for run in runs.found if run.record.id not in in_studies):
        outcome = f"{record.test.selected.accuracy:.2%}" if record.test else "1 run"
        entries.append((record.created, record.id, record.description, outcome, record.status))
    problems = studies.problems + runs.problems
    return (
        {"entries": sorted(entries, reverse=True), "problems": problems}
        if entries or problems
        else None
    )


def method(scene: Scene) -> Values:
    data = scene.opened.study.record.data if scene.opened else scene.data.info
    return {"data": data, "mnist": mnist if data.bundled else None}


PANELS: dict[str, Callable[[Scene], Values]] = {
    "experiment": experiment,
    "status": status,
    "network": network,
    "curves": curves,
    "results": results,
    "digits": digits_panel,
    "explain": explain_panel,
    "pad": pad_panel,
    "earlier": earlier,
    "method": method,
}


def render(name: str, scene: Scene) -> str:
    try:
        values = PANELS[name](scene)
    except ImagesMissing as error:
        return f'<p>{error} <button type="button" data-retry="all">Try again</button></p>'
    except DigitlabError as error:  # a damaged file must not take the whole page with it
        return f'<p class="notice">{escape(error)}</p>'
    if values is None:
        return ""
    template = html.environment(FOLDER / "templates").get_template(f"{name}.html")
    return template.render(scene=scene, view=scene.view, opened=scene.opened, **values)


def page(transport: str) -> str:
    """The page before any panel is filled. `transport` is the script that reaches the lab."""
    return (
        html.environment(FOLDER / "templates").get_template("page.html").render(transport=transport)
    )
