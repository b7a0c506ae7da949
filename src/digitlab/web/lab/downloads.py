"""Files that the page offers to save."""

import re
from pathlib import Path

import msgspec

from digitlab import exports
from digitlab._version import VERSION
from digitlab.data.split import split
from digitlab.errors import InputError
from digitlab.exports import documents, models
from digitlab.exports.bundles import packing
from digitlab.exports.privacy import for_others
from digitlab.exports.writing import zipped
from digitlab.pictures import marks
from digitlab.settings.options import SIZE
from digitlab.studies import coursework
from digitlab.studies.record import StudyRuns
from digitlab.views import report
from digitlab.views.figures.paper import plot_for_paper
from digitlab.web.lab.page_state import PageState
from digitlab.web.lab.panels import earlier, teaching
from digitlab.web.lab.panels.digits import chosen_image

PACKAGE = Path(__file__).parents[2]
SHEETS = {"marks": teaching.marks_sheet, "side-by-side": earlier.ticked_sheet}
SOURCE_SUFFIXES = (".py", ".html", ".css", ".js", ".wgsl", ".c", ".h", ".md", ".jinja", ".toml")


def download(what: str, page: PageState) -> tuple[str, bytes]:
    """Return the name and the content of a file that the page asks to save."""
    if what == "source":
        return f"digitlab-{VERSION}-source.zip", zipped(source_files())
    if what == "split":
        return "split.json", _split(page)
    if what == "hand-in":
        made = coursework.hand_in(page.drafts[0], teaching.done(page))
        return f"{_file_name(made.student)}.digitlab", b"".join(packing.bundle_hand_in(made))
    if what in SHEETS:
        sheet = SHEETS[what](page)
        return f"{what}.csv", documents.as_csv(sheet.rows, sheet.encoding)
    if page.opened is None or (page.opened.running and not what.startswith("figure-")):
        raise InputError("there is nothing to export until a run has ended")
    study, view = page.opened.study, page.view
    if not what.startswith("digitlab"):  # A .digitlab file holds the study as it is stored.
        study, _ = page.opened.findings(view.checkpoint)
    if what.startswith("run-"):
        if page.cell is None:
            raise InputError("no run has completed, so there is no model")
        study, what = StudyRuns.of_run(page.opened.run(page.cell)), what.removeprefix("run-")
    name = f"digitlab-{study.record.id}"
    if what.startswith("figure-"):
        figure = report.figure_named(
            for_others(study), what.removeprefix("figure-"), view.checkpoint
        )
        plot = plot_for_paper(figure, SIZE.parse(view.size) if view.size else None)
        return f"{name}.json", msgspec.json.encode(plot)
    if what.startswith("table-"):
        table = exports.render(study, "latex", view.checkpoint, what.removeprefix("table-"))
        return f"{name}-{what}.tex", b"".join(table)
    if what == "report":
        page.require_test_images()
        image = None
        if run := study.single_run:  # Its report trains the first steps again.
            page.host.require_for([run.record.spec], run.record.data)
            image = int(run.test_indices()[chosen_image(page)]) if run.record.test else None
        return f"{name}.html", exports.report(study, view.checkpoint, image).encode()
    if what in ("digitlab", "digitlab-with-data"):
        pieces = exports.bundle(study, with_data=what != "digitlab")
        return f"{_file_name(study.record.name or name)}.digitlab", b"".join(pieces)
    if what == "results":
        return f"{name}-results.json", msgspec.json.encode(documents.document_of(for_others(study)))
    format = exports.format_for(None, what)
    if format in models.EXPORTERS:
        files = exports.model_files(study, format, view.checkpoint)
        if len(files) > 1:
            return f"{name}-{format}.zip", zipped(files)
        ((only, content),) = files.items()
        return name + Path(only).suffix, content
    return name + exports.SUFFIXES[format], b"".join(exports.render(study, format))


def _file_name(name: str) -> str:
    """Keep letters of any script, and replace only what some system forbids in a file's name."""
    return re.sub(r'[\s<>:"/\\|?*.]+', "-", name).strip("-") or "digitlab"


def source_files() -> dict[str, bytes]:
    """Collect digitlab's source. The kernel's is inside the package, or in a checkout's root."""
    folders = {"digitlab": PACKAGE} | (
        {} if (PACKAGE / "kernel").exists() else {"digitlab/kernel": PACKAGE.parents[1] / "kernel"}
    )
    return {
        f"{name}/{path.relative_to(folder).as_posix()}": path.read_bytes()
        for name, folder in folders.items()
        for path in sorted(folder.rglob("*"))
        if path.suffix in SOURCE_SUFFIXES or path == marks.WEIGHTS
    }


def _split(page: PageState) -> bytes:
    data, spec = page.data, page.experiment.spec
    if page.opened and page.cell is not None:
        run = page.opened.run(page.cell)
        data, spec = run.dataset, run.record.spec
    parts = {name: indices.tolist() for name, indices in split(data, spec)._asdict().items()}
    return msgspec.json.encode({"data": data.info.name, "sha256": data.info.sha256, **parts})
