"""Turns many pictures into one stack of images. Each is decoded once."""

import functools
import io
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from digitlab import wording
from digitlab.arrays import Pixels
from digitlab.data import colour
from digitlab.data.readers.source import (
    MAX_PIXELS,
    DataError,
    ReadOptions,
    Source,
    check_size,
)
from digitlab.parallel import in_parallel
from digitlab.pictures.filters import Array
from digitlab.pictures.finding.pieces import NoDigit
from digitlab.pictures.prepare import network_input, resized

LARGEST_KEPT_SIDE = 128  # pictures of one size up to this are taken as they are
PREPARED_SHAPE = (28, 28)
SAMPLED, SAMPLED_IF_LARGE = 200, 12  # pictures by which their colour is judged
File = str | io.BytesIO  # a path, or the bytes
Pictures = Mapping[str, File]  # by the name that the user knows


def read_pictures(origin: str, parts: Sequence[Pictures], options: ReadOptions) -> list[Source]:
    """Decode each part's pictures into a source, whose `ids` name the pictures that it kept."""
    everything = {name: picture for part in parts for name, picture in part.items()}
    check_size(origin, len(everything), 1)
    # How to prepare them depends on all their sizes. Large ones would fill memory meanwhile, so
    # only their headers are read at first.
    small = _small_ones(origin, everything)
    sizes = Counter((decoded.shape[0], decoded.shape[1]) for decoded in small.values())
    usual, count = sizes.most_common(1)[0] if sizes else (PREPARED_SHAPE, 0)
    as_they_are = options.preparation is None and count >= 0.9 * len(everything)
    upright = (usual[1], usual[0]) if options.transpose else usual
    shape = options.shape or (upright if as_they_are else PREPARED_SHAPE)

    odd = [name for name in everything if name not in small or small[name].shape[:2] != usual]
    fitting = {name for name, picture in small.items() if picture.shape[:2] == shape}
    if as_they_are and not odd and shape == upright and all(map(is_deep, small.values())):
        return [_as_values(origin, {n: small[n] for n in part}, options) for part in parts]
    kind, in_colour, loses_colour = None, False, False
    if not options.prepare:
        thumbnails = _thumbnails(origin, everything, small, as_they_are)
        has_colour = options.grey is False or colour.is_colourful(thumbnails)
        if not as_they_are:
            are_photos = has_colour and (options.grey is False or not colour.is_writing(thumbnails))
            kind = options.preparation or ("resize" if are_photos else "drawing")
        in_colour = has_colour and not options.grey and kind in (None, "resize")
        loses_colour = has_colour and not in_colour
    check_size(origin, len(everything), (3 if in_colour else 1) * shape[0] * shape[1])
    convert = functools.partial(
        _converted, origin, options, (3, *shape) if in_colour else shape, kind
    )
    sources = []
    for part in parts:
        todo = [(name, small.pop(name, file)) for name, file in part.items()]
        # One that needs no preparation costs less than sending it to another process.
        done = convert(todo) if as_they_are else in_parallel(convert, todo)
        found = dict(zip(part, done, strict=True))
        images = {name: image for name, image in found.items() if image is not None}
        sources.append(_stacked(origin, images, [n for n in part if n not in images], kind))
        if options.prepare and (others := len(images.keys() - fitting)):
            pictures = wording.counted(others, "picture")
            sources[-1].notes.append(f"{pictures} of another size brought to the model's")
    if loses_colour:
        remedy = "" if options.grey else " (--no-grey keeps it)"
        sources[0].notes.append(f"colour turned to grey{remedy}")
    if options.transpose:
        for source in sources:
            source.notes.append("pictures transposed")
    if as_they_are and odd and not options.prepare:
        resized_count = wording.counted(len(odd), "picture")
        sources[0].warnings.append(f"Resized {resized_count} of another size, such as {odd[0]}.")
    return sources


def is_deep(picture: Array) -> bool:
    """Whether a picture has more grey levels than a byte holds, as in 16-bit scans."""
    return picture.ndim == 2 and picture.dtype.itemsize > 1


def _as_values(origin: str, pictures: dict[str, Array], options: ReadOptions) -> Source:
    """Take pictures as arrays, so that they get one scale and are not rounded."""
    source = Source(origin, np.array(list(pictures.values())), ids=list(pictures))
    if options.transpose:
        source.transpose("pictures transposed")
    return source


def _small_ones(origin: str, pictures: Pictures) -> dict[str, Array]:
    small, pixels = {}, 0
    decode = functools.partial(_decoded, origin, LARGEST_KEPT_SIDE)
    for name, picture in zip(pictures, in_parallel(decode, list(pictures.items())), strict=True):
        if picture is not None:
            small[name] = picture
            pixels += picture.shape[0] * picture.shape[1]
        if pixels > MAX_PIXELS:
            raise DataError(origin, f"it has more than the limit of {MAX_PIXELS:,} pixels in all")
    return small


def _thumbnails(
    origin: str, pictures: Pictures, decoded: dict[str, Array], are_small: bool
) -> colour.Stack:
    """Return some of the pictures in colour at one size, and cache them in `decoded`."""
    names = list(pictures)[:: max(1, len(pictures) // (SAMPLED if are_small else SAMPLED_IF_LARGE))]
    for name in set(names) - decoded.keys():
        (picture,) = _decoded(origin, None, [(name, pictures[name])])
        assert picture is not None
        decoded[name] = picture
    shape = decoded[names[0]].shape[:2] if are_small else (colour.THUMBNAIL, colour.THUMBNAIL)
    return np.array([resized(decoded[name], *shape, in_colour=True) for name in names])


def _decoded(
    origin: str, longest_side: int | None, files: Sequence[tuple[str, File]]
) -> list[Array | None]:
    from digitlab.pictures.decode import UnreadablePicture, decode_within, quietly

    pictures = []
    with quietly():
        for name, file in files:
            try:
                decoded = decode_within(file, longest_side)
            except UnreadablePicture as error:
                raise DataError(f"{origin}, {name}", f"{error}; fix it or remove it") from error
            pictures.append(None if decoded is None else decoded.picture)
    return pictures


def _converted(
    origin: str,
    options: ReadOptions,
    shape: tuple[int, ...],
    kind: str | None,
    pictures: Sequence[tuple[str, Array | File]],
) -> list[Pixels | None]:
    """Convert each picture to an image, or to None if nothing is found in it."""
    images: list[Pixels | None] = []
    for name, given in pictures:
        (picture,) = (
            [given] if isinstance(given, np.ndarray) else _decoded(origin, None, [(name, given)])
        )
        assert picture is not None
        if options.transpose:
            picture = picture.swapaxes(0, 1)
        try:
            images.append(
                options.prepare(picture) if options.prepare else _image(picture, shape, kind)
            )
        except NoDigit:
            images.append(None)
    return images


def _image(picture: Array, shape: tuple[int, ...], kind: str | None) -> Pixels:
    *colours, height, width = shape
    if kind is None or kind == "resize":
        return resized(picture, height, width, in_colour=bool(colours))
    return network_input(picture, height, width, kind)


def _stacked(origin: str, images: dict[str, Pixels], blank: list[str], kind: str | None) -> Source:
    if len(blank) > len(images):
        problem = f"most pictures, such as {blank[0]}, show no {kind or 'drawing'}"
        raise DataError(origin, f"{problem}; for photos of things, use --preparation resize")
    pixels = np.array(list(images.values()))
    source = Source(origin, pixels, ids=list(images), preparation=kind, from_pictures=True)
    if kind:
        source.notes.append(f"pictures prepared as {kind}")
    if blank:
        source.warnings.append(
            f"Left out {wording.counted(len(blank), 'picture')} with no {kind or 'single mark'} "
            f"found: {wording.some(blank)}."
        )
    return source
