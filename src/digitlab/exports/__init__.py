"""Files for other tools."""

import secrets
from collections.abc import Iterable
from pathlib import Path

import msgspec

from digitlab.errors import InputError, SettingError
from digitlab.exports import documents, markup
from digitlab.settings import CHECKPOINT, FORMAT
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns
from digitlab.studies.summary import summarise
from digitlab.training.record import CHECKPOINTS
from digitlab.views import tables

SUFFIXES = {"json": ".json", "csv": ".csv", "markdown": ".md", "latex": ".tex"}


def format_for(path: Path | None, format: str | None) -> str:
    """The format that was named, or else the one that the path's suffix implies."""
    if format:
        return str(FORMAT.parse(format))
    for name, suffix in SUFFIXES.items():
        if path and path.suffix.lower() == suffix:
            return name
    raise SettingError("format", f"is needed; it must be {FORMAT.kind.allowed}")


def render(
    subject: StoredRun | StudyRuns,
    format: str,
    checkpoint: str | None = None,
    table: str = "results",
) -> Iterable[bytes]:
    checkpoint = checkpoint and CHECKPOINT.parse(checkpoint)
    if format == "csv":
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
            return [msgspec.json.encode(documents.whole_run(subject))]
        record = subject.record
        shown, notes = (
            tables.run_tables(record),
            list(filter(None, [record.message, *record.warnings])),
        )
    else:
        summary = summarise(subject)
        if format == "json":
            return documents.whole_study(subject, summary)
        shown, notes = (
            tables.study_tables(summary, [checkpoint] if checkpoint else CHECKPOINTS),
            summary.notes,
        )
    return [(markup.latex if format == "latex" else markup.markdown)(shown, notes).encode()]


def write(path: Path, content: Iterable[bytes]) -> Path:
    """Replaces a file only once its successor is whole."""
    draft = path.parent / f".digitlab-{secrets.token_hex(4)}"
    try:
        if path.exists() and not path.is_file():  # a pipe or a device is written to, not replaced
            with path.open("wb") as stream:
                stream.writelines(content)
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(content)
            draft.replace(path.resolve())
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path} cannot be written: {error.strerror}; choose another path"
        ) from error
    return path
