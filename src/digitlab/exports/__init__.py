"""Files for other tools."""

from collections.abc import Iterable
from pathlib import Path

from digitlab.errors import InputError, SettingError
from digitlab.exports import documents, models
from digitlab.exports.bundles import packing
from digitlab.exports.latex import latex
from digitlab.exports.markdown import markdown
from digitlab.exports.privacy import for_others
from digitlab.exports.writing import check_not_input, write, write_model
from digitlab.running.replaying import early_frames
from digitlab.settings.options import CHECKPOINT, FORMAT, TABLE
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns
from digitlab.training.record import CHECKPOINTS
from digitlab.views import report as reports
from digitlab.views import study_tables, tables
from digitlab.views.findings import findings_of, for_a_caption
from digitlab.views.methods import methods_of

ONLY_SOME_HOLD_CODE = "is for JSON, a report or a .digitlab file"
SUFFIXES = {
    "json": ".json",
    "csv": ".csv",
    "markdown": ".md",
    "latex": ".tex",
    "safetensors": ".safetensors",
    "onnx": ".onnx",
    "pytorch": ".py",
    "digitlab": ".digitlab",
}


def format_for(path: Path | None, format: str | None) -> str:
    """Return the format that was named, or else the one that the path's suffix implies."""
    if format:
        return str(FORMAT.parse(format))
    for name, suffix in SUFFIXES.items():
        if path and path.suffix.lower() == suffix:
            return name
    raise SettingError(
        "format",
        "is needed unless a suffix names it: "
        f"{', '.join(f'{k} ({v})' for k, v in SUFFIXES.items())}",
    )


def render(
    subject: StoredRun | StudyRuns,
    format: str,
    checkpoint: str | None = None,
    table: str | None = None,
    with_code: bool | None = None,
) -> Iterable[bytes]:
    if with_code and format != "json":
        raise SettingError("with_code", ONLY_SOME_HOLD_CODE)
    subject = for_others(subject, with_code=bool(with_code))
    if format in models.EXPORTERS or format == "digitlab":
        raise InputError(f"the format {format} needs a path; add -o model{SUFFIXES[format]}")
    checkpoint = checkpoint and CHECKPOINT.parse(checkpoint)
    table = table and TABLE.parse(table)
    if table and format in ("latex", "markdown"):
        return [_one_table(subject, format, checkpoint, table).encode()]
    if format == "csv":
        table = table or "results"
        rows = (
            documents.run_records(subject.record, table)
            if isinstance(subject, StoredRun)
            else documents.study_records(subject, table)
        )
        return [
            documents.as_csv(
                [row for row in rows if checkpoint in (None, row.get("checkpoint", checkpoint))]
            )
        ]
    if isinstance(subject, StoredRun):
        if format == "json":
            return documents.json_pieces(documents.whole_run(subject))
        record = subject.record
        shown = tables.run_tables(record)
        notes = list(filter(None, [record.message, *record.warnings]))
    else:
        summary = findings_of(subject)
        if format == "json":
            return documents.json_pieces(documents.whole_study(subject, summary))
        shown = study_tables.every_table(summary, [checkpoint] if checkpoint else CHECKPOINTS)
        notes = summary.notes
    if format == "latex":
        return [latex(shown, notes).encode()]
    return [markdown(shown, notes, methods_of(subject)).encode()]


def _one_table(
    subject: StoredRun | StudyRuns, format: str, checkpoint: str | None, name: str
) -> str:
    """Render one table, by default at the checkpoint that the verdicts judge."""
    if isinstance(subject, StudyRuns):
        at = checkpoint or subject.criterion.checkpoint
        found = study_tables.named(findings_of(subject), name, at)
        notes = for_a_caption(subject)
    else:
        found = [tables.named(subject.record, name)]
        notes = subject.record.warnings
    return latex(found, notes, f"tab:{name}") if format == "latex" else markdown(found, notes)


def model_files(
    subject: StoredRun | StudyRuns, format: str, checkpoint: str | None, stem: str = "model"
) -> models.Files:
    if isinstance(subject, StudyRuns) and subject.record.size == 1:
        subject = subject.results[0][0] or subject
    if not isinstance(subject, StoredRun):
        id = subject.record.id
        raise InputError(
            f"{id} is a study, not one model; name a run that `digitlab show {id}` lists"
        )
    return models.EXPORTERS[format](
        for_others(subject), CHECKPOINT.parse(checkpoint or "selected"), stem
    )


def bundle(
    subject: StoredRun | StudyRuns, *, with_data: bool, with_code: bool = False
) -> Iterable[bytes]:
    """Return the content of a .digitlab file."""
    if subject.unstored if isinstance(subject, StoredRun) else subject.record.declared:
        problem = "a .digitlab file holds a run or a study as it is stored"
        raise InputError(f"{problem}, without other weights or a later question; export that")
    return packing.bundle(for_others(subject, with_code=with_code), with_data=with_data)


def report(
    subject: StoredRun | StudyRuns, checkpoint: str, image: int | None, *, with_code: bool = False
) -> str:
    """Return a report as HTML."""
    shared = for_others(subject, with_code=with_code)
    return reports.report(shared, checkpoint, image, early_frames(subject, checkpoint))


def export(
    subject: StoredRun | StudyRuns,
    path: Path,
    format: str | None,
    checkpoint: str | None,
    table: str | None,
    with_data: bool | None = None,
    with_code: bool | None = None,
) -> list[Path]:
    """Write a run or a study to a path, and return the files that were written.

    A model goes to a folder, or to a file with its companions beside it.
    """
    format = format_for(path, format)
    check_not_input(path, subject)
    if format == "digitlab":
        if checkpoint or table:
            raise SettingError("table" if table else "checkpoint", "is not for a .digitlab file")
        return [write(path, bundle(subject, with_data=bool(with_data), with_code=bool(with_code)))]
    if with_data:
        raise SettingError("with_data", "is for a .digitlab file")
    if format not in models.EXPORTERS:
        return [write(path, render(subject, format, checkpoint, table, with_code))]
    if with_code:
        raise SettingError("with_code", ONLY_SOME_HOLD_CODE)
    if path.suffix == SUFFIXES[format] and not path.is_dir():
        return write_model(path.parent, model_files(subject, format, checkpoint, path.stem), path)
    if (path.suffix or path.exists()) and not path.is_dir():
        raise InputError(f"{path} must end in {SUFFIXES[format]}, or be a folder")
    return write_model(path, model_files(subject, format, checkpoint))
