"""Labelled grey images, in a pool for training and validation and a part for testing."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from digitlab.arrays import Indices, Pixels
from digitlab.network import Network
from digitlab.spec import DataSize, Spec


class DataInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What a run records about its data."""

    name: str
    sha256: str
    height: int
    width: int
    class_names: tuple[str, ...]
    pool_images: int
    test_images: int

    @property
    def size(self) -> DataSize:
        inputs = self.height * self.width
        return DataSize(inputs, len(self.class_names), self.pool_images, self.test_images)

    def network(self, spec: Spec) -> Network:
        return Network(self.size.inputs, spec.widths, self.size.classes, spec.residual)


class Part(NamedTuple):
    images: Pixels  # (count, height * width)
    labels: Indices  # (count,), int32

    def take(self, indices: Indices) -> "Part":
        return Part(self.images[indices], self.labels[indices])


@dataclass(frozen=True, eq=False)
class Dataset:
    info: DataInfo
    pool: Part
    test: Part
