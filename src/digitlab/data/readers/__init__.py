"""Finds the data in a file, a folder or an archive, and reads it."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from digitlab import wording
from digitlab.data.files import is_picture, natural_order, printable, walk
from digitlab.data.readers import entries
from digitlab.data.readers.entries import DATA_NAME, Entry
from digitlab.data.readers.formats import archives
from digitlab.data.readers.labels.folders import read_folders
from digitlab.data.readers.labels.pairing import holds_images, pair
from digitlab.data.readers.roles import SHARD, role_of
from digitlab.data.readers.source import (
    FEWEST_IMAGES,
    FORMATS,
    DataError,
    DataFile,
    Parts,
    ReadOptions,
)

WIDEST_LISTING = 16  # A table with more numbers in a row holds pixels, not facts about pictures.
DEEPEST_ARCHIVE = 3  # Kaggle packs zip files in a zip file.


def read(path: Path, options: ReadOptions) -> Parts:
    with tempfile.TemporaryDirectory(prefix="digitlab-") as scratch:
        unpacker = archives.Unpacker(Path(scratch))
        try:
            parts = _read(path, options, unpacker)
        except MemoryError:
            raise DataError(path, "it does not fit in memory; use a part of it") from None
    parts.left_out = list(map(unpacker.without_wrappers, parts.left_out))
    for source in filter(None, (parts.train, parts.test)):
        source.warnings = list(map(unpacker.without_wrappers, source.warnings))
        if options.transpose and not source.from_pictures:  # Decoding transposes pictures.
            source.transpose()
    return parts


@contextlib.contextmanager
def pictures_in_archive(path: Path) -> Iterator[list[DataFile]]:
    with tempfile.TemporaryDirectory(prefix="digitlab-") as scratch:
        files = archives.Unpacker(Path(scratch)).unpack(DataFile.at(path), (), str(path))
        pictures = (file for file in files if is_picture(file.name))
        yield sorted(pictures, key=lambda file: natural_order(file.relative))


def _read(path: Path, options: ReadOptions, unpacker: archives.Unpacker) -> Parts:
    named = DataFile.at(path)
    if path.is_dir():
        files = _files_in(path)
    elif entries.is_archive(named):
        files = unpacker.unpack(named, (), str(path))
    else:
        return _read_file(named, options)
    parts = _read_files(str(path), files, options, unpacker)
    parts.left_out += [f"the link {name}" for name in unpacker.links]
    return parts


def _files_in(folder: Path) -> list[DataFile]:
    found = []
    for parent, names in walk(folder):
        folders = tuple(map(printable, Path(parent).relative_to(folder).parts))
        found += [
            DataFile(f"{parent}/{name}", str(folder), folders, printable(name)) for name in names
        ]
    return found


def _read_file(file: DataFile, options: ReadOptions) -> Parts:
    """Read a file and, if it holds only images or only labels, the rest of its set beside it."""
    own = [entry for shard in _shards_of(file) for entry in entries.entries_of(shard)]
    alone = None
    if any(holds_images(entry, own) for entry in own):
        alone = pair(str(file), own, options)
        if alone.train.labels is not None or not options.needs_labels:
            return alone
    beside = _entries(_files_of_set(file))
    if alone and not any(entry.role.kind == "labels" for entry in beside):
        return alone
    return pair(str(file), _without_copies([*own, *beside]), options)


def _shards_of(file: DataFile) -> list[DataFile]:
    if not SHARD.search(file.name):
        return [file]
    unsharded, beside = SHARD.sub("", file.name), Path(file.within).glob("*.parquet")
    return [DataFile.at(path) for path in beside if SHARD.sub("", path.name) == unsharded]


def _files_of_set(file: DataFile) -> list[DataFile]:
    """Find the data set's other files: of the same part, or of all parts for a training file."""
    role, folder = role_of(file.name), Path(file.within)
    # Some unzippers put each IDX file in a folder of its own name.
    if entries.IDX_NAME.search(folder.name):
        folder = folder.parent
    parts = (
        {role.part} if role.part in ("validation", "test") else {role.part, "validation", "test"}
    )

    def belongs(path: Path) -> bool:
        other = role_of(path.name)
        in_set = other.set == role.set or (other.kind == "labels" and not other.set)
        is_other = in_set and other.part in parts and path != Path(file.path)
        return bool(is_other and path.is_file() and entries.is_data(DataFile.at(path)))

    nearby = [*folder.glob("*"), *folder.glob("*idx*/*")]
    return [DataFile.at(path) for path in sorted(filter(belongs, nearby))]


def _entries(files: list[DataFile]) -> list[Entry]:
    found = []
    for file in files:
        try:
            found += entries.entries_of(file)
        except DataError as error:
            if not file.name.lower().endswith(".txt"):  # Such a file is most often a note.
                found.append(entries.broken_entry(file, error))
    return found


def _without_copies(found: list[Entry]) -> list[Entry]:
    """Drop the duplicates in a download: a file beside its unpacked self, or tables beside IDX."""
    if any(entry.format == "idx" and entry.width > 1 for entry in found):
        found = [entry for entry in found if entry.format == "idx"]
    kept: dict[object, Entry] = {}
    for entry in found:
        name = re.sub(r"\.(gz|bz2|xz)$", "", entry.file.name)
        # Unzipping may put a copy in a folder of the file's own name.
        folders = tuple(each for each in entry.file.folders if each not in (name, Path(name).stem))
        identity = entry.role if entry.format == "idx" else (folders, name, entry.key)
        kept.setdefault(identity, entry)
    return list(kept.values())


def _read_files(
    origin: str,
    files: list[DataFile],
    options: ReadOptions,
    unpacker: archives.Unpacker,
    depth: int = 1,
) -> Parts:
    pictures = [file for file in files if is_picture(file.name)]
    others = sorted(
        (file for file in files if not is_picture(file.name)),
        key=lambda file: natural_order(file.relative),
    )
    found = _without_copies(_entries(list(filter(entries.is_data, others))))
    images = [entry for entry in found if holds_images(entry, found)]
    packed = [file for file in others if file.name.lower().endswith(archives.SUFFIXES)]

    in_training = [each for each in images if each.role.part not in ("validation", "test")]
    awaits_unpacking = not in_training and any(
        role_of(file.name).part == "train" for file in packed
    )

    if _pictures_are_the_data(pictures, images):
        parts = read_folders(origin, pictures, found, options)
    elif images and not (awaits_unpacking and depth < DEEPEST_ARCHIVE):
        parts = pair(origin, found, options)
        if pictures:
            parts.left_out.append(f"pictures such as {pictures[0].relative}")
    elif packed and depth < DEEPEST_ARCHIVE:
        loose = [file for file in files if file not in packed]
        for archive in packed:
            folder = () if DATA_NAME.match(archive.name[:-4]) else (archive.name,)
            loose += unpacker.unpack(archive, (*archive.folders, *folder), archive.within)
        parts = _read_files(origin, loose, options, unpacker, depth + 1)
        parts.files += packed
        return parts
    elif pictures:
        parts = read_folders(origin, pictures, found, options)
    else:
        raise _nothing_to_read(origin, others)
    in_entries = {entry.file for entry in found}
    parts.left_out += [file.relative for file in others if file not in in_entries]
    return parts


def _pictures_are_the_data(pictures: list[DataFile], images: list[Entry]) -> bool:
    """Whether the pictures are the data, and not illustrations beside a file of images."""
    has_training_file = any(
        entry.format == "idx" or (entry.role.part == "train" and entry.width > WIDEST_LISTING)
        for entry in images
    )
    in_folders = len({file.folders for file in pictures}) > 1
    is_table_wide = any(entry.width > WIDEST_LISTING for entry in images)
    enough = len(pictures) >= FEWEST_IMAGES
    return enough and not has_training_file and (in_folders or not is_table_wide)


def _nothing_to_read(origin: str, files: list[DataFile]) -> DataError:
    for file in files[:100]:
        try:
            entries.refuse_if_foreign(file)
        except DataError as error:
            return error
    names = wording.some([file.relative for file in files])
    found = f"no images, only {names}" if files else "nothing"
    return DataError(origin, f"it holds {found}; data must be {FORMATS}")
