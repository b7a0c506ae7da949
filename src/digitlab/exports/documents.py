"""Runs and studies as JSON documents and tidy records."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from digitlab.analysis.answers import confusion
from digitlab.analysis.prediction import Prediction
from digitlab.arrays import Floats
from digitlab.errors import SettingError
from digitlab.measures import RECORDED, shown
from digitlab.settings.description import as_text
from digitlab.settings.options import TABLE
from digitlab.settings.spec import Spec
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns
from digitlab.studies.repeating import command_for
from digitlab.training.record import CHECKPOINTS, Epoch, LayerHealth, Record, tracked_measures
from digitlab.views.findings import findings_of
from digitlab.views.verdicts import Naming

Document = dict[str, Any]
SCORE_COLUMNS = tuple(dict.fromkeys(["accuracy", "loss", "correct", *RECORDED]))
VALIDATION_COLUMNS = [f"validation_{measure.name}" for measure in shown()]
NUMBERS_AT_A_TIME = 5_000
BYTES_PER_PROBABILITY = 15
# A spreadsheet that splits at semicolons or tabs also begins a cell after each, and at each line.
FORMULA = re.compile(r"""(?<![^;\t\r\n])(?=[ "]*[-=+@])""")
HARMLESS = re.compile(r"([-+]?\d+(\.\d+)?(\n|$))+|[-=+@<>*/]+")


def _plain(value: object) -> Document:
    return msgspec.json.decode(msgspec.json.encode(value), type=dict)


def run_document(record: Record) -> Document:
    return {**_plain(record), "warnings": record.warnings}


def _placed_runs(study: StudyRuns) -> Iterator[tuple[StoredRun, Document]]:
    for cell, run in study.placed():
        label = study.layout.configurations[cell.configuration].label
        yield run, {"configuration": label, "reused": study.record.slot(cell).reused}


def document_of(
    study: StudyRuns, naming: Naming = None, *, with_predictions: bool = False
) -> Document:
    """Return the JSON document of a run or a study.

    With every test image's predictions, the runs are an iterator to save memory; see json_pieces.
    """

    def of_run(run: StoredRun) -> Document:
        return _with_predictions(run) if with_predictions else run_document(run.record)

    if study.single_run:
        return of_run(study.single_run)
    head = {
        name: value
        for name, value in _plain(study.record).items()
        if name not in ("layout", "slots", "outcomes")
    }
    runs = (of_run(run) | place for run, place in _placed_runs(study))
    return {
        **head,
        "command": command_for(study.record),
        "seeds": study.layout.seeds,
        **_plain(findings_of(study, naming)),
        "runs": runs if with_predictions else list(runs),
    }


def _with_predictions(run: StoredRun) -> Document:
    """Return a run's document, with every test image's label, prediction and probabilities."""
    document = run_document(run.record)
    if run.record.test:
        labels, classes = run.test_labels(), len(run.record.data.class_names)
        document["test"] |= {"indices": run.test_indices(), "labels": labels}
        for checkpoint in CHECKPOINTS:
            answers = run.answers(checkpoint)
            document["test"][checkpoint] |= {
                "predictions": answers,
                "probabilities": run.probabilities(checkpoint),
                "confusion": confusion(labels, answers, classes),
            }
    return document


def whole_bytes(records: Iterable[Record]) -> int:
    """Estimate the size of these runs' JSON with every test image's probabilities."""
    numbers = (r.test.final.images * len(r.data.class_names) for r in records if r.test)
    return BYTES_PER_PROBABILITY * len(CHECKPOINTS) * sum(numbers)


def _significant(values: Floats) -> Floats:
    """Round to nine digits, which is all that float32 needs to read back the same."""
    exact = values.astype(np.float64)
    scale = 10.0 ** (8 - np.floor(np.log10(np.maximum(exact, 1e-45))))
    return np.asarray(np.round(exact * scale) / scale)


def json_pieces(value: object) -> Iterator[bytes]:
    """Yield a document's JSON in pieces, so that no long array is ever held as text."""
    if isinstance(value, dict):
        for count, (key, each) in enumerate(value.items()):
            yield (b"," if count else b"{") + msgspec.json.encode(key) + b":"
            yield from json_pieces(each)
        yield b"}" if value else b"{}"
    elif isinstance(value, np.ndarray | Iterator):
        yield b"["
        for count, pieces in enumerate(_items(value)):
            yield b"," * bool(count)
            yield from pieces
        yield b"]"
    else:
        yield msgspec.json.encode(value)


def _items(values: NDArray[Any] | Iterator[object]) -> Iterator[Iterable[bytes]]:
    if isinstance(values, Iterator):
        yield from map(json_pieces, values)
        return
    for rows in np.array_split(values, -(-values.size // NUMBERS_AT_A_TIME)):
        numbers = _significant(rows) if rows.dtype.kind == "f" else rows
        yield [msgspec.json.encode(numbers.tolist())[1:-1]]


def _run_records(record: Record, table: str) -> list[Document]:
    """Return a row for each checkpoint (`results`), epoch (`history`) or probe (`layers`)."""
    head = {
        "run": record.id,
        "name": record.name,
        "status": record.status,
        "data": record.data.name,
        **_settings_of(record.spec),
    }
    head["droppable_branches"] = len(record.spec.drop_branches)
    if (table := TABLE.parse(table)) not in ("results", "history", "layers"):
        raise SettingError(
            "table", f"{table} is for LaTeX and Markdown; rows are results, history or layers"
        )
    if table == "layers":
        return [head | _layer_row(record, each) for each in record.layers]
    if table == "history":
        return [head | _epoch_row(epoch, record.spec) for epoch in record.history]
    rows = []
    tracked = [each.name for each in tracked_measures(record.spec)]
    for checkpoint in CHECKPOINTS:
        score = record.test and record.test[checkpoint]
        then = record.row_at(checkpoint) if score else None
        rows.append(
            head
            | {"checkpoint": checkpoint, "epoch": then and then.epoch, "step": then and then.step}
            | {name: score and score.as_row().get(name) for name in SCORE_COLUMNS}
            | {name: then and then.as_row().get(name) for name in VALIDATION_COLUMNS}
            | {f"validation_{name}": then and then.measures.get(name) for name in tracked}
            | {
                name: getattr(record, name)
                for name in ("train_seconds", "backend", "instruction_set", "threads", "jobs")
            }
        )
    return rows


def _settings_of(spec: Spec) -> Document:
    """Return a row's settings. Those that the user's own code replaces are blank."""
    columns = {}
    for name, value in spec.to_dict().items():
        cell = as_text(value) if isinstance(value, tuple) else value
        # The column `loss` is the test loss.
        columns["loss_function" if name == "loss" else name] = None if spec.replaces(name) else cell
    return columns


def _epoch_row(epoch: Epoch, spec: Spec) -> Document:
    """Return an epoch's row, with a blank for any measure that failed or came after the run."""
    names = [f"{part}_{name}" for part in ("train", "validation") for name in RECORDED]
    names += [each.name for each in tracked_measures(spec)]
    row = epoch.as_row()
    return dict.fromkeys([*(name for name in row if name not in epoch.measures), *names]) | row


def _layer_row(record: Record, health: LayerHealth) -> Document:
    network = record.network
    units = network.blocks[health.layer].units
    return {
        "epoch": health.step // record.spec.steps_per_epoch,
        **msgspec.structs.asdict(health),
        "title": network.blocks[health.layer].title,
        "units": units,
        "dead_share": health.dead_units / units,
    }


def records_of(study: StudyRuns, table: str) -> list[Document]:
    """Return the rows of each run. In a real study they also name its configuration."""
    if study.single_run:
        return _run_records(study.single_run.record, table)
    head = {"study": study.record.id}
    return [
        head | place | row | {"name": row["name"] or study.record.name} | _judged(study, run, row)
        for run, place in _placed_runs(study)
        for row in _run_records(run.record, table)
    ]


def _judged(study: StudyRuns, run: StoredRun, row: Document) -> Document:
    """Return the column of the study's own measure, if a run's record does not have it."""
    if study.criterion.is_recorded or "checkpoint" not in row:
        return {}
    criterion = study.criterion._replace(checkpoint=row["checkpoint"])
    return {criterion.measure.name: criterion.measurement(run.record).test}


def as_csv(records: list[Document], encoding: str = "utf-8") -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows(map(inert, record) for record in records[:1])
    for record in records:  # A score that was not taken is NaN, and its cell stays empty.
        writer.writerow(inert(value) if value == value else None for value in record.values())
    return text.getvalue().encode(encoding)


def inert(value: object) -> object:
    """Put an apostrophe before any part of a text that a spreadsheet could run as a formula.

    Signed numbers and bare signs are not formulas, and stay as they are.
    """
    is_text = isinstance(value, str) and not HARMLESS.fullmatch(value)
    return FORMULA.sub("'", str(value)) if is_text else value


def submission(predictions: Sequence[Prediction], *, confidence: bool = False) -> bytes:
    """Write predictions as the CSV that Kaggle takes."""
    several = len({each.file for each in predictions}) > 1
    rows = []
    for each in predictions:
        id = f"{each.file}:{each.row}" if each.row and several else each.row or each.file
        row: Document = {"ImageId": id, "Label": each.label}
        if confidence:
            row["Confidence"] = each.confidence and round(each.confidence, 6)
        rows.append(row)
    return as_csv(rows)
