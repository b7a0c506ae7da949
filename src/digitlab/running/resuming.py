"""Prepares a stopped run again, under its own ID."""

from collections.abc import Mapping

from digitlab.engines.selection import Requirements, select_backend
from digitlab.errors import InputError, SettingError
from digitlab.running.executors import LocalExecutor
from digitlab.running.prepare import prepare
from digitlab.running.trainer import Batch
from digitlab.running.trying import resuming_from
from digitlab.running.user_objects import UserObjects
from digitlab.settings.kinds import NONE
from digitlab.store import resume_file
from digitlab.store.run import StoredRun
from digitlab.training.record import Record


def resumed_run(run: StoredRun, objects: UserObjects, threads: int | None) -> Batch:
    record, spec, data = run.record, run.record.spec, run.dataset
    check_code_is_unchanged(record, objects)
    needs = Requirements.of(spec, record.data)
    selected = select_backend(record.backend, needs, record.instruction_set)
    selected = selected._replace(fallback=record.fallback, note=record.engine_note)
    # Its starting weights may be gone, and are needed only if it has to start over.
    request = prepare(spec.changed(start_from=NONE), data, selected, objects)
    request = request._replace(spec=spec, start_is_traced=record.start_is_traced)
    request = resuming_from(resume_file.read(run.folder), request)
    try:
        objects.starts.take(spec.start_from)
    except SettingError:
        if request.resume_from is None:
            raise
    else:
        # Version 0.2 scored on images that the start had trained on. Such a run starts over.
        data, (spec,) = objects.starts.withholding(request.data, [spec])
        point = request.resume_from if data is request.data else None
        request = prepare(spec, data, selected, objects)._replace(resume_from=point)
    # The thread count can change how the user's code rounds.
    executor = LocalExecutor(threads=record.threads if spec.code else threads)
    return Batch([request._replace(id=record.id)], executor, objects.store).claim(record.name)


def check_code_is_unchanged(record: Record, objects: UserObjects) -> None:
    references: Mapping[str, str] = record.spec.all_code
    for setting, code in objects.code_for(references).items():
        earlier = record.imports.get(setting, {})
        changed = []
        for name, hashes in earlier.items():
            # Only a module that has been imported has the second hash, that of its values.
            pairs = zip(hashes.split(), code.imports.get(name, "gone").split(), strict=False)
            for part, (then, now) in zip(("the", "a value in the"), pairs, strict=False):
                if then != now:
                    changed.append(f"{part} module {name}, which {code.reference} imports,")
        if code.source != record.sources.get(setting):
            changed = [code.reference]
        if changed:
            problem = f"{changed[0]} has changed since run {record.id} began"
            raise InputError(f"{problem}; restore it, or train anew")
