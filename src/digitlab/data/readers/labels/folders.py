"""Labels pictures by their folders' names, or by a table that lists them."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from digitlab import wording
from digitlab.data.files import natural_order
from digitlab.data.readers.entries import Entry
from digitlab.data.readers.formats.pictures import read_pictures
from digitlab.data.readers.labels.joining import as_parts
from digitlab.data.readers.labels.listings import Nested, PictureListing, is_metadata, listings_of
from digitlab.data.readers.roles import role_of
from digitlab.data.readers.source import DataError, DataFile, LabelChoice, Parts, ReadOptions

Classes = dict[DataFile, str]


def read_folders(
    origin: str, pictures: list[DataFile], entries: Sequence[Entry], options: ReadOptions
) -> Parts:
    if options.ignore:
        raise DataError(origin, "it holds pictures, and so no columns for --ignore")
    nested: Nested = {}
    for file in pictures:
        nested.setdefault(file.folders, []).append(file)
    parts, left_out = _parts(origin, _unwrapped(nested))
    listings = listings_of(parts, entries, options)
    labelled: dict[str, Classes] = {}
    for part, inside in parts.items():
        classes = _classes(origin, inside, listings, options)
        unlabelled = [file for files in inside.values() for file in files if file not in classes]
        if part == "train" and not classes:
            problem = "these pictures are not in class folders, and no table names them"
            remedy = "put each in a folder named after its class, or name a table with"
            raise DataError(origin, f"{problem}; {remedy} {options.labels_option}")
        if unlabelled:
            count = wording.counted(len(unlabelled), "picture")
            left_out.append(f"{count} with no label, such as {unlabelled[0].relative}")
        if classes:
            labelled[part] = {file: classes[file] for file in _in_order(classes)}

    paths = [{file.relative: file.path for file in classes} for classes in labelled.values()]
    sources = dict(zip(labelled, read_pictures(origin, paths, options), strict=True))
    listed = {file.relative: row for listing in listings for file, row in listing.rows.items()}
    for part, source in sources.items():
        by_name = {file.relative: label for file, label in labelled[part].items()}
        source.labels = np.array([by_name[name] for name in source.ids or ()])
        rows = [listed.get(name) for name in source.ids or ()]
        source.parts = [row.part if row else None for row in rows]
        source.listed_at = frozenset(row.place for row in rows if row)
        source.label_place = source.pixel_place = _namer(origin, source.ids or [])
    notes = list(dict.fromkeys(listing.note for listing in listings)) or [
        "classes from folder names"
    ]
    sources["train"].notes[:0] = notes
    for listing in listings:
        if listing.absent:
            sources["train"].warnings.append(
                f"{listing.entry.relative} names {wording.counted(len(listing.absent), 'picture')} "
                f"that could not be found: {wording.some(listing.absent)}."
            )
    used = [listing.entry for listing in listings]
    left_out += [entry.relative for entry in entries if entry not in used]
    return as_parts(sources, [entry.file for entry in used], left_out)


def _namer(origin: str, names: list[str]) -> Callable[[int], str]:
    return lambda index: f"{origin}, {names[index]}"


def _in_order(files: Collection[DataFile]) -> list[DataFile]:
    """Sort pictures by name and then by folder, so that a numbering across classes is kept."""
    folders = sorted(
        {file.folders for file in files}, key=lambda path: natural_order("/".join(path))
    )
    ranks = {path: rank for rank, path in enumerate(folders)}
    return sorted(files, key=lambda file: (natural_order(file.name), ranks[file.folders]))


def _unwrapped(nested: Nested) -> Nested:
    """Drop the outer folders that hold everything, as unzipping leaves them."""
    while len({path[:1] for path in nested}) == 1 and all(nested):
        nested = {path[1:]: files for path, files in nested.items()}
    return nested


def _parts(origin: str, nested: Nested) -> tuple[dict[str, Nested], list[str]]:
    """Return the pictures of each part, and the names of any beside the parts."""
    tops: dict[str, Nested] = {}
    for path, files in nested.items():
        tops.setdefault("".join(path[:1]), {})[path[1:]] = files
    named = {top: part for top in tops if (part := role_of(top).part)}
    trains = [top for top, part in named.items() if part == "train"]
    # Beside bus/ and car/, a folder train/ of pictures is a class.
    if not trains or (len(named) == 1 and len(_unwrapped(tops[trains[0]])) == 1 < len(tops)):
        return {"train": nested}, []
    parts: dict[str, Nested] = {}
    for part in ("train", "validation", "test"):
        folders = [top for top in named if named[top] == part]
        if len(folders) > 1:
            remedy = "name one, and the test pictures with --test-data"
            raise DataError(origin, f"each of {wording.some(folders)} is a {part} part; {remedy}")
        if folders:
            parts[part] = _unwrapped(tops[folders[0]])
    beside = [top for top in tops if top not in named]
    return parts, [f"{top}/" if top else tops[top][()][0].relative for top in beside]


def _classes(
    origin: str, nested: Nested, listings: list[PictureListing], options: ReadOptions
) -> Classes:
    listed = {
        file: listing.rows[file].label
        for listing in listings
        for files in nested.values()
        for file in files
        if file in listing.rows
    }
    by_folder = {file: path[0] for path, files in nested.items() if path for file in files}
    if listed:
        pairs = {(by_folder[file], label) for file, label in listed.items() if file in by_folder}
        agree = len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
        rivals = [listing.entry for listing in listings if not is_metadata(listing.entry)]
        if rivals and not agree and options.labels == LabelChoice():
            table = rivals[0]
            problem = f"its folders and {table.relative} give different classes"
            remedy = f"to use the table, add --labels {table.file}; to use the folders, move it"
            raise DataError(origin, f"{problem}; {remedy}")
        return listed
    _check_one_level(origin, nested)
    if by_folder and () in nested:
        problem = "it is in no class's folder; put each picture in a folder named after its class"
        raise DataError(nested[()][0], problem)
    return by_folder


def _check_one_level(origin: str, nested: Nested) -> None:
    owners: dict[str, str] = {}
    for path in nested:
        if path[1:] and (other := owners.setdefault(path[1], path[0])) != path[0]:
            problem = f"both {other} and {path[0]} hold a folder {path[1]}"
            remedy = "name the folder that holds the classes, or call the parts train and test"
            raise DataError(origin, f"{problem}, so either level could be the class; {remedy}")
