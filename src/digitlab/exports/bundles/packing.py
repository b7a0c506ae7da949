"""Writes a .digitlab file."""

import hashlib
import io
import tempfile
import zipfile
from collections.abc import Iterator
from typing import Any

import msgspec

from digitlab.errors import InputError
from digitlab.exports.bundles import MANIFEST, MOST_BYTES, Manifest
from digitlab.store import datasets, files
from digitlab.store.run import INDICES, LABELS, StoredRun, contents
from digitlab.studies import coursework
from digitlab.studies.record import RECORD, AnyRecord, StudyRuns
from digitlab.training.record import CHECKPOINTS, FORMAT, Checkpoints, Result

Members = Iterator[tuple[str, Any]]
CHUNK_BYTES = 1 << 20


def bundle(study: StudyRuns, *, with_data: bool) -> Iterator[bytes]:
    return _packed(study.record.id, _members(study, with_data))


def bundle_hand_in(hand_in: coursework.HandIn) -> Iterator[bytes]:
    return _packed(hand_in.id, iter([(f"handins/{hand_in.id}/{coursework.RECORD}", hand_in)]))


def _packed(id: str, members: Members) -> Iterator[bytes]:
    """Yield the file in pieces, since a study's weights may not fit in memory."""
    hashes: dict[str, str] = {}
    with tempfile.TemporaryFile() as packed:
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in members:
                files.write(written := io.BytesIO(), name, content)
                hashes[name] = hashlib.sha256(written.getbuffer()).hexdigest()
                # Weights hardly shrink, and would take a hundred times as long.
                shrinks = name.startswith("data/") or name.endswith(".json")
                method = zipfile.ZIP_DEFLATED if shrinks else zipfile.ZIP_STORED
                archive.writestr(name, written.getbuffer(), method, compresslevel=1)
            if sum(each.file_size for each in archive.infolist()) > MOST_BYTES:
                problem = f"a .digitlab file may hold {MOST_BYTES / 1e9:g} GB"
                raise InputError(f"{problem}, and this is more; export its runs one by one")
            manifest = Manifest(FORMAT, id, hashes)
            archive.writestr(MANIFEST, msgspec.json.encode(manifest), zipfile.ZIP_DEFLATED)
        packed.seek(0)
        while chunk := packed.read(CHUNK_BYTES):
            yield chunk


def _members(study: StudyRuns, with_data: bool) -> Members:
    # The trials of tuning are left out, since their scores are in the study's record.
    runs = {run.record.id: run for _, run in study.placed()}.values()
    if not study.single_run:
        own = study.contents() | {RECORD: _marked_as_stopped(study.record)}
        yield from ((f"studies/{study.record.id}/{name}", each) for name, each in own.items())
    for run in runs:
        run.check_runnable()
        for name, content in _files_of(run).items():
            yield f"runs/{run.record.id}/{name}", content
    on_own_data = {run.record.data.id: run for run in runs if not run.record.data.bundled}
    for id, run in on_own_data.items() if with_data else ():
        for name, content in datasets.contents(run.dataset, upload=False).items():
            yield f"data/{id}/{name}", content


def _marked_as_stopped(record: AnyRecord) -> AnyRecord:
    """Mark a record that is training as stopped, which it will be where the file is opened."""
    is_live = record.status == "training"
    return msgspec.structs.replace(record, status="stopped") if is_live else record


def _files_of(run: StoredRun) -> dict[str, Any]:
    """Read a run's files for packing, which checks their checksums and updates their format."""
    if not run.record.test:
        return contents(Result(_marked_as_stopped(run.record)))
    weights = Checkpoints(*map(run.named_weights, CHECKPOINTS))
    found = contents(Result(run.record, weights, Checkpoints(*map(run.probabilities, CHECKPOINTS))))
    if not run.record.data.bundled:
        found["test.npz"] |= {INDICES: run.test_indices(), LABELS: run.test_labels()}
    return found
