"""Connected pieces of ink, and their shapes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from digitlab.pictures.filters import Array, bounds, connected, outline

MOST_COMPONENTS = 3_000


class Component(NamedTuple):
    patch: Array  # which pixels of its box are its own
    top: int
    left: int
    area: int
    frame: tuple[int, ...]  # the picture's shape

    @classmethod
    def of(cls, mask: Array) -> "Component":
        return cls(mask, 0, 0, 0, mask.shape).with_patch(mask)

    @classmethod
    def joined(cls, pieces: Sequence["Component"]) -> "Component":
        top, left = min(p.top for p in pieces), min(p.left for p in pieces)
        shape = max(p.bottom for p in pieces) - top, max(p.right for p in pieces) - left
        patch = np.zeros(shape, bool)
        for p in pieces:
            patch[p.top - top : p.bottom - top, p.left - left : p.right - left] |= p.patch
        return cls(patch, top, left, int(patch.sum()), pieces[0].frame)

    def with_patch(self, patch: Array) -> "Component":
        """Return the piece made by another mask of the same box."""
        rows, columns = bounds(patch)
        top, left = int(self.top + rows.start), int(self.left + columns.start)
        return Component(patch[rows, columns], top, left, int(patch.sum()), self.frame)

    @property
    def height(self) -> int:
        return len(self.patch)

    @property
    def width(self) -> int:
        return len(self.patch[0])

    @property
    def bottom(self) -> int:
        return self.top + self.height

    @property
    def right(self) -> int:
        return self.left + self.width

    @property
    def size(self) -> int:
        return max(self.height, self.width)

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, other: "Component") -> tuple[slice, slice]:
        """Return its window in the patch of a piece that holds it."""
        return self._replace(top=self.top - other.top, left=self.left - other.left).window

    def mask(self) -> Array:
        """Return its pixels as a mask of the whole picture."""
        mask = np.zeros(self.frame, bool)
        mask[self.window] = self.patch
        return mask

    def gaps(self, other: "Component") -> tuple[int, int]:
        """Return the gaps between two boxes, across and down; negative where they overlap."""
        return (
            max(self.left, other.left) - min(self.right, other.right),
            max(self.top, other.top) - min(self.bottom, other.bottom),
        )

    def covers(self, other: "Component") -> bool:
        top, left = other.top - self.top, other.left - self.left
        under = self.patch[max(0, top) : top + other.height, max(0, left) : left + other.width]
        is_within = min(top, left) >= 0 and under.shape == other.patch.shape
        return bool(is_within and under[other.patch].all())

    @property
    def solidity(self) -> float:
        """The share of its box that it fills."""
        return self.area / self.patch.size

    @property
    def touches_border(self) -> bool:
        height, width = self.frame
        return min(self.top, self.left, height - self.bottom, width - self.right) == 0

    @property
    def pen(self) -> float:
        """The width of its strokes."""
        return 2 * self.area / outline(self.patch)

    @property
    def centre(self) -> tuple[float, float]:
        """The middle of its box: down, and across."""
        return (self.top + self.bottom) / 2, (self.left + self.right) / 2

    def lean(self) -> float:
        """Return how far its ink lies to the right for each pixel that it rises."""
        (down, both), _ = np.cov(np.nonzero(self.patch), bias=True)
        return float(-both / (down + 1))

    def parts(self, patch: Array) -> list["Component"]:
        """Return the connected pieces of another mask of the same box."""
        return [
            part._replace(top=self.top + part.top, left=self.left + part.left, frame=self.frame)
            for part in components_of(patch)
        ]

    def axes(self) -> tuple[float, float]:
        """Return the thickness and length of the rectangle with the same spread, at any slant."""
        spread = np.linalg.eigvalsh(np.cov(np.nonzero(self.patch), bias=True))
        thickness, length = np.sqrt(1 + 12 * np.abs(spread))
        return thickness, length

    def is_plain(self) -> bool:
        """Whether it is solid and unbent, like a bar or an oval."""
        return bool(self.area > 0.8 * np.prod(self.axes()))

    def is_bar(self) -> bool:
        thickness, length = self.axes()
        return bool(length > 3 * thickness and self.area > 0.8 * thickness * length)

    def filled(self) -> "Component":
        """Return it with its holes filled."""
        regions = connected(~np.pad(self.patch, 1))
        return self.with_patch((regions != regions[0, 0])[1:-1, 1:-1])


def components_of(inked: Array) -> list[Component]:
    """Return the connected pieces, largest first."""
    if not inked.any():
        return []
    whole = Component.of(inked)
    numbers = connected(whole.patch)
    places = np.nonzero(whole.patch)
    owners = numbers[places]
    areas = np.bincount(owners)
    starts, ends = np.full((2, len(areas)), max(inked.shape)), np.zeros((2, len(areas)), int)
    for axis, along in enumerate(places):
        np.minimum.at(starts[axis], owners, along)
        np.maximum.at(ends[axis], owners, along + 1)
    found = []
    for n in np.argsort(-areas, kind="stable")[: min(MOST_COMPONENTS, np.count_nonzero(areas))]:
        (top, left), (bottom, right) = starts[:, n].tolist(), ends[:, n].tolist()
        patch = numbers[top:bottom, left:right] == n
        found.append(
            Component(patch, whole.top + top, whole.left + left, int(areas[n]), inked.shape)
        )
    return found


def typical(pieces: list[Component]) -> Component:
    """Return the piece of median height, where large and central ones count for more."""

    def prominence(piece: Component) -> float:
        height, width = piece.frame
        down, across = (piece.top + piece.bottom) / height, (piece.left + piece.right) / width
        off_centre = np.hypot(down - 1, across - 1)
        return float(np.sqrt(piece.area) * piece.height * np.exp(-2 * off_centre**2))

    by_height = sorted(pieces, key=lambda piece: piece.height)
    weights = np.cumsum(list(map(prominence, by_height)))
    return by_height[int(np.searchsorted(weights, weights[-1] / 2))]
