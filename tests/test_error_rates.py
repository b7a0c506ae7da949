"""How often a verdict is false, on simulated studies whose true difference is known."""

import numpy as np
import pytest
from scipy import stats

from digitlab.studies.stats.decisions import decide_at_a_look, decide_once, looks_up_to
from digitlab.studies.stats.differences import Differences

STUDIES = 300
MOST_FALSE = 0.05 + 2 * (0.05 * 0.95 / STUDIES) ** 0.5
# For each number of test images, the share that networks differ on, and a margin that can be met.
WORLDS = {60: (0.5, 0.15), 300: (0.2, 0.04), 10_000: (0.03, 0.002)}
CRITICAL = {count: stats.t.ppf(0.975, count - 1) for count in looks_up_to(64)}


class Comparison:
    """Two configurations. Each has its own chance at each hard image, and seeds add luck."""

    def __init__(self, random, images, true_difference, own_strengths):
        share, _ = WORLDS[images]
        self.random, self.by_image = random, np.zeros(images)
        self.chances = random.choice([0.2, 0.5], (2, random.binomial(images, share)))
        if not own_strengths:
            self.chances[1] = self.chances[0]
        self.chances[1] += true_difference / share
        self.differences = Differences(images, 1 / images)

    def after(self, seeds):
        while len(self.differences.seed_means) < seeds:
            luck = self.random.normal(0, 0.04, (2, 1))
            baseline, changed = self.random.random(self.chances.shape) < self.chances + luck
            self.by_image[: len(changed)] = 1.0 * changed - baseline
            self.differences.add(self.by_image)
        return self.differences.estimate()


def findings(seeds, images, verdicts, true_difference, own_strengths):
    """A list for each study."""
    random, (_, margin) = np.random.default_rng(images + verdicts), WORLDS[images]
    looks = looks_up_to(64) if seeds == "auto" else [seeds]
    for _ in range(STUDIES):
        pairs = [
            Comparison(random, images, true_difference, own_strengths) for _ in range(verdicts)
        ]
        for count in looks:
            estimates = [pair.after(count) for pair in pairs]
            if seeds == "auto":
                decisions = decide_at_a_look(estimates, margin, len(looks))
            else:
                decisions = decide_once(estimates, margin)
            if all(decision.is_final for decision in decisions):
                break
        yield [decision.finding for decision in decisions]


def share_with(wanted, studies):
    return np.mean([bool(set(found) & wanted) for found in studies])


@pytest.mark.parametrize("own_strengths", [False, True])
@pytest.mark.parametrize("verdicts", [1, 4])
@pytest.mark.parametrize("images", WORLDS)
@pytest.mark.parametrize("seeds", [3, 12, "auto"])
def test_false_verdicts_come_in_about_one_study_of_twenty(seeds, images, verdicts, own_strengths):
    _, margin = WORLDS[images]
    alike = share_with({"higher", "lower"}, findings(seeds, images, verdicts, 0, own_strengths))
    apart = share_with({"equivalent"}, findings(seeds, images, verdicts, margin, own_strengths))
    print(f"RATES {seeds} {images} {verdicts} {own_strengths}: {alike:.3f} {apart:.3f}")
    assert max(alike, apart) <= MOST_FALSE


@pytest.mark.parametrize("images", WORLDS)
def test_automatic_seeds_find_what_is_there(images):
    _, margin = WORLDS[images]
    assert share_with({"higher"}, findings("auto", images, 1, 1.5 * margin, False)) > 0.9
    assert share_with({"equivalent"}, findings("auto", images, 1, 0, False)) > 0.8


@pytest.mark.parametrize("verdicts", [1, 4])
@pytest.mark.parametrize("seeds", [3, 12, "auto"])
def test_a_single_number_gets_false_verdicts_as_seldom(seeds, verdicts):
    random, false = np.random.default_rng(verdicts), 0
    looks = looks_up_to(64) if seeds == "auto" else [seeds]
    for _ in range(STUDIES):
        pairs = [Differences(1, 1e-9) for _ in range(verdicts)]
        for count in looks:
            for pair in pairs:
                for value in np.diff(random.lognormal(0, 0.5, (count - len(pair.seed_means), 2))):
                    pair.add(value)
            estimates = [pair.estimate() for pair in pairs]
            is_auto = seeds == "auto"
            found = (
                decide_at_a_look(estimates, 0, len(looks)) if is_auto else decide_once(estimates, 0)
            )
            if all(decision.is_final for decision in found):
                break
        false += any(decision.finding != "not resolved" for decision in found)
    print(f"RATES {seeds} single {verdicts}: {false / STUDIES:.3f}")
    assert 0 < false / STUDIES <= MOST_FALSE


def test_uncorrected_looks_would_err_as_often_as_the_method_page_says():
    random, false = np.random.default_rng(0), 0
    for _ in range(4_000):
        differences = random.normal(size=64)
        for count in looks_up_to(64):
            some = differences[:count]
            if abs(some.mean()) * count**0.5 > CRITICAL[count] * some.std(ddof=1):
                false += 1
                break
    assert false / 4_000 == pytest.approx(0.23, abs=0.02)
