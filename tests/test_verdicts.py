"""Verdicts on simulated studies, whose true effects are known."""

from types import SimpleNamespace

import numpy as np
import pytest

from digitlab.data.mnist import INFO
from digitlab.studies import verdicts
from digitlab.studies.design import parse_design
from digitlab.studies.plans import lay_out
from digitlab.studies.record import Slot, StudyRecord, StudyRuns
from digitlab.training.record import Checkpoints, Score


def blank(**options):
    design = parse_design({"preset": "tiny", **options})
    layout = lay_out(design, INFO.size)
    slots = [Slot("id")] * len(layout.specs())
    return StudyRecord(
        design=design, layout=layout, data=INFO, backend="native", slots=slots
    ), layout.specs()


def simulate(study, counts, selected_epoch=5):
    """A count of None is a run that diverged."""
    record, specs = study

    def run(spec, count):
        score = count and Score(count / 10_000, 1 - count / 10_000, count, 10_000, collapsed=False)
        status = "completed" if count else "diverged"
        test = score and Checkpoints(score, score)
        return SimpleNamespace(
            record=SimpleNamespace(
                spec=spec, status=status, test=test, selected_epoch=selected_epoch
            )
        )

    return verdicts.judge(
        StudyRuns(record, [run(*pair) for pair in zip(specs, counts, strict=True)])
    )


@pytest.mark.parametrize("noise", [0.4, 2, 25])  # in images; the first two tie often
@pytest.mark.parametrize(
    ("plan", "seeds"), [("baseline", 2), ("baseline", 3), ("order", 5), ("subsets", 3)]
)
def test_with_no_true_effect_about_5_percent_get_any_verdict(plan, seeds, noise, monkeypatch):
    monkeypatch.setattr(
        verdicts.statistics, "seeds_needed", lambda *_: None
    )  # slow, and no verdict
    study, random, trials = blank(plan=plan, seeds=seeds), np.random.default_rng(7), 800
    false = 0
    for _ in range(trials):
        luck = random.normal(9_500, 30, (seeds, 1)).round()
        counts = (luck + random.normal(0, noise, (seeds, len(study[1]) // seeds))).round()
        false += any(
            v.outcome in ("better", "worse") for v in simulate(study, counts.ravel().tolist())
        )
    assert false / trials <= 0.05 + 2 * (0.05 * 0.95 / trials) ** 0.5


def test_a_clear_effect_gets_its_verdict_whichever_way_the_measure_runs():
    counts = [9000, 9100, 9200, 9305, 9400, 9495]
    (verdict,) = simulate(blank(plan="baseline"), counts)
    assert (verdict.outcome, verdict.difference.mean) == ("better", pytest.approx(0.01))
    assert verdict.text == "Better by 1.00 points (adjusted p < 0.001)."
    assert simulate(blank(plan="baseline", measure="final-loss"), counts)[0].outcome == "better"
    assert simulate(blank(plan="baseline"), counts[::-1])[0].outcome == "worse"


def test_subsets_gives_the_four_branch_effects():
    study = blank(plan="subsets")
    counts = [9000 + 50 * s.seed - (40 + s.seed) * (3 in s.drop_branches) for s in study[1]]
    found = simulate(study, counts)
    assert [v.outcome for v in found] == ["not resolved", "not resolved", "worse", "not resolved"]
    assert found[2].difference.mean == pytest.approx(-0.0041)
    assert found[2].adjusted_p_value == pytest.approx(4 * found[2].p_value)


def test_not_resolved_says_what_it_would_take():
    (verdict,) = simulate(blank(plan="baseline"), [9000, 9030, 9000, 8990, 9000, 9010])
    assert verdict.outcome == "not resolved"
    assert (
        f"could detect 0.62 points or more; this difference would need about {verdict.seeds_needed}"
        in verdict.text
    )
    assert 30 < verdict.seeds_needed < 37


def test_ties_one_seed_and_survivors_never_give_a_verdict():
    assert simulate(blank(plan="baseline"), [9000, 9500] * 3)[0].outcome == "not resolved"
    assert (
        "one seed gives no interval"
        in simulate(blank(plan="baseline", seeds=1), [9000, 9500])[0].text
    )
    (verdict,) = simulate(
        blank(plan="baseline", seeds=4), [9000, 9500, 9000, 9501, 9000, 9502, 9000, None]
    )
    assert (verdict.outcome, verdict.difference.mean) == ("withheld", None)
    assert "of 8 runs, 1 diverged" in verdict.text


def test_selected_epochs_at_the_end_are_remarked_on():
    assert (
        "had not levelled off"
        in simulate(blank(plan="baseline"), range(9000, 9006), selected_epoch=10)[0].text
    )
