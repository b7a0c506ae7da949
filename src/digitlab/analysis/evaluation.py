"""Scores a model on its test images or on new data, with any of its branches removed."""

from itertools import combinations
from typing import Any, NamedTuple

import msgspec

from digitlab import wording
from digitlab.analysis.answers import per_class_accuracy
from digitlab.analysis.model import Model
from digitlab.arrays import Floats
from digitlab.data import overlap
from digitlab.data.new_images import LabelledImages
from digitlab.errors import SettingError
from digitlab.settings.options import REMOVE_BRANCHES
from digitlab.settings.resolving import branch_numbers
from digitlab.settings.spec import Spec
from digitlab.training import scoring
from digitlab.training.record import Score

MAX_BRANCHES_FOR_EACH = 8


class Evaluation(msgspec.Struct, frozen=True, kw_only=True):
    run: str
    checkpoint: str
    removed_branches: tuple[int, ...]
    accuracy: float
    loss: float
    correct: int
    images: int
    collapsed: bool
    calibration_error: float | None
    measures: dict[str, float] = {}  # any others, by name
    per_class_accuracy: dict[str, float | None]
    data: str | None = None  # the new data that was scored, in place of the run's test images
    notes: tuple[str, ...] = ()  # on what was read and converted
    warnings: tuple[str, ...] = ()  # on why the score may mislead
    trained_on: int = 0  # how many of the new images the run has trained on
    unseen: Score | None = None  # on the other images, if there are some of both


class Tested(NamedTuple):
    evaluation: Evaluation
    probabilities: Floats


def evaluate(
    model: Model, removed: tuple[int, ...] = (), new: LabelledImages | None = None
) -> Tested:
    """Score a stored run's model on the run's own test images, unless there are new ones."""
    run, record = model.run, model.record
    images, labels = new.part if new else run.test_part()
    if record.test and not (new or model.can_answer):
        score, probabilities = record.test[model.checkpoint], run.probabilities(model.checkpoint)
    else:
        logits = model.logits(images, removed)
        score, probabilities = scoring.score(logits, labels)
    names = record.data.class_names
    per_class = per_class_accuracy(labels, probabilities.argmax(axis=1), len(names))
    evaluation = Evaluation(
        run=record.id,
        checkpoint=model.checkpoint,
        removed_branches=removed,
        per_class_accuracy=dict(zip(names, per_class, strict=True)),
        **(_about(model, new, logits) if new else {}),
        **msgspec.structs.asdict(score),
    )
    return Tested(evaluation, probabilities)


def _about(model: Model, new: LabelledImages, logits: Floats) -> dict[str, Any]:
    """Return the fields of an Evaluation that only new data has."""
    images, labels = new.part
    is_seen = overlap.is_among(overlap.hashes_of(images, model.record.data), model.trained_on)
    seen, unseen, warnings = int(is_seen.sum()), None, list(new.doubts)
    if seen == len(labels):
        warnings.append("The run trained on every one of these images, so this is no test.")
    elif seen:
        unseen, _ = scoring.score(logits[~is_seen], labels[~is_seen])
        warnings.append(
            f"The run trained on {seen:,} of these {len(labels):,} images, which flatters the "
            f"score. On the other {unseen.images:,}, its accuracy is {unseen.accuracy:.2%} "
            f"and its loss {wording.loss(unseen.loss)}."
        )
    if not model.run.is_traced():
        warnings.append("Not all the images that it trained on are known, so these may be some.")
    return {
        "data": new.name,
        "notes": tuple(new.notes),
        "warnings": tuple(warnings),
        "trained_on": seen,
        "unseen": unseen,
    }


def subsets(branches: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return every subset, smallest first."""
    return [subset for size in range(len(branches) + 1) for subset in combinations(branches, size)]


def removed_branches(wanted: object, spec: Spec) -> tuple[int, ...]:
    return branch_numbers(REMOVE_BRANCHES.name, REMOVE_BRANCHES.parse(wanted), spec)


def every_removal(spec: Spec) -> list[tuple[int, ...]]:
    branches = removed_branches("all", spec)
    if len(branches) > MAX_BRANCHES_FOR_EACH:
        problem = f"each takes at most {MAX_BRANCHES_FOR_EACH} branches; name those to remove"
        raise SettingError(REMOVE_BRANCHES.name, problem)
    return subsets(branches)
