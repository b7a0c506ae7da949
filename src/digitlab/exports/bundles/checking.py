"""Checks an unpacked .digitlab file for edits, which its hashes would miss if they were redone."""

import math
import re
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np

from digitlab.analysis.conditions import MAX_BRANCHES_FOR_EACH
from digitlab.arrays import Floats, Indices
from digitlab.data import mnist
from digitlab.data.classes import MAX_CLASSES
from digitlab.data.dataset import Coding, DataInfo, Part, identity
from digitlab.errors import DamagedError, DigitlabError, StoreError
from digitlab.measures import Calibration
from digitlab.settings.description import as_text
from digitlab.settings.kinds import MAX_IMAGE_PIXELS
from digitlab.settings.options import MAX_RUNS, NAME
from digitlab.settings.spec import SETTINGS, Spec
from digitlab.store import ID, Store, datasets, files
from digitlab.store.run import INDICES, LABELS, StoredRun
from digitlab.studies.coursework import HandIn, read_hand_in
from digitlab.studies.design.plans import most_runs
from digitlab.studies.record import StudyRecord, StudyRuns, read_study
from digitlab.studies.repeating import command_for
from digitlab.training.record import CHECKPOINTS, Record, Score
from digitlab.training.scoring import has_collapsed
from digitlab.views.findings import findings_of

LONGEST_HEADER, LONGEST_LABEL = 512, 5_000  # characters
MOST_PLACES = 16  # of one run in a study, where tuning has made configurations alike
ROUNDING = 1e-6  # of a score that is computed again from float32 probabilities


class Refusal(Exception):
    """The reason why a file cannot be imported, worded to follow "cannot be imported:"."""


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Refusal(f"it is damaged ({otherwise})")


def checked_records(unpacked: Store, id: str) -> dict[Path, Record | StudyRecord]:
    """Check an unpacked file, and return its records by their folders, with any study last."""
    try:
        return _checked_records(unpacked, id)
    except DamagedError:
        raise
    except StoreError as error:
        raise Refusal(str(error)) from error
    except (DigitlabError, ArithmeticError, LookupError, TypeError, ValueError) as error:
        raise Refusal(f"it is damaged (its parts do not fit together: {error})") from error


def checked_hand_in(unpacked: Store, id: str) -> HandIn:
    folder = unpacked.root / "handins" / id
    _require(list(unpacked.root.glob("*/*")) == [folder], "it holds more than one hand-in")
    hand_in = read_hand_in(folder)
    _require(hand_in.id == id and hand_in.attempts, "it holds no lesson")
    return hand_in


def _checked_records(unpacked: Store, id: str) -> dict[Path, Record | StudyRecord]:
    root = unpacked.root
    for path in root.glob("*/*/*.npz"):
        _check_sizes(path)
    runs = list(map(StoredRun.read, sorted(root.glob("runs/*"))))
    studies = {folder: read_study(folder) for folder in root.glob("studies/*")}
    records: dict[Path, Record | StudyRecord] = {run.folder: run.record for run in runs}
    records |= studies
    main = [record for record in records.values() if record.id == id]
    _require(len(main) == 1, f"it lacks {id}")
    own = {id, *(main[0].run_ids if isinstance(main[0], StudyRecord) else ())}
    known = {each.id: each for each in main[0].datasets}
    for record in records.values():
        is_on_its_data = record.data.sha256 in [each.sha256 for each in known.values()]
        _require(record.id in own and is_on_its_data, f"{record.id} is a stray")
        if record.unknown_settings:
            raise Refusal("it has settings of a newer digitlab; upgrade to open it")
        for data in record.datasets:
            _check_info(data)
        record.name = record.name and NAME.parse(record.name)
        record.imported = record.created
    for folder in root.glob("data/*"):
        _check_data(folder, known.get(folder.name, main[0].data))
    for run in runs:
        _check_run(run)
    for folder, study in studies.items():
        _check_study(folder, study, {run.record.id: run for run in runs})
    return records


def _check_sizes(path: Path) -> None:
    """Refuse an .npz file whose arrays claim more memory than it has bytes."""
    try:
        with zipfile.ZipFile(path) as archive:
            claimed = 0
            for entry in archive.infolist():
                is_plain = entry.compress_type == zipfile.ZIP_STORED
                with archive.open(entry) as member:
                    is_plain = is_plain and np.lib.format.read_magic(member) == (1, 0)
                    _require(is_plain, f"{path.name} is not as digitlab writes it")
                    shape, _, dtype = np.lib.format.read_array_header_1_0(member, LONGEST_HEADER)
                _require(dtype.kind in "biufc", f"{path.name} holds more than numbers")
                claimed += abs(math.prod(shape)) * dtype.itemsize
    except (zipfile.BadZipFile, NotImplementedError, EOFError, OSError) as error:
        raise files.damaged(path, error) from error
    _require(claimed <= path.stat().st_size, f"{path.name} claims more than it holds")


def _check_info(data: DataInfo) -> None:
    if data.bundled:
        _require(
            data.reuse_key == mnist.INFO.reuse_key
            and not data.floats
            and data.size == mnist.INFO.size,
            "its MNIST is another",
        )
        _require(
            (data.height, data.width) == (mnist.INFO.height, mnist.INFO.width),
            "its MNIST is another",
        )
    _require(re.fullmatch("[0-9a-f]{64}", data.sha256), "its data has no hash")
    is_sized = min(data.height, data.width) > 0 and data.size.inputs <= 3 * MAX_IMAGE_PIXELS
    _require(is_sized, "its images have no usable size")
    _require(data.channels in (1, 3), "its images have no usable channels")
    if scaling := data.scaling:
        fits = {len(scaling.offsets), len(scaling.scales)} <= {1, data.size.inputs}
        _require(fits and min(scaling.scales) > 0, "its scaling does not fit")
    if data.columns:
        inputs = data.used_columns and len(Coding.of(data.columns).names)
        _require(inputs == data.size.inputs and data.scaling, "its columns do not fit")
    _require(len(data.class_names) <= MAX_CLASSES, "it has too many classes")


def _check_data(folder: Path, wanted: DataInfo) -> None:
    """Refuse data that does not match its record and its hash, since later runs will trust it."""
    info = datasets.read_record(folder).data
    arrays = files.read_arrays(folder / datasets.ARRAYS, *datasets.NAMES)
    _require(folder.name == info.id and info.sha256 == wanted.sha256, "its data is a stray")
    _require(not info.bundled and info.size == wanted.size, "its data is a stray")
    parts = []
    for (images, labels), count in ((arrays[:2], info.pool_images), (arrays[2:], info.test_images)):
        _require(images.shape == (count, *info.shape), "its images have another shape")
        _require(
            images.dtype in (np.uint8, np.float32) and labels.dtype == np.int32,
            "its data has another type",
        )
        _require(
            labels.shape == (count,) and _are_below(labels, len(info.class_names)),
            "its labels do not fit",
        )
        parts.append(Part(images.reshape(count, -1), labels))
    hashes = files.read_named_arrays(folder / datasets.ARRAYS, datasets.HASHES, if_there=True)
    for each in hashes.values():
        count = info.pool_images + info.test_images
        _require(each.shape == (count,) and each.dtype == np.uint64, "its hashes do not fit")
    _require(identity(info, *parts) == info.sha256, "its data does not match its hash")


def _are_below(numbers: Indices, limit: int) -> bool:
    return numbers.dtype.kind in "iu" and bool(0 <= numbers.min() <= numbers.max() < limit)


def _check_spec(spec: Spec, data: DataInfo) -> None:
    """Refuse settings beyond the limits of a run that could be trained here."""
    for name, value in spec.to_dict().items():
        if name != "preset" and not (name == "epochs" and spec.steps):
            SETTINGS[name].parse(as_text(value))
    _require(0 <= spec.kept_images <= spec.train_images, "it keeps more images than it has")
    _require(0 < spec.test_images <= data.test_images, "it has more test images than its data")
    _require(
        spec.train_images + spec.validation_images <= data.pool_images,
        "it has more images than its data",
    )


def _check_run(run: StoredRun) -> None:
    record, spec, data = run.record, run.record.spec, run.record.data
    _check_spec(spec, data)
    due = [(spec.epoch_at(step), step) for step in spec.scored_steps[: len(record.history)]]
    _require(
        [(row.epoch, row.step) for row in record.history] == due, "its epochs are out of order"
    )
    if not record.test:
        return
    if not data.bundled:
        numbers, labels = files.read_arrays(run.folder / "test.npz", INDICES, LABELS)
        fit = _are_below(numbers, data.test_images) and _are_below(labels, len(data.class_names))
        _require(
            fit and numbers.shape == labels.shape == (spec.test_images,), "its labels do not fit"
        )
    for checkpoint in CHECKPOINTS:
        weights, chances = run.named_weights(checkpoint), run.probabilities(checkpoint)
        if run.is_self_contained:
            shapes = [(name, a.shape) for name, a in weights.items() if a.dtype == np.float32]
            is_whole = shapes == [*record.network.weight_shapes.items()]
            _require(is_whole and len(shapes) == len(weights), "its weights do not fit")
        is_shaped = chances.shape == (spec.test_images, len(data.class_names))
        _require(is_shaped and _are_probabilities(chances), "its answers do not fit")
        answers = run.answers(checkpoint)
        _require(np.array_equal(answers, chances.argmax(axis=1)), "its answers do not fit")
        _check_score(record.test[checkpoint], chances, run.test_labels())


def _are_probabilities(chances: Floats) -> bool:
    is_in_range = chances.dtype == np.float32 and 0 <= chances.min() <= chances.max() <= 1
    return bool(is_in_range and np.allclose(chances.sum(axis=1, dtype=np.float64), 1))


def _check_score(score: Score, chances: Floats, labels: Indices) -> None:
    """Refuse a score of which any part does not follow from the stored probabilities."""
    answers, count = chances.argmax(axis=1), len(labels)
    correct = int((answers == labels).sum())
    error = Calibration.of(chances.max(axis=1), answers == labels).error
    least_loss, most_loss = _loss_bounds(chances[np.arange(count), labels])
    agreement = {
        "accuracy": (score.correct, score.accuracy) == (correct, correct / count),
        "number of test images": score.images == count,
        "loss": least_loss - ROUNDING <= score.loss <= most_loss + ROUNDING,
        "mark of collapse": score.collapsed == has_collapsed(answers, labels),
        "calibration error": score.calibration_error is None
        or abs(score.calibration_error - error) <= ROUNDING,
    }
    for name, agrees in agreement.items():
        _require(agrees, f"the {name} is not that of the stored answers")


def _loss_bounds(right: Floats) -> tuple[float, float]:
    """Returns the least and the most loss that these probabilities of the right class allow.

    One that is too small for float32 to hold in full says only that its loss is large.
    """
    smallest = np.finfo(np.float32).smallest_normal
    least = -float(np.log(np.maximum(right, smallest), dtype=np.float64).mean())
    return least, least if right.min() >= smallest else math.inf


def _check_plan(study: StudyRecord) -> None:
    """Refuse a plan too large to have been laid out here, since judging it might never end."""
    design, layout = study.design, study.layout
    counts = (
        study.size,
        most_runs(design, layout),
        len(layout.variants) * len(layout.seeds),
        sum(len(variant.cells) for variant in layout.variants),
    )
    _require(max(counts) <= MAX_RUNS, f"its plan has over {MAX_RUNS:,} runs")
    _require(len(design.settings) <= len(SETTINGS), "it has too many settings")
    labels = [each.label for each in layout.configurations] + [v.label for v in layout.variants]
    _require(max(map(len, labels)) <= LONGEST_LABEL, "a label is too long")
    for variant in layout.variants if design.plan == "subsets" else ():
        branches = max(len(dropped) for dropped, _ in variant.cells)
        is_complete = branches <= MAX_BRANCHES_FOR_EACH and len(variant.cells) == 2**branches
        _require(is_complete, "its subsets are not those of its branches")


def _check_measured(study: StudyRuns) -> None:
    sizes = {1, *(each.spec.test_images for each in study.layout.configurations)}
    for key, measurement in study.record.measured.items():
        if measurement.test is not None:
            values = study.by_image[key]
            fits = values.ndim == 1 and len(values) in sizes and values.dtype.kind in "bf"
            _require(
                fits and np.isclose(values.mean(), measurement.test),
                "a measure is not its values' mean",
            )


def _check_study(folder: Path, study: StudyRecord, runs: dict[str, StoredRun]) -> None:
    _check_plan(study)
    for at, configuration in enumerate(study.layout.configurations):
        _check_spec(configuration.spec, study.data_of(at))
    ids = [slot.run for slots in study.slots for slot in slots if slot.run]
    _require(all(map(ID.fullmatch, ids)), "a run's ID is none")
    _require(max(Counter(ids).values(), default=0) <= MOST_PLACES, "a run is in too many places")
    results = [[runs.get(slot.run or "") for slot in slots] for slots in study.slots]
    placed = StudyRuns(study, results, StudyRuns.values_in(folder, study))
    _require(study.declared is None, "its question is not the declared one")
    _check_measured(placed)
    for cell, run in placed.placed():
        place = study.layout.seeds[cell.seed], study.data_of(cell.configuration).sha256
        is_in_place = (run.record.spec.seed, run.record.data.sha256) == place
        _require(is_in_place, f"run {run.record.id} is out of its place")
    # Whatever would fail whenever it is listed or shown must fail now.
    _require(study.description and command_for(study) and findings_of(placed).scope, "it is empty")
