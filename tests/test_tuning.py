"""Tuning and automatic seeds, on real runs."""

import shlex
import signal

import numpy as np
import pytest
from conftest import QUICK_FLAGS, hashes, quick, quick_study
from datafiles import digits

import digitlab
from digitlab.running.trainer import Update
from digitlab.studies import tuning
from digitlab.studies.runner import InterimAnalysis
from digitlab.training.record import Result

pytestmark = pytest.mark.quick

TRAIN, (X_TEST, Y_TEST) = digits(900), digits(300, 900)


@pytest.mark.parametrize(
    ("setting", "ends", "best", "coarse", "fine"),
    [
        (
            "lr",
            (1e-4, 1),
            0.01,
            [1e-4, 0.00032, 0.001, 0.0032, 0.01, 0.032, 0.1, 0.32, 1],
            [0.0047, 0.0068, 0.0147, 0.022],
        ),
        (
            "dropout",
            (0, 0.8),
            0,
            [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8],
            [0.02, 0.04, 0.06, 0.08],
        ),
        ("batch_size", (2, 512), 512, [2, 4, 8, 16, 32, 64, 128, 256, 512], [294, 338, 388, 446]),
    ],
)
def test_the_grids(setting, ends, best, coarse, fine):
    assert tuning.coarse_grid(setting, ends) == coarse
    assert tuning.fine_grid(setting, coarse, best) == fine


@pytest.mark.parametrize("peak", [1e-4, 0.0003, 0.004, 0.02, 0.6, 1])
def test_the_search_finds_a_peak_with_the_same_budget_wherever_it_is(peak):
    search, trained = tuning.Search("lr", (1e-4, 1), +1), 0
    for values in search.rounds():
        for value in values:
            outcome = tuning.Outcome(-abs(np.log10(value / peak)), 0)
            search.outcomes.setdefault(value, []).append(outcome)
        trained += len(values)
    assert trained == tuning.RUNS_PER_TUNING
    assert abs(np.log10(search.result("").value / peak)) < 0.1


def test_each_optimiser_gets_its_best_rate_on_validation_and_on_other_seeds():
    study = quick_study(vary={"optimizer": ["sgd", "adam"]}, epochs=4)
    assert len(digitlab.runs()) == 6
    for each, configuration in zip(study.tunings, study.configurations, strict=True):
        finalists = {trial.value: trial.score for trial in each.trials if trial.seeds == 2}
        assert (len(each.trials), len(finalists)) == (11, 3)
        assert (configuration.spec.lr, finalists[each.value]) == (
            each.value,
            max(finalists.values()),
        )
        settings = {"optimizer": configuration.spec.optimizer, "lr": each.value, "epochs": 4}
        runs = [quick(**settings, seed=seed).record for seed in (1_000_000, 1_000_001)]
        assert finalists[each.value] == np.mean([run.selected.validation_accuracy for run in runs])
    assert study.runs[0].spec.lr > 3 * study.runs[-1].spec.lr
    assert digitlab.load(study.id).to_dict() == study.to_dict()


def test_no_trial_trains_twice_after_a_stop_or_in_a_later_study():
    ended = []

    def count(event):
        if isinstance(event, Update) and isinstance(event.event, Result):
            ended.append(event.event.record.status)
            if len(ended) == 6:
                signal.raise_signal(signal.SIGINT)

    options = {"tune": "lr=1e-4..1", "jobs": 1, "on_event": count}
    with pytest.raises(KeyboardInterrupt):
        quick_study(**options, seeds=1)
    resumed, later = digitlab.resume(on_event=count), quick_study(**options, seeds=2)
    assert ended == ["completed"] * tuning.RUNS_PER_TUNING
    assert resumed.tunings == later.tunings == quick_study(**options, fresh=True).tunings
    assert len(ended) == 2 * tuning.RUNS_PER_TUNING


def test_shuffled_test_labels_change_no_tuned_value():
    def trials(labels):
        study = quick_study(
            data=TRAIN, test_data=(X_TEST, labels), vary="optimizer=sgd,adam", seeds=1
        )
        return [(each.value, [trial.score for trial in each.trials]) for each in study.tunings]

    assert trials(Y_TEST) == trials(np.random.default_rng(0).permutation(Y_TEST))


def test_one_configuration_gets_its_best_value_and_an_edge_is_named(command):
    _, out, _ = command("study", "--tune=lr=1e-6..1e-4", *QUICK_FLAGS)
    assert "lr=0.0001 (at the edge)" in out
    assert "The best lr, 0.0001, is at the edge of its range" in out
    assert "tuning" in digitlab.load().figures()


def test_tuning_on_one_side_is_said_in_the_plan_the_verdict_and_a_lone_table(command):
    flags = "--config=a lr=0.001", "--config=b optimizer=sgd", *QUICK_FLAGS
    assert "for b alone" in command("study", *flags).err
    table = command("export", "--format=latex", "--table=verdicts").out
    assert "Only one side had its lr tuned" in table
    assert f"Tuned on validation: b, lr={digitlab.load().tunings[0].value:g}." in table
    assert "--seeds" not in table


def test_a_trial_that_diverged_counts_as_worst():
    study = quick_study(tune={"lr": (0.01, 1e14)}, measure="loss", seeds=1)
    assert (study.status, study.tunings[0].trials[-1].score) == ("completed", None)
    assert study.tunings[0].value < 1


def test_two_settings_are_tuned_in_turn():
    tried = []

    def note(event):
        if isinstance(event, Update) and isinstance(event.event, Result):
            tried.append(event.event.record.spec)

    ranges = ["lr=1e-4..0.1", "batch-size=16..256"]
    study = quick_study(preset="classic", tune=ranges, seeds=1, on_event=note)
    rate, size = study.tunings
    assert (study.runs[0].spec.lr, study.runs[0].spec.batch_size) == (rate.value, size.value)
    assert (tried[0].batch_size, tried[-1].lr) == (64, rate.value)


AUTOMATIC = {
    "preset": "classic",
    "vary": {"dropout": [0, 0.15]},
    "seeds": "auto",
    "test_images": "all",
}


def test_automatic_seeds_stop_at_the_first_look_that_settles_for_any_jobs():
    looks = []
    study = quick_study(
        **AUTOMATIC, jobs=1, on_event=lambda e: isinstance(e, InterimAnalysis) and looks.append(e)
    )
    *before, last = [look.judgements[0].outcome for look in looks]
    assert (set(before), last) == ({"not resolved"}, "worse")
    assert [look.seeds for look in looks] == [4, 6, 8, 12, 16, 24, 32, 48, 64][: len(looks)]
    assert study.verdicts[0].looks == [look.judgements[0].difference for look in looks]
    assert "narrowing" in study.figures()
    side_by_side = quick_study(**AUTOMATIC, jobs=3, fresh=True)
    assert (hashes(side_by_side), side_by_side.verdicts) == (hashes(study), study.verdicts)


def test_a_stopped_study_resumes_by_its_command(command):
    def press(event):
        if isinstance(event, InterimAnalysis):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        quick_study(**AUTOMATIC, on_event=press)
    stopped = digitlab.load()
    assert (stopped.status, stopped.verdicts[0].outcome) == ("stopped", "withheld")
    status, _, err = command(*shlex.split(stopped.command)[1:])
    resumed = digitlab.load()
    assert (status, resumed.id, resumed.extends) == (0, stopped.id, None)
    assert "After 4 seeds, dropout=0.15 against dropout=0: not resolved" in err
    assert resumed.verdicts == quick_study(**AUTOMATIC, fresh=True).verdicts


def test_automatic_seeds_end_with_the_budget_or_when_the_images_are_too_few():
    spent = quick_study(**AUTOMATIC, max_seeds=5)
    assert (len(spent.runs), "use max_seeds=10." in spent.verdicts[0].text) == (10, True)
    few = quick_study(**AUTOMATIC | {"test_images": 60})
    assert (len(few.runs) < 64, few.verdicts[0].needs_more_images) == (True, True)
