"""Connected pieces of ink, and their shapes."""

from typing import NamedTuple

import numpy as np

from digitlab.pictures.filters import Array, bounds, connected, dilate

MOST_COMPONENTS = 40


class Component(NamedTuple):
    mask: Array
    top: int
    bottom: int
    left: int
    right: int
    area: int

    @classmethod
    def of(cls, mask: Array) -> "Component":
        rows, columns = bounds(mask)
        return cls(mask, rows.start, rows.stop, columns.start, columns.stop, int(mask.sum()))

    @property
    def height(self) -> int:
        return self.bottom - self.top

    @property
    def width(self) -> int:
        return self.right - self.left

    @property
    def size(self) -> int:
        return max(self.height, self.width)

    def gaps(self, other: "Component") -> tuple[int, int]:
        """Between the two boxes, across and down; negative where they overlap."""
        return (
            max(self.left, other.left) - min(self.right, other.right),
            max(self.top, other.top) - min(self.bottom, other.bottom),
        )

    @property
    def solidity(self) -> float:
        """The share of its box that it fills."""
        return self.area / (self.height * self.width)

    @property
    def touches_border(self) -> bool:
        height, width = self.mask.shape
        return bool(min(self.top, self.left, height - self.bottom, width - self.right) == 0)

    def axes(self) -> tuple[float, float]:
        """The thickness and length of the rectangle with the same spread, at any slant."""
        spread = np.linalg.eigvalsh(np.cov(np.nonzero(self.mask), bias=True))
        thickness, length = np.sqrt(1 + 12 * np.abs(spread))
        return thickness, length

    def is_plain(self) -> bool:
        """Solid and unbent, like a bar or an oval."""
        return bool(self.area > 0.8 * np.prod(self.axes()))

    def is_bar(self) -> bool:
        thickness, length = self.axes()
        return bool(length > 3 * thickness) and self.is_plain()

    def filled(self) -> "Component":
        """With all that it encloses."""
        regions = connected(~np.pad(self.mask, 1))
        return Component.of((regions != regions[0, 0])[1:-1, 1:-1])


def components_of(inked: Array, bridge: int = 0) -> list[Component]:
    """Largest first. Gaps of up to twice `bridge` do not part them."""
    numbers = connected(dilate(inked, bridge)) * inked
    areas = np.bincount(numbers.ravel())
    areas[0] = 0
    return [
        Component.of(numbers == n)
        for n in np.argsort(-areas, kind="stable")[:MOST_COMPONENTS]
        if areas[n]
    ]
