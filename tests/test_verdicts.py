"""Verdicts and their words, on made-up runs."""

from types import SimpleNamespace

import numpy as np
import pytest
from conftest import quick_study
from msgspec.structs import replace

import digitlab
from digitlab.data.mnist import INFO
from digitlab.studies.design.parsing import parse_design
from digitlab.studies.design.plans import lay_out
from digitlab.studies.record import Slot, StudyRecord, StudyRuns
from digitlab.studies.stats.decisions import decide_once
from digitlab.studies.stats.differences import Estimate
from digitlab.studies.stats.statistics import Interval
from digitlab.studies.stats.verdicts import judge
from digitlab.training.record import Checkpoints, Score
from digitlab.views import study_tables
from digitlab.views.verdicts import as_flag, explain

IMAGES = 10_000


def judged(correct, *, same_images=False, selected_epoch=5, **options):
    """`correct` gives a spec's count of right answers, or None if it diverged."""
    design = parse_design({"preset": "tiny", "plan": "baseline", **options})
    layout, random = lay_out(design, INFO), np.random.default_rng(0)

    def run(spec):
        count = correct(spec)
        right = (np.arange(IMAGES) if same_images else random.permutation(IMAGES)) < (count or 0)
        score = count and Score(right.mean(), 1 - right.mean(), count, IMAGES, count < 1_200)
        status, test = ("completed", Checkpoints(score, score)) if count else ("diverged", None)
        return SimpleNamespace(
            record=SimpleNamespace(
                spec=spec, status=status, test=test, selected=SimpleNamespace(epoch=selected_epoch)
            ),
            answers=lambda _: right,
            losses=lambda _: 1.0 - right,
            test_labels=lambda: True,
        )

    results = [
        [run(layout.spec(cell)) for cell in layout.cells([at])]
        for at in range(len(layout.configurations))
    ]
    slots = [[Slot("id")] * len(runs) for runs in results]
    record = StudyRecord(design=design, layout=layout, data=INFO, backend="native", slots=slots)
    study = StudyRuns(record, results)
    return [(each, explain(each, study, as_flag)) for each in judge(study)]


def gaining(*gains):
    """The changed configuration gets that many more right, seed by seed."""
    return lambda spec: 9_000 + (gains[spec.seed] if spec.drop_branches else 0)


@pytest.mark.quick
def test_a_clear_effect_gets_its_verdict_whichever_way_the_measure_runs():
    ((verdict, text),) = judged(gaining(300, 305, 295), same_images=True)
    assert (verdict.outcome, verdict.difference.mean) == ("better", pytest.approx(0.03))
    assert text == (
        "drop 1,2,3,4 is better than drop none, by 3.00 points in accuracy. The means are 93.00% "
        "for drop 1,2,3,4 and 90.00% for drop none; the difference lies between 2.66 and 3.34 "
        "(adjusted p < 0.001)."
    )
    assert (
        judged(gaining(300, 305, 295), measure="final-loss", same_images=True)[0][0].outcome
        == "better"
    )
    assert judged(gaining(-300, -305, -295), same_images=True)[0][0].outcome == "worse"


def test_a_few_images_that_every_seed_gains_are_no_verdict():
    ((verdict, text),) = judged(gaining(*[2] * 12), seeds=12, same_images=True, margin=0.02)
    assert (verdict.outcome, verdict.needs_more_images) == ("not resolved", True)
    margin = float(text.removesuffix(".").partition("widen the margin: use --margin ")[2])
    ((verdict, _),) = judged(gaining(*[2] * 12), seeds=12, same_images=True, margin=margin)
    assert verdict.outcome == "equivalent"
    ((verdict, text),) = judged(gaining(*[3] * 12), seeds=12, same_images=True)
    assert text.startswith("As good as equal: they differ by at most 0.06 points in accuracy")


def test_subsets_gives_the_four_branch_effects():
    def correct(spec):
        return 9_000 + 50 * spec.seed - (90 + spec.seed) * (3 in spec.drop_branches)

    found = [verdict for verdict, _ in judged(correct, plan="subsets", same_images=True)]
    assert [v.outcome for v in found] == ["equivalent", "equivalent", "worse", "equivalent"]
    assert found[2].difference.mean == pytest.approx(-0.0091)
    assert [v.level for v in found] == pytest.approx([0.05 / 3] * 4)


def test_equal_effects_get_equal_intervals_under_a_caption_that_gives_their_level():
    estimates = [Estimate(mean, 3, 1e-6, 0, 2, 1e-4) for mean in (0.05, 0.0501, 0.0502, 0.0001)]
    decisions = decide_once(estimates, margin=0.002)
    assert [each.finding for each in decisions] == ["higher"] * 3 + ["not resolved"]
    widths = [each.interval.high - each.interval.low for each in decisions]
    assert widths == pytest.approx([widths[0]] * 4)
    assert [each.interval.low > 0 for each in decisions] == [True, True, True, False]
    study = quick_study(vary={"lr": [0.01, 0.0101, 0.0102]}, seeds=2)
    assert "widened to 97.5% for there being 2 verdicts" in study.scope


def test_no_table_shows_a_difference_that_is_impossible():
    study = quick_study(vary={"lr": [1e-9, 0.1]}, seeds=2)
    (comparison,) = study.comparisons
    wide = replace(comparison, accuracy_difference=Interval(0.7, 0.3367, 1.0724, 2))
    table = study_tables.differences(replace(study.summary, comparisons=[wide]), "selected")
    assert table.rows[0][1] == "+70.00 [+33.67, +100.00]"


def test_not_resolved_points_to_automatic_seeds():
    ((verdict, text),) = judged(gaining(30, -10, 10))
    assert verdict.outcome == "not resolved"
    assert "--seeds auto" in text


def test_one_seed_and_survivors_never_give_a_verdict():
    assert "One seed cannot say" in judged(gaining(500), seeds=1)[0][1]
    ((verdict, text),) = judged(
        lambda spec: None if spec.seed and spec.drop_branches else 9_000, seeds=2
    )
    assert (verdict.outcome, verdict.difference.mean) == ("withheld", None)
    assert "of 4 runs, 1 diverged" in text


def test_a_collapsed_run_and_unfinished_training_are_named():
    ((_, text),) = judged(gaining(0, -8_000, 0), selected_epoch=10)
    assert "1 run that collapsed to one answer: drop 1,2,3,4, seed 1." in text
    assert "had not levelled off" in text


def test_real_studies_of_pure_noise_seldom_get_a_verdict():
    false = 0
    for draw in range(40):
        random = np.random.default_rng(draw)
        data = random.integers(256, size=(400, 8, 8), dtype=np.uint8), random.integers(2, size=400)
        study = digitlab.study(
            data=data,
            vary={"dropout": [0, 0.5]},
            seeds=8,
            measure="final-accuracy",
            jobs=1,
            widths=[32],
            epochs=4,
        )
        false += study.verdicts[0].outcome in ("better", "worse")
    assert false <= 4
