"""Scores a model on its test images or on new data, under any condition."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec

from digitlab import wording
from digitlab.analysis.answers import beside_commonest, per_class_accuracy
from digitlab.analysis.conditions import BRANCHES, Condition
from digitlab.analysis.measuring import values_of
from digitlab.analysis.model import Model
from digitlab.arrays import Floats
from digitlab.data import overlap
from digitlab.data.new_images import LabelledImages
from digitlab.measures import RECORDED, Measure
from digitlab.settings.resolving import branch_numbers
from digitlab.training import scoring
from digitlab.training.record import Score

AS_TRAINED = Condition()


class Evaluation(Score, frozen=True, kw_only=True):
    """A model's score. `evaluation[name]` gives any measure, the user's own included."""

    run: str
    checkpoint: str
    under: str = ""  # the condition, if there is one
    removed_branches: tuple[int, ...]
    item: str = "image"  # or row
    per_class_accuracy: dict[str, float | None]
    data: str | None = None  # the new data that was scored, in place of the run's test images
    notes: tuple[str, ...] = ()  # on what was read and converted, and on uneven classes
    warnings: tuple[str, ...] = ()  # on why the score may mislead
    trained_on: int = 0  # how many of the new images the run has trained on
    unseen: Score | None = None  # on the other images, if there are some of both

    def __getitem__(self, name: str) -> float:
        if name.replace("-", "_") not in (taken := [*RECORDED, *self.measures]):
            raise KeyError(f"{name} was not measured, only {', '.join(dict.fromkeys(taken))}")
        return super().__getitem__(name)


class Tested(NamedTuple):
    evaluation: Evaluation
    probabilities: Floats


def evaluate(
    model: Model,
    condition: Condition = AS_TRAINED,
    new: LabelledImages | None = None,
    measures: Sequence[Measure] = (),
) -> Tested:
    """Score a run's model on the run's own test images, unless there are new ones."""
    run, record = model.run, model.record
    condition.check(record.spec, record.data)
    part = new.part if new else run.test_part()
    if record.test and not (new or model.can_answer or condition.has_effect):
        score, probabilities = record.test[model.checkpoint], run.probabilities(model.checkpoint)
    else:
        logits = condition.logits(model, part)
        score, probabilities = scoring.score(logits, part.labels)
    fields = msgspec.structs.asdict(score)
    fields["measures"] = score.measures | {
        each.name: float(values_of(each, model, part, condition).mean())
        for each in measures
        if each.function
    }
    names, removed = record.data.class_names, dict(condition.values).get(BRANCHES, ())
    per_class = per_class_accuracy(part.labels, probabilities.argmax(axis=1), len(names))
    baseline = "" if record.data.bundled else beside_commonest(part.labels, names)
    evaluation = Evaluation(
        run=record.id,
        checkpoint=model.checkpoint,
        under=str(condition),
        item=record.data.item,
        removed_branches=branch_numbers(BRANCHES, removed, record.spec),
        per_class_accuracy=dict(zip(names, per_class, strict=True)),
        notes=tuple(filter(None, [*(new.notes if new else ()), baseline])),
        **(_about(model, new, logits) if new else {}),
        **fields,
    )
    return Tested(evaluation, probabilities)


def _about(model: Model, new: LabelledImages, logits: Floats) -> dict[str, Any]:
    """Return the fields of an Evaluation that only new data has."""
    labels, is_seen = new.part.labels, overlap.is_among(new.hashes, model.trained_on)
    seen, unseen, warnings = int(is_seen.sum()), None, list(new.doubts)
    items = f"{model.record.data.item}s"
    if seen == len(labels):
        warnings.append(f"The run trained on every one of these {items}, so this is no test.")
    elif seen:
        unseen, _ = scoring.score(logits[~is_seen], labels[~is_seen])
        warnings.append(
            f"The run trained on {seen:,} of these {len(labels):,} {items}, which flatters the "
            f"score. On the other {unseen.images:,}, its accuracy is {unseen.accuracy:.2%} "
            f"and its loss {wording.loss(unseen.loss)}."
        )
    if not model.run.is_traced():
        warnings.append("Not all the images that it trained on are known, so these may be some.")
    return {
        "data": new.name,
        "warnings": tuple(warnings),
        "trained_on": seen,
        "unseen": unseen,
    }
