"""Sets a stopped run or study going again, under its own ID."""

import shlex
from collections.abc import Mapping, Sequence

import msgspec

from digitlab import wording
from digitlab._version import NUMERICS
from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import InputError, SettingError
from digitlab.runs.executors import Executor
from digitlab.runs.starts import Starts
from digitlab.runs.user_objects import UserObjects
from digitlab.settings.kinds import NONE
from digitlab.settings.python_text import call_text
from digitlab.store import datasets, resume_file
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRuns
from digitlab.studies.runner import Runner
from digitlab.studies.single_run import SingleRun
from digitlab.training.record import Record
from digitlab.training.request import RunRequest

Subject = StoredRun | StudyRuns


def obstacle(subject: Subject) -> str | None:
    """Why it cannot be resumed, as the end of a sentence that begins with its ID."""
    record = subject.record
    study = subject if isinstance(subject, StudyRuns) else StudyRuns.of_run(subject)
    if study.is_finished:
        return "has finished, so there is nothing to resume"
    if record.imported:
        return "was imported; resume it where it was made, or train it anew"
    if record.unknown_settings:
        return f"needs {wording.listed(record.unknown_settings)}; upgrade digitlab"
    if any(each.versions.numerics != NUMERICS for each in study.run_records()):
        return "was begun by a version that computes other numbers; train it anew"
    return None


def code_needed(subject: Subject) -> list[str]:
    study = subject if isinstance(subject, StudyRuns) else StudyRuns.of_run(subject)
    specs = [configuration.spec for configuration in study.layout.configurations]
    return sorted({reference for spec in specs for reference in spec.code.values()})


def resumed(
    subject: Subject, objects: UserObjects, executor: Executor, code: Sequence[object] = ()
) -> Runner | SingleRun:
    """`code` names again whatever it has of the user's, since stored code is never run."""
    if problem := obstacle(subject):
        raise InputError(f"{subject.record.id} {problem}")
    _check_code_is_named(subject, [objects.name_of_code(each) for each in code])
    if isinstance(subject, StoredRun):
        return _resumed_run(subject, objects, executor.threads)
    record = subject.record
    for run in subject.run_records():
        _check_code_is_unchanged(run, objects)
    for name in {each.spec.start_from for each in record.layout.configurations} - {NONE}:
        objects.starts.take(name)
    first_seeds = record.layout.seeds[: record.design.looks[0]]
    layout = msgspec.structs.replace(record.layout, seeds=first_seeds)
    data = datasets.load(objects.store.root, record.data)
    return Runner(
        record.design,
        layout,
        data,
        objects,
        executor,
        backend=record.backend,
        fresh=record.fresh,
        resumed=record,
    )


def _resumed_run(run: StoredRun, objects: UserObjects, threads: int | None) -> SingleRun:
    record, spec = run.record, run.record.spec
    _check_code_is_unchanged(record, objects)
    needs = Requirements.of(spec, record.data)
    selected = select_backend(record.backend, needs, record.instruction_set)
    selected = selected._replace(fallback=record.fallback, note=record.engine_note)
    # The threads of the user's code can change its last bits.
    threads = record.threads if spec.code else selected.threads(record.network, threads)
    request = RunRequest(spec, run.dataset, selected, threads, code=objects.code_for(spec.code))
    request = request._replace(start_is_traced=record.start_is_traced)
    request = request.resuming(resume_file.read(run.folder))
    if record.start_id or (request.resume_from is None and spec.start_from != NONE):
        request = _with_its_start(request, objects.starts)
    if request.data.info != record.data:  # It is scored on other images now, so it starts over.
        record = msgspec.structs.replace(request.new_record(), id=record.id, name=record.name)
    return SingleRun(request, record, objects.store)


def _with_its_start(request: RunRequest, starts: Starts) -> RunRequest:
    """Add the starting weights, and withhold any images that version 0.2 left in by mistake."""
    try:
        starts.take(request.spec.start_from)
    except SettingError:
        if request.resume_from is None:
            raise
        return request
    data, (spec,) = starts.withholding(request.data, [request.spec])
    point = request.resume_from if data is request.data else None
    return starts.added_to(request._replace(spec=spec, data=data, resume_from=point))


def _check_code_is_named(subject: Subject, named: list[str]) -> None:
    needed = code_needed(subject)
    if spare := sorted(set(named) - set(needed)):
        raise SettingError("code", f"names {spare[0]}, but it used {', '.join(needed) or 'none'}")
    if set(needed) - set(named):
        raise InputError(
            f"{subject.record.id} has your own code, which runs only when you name it: "
            + command_to_resume(subject)
        )


def command_to_resume(subject: Subject) -> str:
    id, needed = subject.record.id, code_needed(subject)
    if any(reference.startswith("python:") for reference in needed):
        return call_text("digitlab.resume", id, code=needed)
    return shlex.join(["digitlab", "resume", id, *(f"--code={each}" for each in needed)])


def _check_code_is_unchanged(record: Record, objects: UserObjects) -> None:
    references: Mapping[str, str] = record.spec.code
    for setting, code in objects.code_for(references).items():
        earlier = record.imports.get(setting, {})
        changed = [
            f"the module {name}, which {code.reference} imports,"
            for name, digest in earlier.items()
            if code.imports.get(name) != digest
        ]
        if code.source != record.sources.get(setting):
            changed = [code.reference]
        if changed:
            problem = f"{changed[0]} has changed since run {record.id} began"
            raise InputError(f"{problem}; restore it, or train anew")
