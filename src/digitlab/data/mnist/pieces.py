"""MNIST in hash-checked pieces, cut along the split, so that a small experiment needs few."""

import hashlib
import zlib
from collections.abc import Iterator

import msgspec
import numpy as np

from digitlab.arrays import Indices
from digitlab.data.dataset import Dataset, Part
from digitlab.data.mnist import INFO
from digitlab.data.split import balanced_order, stratified_shuffle

IMAGES_PER_PIECE = 1_000


class Piece(msgspec.Struct, frozen=True):
    sha256: str
    size: int

    @property
    def path(self) -> str:
        return f"mnist/{self.sha256[:16]}.bin"


class Catalogue(msgspec.Struct, frozen=True):
    pool_labels: bytes
    test_labels: bytes
    pieces: list[Piece]


def _contents(data: Dataset) -> Iterator[tuple[Part, Indices]]:
    """Yield each piece's part of MNIST, and the indices of its images there."""
    for part, order in ((data.pool, stratified_shuffle), (data.test, balanced_order)):
        for indices in order(part.labels).reshape(-1, IMAGES_PER_PIECE):
            yield part, indices


def cut(data: Dataset) -> tuple[Catalogue, dict[str, bytes]]:
    """Cut MNIST into pieces, and return their catalogue and each one's bytes by its path."""
    packed = [zlib.compress(part.images[indices].tobytes()) for part, indices in _contents(data)]
    pieces = [Piece(hashlib.sha256(content).hexdigest(), len(content)) for content in packed]
    labels = (part.labels.astype(np.uint8).tobytes() for part in (data.pool, data.test))
    return Catalogue(next(labels), next(labels), pieces), {
        p.path: content for p, content in zip(pieces, packed, strict=True)
    }


class PartialMnist:
    """The part of MNIST downloaded so far. Ask `missing_pieces` before using an image."""

    def __init__(self, catalogue: Catalogue) -> None:
        pool, test = (
            Part(
                np.zeros((len(labels), INFO.size.inputs), np.uint8),
                np.frombuffer(labels, np.uint8).astype(np.int32),
            )
            for labels in (catalogue.pool_labels, catalogue.test_labels)
        )
        self.data = Dataset(INFO, pool, test)
        self._absent = dict(zip(catalogue.pieces, _contents(self.data), strict=True))

    def missing_pieces(self, pool: Indices, test: Indices) -> list[Piece]:
        """Return the pieces that these images still need."""
        wanted_pool = np.zeros(INFO.pool_images, bool)
        wanted_test = np.zeros(INFO.test_images, bool)
        wanted_pool[pool] = wanted_test[test] = True
        return [
            piece
            for piece, (part, indices) in self._absent.items()
            if (wanted_pool if part is self.data.pool else wanted_test)[indices].any()
        ]

    def add(self, path: str, content: bytes) -> bool:
        """Put a downloaded piece in its place. Return False if it is damaged."""
        for piece in [piece for piece in self._absent if piece.path == path]:
            if hashlib.sha256(content).hexdigest() != piece.sha256:
                return False
            part, indices = self._absent.pop(piece)
            part.images[indices] = np.frombuffer(zlib.decompress(content), np.uint8).reshape(
                len(indices), -1
            )
        return True
