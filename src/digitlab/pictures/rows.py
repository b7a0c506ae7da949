"""Puts marks of a digit's size in reading order."""

import numpy as np

from digitlab.pictures.components import Component


def in_rows(digits: list[Component]) -> list[list[int]]:
    """Return the indices in each row. A row is followed from mark to mark, so it may slope."""
    centres = np.array([(d.left + d.right, d.top + d.bottom) for d in digits]) / 2
    x, level = centres[:, 0], centres[:, 1] - _slope(centres) * centres[:, 0]

    def misfit(at: int, row: list[int]) -> float:
        height = max(digits[each].height for each in (at, *row[-2:]))
        leeway = 0.6 * height + 0.05 * min(x[at] - x[row[-1]], 4 * height)
        return float(abs(level[at] - level[row[-2:]].mean()) / leeway)

    rows: list[list[int]] = []
    for at in np.argsort(x, kind="stable").tolist():
        best = min(rows, key=lambda row: misfit(at, row), default=None)
        if best and misfit(at, best) < 1:
            best.append(at)
        else:
            rows.append([at])
    return sorted(rows, key=lambda row: level[row].mean())


def _slope(centres: np.ndarray) -> float:
    """Return the page's slope: the median, from each digit to the next on its right."""
    across, down = (centres[None] - centres[:, None]).transpose(2, 0, 1)
    distances = np.where(across > 2 * np.abs(down), np.hypot(across, 2 * down), np.inf)
    starts = np.flatnonzero(np.isfinite(distances).any(axis=1))
    ends = distances[starts].argmin(axis=1)
    return float(np.median(down[starts, ends] / across[starts, ends])) if len(starts) > 3 else 0.0
