"""Checks, from what two runs recorded, how far they can be compared."""

from collections.abc import Iterable

from digitlab.training.record import Record


def unshared(run: Record, baseline: Record) -> list[str]:
    """List what two completed runs of one seed do not have in common, such as the split."""
    assert run.hashes
    assert baseline.hashes
    last = min(len(run.history), len(baseline.history)) - 1
    ours, theirs = run.history[last], baseline.history[last]
    shared = {
        "split": run.hashes.split == baseline.hashes.split,
        "initial weights": run.hashes.initial_weights == baseline.hashes.initial_weights,
        "image order": ours.order_hash == theirs.order_hash,
        "gate draws": ours.gates_hash == theirs.gates_hash,
    }
    return [name for name, same in shared.items() if not same]


def timings_comparable(records: Iterable[Record]) -> bool:
    conditions = {
        (r.machine, r.backend, r.instruction_set, r.threads, r.jobs, r.versions) for r in records
    }
    return len(conditions) <= 1
