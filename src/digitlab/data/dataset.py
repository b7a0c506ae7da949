"""Labelled grey images, in a pool for training and validation and a part for testing."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from digitlab.arrays import Indices, Pixels, sha256
from digitlab.model.network import Network
from digitlab.pictures.prepare import BOX
from digitlab.settings.resolving import DataSize
from digitlab.settings.spec import Spec


class Preparation(msgspec.Struct, frozen=True):
    """How a new picture is made to look like the data: see pictures.prepare.network_input."""

    kind: str = "digit"
    box: float = BOX
    ground: str = "dark"


class DataInfo(msgspec.Struct, frozen=True, kw_only=True):
    """What a run records about its data."""

    name: str
    sha256: str
    height: int
    width: int
    class_names: tuple[str, ...]
    pool_images: int
    test_images: int
    bundled: bool = True  # whether this is the MNIST inside the package
    labels: tuple[str, ...] = ()  # each class's label in the files, if it was given another name
    pixel_range: tuple[float, float] = (0, 255)  # black and white, in the files that it came from
    usual_peak: float = 1.0  # the brightest pixel of a typical image there, as a share of white
    inverted: bool = False  # whether the files had dark ink on a light ground
    transposed: bool = False  # whether the user said that they held images column by column
    preparation: Preparation = Preparation()
    reading: str = ""  # what was read
    warnings: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()  # fingerprints of its files, which no export may replace

    @property
    def id(self) -> str:
        return self.sha256[:16]

    @property
    def reuse_key(self) -> tuple[object, ...]:
        """Files that give the same images in different ways give runs that predict differently."""
        return self.sha256, self.pixel_range, self.inverted, self.transposed

    @property
    def size(self) -> DataSize:
        inputs = self.height * self.width
        return DataSize(
            inputs, len(self.class_names), self.pool_images, self.test_images, self.bundled
        )

    def network(self, spec: Spec) -> Network:
        return Network(
            image_shape=(self.height, self.width),
            widths=spec.widths,
            classes=len(self.class_names),
            residual=spec.residual,
            activation=spec.activation,
            deskew=spec.deskew,
        )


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


def identity(info: DataInfo, pool: Part, test: Part) -> str:
    """The SHA-256 by which a user's data set is known."""
    facts = [sha256(*pool), sha256(*test), info.height, info.width, info.class_names]
    return hashlib.sha256(msgspec.json.encode([*facts, info.preparation])).hexdigest()
