"""Measures a study's runs by its own question, or by one that is asked afterwards."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from digitlab.analysis.conditions import Condition, one_condition
from digitlab.analysis.measuring import Values, values_of
from digitlab.analysis.model import Model, needs_code
from digitlab.data.dataset import Dataset, Part
from digitlab.data.split import split
from digitlab.errors import CodeError, InputError, SettingError
from digitlab.running import isolation
from digitlab.running.user_objects import UserObjects
from digitlab.settings.kinds import is_code
from digitlab.settings.spec import MEASURE
from digitlab.store.run import StoredRun
from digitlab.studies.criterion import Measurement, Question
from digitlab.studies.design import Design
from digitlab.studies.design.parsing import check_question, parse_question
from digitlab.studies.design.plans import check_condition
from digitlab.studies.record import StudyRuns
from digitlab.training.record import Record


class Measurer:
    """Adds to a study the values that its runs' own records do not hold."""

    def __init__(self, study: StudyRuns, objects: UserObjects) -> None:
        design = study.record.design
        self._study, self._condition = study, one_condition(design.under)
        self._altered: tuple[Hashable, Part] | None = None  # the last run's test images
        self._measure = objects.measure(design.measure_name)
        if is_code(design.measure):
            code = objects.code_for({MEASURE: design.measure})
            study.record.sources = {MEASURE: code[MEASURE].source}
            isolation.check_can_be_sent(code.values())

    def _values(self, model: Model, part: Part, condition: Condition) -> Values:
        """Take the measure, in a process of its own if that runs any code of the user's."""
        if self._measure.function or model.code:
            return isolation.call(values_of, self._measure, model, part, condition)
        return values_of(self._measure, model, part, condition)

    def on_validation(self, model: Model, data: Dataset) -> float:
        part = data.pool.take(split(data, model.record.spec).validation)
        return float(self._values(model, part, self._condition).mean())

    def _on_test(self, model: Model, run: StoredRun) -> Values:
        """Take the measure. Runs that share their test images share the altered ones too."""
        (alike, own), key = (
            self._condition.apart(),
            (run.record.data.reuse_key, run.record.spec.test_images),
        )
        if self._altered is None or self._altered[0] != key:
            part = run.test_part()
            self._altered = (
                key,
                Part(np.concatenate(list(alike.images_for(model, part))), part.labels),
            )
        return self._values(model, self._altered[1], own)

    def add(self, run: StoredRun | None, checkpoints: Sequence[str]) -> None:
        """Measure a run. If the user's code fails, keep the cause in place of the value."""
        study = self._study
        for criterion in (study.criterion._replace(checkpoint=each) for each in checkpoints):
            if criterion.is_recorded or not (run and run.record.test):
                return
            if (key := criterion.key(run.record)) in study.record.measured:
                continue
            model, found = Model.of(run, criterion.checkpoint), dict[str, Any]()
            try:
                if study.record.design.is_grid:
                    found["validation"] = self.on_validation(model, run.dataset)
                values = self._on_test(model, run)
                study.by_image[key], found["test"] = values, float(np.mean(values))
            except (CodeError, SettingError) as error:
                found = {"problem": error.message}
            study.record.measured[key] = Measurement(**found)


def asked_again(study: StudyRuns, objects: UserObjects, options: Mapping[str, Any]) -> StudyRuns:
    """Judge a study by another question. What the options leave out stays as it was declared."""
    record, design = study.record, study.record.design
    changes = parse_question(objects.named({k: v for k, v in options.items() if v is not None}))
    is_named = MEASURE in changes
    if is_named and changes[MEASURE] != design.measure:  # A margin is in the measure's own unit.
        is_alike = changes[MEASURE].removeprefix("final-") == design.measure_name
        changes = ({} if is_alike else {"margin": None, "better": None}) | changes
    if "checkpoint" in changes:
        changes.setdefault(MEASURE, design.measure_name)
    elif is_named:
        is_final = changes[MEASURE].startswith("final-") and not is_code(changes[MEASURE])
        changes["checkpoint"] = None if is_final else design.criterion.checkpoint
    asked = msgspec.structs.replace(design, **changes)
    check_question(asked)
    check_condition(asked, study.layout, record.datasets)

    # What the user's measure imports or reads may have changed since its values were stored.
    has_values = _measures_alike(asked, design) and not (is_named and is_code(asked.measure))
    new = _with_design(study, asked, keep_values=has_values)
    is_declared = (
        asked.criterion == design.criterion and asked.stored_margin == design.stored_margin
    )
    if has_values and is_declared:
        return study
    new.record.declared = record.declared or design.question
    runs = [run for _, run in new.placed() if _is_unmeasured(new, run.record)]
    if runs and is_code(asked.measure) and not is_named:
        problem = f"{design.measure} is your own code, which runs only when you name it"
        raise InputError(f"{problem}; give it as the measure again")
    if without_code := [run for run in runs if run.lacks_code]:
        raise needs_code(without_code[0].record)
    if runs:
        measurer = Measurer(new, objects)
        for run in runs:
            measurer.add(run, [new.criterion.checkpoint])
    is_as_stored = new.record.measured.items() <= record.measured.items()
    return study if is_declared and is_as_stored else new


def values_by_seed(
    study: StudyRuns, objects: UserObjects, question: Question, configuration: int
) -> list[tuple[StoredRun, Values | None]]:
    """Return a configuration's completed runs, each with the values that a verdict would judge."""
    design = msgspec.structs.replace(study.record.design, **msgspec.structs.asdict(question))
    asked = _with_design(study, design, keep_values=_measures_alike(design, study.record.design))
    measurer, runs = (
        Measurer(asked, objects),
        [run for (run,) in study.complete_seeds([configuration])],
    )
    for run in runs:
        measurer.add(run, [asked.criterion.checkpoint])
    return [(run, asked.values_of(run, asked.criterion)) for run in runs]


def _measures_alike(one: Question, other: Question) -> bool:
    return (one.measure_name, one.under) == (other.measure_name, other.under)


def _with_design(study: StudyRuns, design: Design, *, keep_values: bool) -> StudyRuns:
    """Return a copy of a study, to which measurements can be added without changing the study."""
    measured, by_image = (study.record.measured, study.by_image) if keep_values else ({}, {})
    record = msgspec.structs.replace(study.record, design=design, measured=dict(measured))
    return StudyRuns(record, study.results, dict(by_image))


def _is_unmeasured(study: StudyRuns, record: Record) -> bool:
    criterion = study.criterion
    is_known = (
        criterion.is_recorded or not record.test or criterion.key(record) in criterion.measured
    )
    return not is_known
