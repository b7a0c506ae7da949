"""Turns estimates into outcomes, with a family-wise error rate of at most 5% for a study."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from digitlab.studies.stats.differences import Estimate
from digitlab.studies.stats.statistics import ALPHA, Interval, holm

LOOKS = (4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
USUAL_LOOKS = 9
LEVEL_OF_A_LOOK = 0.008  # In simulation, nine looks at this level have an overall error near 5%.
Finding = Literal["higher", "lower", "equivalent", "not resolved"]


class Decision(NamedTuple):
    finding: Finding
    interval: Interval
    level: float  # of that interval
    adjusted_p_value: float
    needs_more_images: bool

    @property
    def is_final(self) -> bool:
        return self.finding != "not resolved" or self.needs_more_images


def looks_up_to(most_seeds: int) -> list[int]:
    """Return the seed counts at which `--seeds auto` judges."""
    return [*(count for count in LOOKS if count < most_seeds), most_seeds]


def decide_once(estimates: Sequence[Estimate | None], margin: float) -> list[Decision | None]:
    """Decide by Holm's method, and give every interval the level at which that method stopped.

    Equal estimates then get equal intervals, and an interval excludes zero only if Holm rejects.
    """
    adjusted = holm([each and each.p_value for each in estimates])
    level = ALPHA / max(1, sum(p is None or p >= ALPHA for p in adjusted))
    return [
        None if estimate is None or p is None else _decide(estimate, level, p, margin)
        for estimate, p in zip(estimates, adjusted, strict=True)
    ]


def level_at_a_look(looks: int, verdicts: int) -> float:
    """Return the level at which each of a study's verdicts is tested at each interim analysis."""
    return LEVEL_OF_A_LOOK * min(1, USUAL_LOOKS / looks) / max(1, verdicts)


def decide_at_a_look(
    estimates: Sequence[Estimate | None], margin: float, looks: int
) -> list[Decision | None]:
    """Decide at one of several interim analyses, whose level the verdicts share equally."""
    level = level_at_a_look(looks, len(estimates))
    return [
        each and _decide(each, level, min(1, each.p_value * ALPHA / level), margin)
        for each in estimates
    ]


def _decide(estimate: Estimate, level: float, adjusted_p_value: float, margin: float) -> Decision:
    interval = estimate.interval(level)
    assert interval.low is not None
    assert interval.high is not None
    finding: Finding = "not resolved"
    if adjusted_p_value < ALPHA:
        finding = "higher" if estimate.mean > 0 else "lower"
    elif -margin < interval.low and interval.high < margin:
        finding = "equivalent"
    is_hopeless = finding == "not resolved" and estimate.needs_more_images(level, margin)
    return Decision(finding, interval, level, adjusted_p_value, is_hopeless)
