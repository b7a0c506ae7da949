"""Finds the earlier studies that a study continues, or shares runs with."""

from collections.abc import Hashable

import msgspec

from digitlab.settings.spec import Spec
from digitlab.store import Store
from digitlab.studies.record import StudyRecord, list_studies


def resumable_alike(record: StudyRecord, store: Store) -> StudyRecord | None:
    """Return the latest study that was begun by the same command, if it has not ended."""
    training = store.in_training()
    for earlier in reversed(list_studies(store).found):
        is_waiting = earlier.status in ("stopped", "failed") and earlier.id not in training
        is_alike = _setting(earlier) == _setting(record)
        is_ours = not earlier.imported and record.name in (None, earlier.name or record.name)
        if is_waiting and is_alike and is_ours and _question(earlier) == _question(record):
            return earlier
    return None


def seen_before(record: StudyRecord, store: Store) -> str | None:
    """Return an earlier study that shares runs with this one, and asks another question."""
    ours = _trained(record)
    for earlier in list_studies(store).found if record.layout.comparisons else ():
        if earlier.id != record.id and (theirs := _trained(earlier)) & ours:
            is_resumed = _question(earlier) == _question(record)
            is_repeated = theirs == ours and _rules(earlier) == _rules(record)
            return earlier.extends if is_resumed or is_repeated else earlier.id
    return None


def _setting(study: StudyRecord) -> Hashable:
    return study.backend, *(each.reuse_key for each in study.datasets)


def _trained(study: StudyRecord) -> set[tuple[tuple[Spec, str], int]]:
    keys = [
        (each.spec.changed(seed=0, test_images=0).reuse_key(), study.data_of(at).sha256)
        for at, each in enumerate(study.layout.configurations)
    ]
    return {
        (keys[cell.configuration], study.layout.seeds[cell.seed])
        for cell in study.layout.cells()
        if study.slot(cell).run
    }


def _rules(study: StudyRecord) -> Hashable:
    design, baseline = study.design, study.layout.configurations[0].spec.reuse_key()
    return design.criterion[:2], design.stored_margin, tuple(design.looks), baseline


def _question(study: StudyRecord) -> bytes:
    """Encode a study's design, so that the order and the form of its settings do not matter."""
    return msgspec.json.encode(study.design, order="sorted")
