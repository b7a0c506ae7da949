"""Puts digits in reading order, and leaves out the marks among them that are none."""

import numpy as np

from digitlab.pictures.components import Component


def in_rows(digits: list[Component]) -> list[list[Component]]:
    """A row is followed from digit to digit, so it may slope or bend."""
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
    return [[digits[at] for at in row] for row in sorted(rows, key=lambda row: level[row].mean())]


def _slope(centres: np.ndarray) -> float:
    """Of the page: the median, from each digit to the next on its right."""
    across, down = (centres[None] - centres[:, None]).transpose(2, 0, 1)
    distances = np.where(across > 2 * np.abs(down), np.hypot(across, 2 * down), np.inf)
    starts = np.flatnonzero(np.isfinite(distances).any(axis=1))
    ends = distances[starts].argmin(axis=1)
    return float(np.median(down[starts, ends] / across[starts, ends])) if len(starts) > 3 else 0.0


def without_signs(row: list[Component]) -> list[Component]:
    """Beside whole digits, a bar of another height is a form's divider or tick, and not a 1."""
    heights = [mark.height for mark in row if not _is_upright_bar(mark)]
    if len(heights) < 2:
        return row
    usual = np.median(heights)

    def is_sign(mark: Component) -> bool:
        if _is_upright_bar(mark):
            return not 0.62 * usual < mark.height < 1.3 * max(heights)
        is_equals = mark.patch.any(axis=1).mean() < 0.7
        return bool(mark.height < 0.75 * usual and (is_equals or is_cross(mark)))

    return [mark for mark in row if not is_sign(mark)]


def _is_upright_bar(mark: Component) -> bool:
    return mark.is_bar() or (mark.width < 0.4 * mark.height and mark.crossings() < 1.05)


def is_cross(mark: Component) -> bool:
    """Like a plus sign, it leaves its corners empty."""
    tall, wide = max(1, mark.height // 3), max(1, mark.width // 3)
    corners = mark.patch[np.r_[:tall, -tall:0]][:, np.r_[:wide, -wide:0]]
    return bool(corners.mean() < 0.03 and 0.6 < mark.width / mark.height < 1.6)
