"""Files for other tools."""

from collections.abc import Iterable, Sequence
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
    study: StudyRuns,
    format: str,
    checkpoint: str | None = None,
    table: str | None = None,
    with_code: bool | None = None,
) -> Iterable[bytes]:
    if with_code and format != "json":
        raise SettingError("with_code", ONLY_SOME_HOLD_CODE)
    study = for_others(study, with_code=bool(with_code))
    if format in models.EXPORTERS or format == "digitlab":
        raise InputError(f"the format {format} needs a path; add -o model{SUFFIXES[format]}")
    checkpoint = checkpoint and CHECKPOINT.parse(checkpoint)
    table = table and TABLE.parse(table)
    if format == "json":
        return documents.json_pieces(documents.document_of(study, with_predictions=True))
    if format == "csv":
        rows = documents.records_of(study, table or "results")
        wanted = [row for row in rows if checkpoint in (None, row.get("checkpoint", checkpoint))]
        return [documents.as_csv(wanted)]
    shown, notes = _tables_and_notes(study, checkpoint, table)
    if format == "latex":
        return [latex(shown, notes, f"tab:{table}" if table else "").encode()]
    return [markdown(shown, notes, "" if table else methods_of(study)).encode()]


def _tables_and_notes(
    study: StudyRuns, checkpoint: str | None, name: str | None
) -> tuple[Sequence[tables.Table], Sequence[str]]:
    """Return every table, or the named one, by default at the checkpoint that verdicts judge."""
    if study.single_run:
        record = study.single_run.record
        if name:
            return [tables.named(record, name)], record.warnings
        return tables.run_tables(record), list(filter(None, [record.message, *record.warnings]))
    findings = findings_of(study)
    if name:
        at = checkpoint or study.criterion.checkpoint
        return study_tables.named(findings, name, at), for_a_caption(study)
    checkpoints = [checkpoint] if checkpoint else CHECKPOINTS
    return study_tables.every_table(findings, checkpoints), findings.notes


def model_files(
    study: StudyRuns, format: str, checkpoint: str | None, stem: str = "model"
) -> models.Files:
    run = for_others(study).results[0][0] if study.record.size == 1 else None
    if run is None:
        id = study.record.id
        raise InputError(
            f"{id} is a study, not one model; name a run that `digitlab show {id}` lists"
        )
    return models.EXPORTERS[format](run, CHECKPOINT.parse(checkpoint or "selected"), stem)


def bundle(study: StudyRuns, *, with_data: bool, with_code: bool = False) -> Iterable[bytes]:
    """Return the content of a .digitlab file."""
    if study.record.declared or any(run.unstored for _, run in study.placed()):
        problem = "a .digitlab file holds a run or a study as it is stored"
        raise InputError(f"{problem}, without other weights or a later question; export that")
    return packing.bundle(for_others(study, with_code=with_code), with_data=with_data)


def report(study: StudyRuns, checkpoint: str, image: int | None, *, with_code: bool = False) -> str:
    """Return a report as HTML."""
    shared = for_others(study, with_code=with_code)
    return reports.report(shared, checkpoint, image, early_frames(study.single_run, checkpoint))


def export(
    study: StudyRuns,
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
    check_not_input(path, study)
    if format == "digitlab":
        if checkpoint or table:
            raise SettingError("table" if table else "checkpoint", "is not for a .digitlab file")
        return [write(path, bundle(study, with_data=bool(with_data), with_code=bool(with_code)))]
    if with_data:
        raise SettingError("with_data", "is for a .digitlab file")
    if format not in models.EXPORTERS:
        return [write(path, render(study, format, checkpoint, table, with_code))]
    if with_code:
        raise SettingError("with_code", ONLY_SOME_HOLD_CODE)
    if path.suffix == SUFFIXES[format] and not path.is_dir():
        return write_model(path.parent, model_files(study, format, checkpoint, path.stem), path)
    if (path.suffix or path.exists()) and not path.is_dir():
        raise InputError(f"{path} must end in {SUFFIXES[format]}, or be a folder")
    return write_model(path, model_files(study, format, checkpoint))
