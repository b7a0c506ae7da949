"""Finds the stored run that a request would only repeat, or a stopped one to go on from."""

from collections.abc import Collection, Hashable

import msgspec

from digitlab.running.trying import resuming_from
from digitlab.settings.kinds import NONE
from digitlab.store import resume_file
from digitlab.store.run import StoredRun
from digitlab.training.callables import UNKNOWN
from digitlab.training.record import Record
from digitlab.training.request import RunRequest


class EarlierRuns:
    """The stored runs that a study may reuse. Its own runs are always eligible."""

    def __init__(
        self, runs: list[StoredRun], study: str, listed: Collection[str], *, only_own: bool
    ) -> None:
        self._known: dict[Hashable, list[StoredRun]] = {}
        own = [run for run in runs if run.record.study == study or run.record.id in listed]
        others = [run for run in runs if not only_own and is_repeatable(run.record)]
        for run in [*reversed(own), *reversed(others)]:
            self._known.setdefault(reuse_key(run.record), []).append(run)

    def applied_to(self, request: RunRequest) -> RunRequest | StoredRun:
        """Return a finished run that matches, or else the request with any resume point."""
        alike = self._known.get(reuse_key(request.new_record()), ())
        # Divergence repeats to the bit, so it is reused too; a failure may not.
        ended = (run for run in alike if run.record.status in ("completed", "diverged"))
        if intact := next(filter(StoredRun.is_intact, ended), None):
            intact.model_code = request.code.get("model")
            return intact
        begun = [run for run in alike if run.record.status in ("stopped", "failed")]
        id = next((run.record.id for run in begun if run.record.study == request.study), "")
        point = next(filter(None, (resume_file.read(run.folder) for run in begun)), None)
        return resuming_from(point, request._replace(id=id))


def is_repeatable(record: Record) -> bool:
    """Whether a run may be reused. User code can read hidden inputs, so it needs a version."""
    is_vouched_for = not record.spec.all_code or record.spec.code_version != NONE
    hashes = (each for modules in record.imports.values() for each in modules.values())
    is_seen = not any(UNKNOWN in text for text in (*record.sources.values(), *hashes))
    return is_vouched_for and is_seen and not (record.unknown_settings or record.imported)


def reuse_key(record: Record) -> Hashable:
    engine = record.backend, record.instruction_set, record.versions.numerics
    code = tuple(record.sources.values()), msgspec.json.encode(record.imports)
    return record.spec.reuse_key(), record.data.reuse_key, engine, code
