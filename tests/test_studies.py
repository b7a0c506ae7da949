import contextlib
import json
import signal
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from conftest import QUICK, QUICK_FLAGS, hashes, quick, quick_study
from datafiles import digits
from scipy import stats

import digitlab
from digitlab import machine
from digitlab.engines.native import NativeEngine
from digitlab.errors import InputError
from digitlab.running.trainer import Update
from digitlab.store import Store
from digitlab.store.run import StoredRun
from digitlab.studies.runner import Runner


def reused(study):
    return sum(each.reused for each in study.configurations)


@pytest.mark.quick
def test_a_comparison_follows_from_its_runs():
    study = quick_study(plan="baseline", epochs=6, lr=0.1)
    baselines, changed = study.runs[:3], study.runs[3:]
    labels = study.runs[0].test_labels()
    for checkpoint in ("selected", "final"):
        change = study.comparisons[0].at(checkpoint)
        right, was_right = (
            np.array([r.answers(checkpoint) == labels for r in runs])
            for runs in (changed, baselines)
        )
        expected = stats.ttest_rel(right.mean(axis=1), was_right.mean(axis=1)).confidence_interval()
        assert (change.accuracy_difference.low, change.accuracy_difference.high) == pytest.approx(
            expected
        )
        assert change.newly_wrong == pytest.approx((was_right & ~right).sum() / 3)
        assert change.repaired - change.newly_wrong == pytest.approx(
            300 * change.accuracy_difference.mean
        )
        assert change.per_class_change["7"] == pytest.approx(
            (1.0 * right - was_right)[:, labels == 7].sum() / 3
        )
    assert study.comparisons[0].unpaired == []
    assert digitlab.load("latest").to_dict() == study.to_dict()


def test_subsets_pool_within_a_seed_and_rank_orders_by_validation():
    study = quick_study(plan="subsets", seeds=2)
    pairs = [
        [
            r.test.final.accuracy
            for r in study.runs
            if len(r.spec.drop_branches) == 2 and r.spec.seed == s
        ]
        for s in (0, 1)
    ]
    point = study.by_droppable_branches[2]
    expected = stats.ttest_1samp(np.mean(pairs, axis=1), 0).confidence_interval()
    assert (point.configurations, point.accuracy.final.high) == (6, pytest.approx(expected.high))

    def validation_loss(order):
        steps = [set(order[:n]) for n in range(5)]
        return sum(
            min(e.validation_loss for e in r.history)
            for r in study.runs
            if set(r.spec.drop_branches) in steps
        )

    assert study.best_orders[0].order == min(permutations((1, 2, 3, 4)), key=validation_loss)


@pytest.mark.parametrize("backend", ["native", "reference"])
def test_jobs_change_no_bit(backend):
    studies = [
        quick_study(plan="baseline", jobs=jobs, fresh=True, backend=backend) for jobs in (1, 3)
    ]
    assert hashes(studies[0]) == hashes(studies[1])
    assert [(study.runs[0].jobs, reused(study)) for study in studies] == [(1, 0), (3, 0)]


def test_jobs_stay_within_memory(monkeypatch):
    monkeypatch.setattr(machine, "available_memory", lambda: 1)
    assert quick_study(jobs=3).runs[0].jobs == 1


@pytest.mark.quick
def test_more_seeds_train_only_what_is_new_and_are_marked_as_extending():
    first = quick_study(plan="baseline", seeds=2, jobs=1)
    assert (first.extends, quick_study(plan="baseline", seeds=2).extends) == (None, None)
    more = quick_study(plan="baseline", seeds=3, jobs=2)
    assert (reused(more), len(digitlab.runs()), more.extends) == (4, 6, first.id)
    assert any("already seen" in note for note in more.notes)
    assert not more.timings_comparable
    assert more.comparisons[0].train_seconds_difference.mean is None


@pytest.mark.parametrize(
    "other",
    [
        {"seeds": 2},
        {"seed": 2},
        {"vary": {"lr": [0.01, 0.03]}},
        {"measure": "loss"},
        {"margin": 1},
        {"test_images": 500},
    ],
    ids=str,
)
def test_a_study_that_shares_runs_with_one_already_seen_is_marked(other):
    first = {"vary": {"lr": [0.01, 0.02, 0.03]}}
    seen = quick_study(**first)
    assert quick_study(**first | other).extends == seen.id
    assert quick_study(**first).extends is None
    assert quick_study(**first, seed=50).extends is None


def test_reuse_needs_everything_to_match(monkeypatch):
    run = quick()
    assert reused(quick_study(seeds=1)) == 1
    assert reused(quick_study(seeds=1, lr=0.011)) == 0
    assert reused(quick_study(seeds=1, backend="reference")) == 0
    with monkeypatch.context() as patch:
        patch.setattr("digitlab.training.request.NUMERICS", -1)
        digitlab.delete(quick_study(seeds=1).id)
        assert digitlab.load(run.id).id == run.id
    stored = (run.folder / "run.json").read_text()
    for old in (run.instruction_set, run.data.sha256, '"numerics": '):
        (run.folder / "run.json").write_text(stored.replace(old, old + "9"))
        study = quick_study(seeds=1)
        assert reused(study) == 0
        digitlab.delete(study.id)


def test_a_damaged_run_is_missing_in_view_and_is_trained_again():
    study = quick_study(plan="baseline")
    (study.runs[0].folder / "final.npz").unlink()
    assert "1 missing" in digitlab.load(study.id).verdicts[0].text
    again = quick_study(plan="baseline")
    assert (reused(again), hashes(again)) == (5, hashes(study))


@pytest.mark.parametrize(
    ("vary", "unpaired"),
    [
        ({"epochs": [1, 2]}, []),
        ({"widths": [[32, 16], [64, 16]]}, ["initial weights"]),
        ({"batch_size": [32, 64]}, ["gate draws"]),
        ({"train_images": [590, 600]}, ["split", "image order"]),
    ],
)
def test_broken_pairing_is_named(vary, unpaired):
    study = quick_study(vary=vary, seeds=1)
    assert study.comparisons[0].unpaired == unpaired
    assert sum("less luck cancels" in note for note in study.notes) == len(unpaired)


@pytest.mark.quick
def test_failed_and_diverged_runs_are_counted_and_end_nothing(monkeypatch, command):
    honest = NativeEngine.train

    def flaky(engine, steps):
        if engine.config.seed == 1 and engine.config.dropout == 0.125:
            raise RuntimeError("cosmic ray")
        return honest(engine, steps)

    monkeypatch.setattr(NativeEngine, "train", flaky)
    status, out, _ = command(
        "study", "--preset=tiny", "--vary=lr=0.01,1e12", "--vary=dropout=0,0.125", *QUICK_FLAGS
    )
    study = digitlab.load("latest")
    assert (status, study.status) == (1, "failed")
    assert [c.runs for c in study.configurations[:3]] == [
        {"completed": 3},
        {"completed": 2, "failed": 1},
        {"diverged": 3},
    ]
    assert [(cell.configuration, cell.lead) for cell in study.best_cells] == [
        ("lr=0.01 dropout=0", None)
    ]
    assert "2/3, 1 failed" in out
    assert "cosmic ray" in out


def test_kill_in_mid_study_then_the_same_command_ends_alike(tmp_path, monkeypatch):
    options = {"preset": "tiny", "plan": "order", "jobs": 2, **QUICK}
    script = f"""if True:
        import os, digitlab
        def die(event):
            if getattr(event, "fraction", 0) > 0.5:
                os.kill(os.getpid(), 9)
        digitlab.study(on_event=die, **{options})"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    killed = digitlab.load("latest")
    assert (killed.status, len(killed.runs)) == ("stopped", len(digitlab.runs()))
    assert not Store().in_training()
    resumed = digitlab.study(**options)
    assert (resumed.id, len(digitlab.runs())) == (killed.id, 15)
    monkeypatch.setenv("DIGITLAB_HOME", str(tmp_path / "unbroken"))
    unbroken = digitlab.study(**options)
    assert (hashes(resumed), resumed.verdicts) == (hashes(unbroken), unbroken.verdicts)


@pytest.mark.quick
def test_ctrl_c_keeps_what_has_finished():
    def press(event):
        if isinstance(event, Update) and isinstance(event.event, StoredRun) and not pressed:
            pressed.append(signal.raise_signal(signal.SIGINT))

    pressed = []
    with pytest.raises(KeyboardInterrupt):
        quick_study(plan="subsets", on_event=press)
    study = digitlab.load("latest")
    assert study.status == "stopped"
    assert 0 < len(study.runs) < 48


def test_deleting_a_study_spares_runs_that_are_not_its_own():
    own, small, large = quick(), quick_study(seeds=2), quick_study(seeds=3)
    assert len(digitlab.delete(large.id)) == 2
    assert len(digitlab.delete(small.id)) == 2
    assert [run.id for run in digitlab.runs()] == [own.id]


def test_nothing_that_a_training_study_uses_can_be_deleted(command):
    data = {"data": digits(1000), "test_images": "all"}
    first, refusals = quick_study(seeds=2, **data), []

    def delete_everything(event):
        if isinstance(event, Runner):
            assert digitlab.delete(first.id) == [first.id]
            assert "3 runs, training" in command("runs").out
            assert f"{event.record.id}: training" in command("show", event.record.id).out
            for id in (event.record.id, first.runs[0].id, f"stored:{first.data.id}"):
                with pytest.raises(InputError, match=r"is training.*stop it first") as refusal:
                    digitlab.delete(id)
                refusals.append(refusal)

    extended = quick_study(seeds=3, on_event=delete_everything, **data)
    assert (len(refusals), reused(extended), len(digitlab.load(extended.id).runs)) == (3, 2, 3)
    assert len(digitlab.delete(extended.id)) == 5


def test_two_writers_and_two_deleters_at_once():
    writer = f"""if True:
        import digitlab
        def check(event):
            if isinstance(event, digitlab.Study):
                stored = digitlab.load(event.id)
                assert len(stored.runs) == stored.record.size and stored.verdicts[0].p_value
        for seeds in [2, 4, 3, 5] * 10:
            options = dict(preset="tiny", plan="baseline", seeds=seeds, jobs=1)
            digitlab.study(on_event=check, **options, **{QUICK})"""
    deleter = """if True:
        import contextlib, random, time, digitlab
        from digitlab.store import Store
        while True:
            time.sleep(0.03)
            folders = list(Store().root.glob(random.choice(["studies/*", "studies/*", "runs/*"])))
            with contextlib.suppress(digitlab.InputError, IndexError):
                print(digitlab.delete(random.choice(folders).name), flush=True)"""
    with contextlib.ExitStack() as stack:
        processes = [
            stack.enter_context(
                subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
            )
            for script in (writer, writer, deleter, deleter)
        ]
        statuses = [process.wait() for process in processes[:2]]
        statuses += [process.poll() for process in processes[2:]]
        for process in processes[2:]:
            process.kill()
        assert statuses == [0, 0, None, None]
        assert all(process.stdout.read() for process in processes[2:])


def test_the_command_prints_the_plan_first_and_one_document(command):
    _, out, err = command("study", "--preset=tiny", "--vary=dropout=0,0.2", "--json", *QUICK_FLAGS)
    assert "dropout differs: 0 / 0.2" in err
    assert "should take about" in err
    study = json.loads(out)
    assert {"mean", "low", "high"} <= study["comparisons"][0]["accuracy_difference"].keys()
    assert study["runs"][0]["id"] in command("show", study["id"]).out
    assert study["id"] in command("runs").out
    assert "is a study" in command("evaluate", study["id"]).err
