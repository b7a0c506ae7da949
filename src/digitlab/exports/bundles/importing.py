"""Imports a .digitlab file, after unpacking all of it to a scratch folder and checking it."""

import contextlib
import hashlib
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import msgspec

from digitlab import wording
from digitlab.errors import DamagedError, InputError, StoreError
from digitlab.exports.bundles import (
    MANIFEST,
    MEMBER,
    MOST_BYTES,
    MOST_FILES,
    Manifest,
    checking,
    limits,
)
from digitlab.exports.bundles.checking import Refusal
from digitlab.store import Store, files, locks, record_in
from digitlab.store.run import StoredRun
from digitlab.studies import catalogue
from digitlab.studies.coursework import HandIn, list_hand_ins
from digitlab.studies.record import StudyRecord, StudyRuns, read_study
from digitlab.training.record import FORMAT, Record, now
from digitlab.views import tables

CHUNK_BYTES = 1 << 20
GARBLED = (
    *(zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError),
    *(OverflowError, msgspec.MsgspecError),
)


class ImportResult(msgspec.Struct):
    id: str
    kind: str  # run, study or hand-in
    description: str
    is_new: bool  # whether the store gained anything

    @property
    def sentence(self) -> str:
        if self.is_new:
            return f"Imported {self.kind} {self.id}, {self.description}"
        return f"{self.kind.capitalize()} {self.id} is here already, {self.description}"


def _opened(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def import_path(store: Store, path: Path) -> ImportResult:
    with _opened(path) as file:
        return import_file(store, file, str(path))


@contextlib.contextmanager
def looked_into(path: Path) -> Iterator[StudyRuns | HandIn]:
    """Check a file and yield what it holds, without taking it into the store."""
    with tempfile.TemporaryDirectory(prefix="digitlab-") as scratch:
        store = Store(Path(scratch))
        id = import_path(store, path).id
        yield next(iter(list_hand_ins(store).found), None) or catalogue.find(store, id)


def import_file(store: Store, file: IO[bytes], name: str, room: int = MOST_BYTES) -> ImportResult:
    """Import an open .digitlab file. `room` is the most bytes that it may unpack to."""
    store.check_writable()
    try:
        with files.staged(store.root) as scratch:
            id = _unpack(file, scratch, room)
            if (scratch / "handins").exists():
                return _take_hand_in(store, checking.checked_hand_in(Store(scratch), id))
            records = checking.checked_records(Store(scratch), id)
            with locks.exclusive(store.root):
                is_new = _move_into_store(store, scratch, records)
    except (Refusal, DamagedError) as error:
        cause = f"it is damaged ({error.cause})" if isinstance(error, DamagedError) else error
        raise InputError(f"{name} cannot be imported: {cause}") from error
    except OSError as error:
        raise StoreError(f"{name} cannot be unpacked in {store.root}: {error.strerror}") from error
    study = catalogue.find(store, id)
    state = "" if study.record.status == "completed" else f" ({study.record.status})"
    return ImportResult(id, study.kind, tables.with_name(study.stored_record) + state, is_new)


def _take_hand_in(store: Store, hand_in: HandIn) -> ImportResult:
    if is_new := not (store.root / "handins" / hand_in.id).exists():
        store.save_hand_in(hand_in.id, msgspec.structs.replace(hand_in, imported=now()))
    lessons = wording.counted(len(hand_in.attempts), "lesson")
    return ImportResult(hand_in.id, "hand-in", f"{lessons} of {hand_in.student}", is_new)


def _unpack(file: IO[bytes], scratch: Path, room: int) -> str:
    """Unpack a file and check its hashes, and return the ID of its run or study."""
    try:
        packed_bytes = file.seek(0, os.SEEK_END)
        with zipfile.ZipFile(file) as archive:
            if sum(each.compress_size for each in archive.infolist()) > packed_bytes:
                raise Refusal("it is damaged (its members claim more bytes than it has)")
            manifest = _manifest_of(archive, room)
            for name, sha256 in manifest.files.items():
                (path := scratch / name).parent.mkdir(files.OWNER_ONLY, parents=True, exist_ok=True)
                digest = hashlib.sha256()
                with path.open("wb") as unpacked:
                    for chunk in _content_of(archive, name):
                        digest.update(chunk)
                        unpacked.write(chunk)
                if digest.hexdigest() != sha256:
                    raise Refusal(f"it is damaged ({name} does not match its hash)")
    except GARBLED as error:
        raise Refusal(
            f"it is damaged, or is no .digitlab file ({error}); ask for it to be exported again"
        ) from error
    return manifest.id


def _content_of(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yield a member's bytes, and refuse one that would be costly to parse."""
    member, arrays = archive.getinfo(name), 0
    with archive.open(member) as opened:
        if name.endswith(".json"):
            record = opened.read(member.file_size)
            if limits.has_too_many_values(member, record):
                raise _too_much(name)
            yield record
        while chunk := opened.read(CHUNK_BYTES):
            arrays += chunk.count(limits.ARRAY_ENTRY)
            if limits.has_too_many_arrays(member, arrays):
                raise _too_much(name)
            yield chunk


def _too_much(name: str) -> Refusal:
    return Refusal(f"it is damaged ({name!r} holds far more than digitlab would have put in it)")


def _manifest_of(archive: zipfile.ZipFile, room: int) -> Manifest:
    """Check the members' declared sizes, which zipfile enforces, and return the manifest."""
    members = archive.infolist()
    if MANIFEST not in archive.namelist():
        inner = [each.filename for each in members if each.filename.endswith(".digitlab")]
        remedy = f"unpack it, and import {inner[0]!r}" if inner else "`digitlab export` makes one"
        raise Refusal(f"it is a zip file, but no .digitlab file; {remedy}")
    size = sum(each.file_size for each in members)
    if size > room or len(members) > MOST_FILES:
        holds = f"{size / 1e9:,.1f} GB in {wording.counted(len(members), 'file')}"
        raise Refusal(
            f"it holds {holds}, and the limit here is {room / 1e9:.1f} GB in {MOST_FILES:,}"
        )
    for each in members:
        is_usual = each.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if not is_usual or each.header_offset < 0:
            raise Refusal(f"it is damaged ({each.filename!r} is not as digitlab packs it)")
        if limits.unpacks_too_far(each):
            raise _too_much(each.filename)
    document = msgspec.json.decode(b"".join(_content_of(archive, MANIFEST)), type=dict)
    if isinstance(version := document.get("format"), int) and version > FORMAT:
        raise Refusal("it is from a newer digitlab; upgrade to open it")
    manifest = msgspec.convert(document, Manifest)
    unlisted = set(archive.namelist()) ^ {MANIFEST, *manifest.files}
    misplaced = [name for name in manifest.files if not MEMBER.fullmatch(name)]
    other_studies = [
        name
        for name in manifest.files
        if name.startswith("studies/") and not name.startswith(f"studies/{manifest.id}/")
    ]
    if strange := [*unlisted, *misplaced, *other_studies]:
        raise Refusal(f"it is damaged ({min(strange)!r} is missing, or has no place in it)")
    return manifest


def _move_into_store(
    store: Store, scratch: Path, records: dict[Path, Record | StudyRecord]
) -> bool:
    """Move data, then runs, then any study into the store. Return whether anything was new."""
    places = {draft: store.root / draft.relative_to(scratch) for draft in records}
    wanted = [draft for draft, record in records.items() if _is_wanted(record, places[draft])]
    data = [
        each for each in scratch.glob("data/*") if not (store.root / "data" / each.name).exists()
    ]
    for draft in data:
        files.move_in(draft, store.root / "data" / draft.name)
    for draft in wanted:
        records[draft].imported = now()
        with record_in(draft).open("wb") as file:
            files.write(file, file.name, records[draft])
        files.move_in(draft, places[draft])
    return bool(data or wanted)


def _is_wanted(new: Record | StudyRecord, place: Path) -> bool:
    """Whether a record is new here, or is further along than an earlier import of itself."""
    if place.parents[1].joinpath("studies" if isinstance(new, Record) else "runs", new.id).exists():
        raise Refusal(f"something else here has the ID {new.id}")
    if not place.exists():
        return True
    try:
        old = _read(place)
    except StoreError as error:
        raise Refusal(str(error)) from error
    if isinstance(old, Record) and isinstance(new, Record):
        is_other = old.test and new.test and old.weights_sha256 != new.weights_sha256
        is_further = (bool(new.test), len(new.history)) > (bool(old.test), len(old.history))
    else:
        is_other, is_further = False, new.created > old.created
    if is_other or old.data.sha256 != new.data.sha256:
        raise Refusal(f"something else here has the ID {new.id}")
    if old.imported and new.name and not old.name and not is_further:
        Store(place.parents[1]).rename(place, new.name)
    new.name = old.name or new.name
    return bool(old.imported) and is_further


def _read(folder: Path) -> Record | StudyRecord:
    return read_study(folder) if folder.parent.name == "studies" else StoredRun.read(folder).record
