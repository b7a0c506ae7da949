"""What a study can take from earlier ones, and whether it has thereby been seen before."""

from collections.abc import Hashable

import msgspec

from digitlab.settings.kinds import NONE
from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies.record import StudyRecord, list_studies
from digitlab.training.callables import UNKNOWN
from digitlab.training.record import Record
from digitlab.training.request import RunRequest


class Reusable:
    """Divergence repeats to the bit, so it is reused too; a failure or a stop may not."""

    def __init__(self, runs: list[StoredRun]) -> None:
        self._known: dict[Hashable, list[StoredRun]] = {}
        for run in reversed(runs):
            if _is_repeatable(run.record):
                self._known.setdefault(_reuse_key(run.record), []).append(run)

    def find(self, request: RunRequest) -> StoredRun | None:
        alike = self._known.get(_reuse_key(request.new_record()), ())
        if intact := next(filter(StoredRun.is_intact, alike), None):
            intact.model_code = request.code.get("model")
        return intact


def _is_repeatable(record: Record) -> bool:
    """What the user's code imports cannot be seen, so only they can vouch for it."""
    is_vouched_for = not record.spec.code or record.spec.code_version != NONE
    has_ended = record.status in ("completed", "diverged")
    is_seen = not any(UNKNOWN in source for source in record.sources.values())
    return has_ended and is_vouched_for and is_seen and not record.unknown_settings


def _reuse_key(record: Record) -> Hashable:
    engine = record.backend, record.instruction_set, record.versions.numerics
    return record.spec.reuse_key(), record.data.reuse_key, engine, tuple(record.sources.values())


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
