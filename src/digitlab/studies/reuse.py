"""What a study can take from earlier ones, and whether it has thereby been seen before."""

from collections.abc import Hashable

import msgspec

from digitlab.settings.kinds import NONE
from digitlab.settings.spec import Spec
from digitlab.store import Store, resume_file
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRecord, list_studies
from digitlab.training.callables import UNKNOWN
from digitlab.training.record import Record, Status, new_id
from digitlab.training.request import RunRequest


class Reusable:
    """Divergence repeats to the bit, so it is reused too; a failure may not."""

    def __init__(self, runs: list[StoredRun], study: StudyRecord) -> None:
        """A study that is resumed takes back its own runs, even where no other could."""
        self._study, listed = study.id, set(study.run_ids)
        self._known: dict[Hashable, list[StoredRun]] = {}
        own = [run for run in runs if run.record.study == study.id or run.record.id in listed]
        others = [run for run in runs if not study.fresh and is_repeatable(run.record)]
        for run in [*reversed(own), *reversed(others)]:
            self._known.setdefault(_reuse_key(run.record), []).append(run)

    def _alike(self, request: RunRequest, *statuses: Status) -> list[StoredRun]:
        known = self._known.get(_reuse_key(request.new_record()), ())
        return [run for run in known if run.record.status in statuses]

    def find(self, request: RunRequest) -> StoredRun | None:
        ended = self._alike(request, "completed", "diverged")
        if intact := next(filter(StoredRun.is_intact, ended), None):
            intact.model_code = request.code.get("model")
        return intact

    def carrying_on(self, request: RunRequest) -> tuple[str, RunRequest]:
        """The ID to train it under, and the request, from as far on as an earlier run got."""
        begun = self._alike(request, "stopped", "failed")
        own = [run for run in begun if run.record.study == self._study]
        point = next(filter(None, (resume_file.read(run.folder) for run in begun)), None)
        return own[0].record.id if own else new_id(), request.resuming(point)


def is_repeatable(record: Record) -> bool:
    """Whether a run may be reused. Code can read data unseen, so the user must vouch for it."""
    is_vouched_for = not record.spec.code or record.spec.code_version != NONE
    is_seen = not any(UNKNOWN in source for source in record.sources.values())
    return is_vouched_for and is_seen and not (record.unknown_settings or record.imported)


def unfinished_twin(record: StudyRecord, store: Store) -> StudyRecord | None:
    """The latest study that was begun by the same command, if it has not ended."""
    training = store.in_training()
    for earlier in reversed(list_studies(store).found):
        is_waiting = earlier.status in ("stopped", "failed") and earlier.id not in training
        is_alike = (earlier.data.reuse_key, earlier.backend) == (
            record.data.reuse_key,
            record.backend,
        )
        is_ours = not earlier.imported and record.name in (None, earlier.name or record.name)
        if is_waiting and is_alike and is_ours and _question(earlier) == _question(record):
            return earlier
    return None


def _reuse_key(record: Record) -> Hashable:
    engine = record.backend, record.instruction_set, record.versions.numerics
    code = tuple(record.sources.values()), msgspec.json.encode(record.imports)
    return record.spec.reuse_key(), record.data.reuse_key, engine, code


def seen_before(record: StudyRecord, store: Store) -> str | None:
    """An earlier study that shares runs with this one, and is not just the same question."""
    ours = _trained(record)
    for earlier in list_studies(store).found if record.layout.comparisons else ():
        is_other = earlier.id != record.id and earlier.data.sha256 == record.data.sha256
        if is_other and (theirs := _trained(earlier)) & ours:
            is_resumed = _question(earlier) == _question(record)
            is_repeated = theirs == ours and _rules(earlier) == _rules(record)
            return earlier.extends if is_resumed or is_repeated else earlier.id
    return None


def _trained(study: StudyRecord) -> set[tuple[Spec, int]]:
    keys = [
        each.spec.changed(seed=0, test_images=0).reuse_key() for each in study.layout.configurations
    ]
    return {
        (keys[cell.configuration], study.layout.seeds[cell.seed])
        for cell in study.layout.cells()
        if study.slot(cell).run
    }


def _rules(study: StudyRecord) -> Hashable:
    design, baseline = study.design, study.layout.configurations[0].spec.reuse_key()
    return design.measure, design.stored_margin, tuple(design.looks), baseline


def _question(study: StudyRecord) -> bytes:
    """The same for one design, in whatever order and form its settings came."""
    return msgspec.json.encode(study.design, order="sorted")
