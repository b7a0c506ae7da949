"""Resumes a stopped run or study, under its own ID."""

import shlex
from collections.abc import Sequence

import msgspec

from digitlab import wording
from digitlab._version import NUMERICS
from digitlab.errors import InputError, SettingError
from digitlab.running.executors import Executor
from digitlab.running.resuming import check_code_is_unchanged, resumed_run
from digitlab.running.trainer import Batch
from digitlab.running.user_objects import UserObjects
from digitlab.settings.kinds import NONE, is_code
from digitlab.settings.python_text import call_text
from digitlab.store import datasets
from digitlab.studies.record import StudyRuns
from digitlab.studies.runner import Runner


def obstacle(study: StudyRuns) -> str | None:
    """Say why a run or study cannot resume, as the end of a sentence that begins with its ID."""
    record = study.stored_record
    if study.is_finished:
        return "has finished, so there is nothing to resume"
    if record.imported:
        return "was imported; resume it where it was made, or train it anew"
    if record.unknown_settings:
        return f"needs {wording.listed(record.unknown_settings)}; upgrade digitlab"
    if any(each.versions.numerics != NUMERICS for each in study.run_records()):
        return "was begun by a version that computes different numbers; train it anew"
    return None


def code_needed(study: StudyRuns) -> list[str]:
    specs = [configuration.spec for configuration in study.layout.configurations]
    named = {reference for spec in specs for reference in spec.all_code.values()}
    return sorted(named | set(filter(is_code, [study.record.design.measure])))


def resumed(
    study: StudyRuns, objects: UserObjects, executor: Executor, code: Sequence[object] = ()
) -> Runner | Batch:
    """Claim a stopped run or study. Stored code never runs, so `code` must name all of it."""
    if problem := obstacle(study):
        raise InputError(f"{study.record.id} {problem}")
    _check_code_is_named(study, [objects.name_of_code(each) for each in code])
    if study.single_run:
        return resumed_run(study.single_run, objects, executor.threads)
    record = study.record
    for run in study.run_records():
        check_code_is_unchanged(run, objects)
    for name in {each.spec.start_from for each in record.layout.configurations} - {NONE}:
        objects.starts.take(name)
    first_seeds = record.layout.seeds[: record.design.looks[0]]
    layout = msgspec.structs.replace(record.layout, seeds=first_seeds)
    data = [datasets.load(objects.store.root, each) for each in record.datasets]
    return Runner(
        record.design,
        layout,
        data,
        objects,
        executor,
        backend=record.backend,
        fresh=record.fresh,
        resumed=record,
    ).claim()


def _check_code_is_named(study: StudyRuns, named: list[str]) -> None:
    needed = code_needed(study)
    if spare := sorted(set(named) - set(needed)):
        raise SettingError("code", f"names {spare[0]}, but it used {', '.join(needed) or 'none'}")
    if set(needed) - set(named):
        raise InputError(
            f"{study.record.id} has your own code, which runs only when you name it: "
            + command_to_resume(study)
        )


def command_to_resume(study: StudyRuns) -> str:
    id, needed = study.record.id, code_needed(study)
    if any(reference.startswith("python:") for reference in needed):
        return call_text("digitlab.resume", id, code=needed)
    return shlex.join(["digitlab", "resume", id, *(f"--code={each}" for each in needed)])
